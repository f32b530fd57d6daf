//! How large an op's results can be. The rules here serve several families of ops.
//!
//! A finite mask hides a key from attention only while the scores are small beside it, which the
//! optimiser proves from these bounds.

use crate::Site;

/// Gives a number that no element of an input exceeds in magnitude: infinity if none is known, and
/// 0 for an input that is left out.
pub type InputBounds<'a> = &'a dyn Fn(usize) -> f64;

pub(crate) fn of_first(_: &Site, bound: InputBounds) -> f64 {
    bound(0)
}

pub(crate) fn of_largest(site: &Site, bound: InputBounds) -> f64 {
    (0..site.inputs().len()).map(bound).fold(0.0, f64::max)
}

pub(crate) fn of_sum(site: &Site, bound: InputBounds) -> f64 {
    (0..site.inputs().len()).map(bound).sum()
}

pub(crate) fn of_product(site: &Site, bound: InputBounds) -> f64 {
    (0..site.inputs().len()).map(bound).product()
}

pub(crate) fn one(_: &Site, _: InputBounds) -> f64 {
    1.0
}

/// The farthest that a byte can be from its zero point.
pub(crate) const BYTE_RANGE: f64 = 255.0;

/// The bound after the activation of an epilogue, given the one before it.
pub(crate) fn activated(site: &Site, before: f64) -> f64 {
    // A Clip moves a value only towards its limits, and a sigmoid only towards 1.
    let raised = match *site.attr::<Option<&[f32]>>("parameters").unwrap_or_default() {
        [min, max] => f64::from(min.max(-max)),
        [slope] => before * f64::from(slope.abs()),
        _ => 1.0,
    };
    if before.is_nan() { f64::INFINITY } else { before.max(raised) }
}
