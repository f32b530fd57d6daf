//! Winograd's method against sums that follow the definition of convolution.

use inferry_kernels::conv::winograd::{
    self, Tile, Transformed, channel_weights, transform_filters,
};
use inferry_kernels::conv::{Convolution, FilterShape, convolve, pack_filters};
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::window::{Axis, Windows};
use inferry_kernels::{Activation, ThreadPool};

use crate::sampling::{Random, assert_near, at_every_level, unravel};

fn axis(input: usize, pad_before: usize, pad_after: usize) -> Axis {
    let output = (input + pad_before + pad_after).saturating_sub(2);
    Axis { input, output, kernel: 3, stride: 1, dilation: 1, pad_before, pad_after }
}

/// In half of the cases, the same axis with its taps further apart.
fn maybe_dilated(random: &mut Random, axis: Axis) -> Axis {
    let dilation = [1, 1, 2, 3][random.below(4)].min(axis.input);
    let output = (axis.input + axis.pad_before + axis.pad_after).saturating_sub(2 * dilation);
    Axis { dilation, output, ..axis }
}

fn shape(channels: usize, filters: usize) -> FilterShape {
    FilterShape { groups: 1, group_filters: filters, taps: 9, group_channels: channels }
}

/// The packed and the transformed form of `weights`.
fn prepare(pool: &ThreadPool, tile: Tile, shape: FilterShape, weights: &[f32]) -> [Vec<f32>; 2] {
    let mut packed = vec![f32::NAN; shape.packed_len()];
    let mut transformed = vec![f32::NAN; tile.transformed_len(shape)];
    pack_filters(pool, shape, weights, &mut packed);
    // Filters that are not finite have no weights, but must still give what direct sums give.
    let weights = channel_weights(shape, &packed).unwrap_or_else(|| vec![1.0; shape.channels()]);
    transform_filters(pool, tile, shape, &packed, &weights, &mut transformed);
    [packed, transformed]
}

fn naive_sum(windows: &Windows, x: &[f32], filter: &[f32], pixel: usize) -> f64 {
    let (down, across, channels) = (windows.axes[0], windows.axes[1], filter.len() / 9);
    let place = unravel(pixel, &[windows.batch, down.output, across.output]);
    let mut sum = 0.0;
    for (tap, weights) in filter.chunks(channels).enumerate() {
        let row = (place[1] + tap / 3 * down.dilation).wrapping_sub(down.pad_before);
        let col = (place[2] + tap % 3 * across.dilation).wrapping_sub(across.pad_before);
        if row < down.input && col < across.input {
            let x = &x[((place[0] * down.input + row) * across.input + col) * channels..];
            sum += x.iter().zip(weights).map(|(x, w)| f64::from(*x) * f64::from(*w)).sum::<f64>();
        }
    }
    sum
}

#[test]
fn both_tiles_match_the_definition() {
    for seed in 0..48 {
        let random = &mut Random::new(seed);
        let (side, channels, filters) =
            [(30, 20, 20), (9, 40, 150), (5, 600, 20), (12, 3, 70)][seed as usize % 4];
        let shape = shape(16 + random.below(channels), 1 + random.below(filters));
        let axes = [(); 2].map(|()| axis(1 + random.below(side), random.below(4), random.below(4)));
        let axes = axes.map(|axis| maybe_dilated(random, axis));
        let windows = Windows { batch: 1 + random.below(3), axes: axes.into() };
        let (filters, depth) = (shape.filters(), shape.depth());
        let len = windows.output_pixels() * filters;
        let [x, bias, residual] = [windows.input_pixels() * shape.channels(), filters, len]
            .map(|len| random.floats(len, 1.0));
        let weights = random.floats(filters * depth, (depth as f32).sqrt().recip());
        let epilogue = Epilogue {
            alpha: [1.0, 0.5][random.below(2)],
            bias: (random.below(2) == 0).then_some(&bias),
            residual: (random.below(2) == 0).then_some(&residual),
            activation: (random.below(2) == 0).then_some(Activation::Relu),
        };
        let expected = (0..len).map(|at| {
            let filter = &weights[at % filters * depth..][..depth];
            let sum = naive_sum(&windows, &x, filter, at / filters) * f64::from(epilogue.alpha)
                + epilogue.bias.map_or(0.0, |bias| f64::from(bias[at % filters]))
                + epilogue.residual.map_or(0.0, |all| f64::from(all[at]));
            if epilogue.activation.is_some() { sum.max(0.0) } else { sum }
        });
        let expected: Vec<f64> = expected.collect();
        for tile in Tile::ALL {
            at_every_level(|pool| {
                let [packed, transformed] = prepare(pool, tile, shape, &weights);
                let transformed = Transformed::new(shape, &transformed).unwrap();
                let conv = Convolution { windows: &windows, shape, packed: &packed, epilogue };
                let mut out = vec![f32::NAN; len];
                assert!(winograd::try_convolve(pool, &conv, transformed, &x, &mut out));
                out.iter().zip(&expected).for_each(|(out, sum)| assert_near(*out, *sum, 1e-5));
            });
        }
    }
}

