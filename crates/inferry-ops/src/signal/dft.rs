//! DFT, the discrete Fourier transform along one axis.
//!
//! Numbers lie along a last axis of size 1 (real) or 2 (complex). With `complex_type` there is no
//! such axis, and the element type says whether they are complex.

use std::sync::{Arc, Mutex, PoisonError};

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Complex64, DType, Shape, ToSize};
use rustfft::{Fft, FftDirection, FftPlannerScalar};

use crate::error::{ensure, invalid};
use crate::numeric::Types;
use crate::{Call, Facts, Op, Outputs, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        "DFT(input, dft_length?, axis?) -> (output) \
         {inverse: int = 0, onesided: int = 0, complex_type: int = 0}",
        |attrs| {
            Ok(Dft {
                inverse: attrs.get("inverse"),
                onesided: attrs.get("onesided"),
                complex_type: attrs.get("complex_type"),
                plan: Mutex::default(),
            })
        },
    );
}

struct Dft {
    inverse: bool,
    onesided: bool,
    complex_type: bool,
    /// The plan for the latest length. All precisions are transformed in `f64`.
    plan: Mutex<Option<Arc<dyn Fft<f64>>>>,
}

/// A tensor read as `[outer, size, inner, parts]`, to be transformed along `size`.
struct Lanes {
    size: usize,
    inner: usize,
    parts: usize,
}

impl Lanes {
    /// Where each number of a lane starts.
    fn places(&self, lane: usize) -> impl Iterator<Item = usize> {
        let first = lane / self.inner * self.size * self.inner + lane % self.inner;
        (0..self.size).map(move |step| (first + step * self.inner) * self.parts)
    }
}

impl Dft {
    fn gives_reals(&self) -> bool {
        self.inverse && self.onesided
    }

    fn axis(&self, given: Option<i64>, rank: usize) -> Option<usize> {
        let signal_rank = rank.checked_sub(usize::from(!self.complex_type))?;
        let axis = given.map_or(signal_rank.checked_sub(1), |a| args::from_either_end(a, rank))?;
        (axis < signal_rank).then_some(axis)
    }

    fn result_type(&self, input: DType) -> DType {
        match (input, self.gives_reals()) {
            _ if !self.complex_type => input,
            (DType::F64 | DType::Complex128, true) => DType::F64,
            (DType::F64 | DType::Complex128, false) => DType::Complex128,
            (_, true) => DType::F32,
            (_, false) => DType::Complex64,
        }
    }

    fn result_dims(&self, site: &Site, dims: &[Dim]) -> Option<Vec<Dim>> {
        let given = if site.has(2) { Some(site.int(2)?) } else { None };
        let (axis, mut dims) = (self.axis(given, dims.len())?, dims.to_vec());
        let len = match site.has(1) {
            true => site.int(1).map_or_else(Dim::unknown, Dim::from),
            false if self.gives_reals() => (dims[axis].clone() - Dim::of(1)) * Dim::of(2),
            false => dims[axis].clone(),
        };
        let halved = self.onesided && !self.inverse;
        dims[axis] = args::as_size(if halved { len.floor_div(2) + Dim::of(1) } else { len });
        if !self.complex_type {
            *dims.last_mut()? = Dim::of(if self.gives_reals() { 1 } else { 2 });
        }
        Some(dims)
    }

    /// How many floats make a number of the input.
    fn input_parts(&self, call: &Call) -> Result<usize> {
        let x = call.tensor(0)?;
        let parts = if self.complex_type && x.dtype().is_complex() {
            2
        } else {
            Types::Floats.check(call, 0)?;
            if self.complex_type { 1 } else { x.shape().last().copied().unwrap_or(0) }
        };
        ensure!(matches!(parts, 1 | 2), "shape {:?} must end in 1 or 2", x.shape());
        ensure!(
            parts == 1 || self.inverse || !self.onesided,
            "a one-sided transform needs a real input, found a complex one"
        );
        Ok(parts)
    }

