//! Groups sequences by length, pads them for a model, and gets its answers back in order.

use inferry_batch::tensor::{DType, Tensor};
use inferry_batch::{
    BatchError, Batchifier, Pad, PaddingStackBatchifier, Planner, StackBatchifier,
};

/// Stands for a model in any runtime: the sum of each row's ids where the mask is 1.
fn masked_sums(ids: &Tensor, mask: &Tensor) -> Result<Tensor, BatchError> {
    let width = ids.shape()[1];
    let rows = ids.as_slice::<i64>()?.chunks(width).zip(mask.as_slice::<i64>()?.chunks(width));
    let sums = rows.map(|(ids, mask)| ids.iter().zip(mask).map(|(id, kept)| id * kept).sum());
    Ok(Tensor::vector(sums.collect::<Vec<i64>>()))
}

fn main() -> Result<(), BatchError> {
    let padding = PaddingStackBatchifier::builder()
        .pad(Pad::array(0).with_value(99).to_multiple_of(2).with_mask(DType::I64))
        .build()?;
    let run = |samples: Vec<Vec<Tensor>>| {
        let batch = padding.batchify(&samples)?;
        println!("a batch of {:?}", batch[0].shape());
        StackBatchifier::default().unbatchify(&[masked_sums(&batch[0], &batch[1])?])
    };

    let lengths = [2, 7, 1, 8, 3, 2i64];
    let samples = lengths.map(|length| vec![Tensor::vector(Vec::from_iter(1..=length))]);
    let answers = Planner::new(16).map(samples, |sample| sample[0].len(), run);
    for (length, answer) in lengths.iter().zip(answers) {
        println!("1 to {length} add up to {}", answer?[0].item::<i64>()?);
    }
    Ok(())
}
