//! Attention against its spelled-out formula.

use inferry_kernels::ThreadPool;
use inferry_kernels::attention::{Attention, Band, Heads, attention};

use crate::sampling::{Random, assert_near, at_every_level, unravel};

/// Strides that nest the axes in `order`, outermost first, with a `gap` after each innermost run.
fn nested(shape: [usize; 4], order: [usize; 4], gap: usize) -> ([usize; 4], usize) {
    let (mut strides, mut len) = ([0; 4], 1);
    for axis in order.into_iter().rev() {
        strides[axis] = len;
        len = len * shape[axis] + if axis == order[3] { gap } else { 0 };
    }
    (strides, len)
}

struct Array {
    data: Vec<f32>,
    shape: [usize; 4],
    strides: [usize; 4],
}

impl Array {
    /// Random values in a random layout; each axis is broadcast once in `broadcast_odds` times.
    fn random(random: &mut Random, shape: [usize; 4], broadcast_odds: usize) -> Self {
        let order = [[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2], [3, 2, 0, 1]][random.below(4)];
        let (strides, len) = nested(shape, order, random.below(3));
        let strides =
            strides.map(|stride| if random.below(broadcast_odds) == 0 { 0 } else { stride });
        Self { data: random.floats(len, 1.0), shape, strides }
    }

    fn heads(&self) -> Heads<'_> {
        Heads { data: &self.data, shape: self.shape, strides: self.strides }
    }
}

/// One output row. Scores are rounded to `f32`, since that decides what a mask absorbs.
fn naive(op: &Attention<'_>, batch: usize, head: usize, query: usize) -> Vec<f64> {
    let at = |x: &Heads<'_>, row: usize, col: usize| {
        let ([s0, s1, s2, s3], head) = (x.strides, head / (op.q.shape[1] / x.shape[1]));
        f64::from(x.data[batch * s0 + head * s1 + row * s2 + col * s3])
    };
    let score = |key| {
        let dot: f64 = (0..op.q.shape[3]).map(|i| at(&op.q, query, i) * at(&op.k, key, i)).sum();
        let bias = op.bias.map_or(0.0, |bias| at(&bias, query, key));
        let distance = key as i128 - (op.band.first_position as i128 + query as i128);
        let is_seen = -distance <= op.band.before as i128 && distance <= op.band.after as i128;
        let bias = if is_seen { bias } else { f64::NEG_INFINITY };
        f64::from(dot as f32 * op.scale + bias as f32)
    };
    let scores: Vec<f64> = (0..op.k.shape[2]).map(score).collect();
    let max = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = scores.iter().map(|score| (score - max).exp()).sum();
    let weights = scores.iter().map(|score| (score - max).exp() / sum);
    let weights: Vec<f64> =
        weights.map(|w| if op.zero_nan_rows && w.is_nan() { 0.0 } else { w }).collect();
    let mix = |i| weights.iter().enumerate().map(|(key, weight)| weight * at(&op.v, key, i)).sum();
    (0..op.v.shape[3]).map(mix).collect()
}

fn check(op: &Attention<'_>, out_order: [usize; 4], gap: usize) {
    const UNTOUCHED: f32 = 7.0;
    let [batches, heads, queries, _] = op.q.shape;
    let ([s0, s1, s2, _], len) = nested([batches, heads, queries, op.v.shape[3]], out_order, gap);
    let mut expected = vec![f64::from(UNTOUCHED); len];
    for row in 0..batches * heads * queries {
        let index = unravel(row, &[batches, heads, queries]);
        let values = naive(op, index[0], index[1], index[2]);
        let start = index[0] * s0 + index[1] * s1 + index[2] * s2;
        expected[start..start + values.len()].copy_from_slice(&values);
    }
    at_every_level(|pool| {
        let mut out = vec![UNTOUCHED; len];
        attention(pool, op, &mut out, [s0, s1, s2]);
        out.iter()
            .zip(&expected)
            .for_each(|(&found, &expected)| assert_near(found, expected, 1e-5));
    });
}

fn random_band(random: &mut Random) -> Band {
    let [before, after] = [(); 2].map(|()| [0, 1, 9, 40, 300, usize::MAX][random.below(6)]);
    Band { first_position: [0, 0, -3, 4, 150, 700][random.below(6)], before, after }
}

#[test]
fn attention_matches_the_formula() {
    let random = &mut Random::new(1);
    for _ in 0..500 {
        let mut pick = |sizes: &[usize]| sizes[random.below(sizes.len())];
        let (batches, shared_heads, group) =
            (pick(&[0, 1, 1, 1, 2, 3]), pick(&[1, 2]), pick(&[1, 1, 3]));
        let (queries, keys) = (pick(&[0, 1, 2, 7, 13, 50]), pick(&[0, 1, 5, 13, 16, 33, 170, 771]));
        let (features, out_features) = (pick(&[0, 1, 5, 32]), pick(&[0, 1, 16, 21, 32]));
        let heads = shared_heads * group;
        if batches * heads * queries * keys > 25_000 {
            continue;
        }
        let mut q = Array::random(random, [batches, heads, queries, features], 20);
        let k = Array::random(random, [batches, shared_heads, keys, features], 20);
        let v = Array::random(random, [batches, shared_heads, keys, out_features], 20);
        let mut bias = Array::random(random, [batches, heads, queries, keys], 3);
        let mask = [f32::NEG_INFINITY, f32::MIN, 3.0, f32::INFINITY, f32::NAN][random.below(5)];
        let odds = [1, 2, 50][random.below(3)];
        bias.data.iter_mut().filter(|_| random.below(odds) == 0).for_each(|value| *value = mask);
        if let (Some(first), 0) = (q.data.first_mut(), random.below(8)) {
            *first = [f32::NAN, f32::INFINITY][random.below(2)];
        }
        let op = Attention {
            q: q.heads(),
            k: k.heads(),
            v: v.heads(),
            bias: (random.below(4) > 0).then(|| bias.heads()),
            band: if random.below(2) == 0 { Band::OPEN } else { random_band(random) },
            scale: [1.0, 0.25, -0.5][random.below(3)],
            zero_nan_rows: random.below(2) == 0,
        };
        check(&op, [[0, 1, 2, 3], [0, 2, 1, 3]][random.below(2)], random.below(3));
    }
}

