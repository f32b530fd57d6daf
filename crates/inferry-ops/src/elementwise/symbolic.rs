//! Shape rules of broadcasting ops. They follow small integer tensors element by element, since
//! exported models compute their shapes with ordinary arithmetic.

use inferry_ir::{Dim, Fact};
use inferry_kernels::layout::{Strided, clone_strided};
use inferry_tensor::DType;

use crate::{Site, args};

/// What an op gives for two elements.
pub(super) type Rule = fn(&Dim, &Dim) -> Dim;

/// A tensor of `dtype` in the shape that all inputs broadcast to.
pub(super) fn broadcast(site: &Site, dtype: Option<DType>) -> Fact {
    let dims = site
        .inputs()
        .try_fold(Vec::new(), |dims, input| args::broadcast_dims(&dims, input.shape()?));
    Fact::partial(dtype, dims)
}

/// The shape rule of an op whose inputs and output have one element type.
pub(super) fn like_operands(site: &Site) -> Fact {
    broadcast(site, site.inputs().find_map(Fact::dtype))
}

/// The shape rule of an op that gives booleans.
pub(super) fn boolean(site: &Site) -> Fact {
    broadcast(site, Some(DType::Bool))
}

/// The elements of an input, broadcast to the shape of `output`.
pub(super) fn elements(site: &Site, index: usize, output: &Fact) -> Option<Vec<Dim>> {
    let (input, shape) = (site.input(index), output.known_shape()?);
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
    let mut spread =
        vec![Dim::from(0); count.filter(|count| (1..=Fact::MOST_ELEMENTS).contains(count))?];
    let strides = args::broadcast_strides(&input.known_shape()?, shape.len());
    let strides: Vec<isize> = strides.into_iter().map(usize::cast_signed).collect();
    clone_strided(
        &input.elements()?,
        Strided { shape: &shape, strides: &strides, offset: 0 },
        &mut spread,
    );
    Some(spread)
}

/// `output`, with the elements that `rule` gives when folded over integer inputs.
pub(super) fn follow(site: &Site, output: Fact, rule: Rule) -> Fact {
    let folded = || {
        let dtype = site.dtype(0).filter(|dtype| dtype.is_integer())?;
        (1..site.inputs().len()).try_fold(elements(site, 0, &output)?, |left, index| {
            let right =
                elements(site, index, &output).filter(|_| site.dtype(index) == Some(dtype))?;
            Some(left.iter().zip(&right).map(|(a, b)| rule(a, b)).collect())
        })
    };
    let folded = folded();
    output.with_elements(folded)
}

/// Division that rounds towards zero.
pub(super) fn quotient(a: &Dim, b: &Dim) -> Dim {
    let known = match (a.value(), b.value()) {
        (Some(a), Some(b)) => a.checked_div(b).map(Dim::from),
        (None, Some(b)) if b > 0 && a.is_at_least(0) => Some(a.floor_div(b)),
        _ => a.exact_div(b),
    };
    known.unwrap_or_else(Dim::unknown_integer)
}

/// Division that rounds down.
pub(super) fn floor_quotient(a: &Dim, b: &Dim) -> Dim {
    match b.value() {
        Some(divisor @ 1..) => a.floor_div(divisor),
        _ => a.exact_div(b).unwrap_or_else(Dim::unknown_integer),
    }
}

pub(super) fn maximum(a: &Dim, b: &Dim) -> Dim {
    if a.is_at_least(b.clone()) {
        a.clone()
    } else if b.is_at_least(a.clone()) {
        b.clone()
    } else if a.is_at_least(0) || b.is_at_least(0) {
        Dim::unknown()
    } else {
        Dim::unknown_integer()
    }
}

fn is_less(a: &Dim, b: &Dim) -> bool {
    (b.clone() - a.clone()).is_at_least(1)
}

/// A boolean, given whether it is proven true and whether it is proven false.
fn verdict(holds: bool, fails: bool) -> Dim {
    if holds || fails { Dim::from(i64::from(holds)) } else { Dim::unknown() }
}

pub(super) fn equal(a: &Dim, b: &Dim) -> Dim {
    verdict(a == b, is_less(a, b) || is_less(b, a))
}

pub(super) fn unequal(a: &Dim, b: &Dim) -> Dim {
    verdict(is_less(a, b) || is_less(b, a), a == b)
}

pub(super) fn less(a: &Dim, b: &Dim) -> Dim {
    verdict(is_less(a, b), a.is_at_least(b.clone()))
}

pub(super) fn less_or_equal(a: &Dim, b: &Dim) -> Dim {
    verdict(b.is_at_least(a.clone()), is_less(b, a))
}
