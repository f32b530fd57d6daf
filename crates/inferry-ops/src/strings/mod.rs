//! Ops on strings: thin layers over `inferry-text`.

mod args;
mod cross;
mod edit;
mod join;
mod number;
mod regex;
mod tokens;
mod unicode;
mod words;

pub(crate) use args::single_string;
pub(crate) use number::parse_numbers;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    cross::register(ops);
    edit::register(ops);
    join::register(ops);
    number::register(ops);
    regex::register(ops);
    tokens::register(ops);
    unicode::register(ops);
    words::register(ops);
}
