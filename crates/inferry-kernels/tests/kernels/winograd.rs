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
        let row = (place[1] + tap / 3).wrapping_sub(down.pad_before);
        let col = (place[2] + tap % 3).wrapping_sub(across.pad_before);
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
        let axes = [(); 2].map(|()| axis(random.below(side), random.below(4), random.below(4)));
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
