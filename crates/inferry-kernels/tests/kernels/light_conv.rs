//! The kernels of light convolutional networks against sums that follow their definitions.

use inferry_kernels::conv::{Convolution, FilterShape, Separable, convolve, pack_filters};
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::window::{Axis, Windows};
use inferry_kernels::{Activation, ThreadPool};

use crate::sampling::{Random, assert_near, at_every_level};
use crate::windows::{naive_window, random_image};

/// The sizes and strides that have their own code.
const TUNED: [(usize, usize); 5] = [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)];

/// Windows over two axes. A few lines are longer than a run, and some windows lie wholly on padding.
fn tuned_windows(random: &mut Random) -> Windows {
    let sizes = if random.below(8) == 0 { [3, 300] } else { [16, 30] };
    let axes = sizes.map(|limit| {
        let (kernel, stride) = TUNED[random.below(TUNED.len())];
        let (input, pad_before) = (1 + random.below(limit), random.below(kernel + 1));
        let pad_after = random.below(kernel + 1).max(kernel.saturating_sub(input + pad_before));
        let output = (input + pad_before + pad_after - kernel) / stride + 1;
        Axis { input, output, kernel, stride, dilation: 1, pad_before, pad_after }
    });
    Windows { batch: 1 + random.below(3), axes: axes.into() }
}

/// Windows of one pixel, over images that have the `size` of each axis of `around`.
fn pixels(around: &Windows, size: fn(&Axis) -> usize) -> Windows {
    let axis = |input| Axis {
        input,
        output: input,
        kernel: 1,
        stride: 1,
        dilation: 1,
        pad_before: 0,
        pad_after: 0,
    };
    Windows { batch: around.batch, axes: around.axes.iter().map(size).map(axis).collect() }
}

/// A convolution with random weights and a random epilogue.
struct Layer {
    windows: Windows,
    shape: FilterShape,
    weights: Vec<f32>,
    packed: Vec<f32>,
    alpha: f32,
    bias: Option<Vec<f32>>,
    residual: Option<Vec<f32>>,
    activation: Option<Activation>,
}

impl Layer {
    fn new(random: &mut Random, windows: Windows, sizes: [usize; 3]) -> Self {
        let [groups, group_channels, group_filters] = sizes;
        let shape = FilterShape { groups, group_filters, taps: windows.taps(), group_channels };
        let weights = random.floats(shape.filters() * shape.depth(), 0.5);
        let mut packed = vec![f32::NAN; shape.packed_len()];
        pack_filters(&ThreadPool::new(1), shape, &weights, &mut packed);
        let outputs = windows.output_pixels() * shape.filters();
        let clip = Activation::Clip { min: -0.25, max: 0.75 };
        Layer {
            alpha: if random.below(8) == 0 { 0.5 } else { 1.0 },
            bias: (random.below(4) > 0).then(|| random.floats(shape.filters(), 1.0)),
            residual: (random.below(4) == 0).then(|| random.floats(outputs, 1.0)),
            activation: [Activation::Relu, clip, Activation::Tanh].get(random.below(4)).copied(),
            windows,
            shape,
            weights,
            packed,
        }
    }

    fn convolution(&self) -> Convolution<'_> {
        let Self { windows, shape, packed, alpha, bias, residual, activation, .. } = self;
        let (bias, residual) = (bias.as_deref(), residual.as_deref());
        let epilogue = Epilogue { alpha: *alpha, bias, residual, activation: *activation };
        Convolution { windows, shape: *shape, packed, epilogue }
    }

    fn naive(&self, x: &[f32]) -> Vec<f32> {
        let (shape, width, mut out) = (self.shape, self.shape.group_channels, Vec::new());
        let (channels, depth) = (shape.channels(), shape.depth());
        for pixel in 0..self.windows.output_pixels() {
            let sources = naive_window(&self.windows, pixel).0;
            for filter in 0..shape.filters() {
                let (first, mut sum) = (filter / shape.group_filters * width, 0.0);
                for (tap, source) in sources.iter().enumerate() {
                    let Some(source) = source else { continue };
                    for channel in 0..width {
                        let weight = self.weights[filter * depth + tap * width + channel];
                        sum += f64::from(x[source * channels + first + channel] * weight);
                    }
                }
                let sum = sum as f32 * self.alpha
                    + self.bias.as_ref().map_or(0.0, |bias| bias[filter])
                    + self.residual.as_ref().map_or(0.0, |all| all[out.len()]);
                out.push(match self.activation {
                    None => sum,
                    Some(Activation::Relu) => sum.clamp(0.0, f32::INFINITY),
                    Some(Activation::Clip { min, max }) => sum.clamp(min, max),
                    Some(_) => sum.tanh(),
                });
            }
        }
        out
    }
}

fn check(expected: &[f32], compute: impl Fn(&ThreadPool, &mut [f32])) {
    at_every_level(|pool| {
        let mut out = vec![77.0; expected.len()];
        compute(pool, &mut out);
        out.iter().zip(expected).for_each(|(out, want)| assert_near(*out, f64::from(*want), 1e-4));
    });
}

fn check_layers(cases: u64, layer: impl Fn(&mut Random) -> (Windows, [usize; 3])) {
    for seed in 0..cases {
        let random = &mut Random::new(seed);
        let (windows, sizes) = layer(random);
        let layer = Layer::new(random, windows, sizes);
        let x = random_image(random, layer.windows.input_pixels() * layer.shape.channels());
        check(&layer.naive(&x), |pool, out| convolve(pool, &layer.convolution(), &x, out));
    }
}

#[test]
fn depthwise_filters_match_their_definition() {
    check_layers(60, |random| (tuned_windows(random), [2 + random.below(45), 1, 1]));
}

#[test]
fn filters_of_few_channels_match_their_definition() {
    check_layers(50, |random| {
        let filters = [4, 8, 16, 24, 2 + random.below(20)][random.below(5)];
        (tuned_windows(random), [1 + random.below(2), 1 + random.below(5), filters])
    });
}

#[test]
fn small_pointwise_filters_match_their_definition() {
    check_layers(40, |random| {
        let windows = pixels(&tuned_windows(random), |axis| axis.output);
        (windows, [1, 1 + random.below(40), 8 * (2 + random.below(5))])
    });
}

#[test]
fn bands_match_one_convolution_after_the_other() {
    for seed in 0..48 {
        let random = &mut Random::new(seed);
        let (windows, channels) = (tuned_windows(random), 16 + random.below(25));
        let (inputs, outputs) = (1 + random.below(12), 4 * (1 + random.below(6)));
        let (before, after) =
            (pixels(&windows, |axis| axis.input), pixels(&windows, |axis| axis.output));
        let expand = (seed % 4 != 0).then(|| Layer::new(random, before, [1, inputs, channels]));
        let depthwise = Layer::new(random, windows, [channels, 1, 1]);
        let project = (seed % 3 != 0).then(|| Layer::new(random, after, [1, channels, outputs]));
        let first = expand.as_ref().unwrap_or(&depthwise);
        let x = random_image(random, first.windows.input_pixels() * first.shape.channels());
        let layers = expand.iter().chain([&depthwise]).chain(&project);
        let separable = Separable {
            expand: expand.as_ref().map(Layer::convolution),
            depthwise: depthwise.convolution(),
            project: project.as_ref().map(Layer::convolution),
        };
        let expected = layers.fold(x.clone(), |x, layer| layer.naive(&x));
        check(&expected, |pool, out| separable.convolve(pool, &x, out));
    }
}
