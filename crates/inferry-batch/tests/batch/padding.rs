//! Batchifiers against a naive padder, and against their own inverses.

use inferry_batch::{Batchifier, Pad, PaddingStackBatchifier, RaggedBatchifier, Split};
use inferry_tensor::{DType, Memory, Tensor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// One dimension of the samples' first array.
#[derive(Clone, Debug)]
struct Dim {
    /// For each sample; all use the first unless the dimension is padded.
    lengths: Vec<usize>,
    padded: bool,
    left: bool,
    multiple: usize,
    fixed: bool,
    /// How often the fill repeats; 0 for the default fill.
    period: usize,
    /// The other dimensions along which the fill varies.
    varies: [bool; 4],
}

prop_compose! {
    fn dim()(
        lengths in vec(prop_oneof![1 => Just(0), 9 => 1..4usize], 4), flags in any::<[bool; 3]>(),
        multiple in 1..4usize, period in 0..4usize, varies in any::<[bool; 4]>(),
    ) -> Dim {
        let [padded, left, fixed] = flags;
        let lengths = if padded { lengths } else { vec![lengths[0]; 4] };
        Dim { lengths, padded, left, multiple, fixed, period, varies }
    }
}

impl Dim {
    fn size(&self, samples: usize) -> usize {
        let longest = *self.lengths[..samples].iter().max().unwrap();
        match (self.padded, self.fixed) {
            (false, _) => longest,
            (true, false) => longest.next_multiple_of(self.multiple),
            (true, true) => 6,
        }
    }

    fn start(&self, sample: usize, size: usize) -> usize {
        if self.left { size - self.lengths[sample] } else { 0 }
    }

    fn fill_shape(&self, own: usize, padded: &[usize]) -> Vec<usize> {
        let size = |dim: usize| if self.varies[dim] { padded[dim] } else { 1 };
        (0..padded.len()).map(|dim| if dim == own { self.period } else { size(dim) }).collect()
    }
}

fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |all, &size| {
        all.iter().flat_map(|outer| (0..size).map(move |at| [outer, &[at][..]].concat())).collect()
    })
}

/// A number that tells a tensor and a place in it from all others.
fn label(tensor: usize, index: &[usize]) -> i32 {
    index.iter().fold(tensor + 1, |label, at| label * 8 + at) as i32
}

fn typed(shape: &[usize], labels: Vec<i32>, dtype: DType) -> Tensor {
    if dtype == DType::String {
        let text = |&label: &i32| if label == 0 { String::new() } else { label.to_string() };
        return Tensor::from_strings(labels.iter().map(text)).reshape(shape).unwrap();
    }
    let mut tensor = Memory::default().uninit(dtype, shape).unwrap();
    for (element, label) in tensor.as_bytes_mut().chunks_mut(dtype.size()).zip(labels) {
        element.fill(label.to_le_bytes().into_iter().fold(0, u8::wrapping_add));
    }
    tensor.finish()
}

fn labelled(tensor: usize, shape: &[usize], dtype: DType) -> Tensor {
    typed(shape, indices(shape).iter().map(|index| label(tensor, index)).collect(), dtype)
}

/// The element at `index` of a padded sample, by the definition.
fn naive_element(dims: &[Dim], padded: &[usize], sample: usize, index: &[usize]) -> i32 {
    let mut own = Vec::new();
    for (position, dim) in dims.iter().enumerate() {
        let (start, at) = (dim.start(sample, padded[position]), index[position]);
        let end = start + dim.lengths[sample];
        if (start..end).contains(&at) {
            own.push(at - start);
        } else if dim.period == 0 {
            return 0;
        } else {
            let mut index = index.to_vec();
            index[position] = if at < start { at } else { at - end };
            let shape = dim.fill_shape(position, padded);
            index.iter_mut().zip(shape).for_each(|(at, size)| *at %= size);
            return label(4 + position, &index);
        }
    }
    label(sample, &own)
}

fn batchifier(dims: &[Dim]) -> PaddingStackBatchifier {
    let mut builder = PaddingStackBatchifier::builder().include_valid_lengths(true);
    // Innermost first, since the order of the pads must not change the arrays.
    for (position, dim) in dims.iter().cloned().enumerate().rev().filter(|(_, dim)| dim.padded) {
        let pad = Pad::array(0).along(position).to_multiple_of(dim.multiple).with_mask(DType::F32);
        let pad = if dim.left { pad.on_left() } else { pad };
        let pad = if dim.fixed { pad.to_size(6) } else { pad };
        builder = builder.pad(match dim.period {
            0 => pad,
            _ => pad.with_supplier(move |dtype, padded| {
                Ok(labelled(4 + position, &dim.fill_shape(position, padded), dtype))
            }),
        });
    }
    builder.build().unwrap()
}

fn samples(dims: &[Dim], count: usize, dtype: DType) -> Vec<Vec<Tensor>> {
    let sample = |sample: usize| {
        let shape: Vec<usize> = dims.iter().map(|dim| dim.lengths[sample]).collect();
        vec![labelled(sample, &shape, dtype), Tensor::scalar(sample as u8)]
    };
    (0..count).map(sample).collect()
}

