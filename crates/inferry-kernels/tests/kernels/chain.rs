use inferry_kernels::broadcast::Walk;
use inferry_kernels::chain::{Chain, ChainInput, Instruction, MAX_STEPS};
use inferry_kernels::{Activation, Affine, Binary, ThreadPool, Unary, binary, map};

use crate::sampling::{Random, assert_near, at_every_level, unravel};

/// A shape that broadcasts to `shape`, values for it, and those values spread over `shape`.
fn operand(random: &mut Random, shape: &[usize]) -> (Vec<usize>, Vec<f32>, Vec<f32>) {
    let (kind, skipped) = (random.below(3), random.below(shape.len() + 1));
    let own: Vec<usize> = match kind {
        0 => shape.to_vec(),
        1 => shape[skipped..].to_vec(),
        _ => shape.iter().map(|&size| if random.below(2) == 0 { 1 } else { size }).collect(),
    };
    let values = random.floats(own.iter().product(), 3.0);
    let spread = (0..shape.iter().product()).map(|position| {
        let index = unravel(position, shape).split_off(shape.len() - own.len());
        values[own.iter().zip(index).fold(0, |at, (size, index)| at * size + index % size)]
    });
    let spread = spread.collect();
    (own, values, spread)
}

fn shape(random: &mut Random, case: usize) -> Vec<usize> {
    match case % 8 {
        0 => vec![3, 5, 1500],
        1 => vec![7, 11, 13, 19],
        _ => random.shape(),
    }
}

fn same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// The result of the steps, each run by itself over whole operands.
fn step_by_step(pool: &ThreadPool, steps: &[Instruction], mut values: Vec<Vec<f32>>) -> Vec<f32> {
    let len = values[0].len();
    for &step in steps {
        let (mut out, walk) = (vec![0.0; len], Walk::broadcast(&[len], &[&[len], &[len]]));
        match step {
            Instruction::Unary(function, x) => map(pool, function, &values[x], &mut out),
            Instruction::Binary(f, a, b) => {
                binary(pool, f, &walk, &values[a], &values[b], &mut out)
            }
            Instruction::Power(a, b) => out = power(pool, &values[a], &values[b]),
        }
        values.push(out);
    }
    values.pop().unwrap()
}

fn power(pool: &ThreadPool, x: &[f32], y: &[f32]) -> Vec<f32> {
    let (mut out, shape) = (vec![0.0; x.len()], [x.len()]);
    let operands = [ChainInput::Values(x, &shape), ChainInput::Values(y, &shape)];
    Chain::new(2, vec![Instruction::Power(0, 1)]).unwrap().run(pool, &operands, &shape, &mut out);
    out
}

#[test]
fn a_chain_gives_the_bits_of_its_steps() {
    use Binary::{Add, Div, Leak, Max, Min, Mul, Sub};
    let unary = [Unary::Neg, Unary::Sin, Unary::Round, Activation::Tanh.into(), Unary::Softplus];
    let mut random = Random::new(11);
    for case in 0..120 {
        let (shape, count) = (shape(&mut random, case), 1 + random.below(4));
        let inputs: Vec<_> = (0..count).map(|_| operand(&mut random, &shape)).collect();
        let steps = (count..count + 1 + random.below(MAX_STEPS)).map(|known| {
            let mut pair = [known - 1, random.below(known)];
            pair.rotate_left(random.below(2));
            match random.below(13) {
                0 => Instruction::Power(pair[0], pair[1]),
                kind @ 1..6 => Instruction::Unary(unary[kind - 1], pair[0]),
                kind => Instruction::Binary(
                    [Add, Sub, Mul, Div, Max, Min, Leak][kind - 6],
                    pair[0],
                    pair[1],
                ),
            }
        });
        let chain = Chain::new(count, steps.collect()).unwrap();
        at_every_level(|pool| {
            let spread = inputs.iter().map(|input| input.2.clone()).collect();
            let expected = step_by_step(pool, chain.steps(), spread);
            let mut operands: Vec<_> =
                inputs.iter().map(|(own, values, _)| ChainInput::Values(values, own)).collect();
            for mut out in [vec![0.0; expected.len()], inputs[0].2.clone()] {
                chain.run(pool, &operands, &shape, &mut out);
                assert!(out.iter().zip(&expected).all(|(&a, &b)| same(a, b)), "case {case}");
                operands[0] = ChainInput::Output;
            }
        });
    }
}

#[test]
fn a_program_must_be_short_and_read_backwards() {
    let negate = |x| Instruction::Unary(Unary::Neg, x);
    for steps in [vec![], vec![negate(1)], vec![negate(0); MAX_STEPS + 1]] {
        assert!(Chain::new(1, steps).is_none());
    }
}

#[test]
fn powers_are_within_an_ulp_and_exact_at_the_edges() {
    let edges =
        [0.0, 1e-45, 0.5, 1.0, 2.0, 3.0, 10.0, 16_777_215.0, f32::MAX, f32::INFINITY, f32::NAN];
    let edges = || edges.into_iter().flat_map(|edge| [edge, -edge]);
    let (mut x, mut y): (Vec<f32>, Vec<f32>) =
        edges().flat_map(|x| edges().map(move |y| (x, y))).unzip();
    let mut random = Random::new(12);
    for bits in (0..u32::MAX).step_by(100_003) {
        x.push(f32::from_bits(bits));
        y.push(random.floats(1, 2.0)[0]);
    }
    for (spread, range) in [(0.001, 1e5), (1.0, 200.0), (9.0, 9.0)] {
        x.extend(random.floats(10_000, spread).iter().map(|x| x + 1.0));
        y.extend(random.floats(10_000, range).iter().map(|y| (y * 2.0).round() / 2.0));
    }
    at_every_level(|pool| {
        for ((&x, &y), found) in x.iter().zip(&y).zip(power(pool, &x, &y)) {
            let exact = f64::from(x).powf(y.into());
            assert_near(found, exact, 0.51 * f64::from(f32::EPSILON) * exact.abs() + 1e-45);
            assert!(exact.is_nan() || found.is_sign_negative() == exact.is_sign_negative());
        }
    });
}

#[test]
fn an_affine_map_follows_its_formula() {
    let mut random = Random::new(13);
    for case in 0..40 {
        let shape = shape(&mut random, case);
        let (own, center, spread) = operand(&mut random, &shape);
        let [factor, bias] =
            [0.5, -3.0].map(|k| center.iter().map(|c| c * k).collect::<Vec<f32>>());
        let affine = Affine { center: &center, factor: &factor, bias: &bias };
        let (x, walk) = (random.floats(spread.len(), 3.0), Walk::broadcast(&shape, &[&own]));
        let expected: Vec<f32> =
            x.iter().zip(spread).map(|(x, c)| (x - c) * (c * 0.5) + c * -3.0).collect();
        at_every_level(|pool| {
            for (source, mut out) in [(Some(&x[..]), vec![0.0; x.len()]), (None, x.clone())] {
                affine.apply(pool, &walk, source, &mut out);
                assert_eq!(out, expected);
            }
        });
    }
}
