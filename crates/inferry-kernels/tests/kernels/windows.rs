//! Convolution and pooling against sums that follow their definitions.

use inferry_kernels::conv::{
    Convolution, FilterShape, convolve, overlap_add, pack_filters, scale_filters,
};
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::window::{Axis, Windows};
use inferry_kernels::{Activation, Pooling, pool_windows};

use crate::sampling::{Random, assert_near, at_every_level, unravel};

/// One to three axes. Some batches and axes are empty, and some windows lie wholly on padding.
pub(crate) fn random_windows(random: &mut Random, most_pixels: usize) -> Windows {
    let (rank, pointwise) = (1 + random.below(3), random.below(8) == 0);
    let limit = (most_pixels as f64).powf(1.0 / rank as f64) as usize;
    let axes = (0..rank).map(|_| {
        let input = if random.below(40) == 0 { 0 } else { 1 + random.below(limit) };
        let [kernel, stride, dilation, pad_before, pad_after] =
            [6 - rank, 3, 2, 4, 4].map(|limit| if pointwise { 0 } else { random.below(limit) });
        let (kernel, stride, dilation) = (kernel + 1, stride + 1, dilation + 1);
        let reach = input + pad_before + pad_after + random.below(stride);
        let output = (reach + stride).saturating_sub((kernel - 1) * dilation + 1) / stride;
        Axis { input, output, kernel, stride, dilation, pad_before, pad_after }
    });
    Windows { axes: axes.collect(), batch: [0, 1, 1, 1, 1, 2, 2, 3][random.below(8)] }
}

/// The input pixel under each tap, and the number of taps on the input or its padding.
pub(crate) fn naive_window(windows: &Windows, pixel: usize) -> (Vec<Option<usize>>, usize) {
    let sizes = |size: fn(&Axis) -> usize| windows.axes.iter().map(size).collect::<Vec<_>>();
    let place = unravel(pixel, &[vec![windows.batch], sizes(|axis| axis.output)].concat());
    let mut padded = 0;
    let sources = (0..windows.taps()).map(|tap| {
        let (mut source, mut is_padded) = (Some(place[0]), true);
        let tap = unravel(tap, &sizes(|axis| axis.kernel));
        for ((axis, output), tap) in windows.axes.iter().zip(&place[1..]).zip(tap) {
            let at = output * axis.stride + tap * axis.dilation;
            is_padded &= at < axis.pad_before + axis.input + axis.pad_after;
            let at = at.checked_sub(axis.pad_before).filter(|at| *at < axis.input);
            source = source.zip(at).map(|(outer, at)| outer * axis.input + at);
        }
        padded += usize::from(is_padded);
        source
    });
    (sources.collect(), padded)
}

/// Noise, in a third of the cases with a few values that are not finite.
pub(crate) fn random_image(random: &mut Random, len: usize) -> Vec<f32> {
    let mut values = random.floats(len, 1.0);
    if len > 0 && random.below(3) == 0 {
        for special in [f32::INFINITY, f32::NEG_INFINITY, f32::NAN] {
            values[random.below(len)] = special;
        }
    }
    values
}

fn random_filters(random: &mut Random, taps: usize) -> FilterShape {
    let (groups, group_channels, group_filters) = match random.below(12) {
        0..3 => (2 + random.below(90), 1, 1),
        3..6 => (2 + random.below(2), 1 + random.below(9), 1 + random.below(20)),
        6..8 => (1, random.below(5), random.below(40)),
        8 if taps < 6 => (1, 500 + random.below(60), 1 + random.below(20)),
        9 if taps < 10 => (1, 60 + random.below(9), 60 + random.below(30)),
        _ => (1, 14 + random.below(9), 1 + random.below(36)),
    };
    FilterShape { groups, group_filters, taps, group_channels }
}

