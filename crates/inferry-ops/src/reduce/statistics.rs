//! The Reduce ops.

use inferry_ir::{Dim, Fact};
use inferry_kernels::{Binary, Reduction, Unary};
use inferry_tensor::{DType, Shape, Tensor};
use smallvec::{SmallVec, smallvec};

use super::{Reducer, reduced_dims};
use crate::numeric::{self, Number, Types, with_float, with_number};
use crate::{Attributes, Call, Registry, Result, Site, args, slicing};

/// One evaluation of a Reduce op. Its methods take and give widened tensors.
struct Evaluation<'a> {
    call: &'a Call<'a>,
    reducer: Reducer<'a>,
    /// The input's own element type.
    dtype: DType,
}

type Statistic = fn(&Evaluation, Tensor) -> Result<Tensor>;

const STATISTICS: &[(&str, Types, Statistic)] = &[
    ("Sum", Types::Numbers, |run, x| run.reducer.sum(&x)),
    ("Mean", Types::Numbers, |run, x| run.mean(&x)),
    ("Prod", Types::Numbers, |run, x| run.product(&x)),
    ("Max", Types::NumbersOrBooleans, |run, x| run.extreme(&x, Reduction::Max)),
    ("Min", Types::NumbersOrBooleans, |run, x| run.extreme(&x, Reduction::Min)),
    ("L1", Types::Numbers, |run, x| run.sum_of_magnitudes(x)),
    ("L2", Types::Numbers, |run, x| run.euclidean_norm(x)),
    ("SumSquare", Types::Numbers, |run, x| run.sum_of_squares(x)),
    ("LogSum", Types::Numbers, |run, x| run.log_sum(&run.as_float(x)?)),
    ("LogSumExp", Types::Numbers, |run, x| run.log_sum_exp(run.as_float(x)?)),
];

pub(super) fn register(ops: &mut Registry) {
    for &(name, types, statistic) in STATISTICS {
        let signature = format!(
            "Reduce{name}(data, axes?) -> (reduced) {{keepdims: int = 1, noop_with_empty_axes: int = 0}}"
        );
        let infer = move |site: &Site| follow(site, infer(site), name);
        ops.add(&signature, infer, move |call| eval(call, types, statistic)).sliced_by(
            |site, axis| {
                slicing::reduction(site, axis, &site.input(1).ints()?, site.attr("keepdims"))
            },
        );
    }
}

fn reduced_axes(attrs: Attributes, axes: &[i64], rank: usize) -> Result<SmallVec<[bool; 8]>> {
    let mut reduced =
        smallvec![axes.is_empty() && !attrs.get::<bool>("noop_with_empty_axes"); rank];
    // Unlike most ops these allow an axis to be named twice, as runtimes in the field do.
    for &axis in axes {
        reduced[args::axis(axis, rank)?] = true;
    }
    Ok(reduced)
}

fn infer(site: &Site) -> Fact {
    let keep: bool = site.attr("keepdims");
    let axes = if site.has(1) { site.input(1).ints() } else { Some(Vec::new()) };
    site.shaped(site.shape(0).and_then(|dims| match axes {
        Some(axes) => {
            let reduced = reduced_axes(site.attrs(), &axes, dims.len()).ok()?;
            Some(reduced_dims(dims, &reduced, keep.then(|| Dim::from(1))))
        }
        None => keep.then(|| args::unknown_dims(dims.len())),
    }))
}

/// `output`, with the sum or the product of a vector of sizes.
fn follow(site: &Site, output: Fact, statistic: &str) -> Fact {
    let is_total = output.known_shape().is_some_and(|shape| shape.iter().all(|size| *size == 1));
    let elements =
        site.input(0).elements().filter(|_| is_total && site.dtype(0) != Some(DType::Bool));
    let total = elements.and_then(|all| match statistic {
        "Sum" => Some(all.into_iter().fold(Dim::from(0), |sum, size| sum + size)),
        "Prod" => Some(all.iter().product()),
        _ => None,
    });
    output.with_elements(total.map(|total| vec![total]))
}

