//! Ops on strings: thin layers over `inferry-text`.

mod args;
mod cross;
mod edit;
mod format;
mod join;
mod normalize;
mod number;
mod pieces;
mod regex;
mod split_offsets;
mod tokens;
mod unicode;
mod words;

pub(crate) use args::single_string;
pub(crate) use number::parse_numbers;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    cross::register(ops);
    edit::register(ops);
    format::register(ops);
    join::register(ops);
    normalize::register(ops);
    number::register(ops);
    pieces::register(ops);
    regex::register(ops);
    split_offsets::register(ops);
    tokens::register(ops);
    unicode::register(ops);
    words::register(ops);
}
