//! MaxPool, AveragePool and LpPool.

use inferry_ir::Fact;
use inferry_kernels::window::{Window, Windows};
use inferry_kernels::{Pooling, int8, pool_windows};
use inferry_tensor::{DType, Element, Tensor};

use crate::channels::Channels;
use crate::numeric::{self, Number, Types, with_number};
use crate::slicing::{OutputAxis, Reads, Slicing};
use crate::sliding::{ATTRIBUTES, Sliding, output_shape};
use crate::{Attributes, Call, Layout, Outputs, Registry, Result, Site, quantize};

pub(super) fn register(ops: &mut Registry) {
    let signature = |head: &str, own: &str| {
        format!("{head} {{kernel_shape: ints, ceil_mode: int = 0, {own}, {ATTRIBUTES}}}")
    };
    ops.add(
        &signature("MaxPool(X) -> (Y, Indices?)", "storage_order: int = 0"),
        |site| {
            let y = infer(site);
            [y.clone(), Fact::partial(DType::I64, y.shape().map(<[_]>::to_vec))]
        },
        max_pool,
    )
    .layout(|site| match site.dtype(0) {
        Some(DType::U8 | DType::I8) if !site.wants(1) => Layout::ChannelsLast,
        _ => crate::channels::last_for_floats(site),
    })
    .sliced_by(max_pool_rows);
    ops.add(&signature("AveragePool(X) -> (Y)", "count_include_pad: int = 0"), infer, average_pool)
        .layout(crate::channels::last_for_floats)
        .row_wise(&["X"]);
    ops.add(&signature("LpPool(X) -> (Y)", "p: int = 2"), infer, lp_pool)
        .layout(crate::channels::last_for_floats)
        .row_wise(&["X"]);
}

fn sliding(attrs: Attributes) -> Result<Sliding> {
    Sliding::new(attrs, attrs.get("kernel_shape"), attrs.get("ceil_mode"))
}

fn infer(site: &Site) -> Fact {
    site.shaped(sliding(site.attrs()).ok().and_then(|sliding| sliding.infer(site, |same| same)))
}

/// A node's input, with its channels last, and the windows over it.
struct Pooler<'a> {
    call: &'a Call<'a>,
    x: Tensor,
    windows: Windows,
    channels: usize,
    layout: Channels,
}

impl<'a> Pooler<'a> {
    fn new(call: &'a Call<'a>, wide: DType) -> Result<Pooler<'a>> {
        let (x, sliding) = (call.tensor(0)?, sliding(call.attrs())?);
        let (input, layout) = (sliding.axes(x.shape())?, sliding.channels);
        let (windows, channels) = (sliding.windows(&input)?, input.channels);
        let x = numeric::convert(call, layout.move_last(call, x)?, wide)?;
        Ok(Pooler { call, x, windows, channels, layout })
    }

    fn with_kernel(&self, pooling: Pooling) -> Result<Tensor> {
        let (x, Pooler { call, windows, channels, .. }) = (self.x.as_slice()?, self);
        let fill = |out: &mut [f32]| pool_windows(call.pool(), pooling, windows, *channels, x, out);
        Ok(call.memory().build(output_shape(windows, *channels), fill)?)
    }

    /// Computes each output from its window and channel.
    fn each<O: Element>(&self, summary: &dyn Fn(Window, usize) -> O) -> Result<Tensor> {
        let shape = output_shape(&self.windows, self.channels);
        Ok(self.call.memory().build(shape, |out: &mut [O]| {
            let mut cursor = self.windows.cursor(0);
            for pixel in out.chunks_exact_mut(self.channels.max(1)) {
                let window = cursor.advance();
                pixel
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(out, channel)| *out = summary(window, channel));
            }
        })?)
    }

    /// The positions in `x` of one channel of a window.
    fn positions(&self, window: Window, channel: usize) -> impl Iterator<Item = usize> {
        window.taps.iter().map(move |tap| (window.base + tap.offset) * self.channels + channel)
    }

    /// The position of the first NaN, or else of the first of the largest values.
    fn argmax<T: Number>(&self, x: &[T], window: Window, channel: usize) -> Option<usize> {
        let beats = |new: T, old: T| new > old || (new.is_nan() && !old.is_nan());
        self.positions(window, channel)
            .reduce(|best, at| if beats(x[at], x[best]) { at } else { best })
    }

    /// A position in `x` as one in the node's input, whose spatial axes may count column-major.
    fn input_index(&self, position: usize, column_major: bool) -> usize {
        let area = self.windows.input_pixels() / self.windows.batch;
        let (pixel, channel) = (position / self.channels, position % self.channels);
        let (image, mut place) = (pixel / area, pixel % area);
        if column_major {
            let mut rest = std::mem::take(&mut place);
            for axis in self.windows.axes.iter().rev() {
                (place, rest) = (place * axis.input + rest % axis.input, rest / axis.input);
            }
        }
        match self.layout {
            Channels::First => (image * self.channels + channel) * area + place,
            Channels::Last => (image * area + place) * self.channels + channel,
        }
    }

    fn finish(&self, y: Tensor, dtype: DType) -> Result<Tensor> {
        self.layout.move_back(self.call, &numeric::convert(self.call, y, dtype)?)
    }
}

