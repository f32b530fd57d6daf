//! Writing runs of updates into a tensor, with any of the scatter ops' reductions.

use std::collections::HashMap;

use inferry_tensor::{Appender, Complex64, DType, Element, Tensor};

use crate::error::unsupported;
use crate::numeric::{self, Number, with_float, with_number};
use crate::{Attributes, Call, Result};

/// How an update joins what is already in its place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reduction {
    Replace,
    Add,
    Sub,
    Mul,
    Max,
    Min,
    Mean,
}

impl Reduction {
    /// Reads the attribute `reduction`.
    pub(super) fn of(attrs: Attributes) -> Result<Reduction> {
        let choices = [
            ("none", Reduction::Replace),
            ("add", Reduction::Add),
            ("sub", Reduction::Sub),
            ("mul", Reduction::Mul),
            ("max", Reduction::Max),
            ("min", Reduction::Min),
            ("mean", Reduction::Mean),
        ];
        attrs.choice("reduction", &choices)
    }
}

/// Run `i` of `values` goes to run `places[i]` of the data, which must exist.
pub(super) struct Updates<'a> {
    pub(super) values: Tensor,
    pub(super) places: &'a [usize],
    pub(super) run: usize,
}

impl Updates<'_> {
    /// Applies the updates in order, in place if nothing else holds `data`.
    pub(super) fn apply(mut self, call: &Call, data: Tensor, how: Reduction) -> Result<Tensor> {
        let dtype = data.dtype();
        self.values.expect(dtype)?;
        if self.values.is_empty() {
            return Ok(data);
        }
        if how == Reduction::Replace {
            return self.replace(call, data);
        }
        let refusal = || unsupported!("reduction {:?} of {dtype}", call.attr::<&str>("reduction"));
        if dtype == DType::String || (dtype == DType::Bool && how == Reduction::Mean) {
            return Err(refusal());
        }
        let wide = if dtype.is_complex() { DType::Complex128 } else { numeric::widened(dtype) };
        self.values = self.values.cast(wide, call.memory())?;
        let data = numeric::convert(call, data, wide)?;
        let result = match (how, wide) {
            (Reduction::Add, DType::Complex128) => self.fold(call, data, |a: Complex64, b| a + b),
            (Reduction::Sub, DType::Complex128) => self.fold(call, data, |a: Complex64, b| a - b),
            (Reduction::Mul, DType::Complex128) => self.fold(call, data, |a: Complex64, b| a * b),
            (_, DType::Complex128) => Err(refusal()),
            (Reduction::Mean, DType::I64) => self.mean(call, data, |x| floor_mean::<i64>(x) as i64),
            (Reduction::Mean, DType::U64) => self.mean(call, data, |x| floor_mean::<u64>(x) as u64),
            (Reduction::Mean, _) => with_float!(wide, T => self.mean(call, data, float_mean::<T>)),
            (Reduction::Add, _) => with_number!(wide, T => self.fold(call, data, T::add)),
            (Reduction::Sub, _) => with_number!(wide, T => self.fold(call, data, T::subtract)),
            (Reduction::Mul, _) => with_number!(wide, T => self.fold(call, data, T::multiply)),
            (Reduction::Max, _) => with_number!(wide, T => self.fold(call, data, T::max_of)),
            _ => with_number!(wide, T => self.fold(call, data, T::min_of)),
        };
        numeric::convert(call, result?, dtype)
    }

    fn replace(&self, call: &Call, data: Tensor) -> Result<Tensor> {
        if data.dtype() == DType::String {
            let latest: HashMap<usize, usize> = self.places.iter().copied().zip(0..).collect();
            let mut out = Appender::new(call.memory(), DType::String, data.shape())?;
            for place in 0..data.len() / self.run {
                let (source, row) =
                    latest.get(&place).map_or((&data, place), |&i| (&self.values, i));
                out.append(source, row * self.run..(row + 1) * self.run)?;
            }
            return Ok(out.finish()?);
        }
        let len = self.run * data.dtype().size();
        let mut out = call.memory().make_mut(data)?;
        let (bytes, updates) = (out.as_bytes_mut(), self.values.as_bytes()?);
        // A copy of a constant length is one instruction, where any other is a call.
        match len {
            1 => self.copy_runs(updates, bytes, 1),
            2 => self.copy_runs(updates, bytes, 2),
            4 => self.copy_runs(updates, bytes, 4),
            8 => self.copy_runs(updates, bytes, 8),
            _ => self.copy_runs(updates, bytes, len),
        }
        Ok(out.finish())
    }

    #[inline(always)]
    fn copy_runs(&self, updates: &[u8], out: &mut [u8], len: usize) {
        for (place, update) in self.places.iter().zip(updates.chunks_exact(len)) {
            out[place * len..][..len].copy_from_slice(update);
        }
    }

    fn fold<T: Element>(&self, call: &Call, data: Tensor, f: impl Fn(T, T) -> T) -> Result<Tensor> {
        let mut result = call.memory().make_mut(data)?;
        let (out, values) = (result.as_mut_slice::<T>()?, self.values.as_slice::<T>()?);
        if self.run == 1 {
            self.places.iter().zip(values).for_each(|(&place, &b)| out[place] = f(out[place], b));
        } else {
            for (place, update) in self.places.iter().zip(values.chunks_exact(self.run)) {
                out[place * self.run..].iter_mut().zip(update).for_each(|(a, &b)| *a = f(*a, b));
            }
        }
        Ok(result.finish())
    }

    /// Gives each updated element the `mean` of its own value and all its updates.
    fn mean<T: Element>(&self, call: &Call, data: Tensor, mean: fn(&[T]) -> T) -> Result<Tensor> {
        call.memory().check(self.places.len(), size_of::<(usize, usize, T)>())?;
        let mut by_place: Vec<(usize, usize)> = self.places.iter().copied().zip(0..).collect();
        by_place.sort_unstable();
        let mut result = call.memory().make_mut(data)?;
        let (out, values) = (result.as_mut_slice::<T>()?, self.values.as_slice::<T>()?);
        let mut terms = Vec::new();
        for group in by_place.chunk_by(|a, b| a.0 == b.0) {
            for (column, out) in out[group[0].0 * self.run..][..self.run].iter_mut().enumerate() {
                terms.clear();
                terms.push(*out);
                terms.extend(group.iter().map(|(_, row)| values[row * self.run + column]));
                *out = mean(&terms);
            }
        }
        Ok(result.finish())
    }
}

fn floor_mean<T: Copy + Into<i128>>(terms: &[T]) -> i128 {
    terms.iter().map(|&term| term.into()).sum::<i128>().div_euclid(terms.len() as i128)
}

fn float_mean<T: Number + Into<f64>>(terms: &[T]) -> T {
    let (count, terms) = (terms.len() as f64, terms.iter().map(|&term| term.into()));
    let mean = terms.clone().sum::<f64>() / count;
    // A sum can overflow where the mean does not.
    T::from_f64(if mean.is_finite() { mean } else { terms.map(|term| term / count).sum() })
}