#[test]
fn convolution_matches_its_definition() {
    for seed in 0..160 {
        let random = &mut Random::new(seed);
        let windows = random_windows(random, if seed % 16 == 0 { 400 } else { 40 });
        let shape = random_filters(random, windows.taps());
        let (channels, filters, depth) = (shape.channels(), shape.filters(), shape.depth());
        let len = windows.output_pixels() * filters;
        let x = random_image(random, windows.input_pixels() * channels);
        let [weights, factors, bias, residual] =
            [filters * depth, filters, filters, len].map(|len| random.floats(len, 1.0));
        let epilogue = Epilogue {
            alpha: [1.0, 0.5][random.below(2)],
            bias: (random.below(2) == 0).then_some(&bias),
            residual: (random.below(2) == 0).then_some(&residual),
            activation: (random.below(2) == 0).then_some(Activation::Relu),
        };

        let mut expected = Vec::new();
        for pixel in 0..windows.output_pixels() {
            let sources = naive_window(&windows, pixel).0;
            for filter in 0..filters {
                let first = filter / shape.group_filters * shape.group_channels;
                let mut sum = 0.0;
                for (tap, source) in sources.iter().enumerate() {
                    let Some(source) = source else { continue };
                    for channel in 0..shape.group_channels {
                        let weight = weights[filter * depth + tap * shape.group_channels + channel];
                        sum += f64::from(x[source * channels + first + channel] * weight);
                    }
                }
                sum *= f64::from(factors[filter] * epilogue.alpha);
                sum += epilogue.bias.map_or(0.0, |bias| f64::from(bias[filter]));
                sum += epilogue.residual.map_or(0.0, |all| f64::from(all[expected.len()]));
                expected.push(if epilogue.activation.is_some() && sum < 0.0 { 0.0 } else { sum });
            }
        }

        at_every_level(|pool| {
            let (mut packed, mut out) = (vec![f32::NAN; shape.packed_len()], vec![f32::NAN; len]);
            pack_filters(pool, shape, &weights, &mut packed);
            scale_filters(shape, &factors, &mut packed);
            let conv = Convolution { windows: &windows, shape, packed: &packed, epilogue };
            convolve(pool, &conv, &x, &mut out);
            out.iter()
                .zip(&expected)
                .for_each(|(out, expected)| assert_near(*out, *expected, 2e-4));
        });
    }
}

#[test]
fn pooling_matches_its_definition() {
    for seed in 0..150 {
        let random = &mut Random::new(seed);
        let (windows, channels) = (random_windows(random, 150), random.below(90));
        // All below zero, so that padding would win if it counted.
        let x: Vec<f32> = random_image(random, windows.input_pixels() * channels)
            .iter()
            .map(|x| x - 2.0)
            .collect();
        let mean = |count_padding| Pooling::Mean { count_padding };
        let pooling = [Pooling::Max, mean(false), mean(true)][random.below(3)];
        let mut expected = Vec::new();
        for pixel in 0..windows.output_pixels() {
            let (sources, padded) = naive_window(&windows, pixel);
            expected.extend((0..channels).map(|channel| {
                let values =
                    sources.iter().flatten().map(|at| f64::from(x[at * channels + channel]));
                match pooling {
                    Pooling::Max if values.clone().any(f64::is_nan) => f64::NAN,
                    Pooling::Max => values.fold(f64::NEG_INFINITY, f64::max),
                    Pooling::Mean { count_padding: true } => values.sum::<f64>() / padded as f64,
                    Pooling::Mean { .. } => values.clone().sum::<f64>() / values.count() as f64,
                }
            }));
        }
        at_every_level(|pool| {
            let mut out = vec![7.0; expected.len()];
            pool_windows(pool, pooling, &windows, channels, &x, &mut out);
            out.iter()
                .zip(&expected)
                .for_each(|(out, expected)| assert_near(*out, *expected, 1e-5));
        });
    }
}

#[test]
fn overlapping_patches_add_up() {
    let pool = inferry_kernels::ThreadPool::new(3);
    for seed in 0..60 {
        let random = &mut Random::new(seed);
        let windows = random_windows(random, 400);
        let (groups, width, taps) = (1 + random.below(3), random.below(20), windows.taps());
        let patches = random.floats(windows.output_pixels() * groups * taps * width, 1.0);
        let mut image = random.floats(windows.input_pixels() * groups * width, 1.0);
        let (mut expected, mut terms) = (image.clone(), patches.iter());
        for pixel in 0..windows.output_pixels() {
            let sources = naive_window(&windows, pixel).0;
            for (index, term) in terms.by_ref().take(groups * taps * width).enumerate() {
                if let Some(source) = sources[index / width % taps] {
                    expected[(source * groups + index / width / taps) * width + index % width] +=
                        term;
                }
            }
        }
        overlap_add(&pool, &windows, (groups, width), &patches, &mut image);
        assert_eq!(image, expected);
    }
}
