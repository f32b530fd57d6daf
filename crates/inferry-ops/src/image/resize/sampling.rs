//! Which pixels each sample of a resized axis is made of, and with which weights.

use crate::image::taps::cubic;
use crate::{Attributes, Result};

/// One axis of a resize.
pub(super) struct Axis {
    pub(super) index: usize,
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) scale: f64,
    /// The sizes before and after whose quotient `scale` is, unless the model states it as a float.
    pub(super) ratio: Option<(usize, usize)>,
    /// The part of the axis that is sampled, as fractions of it.
    pub(super) region: (f32, f32),
}

#[derive(Clone, Copy, PartialEq)]
enum Grid {
    HalfPixel,
    HalfPixelSymmetric,
    /// As `HalfPixel`, but a single sample is at 0.
    HalfPixelOrFirst,
    /// Half a sample is added, and no half pixel is taken off.
    HalfPixelUnshifted,
    AlignCorners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy)]
enum Filter {
    /// Rounds a position, given the axis's scale.
    Nearest(fn(f64, f64) -> f64),
    Linear,
    Cubic(f64),
}

pub(super) struct Sampling {
    grid: Grid,
    filter: Filter,
    antialias: bool,
    exclude_outside: bool,
    by_step: bool,
    fraction_steps: f64,
    /// The value of a sample that a crop puts outside the image.
    pub(super) outside: f32,
}

impl Sampling {
    pub(super) fn new(attrs: Attributes) -> Result<Sampling> {
        let grids = [
            ("half_pixel", Grid::HalfPixel),
            ("half_pixel_symmetric", Grid::HalfPixelSymmetric),
            ("pytorch_half_pixel", Grid::HalfPixelOrFirst),
            ("tf_half_pixel_for_nn", Grid::HalfPixelUnshifted),
            ("align_corners", Grid::AlignCorners),
            ("asymmetric", Grid::Asymmetric),
            ("tf_crop_and_resize", Grid::Crop),
        ];
        let roundings = [
            ("round_prefer_floor", Filter::Nearest(|x, _| (x - 0.5).ceil())),
            ("round_prefer_ceil", Filter::Nearest(|x, _| x.round())),
            ("floor", Filter::Nearest(|x, _| x.floor())),
            ("ceil", Filter::Nearest(|x, _| x.ceil())),
            (
                "ceil_if_shrinking",
                Filter::Nearest(|x, scale| if scale < 1.0 { x.ceil() } else { x.floor() }),
            ),
        ];
        let filters = [
            ("nearest", attrs.choice("nearest_mode", &roundings)?),
            ("linear", Filter::Linear),
            ("cubic", Filter::Cubic(attrs.get::<f32>("cubic_coeff_a").into())),
        ];
        Ok(Sampling {
            grid: attrs.choice("coordinate_transformation_mode", &grids)?,
            filter: attrs.choice("mode", &filters)?,
            antialias: attrs.get("antialias"),
            exclude_outside: attrs.get("exclude_outside"),
            by_step: attrs.get("by_step"),
            fraction_steps: attrs.get::<i64>("fraction_steps") as f64,
            outside: attrs.get("extrapolation_value"),
        })
    }

    pub(super) fn is_nearest(&self) -> bool {
        matches!(self.filter, Filter::Nearest(_))
    }

    pub(super) fn crops(&self) -> bool {
        self.grid == Grid::Crop
    }

    /// Whether each sample is the pixel at its own position.
    pub(super) fn keeps(&self, axis: &Axis) -> bool {
        axis.from == axis.to && axis.scale == 1.0 && axis.region == (0.0, 1.0)
    }

    /// Where a sample lies, in pixels of the input.
    fn position(&self, axis: &Axis, sample: usize) -> f64 {
        let exact = self.exact_position(axis, sample).filter(|_| !self.by_step);
        exact.unwrap_or_else(|| self.rounded_position(axis, sample).into())
    }