#[test]
fn values_that_are_not_finite_give_what_direct_sums_give() {
    let (shape, windows) = (shape(65, 70), Windows { batch: 1, axes: vec![axis(19, 1, 1); 2] });
    assert_eq!(Tile::fastest(shape, &windows), Some(Tile::Four));
    for seed in 0..12 {
        let random = &mut Random::new(seed);
        let mut operands =
            [windows.input_pixels() * 65, 70 * shape.depth()].map(|len| random.floats(len, 1.0));
        let spoilt = &mut operands[seed as usize % 2];
        let at = random.below(spoilt.len());
        spoilt[at] = [f32::INFINITY, f32::NEG_INFINITY, f32::NAN][seed as usize % 3];
        let [x, weights] = &operands;
        // It would hide an infinity from a check that came after it.
        let activation = Some(Activation::Clip { min: -9.0, max: 9.0 });
        let epilogue = Epilogue { activation, ..Epilogue::default() };
        at_every_level(|pool| {
            let tile = Tile::ALL[seed as usize / 6];
            let [packed, transformed] = prepare(pool, tile, shape, weights);
            let transformed = Transformed::new(shape, &transformed).unwrap();
            let conv = Convolution { windows: &windows, shape, packed: &packed, epilogue };
            let [mut out, mut direct] = [(); 2].map(|()| vec![0.0; windows.output_pixels() * 70]);
            assert!(!winograd::try_convolve(pool, &conv, transformed, x, &mut out));
            winograd::convolve(pool, &conv, transformed, x, &mut out);
            convolve(pool, &conv, x, &mut direct);
            out.iter().zip(direct).for_each(|(out, direct)| assert_near(*out, direct.into(), 0.0));
        });
    }
}

#[test]
fn smaller_images_get_smaller_tiles() {
    let fastest = |side| {
        Tile::fastest(shape(512, 512), &Windows { batch: 1, axes: vec![axis(side, 1, 1); 2] })
    };
    assert_eq!([3, 7, 14].map(fastest), [None, Some(Tile::Two), Some(Tile::Four)]);
}

/// Trained filters, as far as statistics go, whose channels differ widely in scale.
fn unstructured(random: &mut Random, shape: FilterShape, channel_scales: &[f32]) -> Vec<f32> {
    let weights = random.floats(shape.filters() * shape.depth(), 1.0);
    weights
        .iter()
        .zip(channel_scales.iter().cycle())
        .map(|(weight, scale)| weight / scale)
        .collect()
}

