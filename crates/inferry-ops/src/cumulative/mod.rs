//! CumSum and CumProd: running totals along an axis.

mod log_sum;

use inferry_tensor::{Complex64, DType, Element, Tensor};

use crate::numeric::{self, Number, Types, with_number};
use crate::{Call, Registry, Result, Site, args, slicing};

pub(crate) fn register(ops: &mut Registry) {
    log_sum::register(ops);
    for (name, is_product) in [("CumSum", false), ("CumProd", true)] {
        ops.add(
            &format!("{name}(x, axis) -> (y) {{exclusive: int = 0, reverse: int = 0}}"),
            Site::like_input,
            move |call| eval(call, is_product),
        )
        .sliced_by(|site, axis| slicing::outside(site, axis, &[site.int(1)?]));
    }
}

fn eval(call: &mut Call, is_product: bool) -> Result<Tensor> {
    let dtype = call.tensor(0)?.dtype();
    let wide = match dtype.is_complex() {
        true => DType::Complex128,
        false => numeric::widened(Types::Numbers.check(call, 0)?),
    };
    let x = numeric::take_as(call, 0, wide)?;
    let totals = match (wide, is_product) {
        (DType::Complex128, false) => scan(call, x, Complex64::ZERO, |a, b| a + b),
        (DType::Complex128, true) => scan(call, x, Complex64::ONE, |a, b| a * b),
        (_, false) => with_number!(wide, T => scan(call, x, T::ZERO, T::add)),
        (_, true) => with_number!(wide, T => scan(call, x, T::ONE, T::multiply)),
    };
    numeric::convert(call, totals?, dtype)
}

fn scan<T: Element>(call: &Call, x: Tensor, identity: T, f: impl Fn(T, T) -> T) -> Result<Tensor> {
    let (_, size, inner) = args::around_axis(x.shape(), args::axis(call.int(1)?, x.rank())?);
    if x.is_empty() {
        return Ok(x);
    }
    let (exclusive, reverse): (bool, bool) = (call.attr("exclusive"), call.attr("reverse"));
    let mut result = call.memory().make_mut(x)?;
    for block in result.as_mut_slice::<T>()?.chunks_exact_mut(size * inner) {
        if reverse {
            block.reverse();
        }
        if exclusive {
            block.copy_within(..block.len() - inner, inner);
            block[..inner].fill(identity);
        }
        let (mut totals, rest) = block.split_at_mut(inner);
        if let [first] = *totals {
            rest.iter_mut().fold(first, |total, value| {
                *value = f(total, *value);
                *value
            });
        } else {
            for row in rest.chunks_exact_mut(inner) {
                row.iter_mut().zip(&*totals).for_each(|(value, &total)| *value = f(total, *value));
                totals = row;
            }
        }
        if reverse {
            block.reverse();
        }
    }
    Ok(result.finish())
}
