//! Broadcasting and strided copies against index arithmetic done one element at a time.

use inferry_kernels::broadcast::{Walk, zip, zip3};
use inferry_kernels::layout::{Strided, clone_strided, copy_strided};
use inferry_kernels::{Binary, ThreadPool, binary, binary_in_place};

use crate::sampling::{Random, assert_near, at_every_level, unravel};

/// A shape that broadcasts to `shape`, and the element that each position of `shape` reads.
fn operand(random: &mut Random, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let dropped = random.below(shape.len() + 1) / 2;
    let own: Vec<usize> =
        shape[dropped..].iter().map(|&len| if random.below(3) == 0 { 1 } else { len }).collect();
    let reads = (0..shape.iter().product())
        .map(|at| {
            unravel(at, shape)[dropped..]
                .iter()
                .zip(&own)
                .fold(0, |sum, (index, len)| sum * len + index % len)
        })
        .collect();
    (own, reads)
}

#[test]
fn zips_read_the_broadcast_elements() {
    let mut random = Random::new(6);
    let ids: Vec<usize> = (0..5000).collect();
    for _ in 0..300 {
        let shape = random.shape();
        let [(a, i), (b, j), (c, k)] = [(); 3].map(|()| operand(&mut random, &shape));
        let mut out = vec![[0; 3]; i.len()];
        zip3(&Walk::broadcast(&shape, &[&a, &b, &c]), &ids, &ids, &ids, &mut out, |&a, &b, &c| {
            [a, b, c]
        });
        assert!((0..out.len()).all(|at| out[at] == [i[at], j[at], k[at]]), "{a:?} {b:?} {c:?}");
        zip(&Walk::broadcast(&shape, &[&a, &b]), &ids, &ids, &mut out, |&a, &b| [a, b, 0]);
        assert!((0..out.len()).all(|at| out[at] == [i[at], j[at], 0]), "{a:?} {b:?}");
    }
}

#[test]
fn arithmetic_is_exact_in_every_form() {
    type Formula = fn(f32, f32) -> f32;
    let functions: [(Binary, Formula); 7] = [
        (Binary::Leak, |a, b| if a < 0.0 { a * b } else { a }),
        (Binary::Add, |a, b| a + b),
        (Binary::Sub, |a, b| a - b),
        (Binary::Mul, |a, b| a * b),
        (Binary::Div, |a, b| a / b),
        (Binary::Max, |a, b| if (a + b).is_nan() { f32::NAN } else { a.max(b) }),
        (Binary::Min, |a, b| if (a + b).is_nan() { f32::NAN } else { a.min(b) }),
    ];
    let mut random = Random::new(7);
    for case in 0..72 {
        let shape = if case < 3 { vec![7, 11, 13, 101] } else { random.shape() };
        let [(a_shape, i), (b_shape, j)] = [(); 2].map(|()| operand(&mut random, &shape));
        let [mut a, mut b] =
            [&a_shape, &b_shape].map(|shape| random.floats(shape.iter().product(), 3.0));
        a.iter_mut()
            .skip(2)
            .step_by(9)
            .chain(b.iter_mut().skip(3).step_by(7))
            .for_each(|x| *x = f32::NAN);
        let (function, formula) = functions[case % functions.len()];
        at_every_level(|pool| {
            let mut out = vec![0.0; i.len()];
            binary(
                pool,
                function,
                &Walk::broadcast(&shape, &[&a_shape, &b_shape]),
                &a,
                &b,
                &mut out,
            );
            let mut over_b: Vec<f32> = j.iter().map(|&at| b[at]).collect();
            binary_in_place(
                pool,
                function.swapped(),
                &Walk::broadcast(&shape, &[&a_shape]),
                &mut over_b,
                &a,
            );
            for at in 0..out.len() {
                let expected = f64::from(formula(a[i[at]], b[j[at]]));
                assert_near(out[at], expected, 0.0);
                assert_near(over_b[at], expected, 0.0);
            }
        });
    }
}

fn check_copy(pool: &ThreadPool, size: usize, source_len: usize, view: Strided<'_>) {
    let mut random = Random::new(8);
    let source: Vec<u8> = (0..source_len * size).map(|_| random.below(256) as u8).collect();
    let elements: Vec<&[u8]> = source.chunks(size).collect();
    let expected: Vec<&[u8]> = (0..view.shape.iter().product())
        .map(|at| {
            unravel(at, view.shape)
                .iter()
                .zip(view.strides)
                .map(|(&index, stride)| index as isize * stride)
                .sum()
        })
        .map(|distance| elements[view.offset.wrapping_add_signed(distance)])
        .collect();
    let mut out = vec![0; expected.len() * size];
    copy_strided(pool, size, &source, view, &mut out);
    assert!(out == expected.concat(), "{size} bytes, {view:?}");
    let mut cloned = vec![&[][..]; expected.len()];
    clone_strided(&elements, view, &mut cloned);
    assert!(cloned == expected, "{view:?}");
}

#[test]
fn copies_permute_reverse_skip_and_repeat() {
    let mut random = Random::new(9);
    at_every_level(|pool| {
        for case in 0..300 {
            let (mut axes, mut source_len, mut offset) = (Vec::new(), 1, 0);
            for len in random.shape() {
                let step: isize = [1, 1, 1, 1, 1, 0, 2, -1][random.below(8)];
                if step < 0 {
                    offset += len.saturating_sub(1) * source_len;
                }
                axes.insert(random.below(axes.len() + 1), (len, step * source_len as isize));
                source_len *= (len * step.unsigned_abs()).max(1);
            }
            let (shape, strides): (Vec<usize>, Vec<isize>) = axes.into_iter().unzip();
            check_copy(
                pool,
                [4, 1, 2, 4, 8, 16][case % 6],
                source_len,
                Strided { shape: &shape, strides: &strides, offset },
            );
        }
    });
}

#[test]
fn large_copies_are_shared_among_threads() {
    let pool = ThreadPool::new(3);
    for (shape, strides) in
        [([5, 131, 107], [131 * 107, 1, 131]), ([131, 5, 107], [107, 131 * 107, 1])]
    {
        check_copy(
            &pool,
            4,
            5 * 131 * 107,
            Strided { shape: &shape, strides: &strides, offset: 0 },
        );
    }
}