#[test]
fn each_error_scales_with_its_own_window() {
    for seed in 0..24 {
        let random = &mut Random::new(seed);
        let shape = shape(16 + random.below(40), 1 + random.below(40));
        let axes = [(); 2].map(|()| axis(28 + random.below(8), random.below(4), random.below(3)));
        let axes = axes.map(|axis| maybe_dilated(random, axis));
        let windows = Windows { batch: 2, axes: axes.into() };
        let (channels, filters, width) = (shape.channels(), shape.filters(), axes[1].input);
        let mut scales = vec![1.0; channels];
        scales[0] = [1.0, 1e9][seed as usize % 2];
        let weights = unstructured(random, shape, &scales);
        let mut x = random.floats(windows.input_pixels() * channels, 1.0);
        x.iter_mut().zip(scales.iter().cycle()).for_each(|(x, scale)| *x *= scale);
        // One outlier in one channel, and a hole of zeros or of tiny values.
        let outlier = random.below(windows.input_pixels()) * channels + 1;
        x[outlier] = [-9999.0, 1e9, 1e30][seed as usize % 3];
        let (corner, factor) = (random.below(20) * (width + 1), [0.0, 1e-12][random.below(2)]);
        for row in 0..5 {
            let line = &mut x[(corner + row * width) * channels..][..5 * channels];
            line.iter_mut().for_each(|x| *x *= factor);
        }
        let [x_sizes, weight_sizes] =
            [&x, &weights].map(|all| Vec::from_iter(all.iter().map(|v| v.abs())));
        let sums = |x: &[f32], weights: &[f32]| {
            let filters = weights.chunks(shape.depth());
            let pixel =
                |pixel| Vec::from_iter(filters.clone().map(|f| naive_sum(&windows, x, f, pixel)));
            Vec::from_iter((0..windows.output_pixels()).flat_map(pixel))
        };
        let (expected, sizes) = (sums(&x, &weights), sums(&x_sizes, &weight_sizes));
        let residual = vec![0.0; expected.len()];
        let epilogue = Epilogue { alpha: 2.0, residual: Some(&residual), ..Epilogue::default() };
        for tile in Tile::ALL {
            at_every_level(|pool| {
                let [packed, transformed] = prepare(pool, tile, shape, &weights);
                let transformed = Transformed::new(shape, &transformed).unwrap();
                let conv = Convolution { windows: &windows, shape, packed: &packed, epilogue };
                let mut out = vec![f32::NAN; windows.output_pixels() * filters];
                assert!(winograd::try_convolve(pool, &conv, transformed, &x, &mut out));
                for ((out, sum), size) in out.iter().zip(&expected).zip(&sizes) {
                    let error = (f64::from(*out) / 2.0 - sum).abs();
                    assert!(error <= 2e-5 * size, "seed {seed}: {out} is not twice {sum}");
                }
            });
        }
    }
}

#[test]
fn filters_with_a_structure_are_not_transformed() {
    let shape = shape(48, 20);
    let is_transformed = |change: fn(usize, f32) -> f32| {
        let mut weights = unstructured(&mut Random::new(1), shape, &[1.0, 1e6]);
        // Only one filter changes.
        let filter = weights[17 * shape.depth()..][..shape.depth()].iter_mut().enumerate();
        filter.for_each(|(at, weight)| *weight = change(at, *weight));
        let mut packed = vec![0.0; shape.packed_len()];
        pack_filters(&ThreadPool::new(1), shape, &weights, &mut packed);
        channel_weights(shape, &packed).is_some()
    };
    assert!(is_transformed(|_, weight| weight));
    assert!(is_transformed(|_, _| 0.0), "a filter of zeros gives exact zeros");
    assert!(is_transformed(|at, _| 1e-12 / (1 + at % 48 * 9999) as f32), "a decayed filter");
    assert!(!is_transformed(|_, _| 1.0));
    assert!(!is_transformed(|at, _| (at * 7919 % 100_003) as f32));
    assert!(!is_transformed(|at, _| (1 + at % 5) as f32 / 16.0));
    assert!(!is_transformed(|at, weight| if at / 48 == 8 { 0.0 } else { weight }), "a masked tap");
    assert!(
        !is_transformed(|at, weight| if at % 48 == 2 { 0.0 } else { weight }),
        "a hidden channel"
    );
}