    fn plan(&self, len: usize) -> Arc<dyn Fft<f64>> {
        let mut latest = self.plan.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|plan| plan.len() != len);
        let direction = if self.inverse { FftDirection::Inverse } else { FftDirection::Forward };
        latest.get_or_insert_with(|| FftPlannerScalar::new().plan_fft(len, direction)).clone()
    }

    fn transform(&self, len: usize, (from, x): (Lanes, &[f64]), (to, out): (Lanes, &mut [f64])) {
        let plan = self.plan(len);
        let mut signal = vec![Complex64::ZERO; len];
        let mut scratch = vec![Complex64::ZERO; plan.get_inplace_scratch_len()];
        let scale = if self.inverse { 1.0 / len as f64 } else { 1.0 };
        for lane in 0..out.len() / (to.size * to.parts) {
            signal.fill(Complex64::ZERO);
            for (number, place) in signal.iter_mut().zip(from.places(lane)) {
                *number =
                    Complex64::new(x[place], if from.parts == 2 { x[place + 1] } else { 0.0 });
            }
            if self.gives_reals() {
                (len / 2 + 1..len).for_each(|k| signal[k] = signal[len - k].conj());
            }
            plan.process_with_scratch(&mut signal, &mut scratch);
            for (number, place) in signal.iter().zip(to.places(lane)) {
                out[place] = number.re * scale;
                if to.parts == 2 {
                    out[place + 1] = number.im * scale;
                }
            }
        }
    }
}

impl Op for Dft {
    fn infer(&self, site: &Site) -> Facts {
        let dims = site.shape(0).map(|dims| {
            self.result_dims(site, dims).unwrap_or_else(|| args::unknown_dims(dims.len()))
        });
        Fact::partial(site.dtype(0).map(|dtype| self.result_type(dtype)), dims).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        /// A prime length is padded up to fourfold, in the scratch space and in the plan's tables.
        const WORKING_COPIES: usize = 16;
        let (x, parts) = (call.tensor(0)?, self.input_parts(call)?);
        let given = call.has(2).then(|| call.int(2)).transpose()?;
        let axis = self.axis(given, x.rank()).ok_or_else(|| {
            invalid!("axis {} is not a signal axis of shape {:?}", given.unwrap_or(-2), x.shape())
        })?;
        let size = x.shape()[axis];
        let len = match call.has(1) {
            true => call.int(1)?,
            false if self.gives_reals() => 2 * (size as i64 - 1),
            false => size as i64,
        };
        ensure!(len > 0, "the transform's length must be positive, found {len}");
        let (len, mut shape) = (len.to_size(), Shape::from_slice(x.shape()));
        shape[axis] = if self.onesided && !self.inverse { len / 2 + 1 } else { len };
        let (signal_rank, out_parts) =
            (x.rank() - usize::from(!self.complex_type), if self.gives_reals() { 1 } else { 2 });
        shape[signal_rank..].fill(out_parts);

        let wide = |dtype: DType| if dtype.is_complex() { DType::Complex128 } else { DType::F64 };
        let (dtype, x) = (self.result_type(x.dtype()), x.cast(wide(x.dtype()), call.memory())?);
        let mut out = call.memory().uninit(wide(dtype), &shape)?;
        if !shape.contains(&0) {
            call.memory().check(len, WORKING_COPIES * size_of::<Complex64>())?;
            let inner = shape[axis + 1..signal_rank].iter().product();
            let numbers = if x.is_empty() { &[] } else { bytemuck::cast_slice(x.as_bytes()?) };
            let to = Lanes { size: shape[axis], inner, parts: out_parts };
            self.transform(
                len,
                (Lanes { size, inner, parts }, numbers),
                (to, bytemuck::cast_slice_mut(out.as_bytes_mut())),
            );
        }
        Ok(out.finish().cast(dtype, call.memory())?.into())
    }
}