    /// The position as one quotient of exact numbers, where the sizes give it. A sample on a pixel,
    /// or halfway between two, then lies exactly there.
    fn exact_position(&self, axis: &Axis, sample: usize) -> Option<f64> {
        let (x, from, to) = (sample as f64, axis.from as f64, axis.to as f64);
        let unscaled = |x: f64| axis.ratio.map(|(before, after)| x * before as f64 / after as f64);
        Some(match self.grid {
            Grid::HalfPixelOrFirst | Grid::AlignCorners if axis.to == 1 => 0.0,
            Grid::HalfPixel | Grid::HalfPixelOrFirst => unscaled(x + 0.5)? - 0.5,
            Grid::HalfPixelSymmetric => from / 2.0 + unscaled(x + 0.5 - to / 2.0)? - 0.5,
            Grid::HalfPixelUnshifted => unscaled(x + 0.5)?,
            Grid::AlignCorners => x * (from - 1.0) / (to - 1.0),
            Grid::Asymmetric => unscaled(x)?,
            Grid::Crop => return None,
        })
    }

    /// The position in float32, the precision of a stated scale or region. A scale of 0.6 then
    /// gives the ties that three fifths would.
    fn rounded_position(&self, axis: &Axis, sample: usize) -> f32 {
        let (x, from, to) = (sample as f32, axis.from as f32, axis.to as f32);
        let stretched =
            |x: f32, from: f32, to: f32| if self.by_step { x * (from / to) } else { x * from / to };
        let unscaled =
            |x: f32| if self.by_step { stretched(x, from, to) } else { x / axis.scale as f32 };
        let (start, end) = axis.region;
        match self.grid {
            Grid::HalfPixelOrFirst | Grid::AlignCorners if axis.to == 1 => 0.0,
            Grid::Crop if axis.to == 1 => 0.5 * (start + end) * (from - 1.0),
            Grid::HalfPixel | Grid::HalfPixelOrFirst => unscaled(x + 0.5) - 0.5,
            Grid::HalfPixelSymmetric => (from - unscaled(to)) / 2.0 + unscaled(x + 0.5) - 0.5,
            Grid::HalfPixelUnshifted => unscaled(x + 0.5),
            Grid::AlignCorners => stretched(x, from - 1.0, to - 1.0),
            Grid::Asymmetric => unscaled(x),
            Grid::Crop => {
                start * (from - 1.0) + stretched(x, (end - start) * (from - 1.0), to - 1.0)
            }
        }
    }

    /// How far from a sample, in pixels, a weight can be other than 0, and how distances shrink.
    pub(super) fn reach(&self, axis: &Axis) -> (f64, f64) {
        let squeeze =
            if self.antialias { axis.scale.clamp(0.5 / axis.from as f64, 1.0) } else { 1.0 };
        (if matches!(self.filter, Filter::Cubic(_)) { 2.0 } else { 1.0 } / squeeze, squeeze)
    }

    /// Appends the pixels and weights of one sample; none if it lies outside a cropped image.
    pub(super) fn taps(&self, axis: &Axis, sample: usize, taps: &mut Vec<(usize, f64)>) {
        let (mut position, last) = (self.position(axis, sample), axis.from - 1);
        if self.crops() && !(0.0..=last as f64).contains(&position) {
            return;
        }
        if let Filter::Nearest(round) = self.filter {
            return taps.push(((round(position, axis.scale) as usize).min(last), 1.0));
        }
        if self.fraction_steps > 0.0 {
            let whole = position.floor();
            position = whole
                + ((position - whole) * self.fraction_steps).round_ties_even()
                    / self.fraction_steps;
        }
        let ((reach, squeeze), first_tap) = (self.reach(axis), taps.len());
        for pixel in (position - reach).ceil() as i64..=(position + reach).floor() as i64 {
            let (clamped, weight) = (
                pixel.clamp(0, last as i64),
                self.weight((pixel as f64 - position).abs() * squeeze),
            );
            if weight != 0.0 && (clamped == pixel || !self.exclude_outside) {
                taps.push((clamped as usize, weight));
            }
        }
        let total: f64 = taps[first_tap..].iter().map(|(_, weight)| weight).sum();
        taps[first_tap..].iter_mut().for_each(|(_, weight)| *weight /= total);
    }

    fn weight(&self, distance: f64) -> f64 {
        match self.filter {
            Filter::Cubic(a) if distance < 2.0 => cubic(a, distance),
            _ => (1.0 - distance).max(0.0),
        }
    }
}
