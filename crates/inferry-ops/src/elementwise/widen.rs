//! Widen, with which an op that is made of several steps rounds only once.

use inferry_ir::{Dim, Fact};

use crate::Registry;
use crate::magnitude;
use crate::numeric::{self, Types};

pub(super) fn register(ops: &mut Registry) {
    // 16-bit floats become float32, and wider ones stay as they are.
    ops.add(
        "Widen(input) -> (output)",
        |site| {
            Fact::partial(site.dtype(0).map(numeric::widened), site.shape(0).map(<[Dim]>::to_vec))
        },
        |call| {
            let wide = numeric::widened(Types::Floats.check(call, 0)?);
            numeric::take_as(call, 0, wide)
        },
    )
    .elementwise()
    .bounded_by(magnitude::of_first);
}