/// Two queries over two keys, whose values are 1 and 3.
fn with_uniform_bias(bias: f32, zero_nan_rows: bool, query_stride: usize) -> [f32; 2] {
    let x = Heads { data: &[1.0, 3.0], shape: [1, 1, 2, 1], strides: [0, 0, 1, 1] };
    let bias = Heads { data: &[bias], shape: [1, 1, 2, 2], strides: [0; 4] };
    let op = Attention {
        q: x,
        k: x,
        v: x,
        bias: Some(bias),
        band: Band::OPEN,
        scale: 1.0,
        zero_nan_rows,
    };
    let mut out = [7.0; 2];
    attention(&ThreadPool::serial(), &op, &mut out, [0, 0, query_stride]);
    out
}

#[test]
fn wholly_masked_rows_follow_the_mask_value() {
    at_every_level(|_| {
        assert!(with_uniform_bias(f32::NEG_INFINITY, false, 1).iter().all(|x| x.is_nan()));
        assert_eq!(with_uniform_bias(f32::NEG_INFINITY, true, 1), [0.0; 2]);
        assert_eq!(with_uniform_bias(f32::MIN, true, 1), [2.0; 2]);
    });
}

#[test]
#[should_panic(expected = "overlaps itself")]
fn overlapping_outputs_are_refused() {
    with_uniform_bias(0.0, false, 0);
}

/// Attention of two heads laid out by position, with a bias that they share.
fn check_sequence(queries: usize, features: usize, [q, k, v]: [&[f32]; 3], bias: Option<&[f32]>) {
    let keys = k.len() / (2 * features);
    let strides = [0, features, 2 * features, 1];
    let heads = |data, positions| Heads { data, shape: [1, 2, positions, features], strides };
    let (q, k, v) = (heads(q, queries), heads(k, keys), heads(v, keys));
    let bias =
        bias.map(|data| Heads { data, shape: [1, 2, queries, keys], strides: [0, 0, keys, 1] });
    for zero_nan_rows in [false, true] {
        for band in [Band::OPEN, Band { first_position: 0, before: 9, after: 0 }] {
            check(&Attention { q, k, v, bias, band, scale: 0.25, zero_nan_rows }, [0, 2, 1, 3], 0);
        }
    }
}

#[test]
fn every_tile_width_and_decoder_step_matches_the_formula() {
    let random = &mut Random::new(2);
    for queries in [1, 2, 3, 4, 5, 8, 9, 16, 20, 25, 49, 100] {
        for (keys, features) in [(3, 64), (20, 141), (230, 32), (219, 6), (437, 8)] {
            let [q, k, v] = [queries, keys, keys].map(|n| random.floats(2 * n * features, 1.0));
            check_sequence(queries, features, [&q, &k, &v], None);
        }
    }
}

#[test]
fn masked_keys_count_only_where_the_formula_says() {
    const FEATURES: usize = 4;
    let random = &mut Random::new(3);
    for round in 0..120 {
        let (queries, keys) = (5 + random.below(50), [24, 60, 250][random.below(3)]);
        let [q, mut k, mut v] = [queries, keys, keys].map(|n| random.floats(2 * n * FEATURES, 1.0));
        let mask = [f32::MIN, f32::NEG_INFINITY, -10_000.0][random.below(3)];
        let (edge, dense) = (random.below(keys), random.below(3) == 0);
        let mut bias = random.floats(queries * keys, if dense { 2.0 } else { 0.0 });
        for (query, row) in bias.chunks_mut(keys).enumerate() {
            let visible = match round % 4 {
                0 => 0..query + 1,
                1 => 0..edge + 1,
                2 => edge..keys,
                _ => query.min(edge)..query + 9,
            };
            let masked = row.iter_mut().enumerate().filter(|(key, _)| !visible.contains(key));
            masked.for_each(|(_, value)| *value = mask);
        }
        let (key, query) = ([0, keys - 1][random.below(2)], random.below(queries));
        match random.below(8) {
            0 => k[key * 2 * FEATURES] = f32::NAN,
            1 => v[key * 2 * FEATURES] = f32::NAN,
            2 => k[key * 2 * FEATURES] = 1e12,
            3 => bias[query * keys + key] = f32::NAN,
            4 => bias[query * keys..][..keys].fill(f32::MIN),
            5 => bias[query * keys..][..keys].fill(f32::NEG_INFINITY),
            _ => {}
        }
        check_sequence(queries, FEATURES, [&q, &k, &v], Some(&bias));
    }
}