fn dtype() -> impl Strategy<Value = DType> {
    prop_oneof![Just(DType::String), prop::sample::select(DType::ALL)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_batch_equals_the_naive_one(dims in vec(dim(), 0..5), count in 1..5usize, dtype in dtype()) {
        let padded: Vec<usize> = dims.iter().map(|dim| dim.size(count)).collect();
        let shape = [&[count], &padded[..]].concat();
        let element = |index: &Vec<usize>| naive_element(&dims, &padded, index[0], &index[1..]);
        let mut expected = vec![
            typed(&shape, indices(&shape).iter().map(element).collect(), dtype),
            Tensor::vector(Vec::from_iter(0..count as u8)),
        ];
        let pads = dims.iter().rev().filter(|dim| dim.padded);
        for dim in pads.clone() {
            expected.push(Tensor::vector(Vec::from_iter(dim.lengths[..count].iter().map(|&n| n as i64))));
        }
        for dim in pads {
            let shape = [count, dim.size(count)];
            let is_own = |index: &Vec<usize>| {
                let start = dim.start(index[0], shape[1]);
                f32::from((start..start + dim.lengths[index[0]]).contains(&index[1]))
            };
            expected.push(Tensor::from_vec(shape, indices(&shape).iter().map(is_own).collect())?);
        }
        prop_assert_eq!(batchifier(&dims).batchify(&samples(&dims, count, dtype))?, expected);
    }

    #[test]
    fn unbatchify_undoes_batchify_also_in_parts(
        dims in vec(dim(), 0..5), count in 1..5usize, dtype in dtype(), parts in 1..6usize,
    ) {
        check_round_trip(&batchifier(&dims), &samples(&dims, count, dtype), parts);
    }

    #[test]
    fn ragged_batches_come_apart_too(
        lengths in vec(0..4usize, 1..6), inner in vec(0..3usize, 0..3), dtype in dtype(), parts in 1..6usize,
    ) {
        let sample = |(sample, &length)| vec![labelled(sample, &[&[length], &inner[..]].concat(), dtype)];
        let samples: Vec<_> = lengths.iter().enumerate().map(sample).collect();
        check_round_trip(&RaggedBatchifier::default(), &samples, parts);
    }
}

fn check_round_trip<A>(batchifier: &dyn Batchifier<A>, samples: &[Vec<Tensor>], parts: usize) {
    let batch = batchifier.batchify(samples).unwrap();
    assert_eq!(batchifier.unbatchify(&batch).unwrap(), samples);
    let split = batchifier.split(&batch, Split::Uneven(parts)).unwrap();
    let split: Vec<_> = split.iter().map(|part| batchifier.unbatchify(part).unwrap()).collect();
    assert_eq!(split.len(), parts.min(samples.len()));
    assert!(split.iter().all(|part| split[0].len() - part.len() <= 1));
    assert_eq!(split.concat(), samples);
}

#[test]
fn each_sample_can_have_its_own_padding() {
    let rows = |count: usize| vec![Tensor::from_vec([count, 2], vec![1i32; 2 * count]).unwrap()];
    let padded = |pad: Pad| {
        let batchifier = PaddingStackBatchifier::builder().pad(pad.to_size(3)).build()?;
        batchifier
            .batchify(&[rows(1), rows(2)])
            .map(|batch| batch[0].as_slice::<i32>().unwrap().to_vec())
    };
    let of = |shape: &[usize]| {
        Tensor::from_vec(shape, (5..).take(shape.iter().product()).collect::<Vec<i32>>())
    };
    let with = |shape: &[usize]| padded(Pad::array(0).with_tensor(of(shape).unwrap()));
    assert_eq!(with(&[2, 1, 2]).unwrap(), [1, 1, 5, 6, 5, 6, 1, 1, 1, 1, 7, 8]);
    assert_eq!(with(&[1, 1, 2]).unwrap(), [1, 1, 5, 6, 5, 6, 1, 1, 1, 1, 5, 6]);
    assert_eq!(with(&[2, 1, 1]).unwrap(), [1, 1, 5, 5, 5, 5, 1, 1, 1, 1, 6, 6]);
    assert!(with(&[3, 1, 2]).unwrap_err().to_string().contains("a batch of [2, 3, 2]"));

    let supplied =
        Pad::array(0).on_left().with_batch_supplier(move |_, batch| of(&[batch[0], 1, 2]));
    assert_eq!(padded(supplied).unwrap(), [5, 6, 5, 6, 1, 1, 7, 8, 1, 1, 1, 1]);
}

#[test]
fn views_give_the_batch_that_tensors_do() {
    let fill = Tensor::from_vec([2, 1, 1], vec![-1f32, -2.0]).unwrap();
    let batchifier = PaddingStackBatchifier::builder()
        .pad(Pad::array(0).with_mask(DType::Bool))
        .pad(Pad::array(0).along(1).on_left().with_tensor(fill))
        .include_valid_lengths(true)
        .build()
        .unwrap();
    let image = ndarray::array![[1f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let views = [image.view(), image.t()];
    let (batch, rest) = batchifier.batchify_views(&views).unwrap();
    let expected = batchifier.batchify(&views.map(|view| vec![view.try_into().unwrap()])).unwrap();
    assert_eq!(batch.index_axis(ndarray::Axis(0), 1).row(0).to_vec(), [-2.0, 1.0, 4.0]);
    assert_eq!([&[Tensor::try_from(batch).unwrap()], &rest[..]].concat(), expected);
}
