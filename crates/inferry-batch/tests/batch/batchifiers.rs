//! Particular batches, and the messages for bad ones.

use inferry_batch::{
    BatchError, Batchifier, Pad, PaddingStackBatchifier, RaggedBatchifier, Split, StackBatchifier,
};
use inferry_tensor::{DType, Memory, Tensor};

fn sequences(lengths: &[usize]) -> Vec<Vec<Tensor>> {
    lengths.iter().map(|&length| vec![Tensor::vector(vec![1u32; length])]).collect()
}

fn padding(pad: Pad) -> Result<PaddingStackBatchifier, BatchError> {
    PaddingStackBatchifier::builder().pad(pad).include_valid_lengths(true).build()
}

#[track_caller]
fn check_refused<T: std::fmt::Debug>(result: Result<T, BatchError>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_fill_of_lower_rank_broadcasts() {
    let frames = [vec![Tensor::from_vec([1, 2], vec![1f32, 2.]).unwrap()]];
    let pad = Pad::array(0).with_tensor(Tensor::vector([8, 9])).to_size(3);
    let batch = padding(pad).unwrap().batchify(&frames).unwrap();
    assert_eq!(batch[0], Tensor::from_vec([1, 3, 2], vec![1f32, 2., 8., 9., 8., 9.]).unwrap());
}

#[test]
fn without_valid_lengths_the_padding_stays_and_the_masks_go() {
    let pad = Pad::array(0).with_string("<pad>").to_size(2).with_mask(DType::Bool);
    let batchifier = PaddingStackBatchifier::builder().pad(pad).build().unwrap();
    let batch = batchifier.batchify(&[vec![Tensor::from_strings(["a"])]]).unwrap();
    assert_eq!(batch[1], Tensor::from_vec([1, 2], vec![true, false]).unwrap());
    assert_eq!(batchifier.unbatchify(&batch).unwrap(), [[Tensor::from_strings(["a", "<pad>"])]]);
}

#[test]
fn only_the_output_is_allocated_and_its_parts_share_it() {
    const OUTPUT_BYTES: usize = 4 * 4096 * 4;
    // The rest is room for the lists of samples, and less than any copy of a row.
    let memory = Memory::new(OUTPUT_BYTES + 1024);
    let builder = PaddingStackBatchifier::builder().pad(Pad::array(0)).memory(memory.clone());
    let (batchifier, samples) = (builder.build().unwrap(), sequences(&[1, 4096, 0, 9]));
    let batch = batchifier.batchify(&samples).unwrap();
    assert_eq!(memory.used(), OUTPUT_BYTES);
    assert_eq!(batchifier.unbatchify(&batch).unwrap().len(), 4);
    assert_eq!(batchifier.split(&batch, Split::Even(2)).unwrap()[1][0].shape(), [2, 4096]);
    check_refused(batchifier.batchify(&samples), "memory limit");
}

#[test]
fn samples_that_disagree_are_named() {
    let (stack, one) = (StackBatchifier::default(), Tensor::vector([1u32]));
    let with = |odd: Vec<Tensor>| stack.batchify(&[vec![one.clone()], vec![one.clone()], odd]);
    assert_eq!(stack.batchify(&[]), Err(BatchError::Empty));
    assert_eq!(stack.batchify(&[vec![]]), Err(BatchError::Empty));
    check_refused(with(vec![]), "sample 2 has 0 arrays, but sample 0 has 1");
    check_refused(with(vec![Tensor::vector([1f32])]), "array 0 of sample 2 holds float32");
    check_refused(with(vec![Tensor::vector([1u32, 2])]), "array 0 of sample 2 has shape [2]");
    check_refused(with(vec![Tensor::scalar(1u32)]), "array 0 of sample 2 has shape []");
    check_refused(RaggedBatchifier::default().batchify(&[vec![Tensor::scalar(1)]]), "a scalar");
}

#[test]
fn pads_that_do_not_fit_are_refused() {
    let run = |pad| padding(pad)?.batchify(&sequences(&[1, 5]));
    let (pad, grid) = (|| Pad::array(0), Tensor::from_vec([3, 1], vec![0u32; 3]).unwrap());
    let too_long = BatchError::TooLong { sample: 1, array: 0, dim: 0, length: 5, size: 4 };
    assert_eq!(run(pad().to_size(4)), Err(too_long));
    check_refused(run(pad().along(1)), "sample 1 has shape [5]");
    check_refused(run(pad().to_multiple_of(0)), "1 or more");
    check_refused(run(pad().to_size(6).to_multiple_of(4)), "6 is not a multiple of 4");
    check_refused(run(pad().to_multiple_of(usize::MAX)), "too large");
    check_refused(run(pad().with_mask(DType::String)), "a mask needs");
    check_refused(run(pad().with_value(-1)), "cannot hold the int32 padding");
    check_refused(run(pad().with_value(0.5)), "cannot hold the float64 padding");
    check_refused(run(pad().with_string("1")), "cannot hold the string padding");
    check_refused(run(pad().with_tensor(grid)), "shape [3, 1] does not broadcast");
    check_refused(run(pad().with_tensor(Tensor::vector([0u32; 0]))), "does not broadcast");
    check_refused(PaddingStackBatchifier::builder().pad(pad()).pad(pad()).build(), "two pads");
    for (pad, words) in [(Pad::array(1), "only 1 arrays"), (pad().along(1), "has shape [2]")] {
        check_refused(padding(pad).unwrap().batchify(&sequences(&[2])), words);
    }
}

#[test]
fn malformed_batches_are_refused() {
    let batchifier = padding(Pad::array(0)).unwrap();
    let batch = batchifier.batchify(&sequences(&[1, 2, 2])).unwrap();
    let with = |lengths| batchifier.unbatchify(&[batch[0].clone(), lengths]);
    check_refused(with(Tensor::vector([1i64, 3, 2])), "sample 1 has valid length 3");
    check_refused(with(Tensor::vector([1i64, 2, -1])), "sample 2 has valid length -1");
    check_refused(with(Tensor::vector([1i32, 2, 2])), "expected an int64 vector");
    check_refused(with(Tensor::vector([1i64])), "holds 1 samples, but array 0 holds 3");
    check_refused(with(Tensor::scalar(1i64)), "a scalar");
    check_refused(batchifier.unbatchify(&batch[..1]), "the batch has 1 tensors");
    check_refused(batchifier.split(&batch, Split::Even(2)), "3 samples evenly into 2");
    check_refused(batchifier.split(&batch, Split::Uneven(0)), "into 0 parts");
    let endless = Tensor::from_vec([1 << 50, 0], Vec::<u8>::new()).unwrap();
    check_refused(StackBatchifier::default().unbatchify(&[endless]), "memory limit");
}