fn max_pool(call: &mut Call) -> Result<Outputs> {
    let dtype = Types::Numbers.check(call, 0)?;
    if quantize::is_byte(dtype) && !call.wants(1) {
        return Ok(byte_maxima(&Pooler::new(call, dtype)?)?.into());
    }
    let pooler = Pooler::new(call, numeric::widened(dtype))?;
    with_number!(pooler.x.dtype(), T => maxima::<T>(&pooler, dtype))
}

fn byte_maxima(pooler: &Pooler) -> Result<Tensor> {
    let Pooler { call, x, windows, channels, .. } = pooler;
    let mut y = call.memory().uninit(x.dtype(), output_shape(windows, *channels))?;
    let levels = (x.as_bytes()?, x.dtype() == DType::I8);
    int8::max_pool(call.pool(), windows, *channels, levels, y.as_bytes_mut());
    pooler.finish(y.finish(), x.dtype())
}

/// A window that lies wholly on padding gives the lowest value of the type, and the index -1.
fn maxima<T: Number>(pooler: &Pooler, dtype: DType) -> Result<Outputs> {
    let x = pooler.x.as_slice::<T>()?;
    let y = if T::DTYPE == DType::F32 {
        pooler.with_kernel(Pooling::Max)?
    } else {
        let lowest = if dtype.is_float() {
            T::from_f64(f64::NEG_INFINITY)
        } else {
            numeric::finite_range(dtype).0
        };
        pooler
            .each(&|window, channel| pooler.argmax(x, window, channel).map_or(lowest, |at| x[at]))?
    };
    let y = pooler.finish(y, dtype)?;
    if !pooler.call.wants(1) {
        return Ok(y.into());
    }
    let column_major = pooler.call.attr("storage_order");
    let indices = pooler.each(&|window, channel| {
        pooler
            .argmax(x, window, channel)
            .map_or(-1, |at| pooler.input_index(at, column_major) as i64)
    })?;
    Ok([y, pooler.finish(indices, DType::I64)?].into())
}

fn average_pool(call: &mut Call) -> Result<Tensor> {
    let (dtype, count_padding) = (Types::Floats.check(call, 0)?, call.attr("count_include_pad"));
    let dilated = call
        .attr::<Option<&[i64]>>("dilations")
        .is_some_and(|all| all.iter().any(|step| *step > 1));
    if count_padding && dilated && call.attr("ceil_mode") {
        return Err(crate::error::unsupported!(
            "count_include_pad with ceil_mode and dilations: implementations disagree on whether taps beyond the padding count"
        ));
    }
    let pooler = Pooler::new(call, numeric::widened(dtype))?;
    if dtype != DType::F64 {
        return pooler.finish(pooler.with_kernel(Pooling::Mean { count_padding })?, dtype);
    }
    let x = pooler.x.as_slice::<f64>()?;
    let y = pooler.each(&|window, channel| {
        let count = if count_padding { window.padded_taps } else { window.taps.len() as f64 };
        pooler.positions(window, channel).map(|at| x[at]).sum::<f64>() / count
    })?;
    pooler.finish(y, dtype)
}

fn lp_pool(call: &mut Call) -> Result<Tensor> {
    let (dtype, p) = (Types::Floats.check(call, 0)?, super::norm_order(call.attrs())?);
    let pooler = Pooler::new(call, DType::F64)?;
    let powers = numeric::map(call, pooler.x.clone(), |x: f64| x.abs().powf(p))?;
    let powers = powers.as_slice::<f64>()?;
    let y = pooler.each(&|window, channel| {
        pooler.positions(window, channel).map(|at| powers[at]).sum::<f64>().powf(p.recip())
    })?;
    pooler.finish(y, dtype)
}

/// The indices count through the whole batch.
fn max_pool_rows(site: &Site, axis: OutputAxis) -> Slicing {
    (axis.index == 0 && !site.wants(1)).then(|| vec![Reads::Slice(0)])
}
