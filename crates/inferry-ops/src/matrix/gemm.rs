//! Gemm.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Element, Tensor};

use super::product::{Matrices, multiply};
use crate::error::{ensure, unsupported};
use crate::layout::View;
use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Call, Registry, Result, Site, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Gemm(A, B, C?) -> (Y) {alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0}", infer, eval).sliced_by(rows);
}

fn infer(site: &Site) -> Fact {
    let dims = site.shape(0).map(|a| {
        let mut dims = a.to_vec();
        let inner = if site.attr("transA") && a.len() > 1 {
            a.len() - 2
        } else {
            a.len().saturating_sub(1)
        };
        dims.drain(inner..a.len().min(inner + 1));
        let columns =
            site.shape(1).and_then(|b| b.get(usize::from(!site.attr::<bool>("transB"))).cloned());
        dims.push(columns.unwrap_or_else(Dim::unknown));
        dims
    });
    Fact::partial(site.dtype(0).or(site.dtype(1)), dims)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    ensure!(
        a.rank() > 0 && b.rank() == 2,
        "A must have an axis and B two, found shapes {:?} and {:?}",
        a.shape(),
        b.shape()
    );
    let right = Matrices { tensor: b, transposed: call.attr("transB") };
    let product = if a.rank() == 1 {
        let row = multiply(
            call,
            Matrices { tensor: &a.reshape([1, a.len()])?, transposed: false },
            right,
        )?;
        row.reshape([row.len()])?
    } else {
        multiply(call, Matrices { tensor: a, transposed: call.attr("transA") }, right)?
    };
    let (alpha, beta): (f32, f32) = (call.attr("alpha"), call.attr("beta"));
    let addend = match call.optional(2)?.filter(|_| beta != 0.0) {
        Some(c) => {
            c.expect(a.dtype())?;
            numeric::check_broadcasts_to(call, 2, product.shape())?;
            Some(
                View::broadcast(&c.cast(product.dtype(), call.memory())?, product.shape())
                    .to_tensor(call)?,
            )
        }
        None => None,
    };
    let result = match product.dtype() {
        DType::F32 => combine(call, product, addend, |y: f32, c| alpha * y + beta * c),
        DType::F64 => {
            combine(call, product, addend, |y: f64, c| f64::from(alpha) * y + f64::from(beta) * c)
        }
        DType::I64 if alpha.fract() == 0.0 && beta.fract() == 0.0 => {
            combine(call, product, addend, |y: i64, c| {
                y.wrapping_mul(alpha as i64).wrapping_add(c.wrapping_mul(beta as i64))
            })
        }
        _ => Err(unsupported!("cannot scale {} matrices by {alpha} and {beta}", a.dtype())),
    }?;
    Ok(result.cast(a.dtype(), call.memory())?)
}

fn combine<T: Element>(
    call: &Call,
    product: Tensor,
    addend: Option<Tensor>,
    f: impl Fn(T, T) -> T,
) -> Result<Tensor> {
    let mut result = call.memory().make_mut(product)?;
    let out = result.as_mut_slice::<T>()?.iter_mut();
    match addend {
        Some(addend) => out.zip(addend.as_slice()?).for_each(|(y, &c)| *y = f(*y, c)),
        None => out.for_each(|y| *y = f(*y, T::default())),
    }
    Ok(result.finish())
}

fn rows(site: &Site, axis: OutputAxis) -> Slicing {
    (axis.index == 0).then_some(())?;
    let a = Reads::Slice(usize::from(site.attr::<bool>("transA")));
    slicing::reading(site, [(0, a), (2, slicing::aligned(site, 2, 0, 2)?)])
}