fn eval(call: &mut Call, types: Types, statistic: Statistic) -> Result<Tensor> {
    let dtype = types.check(call, 0)?;
    let x = numeric::take_as(call, 0, numeric::widened(dtype))?;
    let reduced =
        reduced_axes(call.attrs(), &call.optional_ints(1)?.unwrap_or_default(), x.rank())?;
    let shape: Shape =
        reduced_dims(x.shape(), &reduced, call.attr::<bool>("keepdims").then_some(1));
    let result = statistic(&Evaluation { call, reducer: Reducer::new(call, reduced), dtype }, x)?;
    numeric::convert(call, result.reshape(shape)?, dtype)
}

impl Evaluation<'_> {
    fn as_float(&self, x: Tensor) -> Result<Tensor> {
        if x.dtype().is_float() { Ok(x) } else { numeric::convert(self.call, x, DType::F64) }
    }

    fn mean(&self, x: &Tensor) -> Result<Tensor> {
        // The mean of nothing is undefined: NaN for floats, and here 0 for integers.
        let count = self.reducer.count(x.shape()).max(x.dtype().is_integer().into()) as f64;
        let sum = self.reducer.sum(x)?;
        with_number!(x.dtype(), T => numeric::map(self.call, sum, |sum: T| sum.divide(T::from_f64(count))))
    }

    fn product(&self, x: &Tensor) -> Result<Tensor> {
        with_number!(x.dtype(), T => self.reducer.fold(x, T::ONE, T::multiply))
    }

    fn extreme(&self, x: &Tensor, which: Reduction) -> Result<Tensor> {
        let is_max = which == Reduction::Max;
        let infinity = if is_max { f32::NEG_INFINITY } else { f32::INFINITY };
        if x.dtype() == DType::F32 {
            return self.reducer.kernel(x, which, infinity);
        }
        with_number!(x.dtype(), T => {
            let (least, most) = match x.dtype() {
                DType::F64 => (T::from_f64(f64::NEG_INFINITY), T::from_f64(f64::INFINITY)),
                _ => numeric::finite_range(self.dtype),
            };
            if is_max { self.reducer.fold(x, least, T::max_of) } else { self.reducer.fold(x, most, T::min_of) }
        }; F64: f64, U64: u64; i64)
    }

    fn sum_of_magnitudes(&self, x: Tensor) -> Result<Tensor> {
        self.reducer.sum(&with_number!(x.dtype(), T => numeric::map(self.call, x, T::magnitude))?)
    }

    fn sum_of_squares(&self, x: Tensor) -> Result<Tensor> {
        let squares = match x.dtype() {
            DType::F32 => numeric::map_kernel(self.call, Unary::Square, x),
            dtype => {
                with_number!(dtype, T => numeric::map(self.call, x, |x: T| x.multiply(x)); F64: f64, U64: u64; i64)
            }
        };
        self.reducer.sum(&squares?)
    }

    fn euclidean_norm(&self, x: Tensor) -> Result<Tensor> {
        let sum = self.sum_of_squares(self.as_float(x)?)?;
        with_float!(sum.dtype(), T => numeric::map(self.call, sum, T::sqrt))
    }

    fn log_sum(&self, x: &Tensor) -> Result<Tensor> {
        with_float!(x.dtype(), T => numeric::map(self.call, self.reducer.sum(x)?, T::ln))
    }

    /// Shifts by the maximum, so that no power overflows. An infinite maximum needs no shift.
    fn log_sum_exp(&self, x: Tensor) -> Result<Tensor> {
        let (call, max) = (self.call, self.extreme(&x, Reduction::Max)?);
        let shift = with_float!(x.dtype(), T => numeric::map(call, max, |max: T| if max.is_finite() { max } else { 0.0 }))?;
        let powers = match x.dtype() {
            DType::F32 => numeric::map_kernel(
                call,
                Unary::Exp,
                numeric::zip_kernel(call, Binary::Sub, x, shift.clone())?,
            ),
            _ => numeric::zip(call, &x, &shift, |x: f64, shift: f64| (x - shift).exp()),
        };
        let logs = self.log_sum(&powers?)?;
        with_float!(logs.dtype(), T => numeric::zip(call, &logs, &shift, T::add))
    }
}
