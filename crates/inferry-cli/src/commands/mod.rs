//! One module for each command, with its `Args` and its `execute`.

pub(crate) mod bench;
pub(crate) mod classify;
pub(crate) mod convert;
pub(crate) mod embed;
pub(crate) mod generate;
pub(crate) mod inspect;
pub(crate) mod rerank;
pub(crate) mod rules;
pub(crate) mod run;
#[cfg(feature = "serve")]
pub(crate) mod serve;
