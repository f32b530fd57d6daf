use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{Case, assert_close, iota, noise, op, tensor};

fn einsum(equation: &str, inputs: &[Tensor]) -> Case {
    inputs.iter().cloned().fold(op("Einsum").attr("equation", equation), Case::input)
}

/// Sums over every value of every label. The labels are `a` to `e`.
fn naive(terms: &[&str], output: &str, inputs: &[Tensor], sizes: [usize; 5]) -> Tensor {
    let shape = shape_of(output, sizes);
    let mut out = vec![0f32; shape.iter().product()];
    for point in 0..sizes.iter().product() {
        let place = |term: &str| {
            term.bytes().map(|label| usize::from(label - b'a')).fold(0, |place, label| {
                let stride: usize = sizes[..label].iter().product();
                place * sizes[label] + point / stride % sizes[label]
            })
        };
        let factors = terms.iter().zip(inputs).map(|(t, x)| x.as_slice::<f32>().unwrap()[place(t)]);
        out[place(output)] += factors.product::<f32>();
    }
    tensor(&shape, out)
}

fn shape_of(term: &str, sizes: [usize; 5]) -> Vec<usize> {
    term.bytes().map(|label| sizes[usize::from(label - b'a')]).collect()
}

#[test]
fn agrees_with_a_naive_sum() {
    let equations = [
        "abc,cde->abde",
        "aecd,abcd->acbe",
        "acbe,aecd->abcd",
        "ba,dc,cb,ed->ea",
        "abab,cddde->ecb",
        "abc,de->",
        "abcde->db",
        "ab,ab,cdea->ba",
    ];
    for equation in equations {
        let (terms, output) = equation.split_once("->").unwrap();
        let terms: Vec<&str> = terms.split(',').collect();
        for sizes in [[2, 3, 4, 2, 3], [3, 1, 2, 1, 2], [1; 5], [2, 2, 0, 3, 2]] {
            let inputs: Vec<_> =
                terms.iter().zip(0..).map(|(t, seed)| noise(&shape_of(t, sizes), seed)).collect();
            assert_close(&einsum(equation, &inputs).run(), &naive(&terms, output, &inputs, sizes));
        }
    }
}

#[test]
fn ellipses_broadcast_and_an_implicit_output_is_alphabetical() {
    let inputs = [iota(&[2, 1, 3, 4]), iota(&[5, 4, 2])];
    let product = op("MatMul").input(inputs[0].clone()).input(inputs[1].clone()).run();
    assert_eq!(einsum("...Zk, ...ka", &inputs).run(), product);
    let narrow = |x: &Tensor| x.cast(DType::I32, &Memory::default()).unwrap();
    assert_eq!(einsum("...ik,...kj", &inputs.each_ref().map(narrow)).run(), narrow(&product));
}

#[test]
fn faulty_equations_are_refused() {
    let faults = [
        ("i.j", "only letters"),
        ("ij->ii", "twice"),
        ("ij,j", "2 terms"),
        ("ijk", "rank 2"),
        ("ii", "size 3"),
        ("i...->i", "ellipsis"),
    ];
    for (equation, message) in faults {
        assert!(einsum(equation, &[iota(&[2, 3])]).error().contains(message), "{equation}");
    }
}
