//! Which padded batches are proved to give each row its own answer.

use inferry_tensor::Tensor;

use crate::support::{prepare, run};
use crate::tokens::{Positions, layers};

const LENGTHS: [usize; 3] = [2, 5, 1];
const MASK: &str =
    "closed = Sub 1.0 mask; bias = Mul closed -10000.0; bias = Unsqueeze bias [1,2];";
const MEAN: &str =
    "m = Unsqueeze mask [2]; weighed = Mul x2 m; sum = ReduceSum weighed [1] keepdims=0;
    count = ReduceSum m [1] keepdims=0; y = Div sum count";

/// A text encoder, in which `embedded` may change the tokens' vectors `x`.
fn encoder(positions: Positions, mask: &str, embedded: &str, ending: &str) -> String {
    format!(
        "ids: int64 b n; mask: b n; table: const 9 8; x = Gather table ids; {embedded} {mask}
         gain: const 8; x0 = LayerNormalization x gain; {} {ending}",
        layers(positions)
    )
}

fn inputs(lengths: &[usize], first_row: usize) -> [(&'static str, Tensor); 2] {
    let shape = [lengths.len(), *lengths.iter().max().unwrap()];
    let tokens = || (0..shape[0] * shape[1]).map(|at| (at / shape[1], at % shape[1]));
    let id = |(row, at)| if at < lengths[row] { 1 + (first_row + row + at) as i64 % 8 } else { 0 };
    let mask = tokens().map(|(row, at)| f32::from(at < lengths[row])).collect();
    [
        ("ids", Tensor::from_vec(shape, tokens().map(id).collect()).unwrap()),
        ("mask", Tensor::from_vec(shape, mask).unwrap()),
    ]
}

/// Whether the proof holds, and whether the rows do give what they give alone.
fn proved_and_true(text: &str) -> (bool, bool) {
    let (model, batch) = (prepare(text), inputs(&LENGTHS, 0));
    let output = |inputs: &[(&str, Tensor)]| {
        run(&model, inputs).unwrap()[0].tensor().unwrap().as_slice::<f32>().unwrap().to_vec()
    };
    let together = output(&batch);
    let mut rows = together.chunks(together.len() / LENGTHS.len()).zip(LENGTHS).enumerate();
    let is_true = rows.all(|(row, (together, length))| {
        output(&inputs(&[length], row)).iter().zip(together).all(|(a, b)| (a - b).abs() < 1e-4)
    });
    (model.ignores_padding(&batch, &LENGTHS), is_true)
}

#[test]
fn transformers_that_mask_their_padding_are_proved() {
    let learnt = "s = Shape ids; n = Slice s [1] [2]; all: const 1 7 8; p = Slice all [0] n [1]; x = Add x p;";
    let counted = "real = Greater ids 0; real = Cast real to=int64; at = CumSum real 1; p = Gather table at; x = Add x p;";
    let causal = "s = Shape ids; n = Gather s 1; at = Range 0 n 1; query = Unsqueeze at [1];
        later = Greater at query; bias = Where later -1e9 0.0;";
    for text in [
        encoder(Positions::Absent, MASK, learnt, "y = Neg x2"),
        encoder(Positions::Absent, MASK, counted, "y = Gather x2 0 axis=1"),
        encoder(Positions::Absent, MASK, "", MEAN),
        encoder(Positions::Rotary, &MASK.replace("-10000.0", "-3e38"), "", MEAN),
        encoder(Positions::Absent, causal, "", "y = Neg x2"),
    ] {
        assert_eq!(proved_and_true(&text), (true, true), "{text}");
    }
}

#[test]
fn graphs_that_read_padding_or_other_rows_are_not_proved() {
    let along_tokens = |op: &str, x: &str| {
        format!(
            "kernel: const 8 8 3; t = Transpose {x} perm=[0,2,1]; c = {op}; {x} = Transpose c perm=[0,2,1];"
        )
    };
    let by_length =
        "s = Shape ids; n = Gather s 1; n = Cast n to=float32; x = Add x n; x = Tanh x;";
    let backwards = "x = CumSum x 1 reverse=1;";
    for (mask, embedded, ending) in [
        (MASK, &*along_tokens("Conv t kernel pads=[1,1]", "x"), "y = Neg x2"),
        (MASK, "", &*(along_tokens("MaxPool t kernel_shape=[3] pads=[1,1]", "x2") + "y = Neg x2")),
        (MASK, by_length, "y = Neg x2"),
        (MASK, backwards, "y = Neg x2"),
        (MASK, "", "y = ReduceMean x2 [1]"),
        (MASK, "", "y = Gather x2 -1 axis=1"),
        (
            MASK,
            "",
            &*MEAN.replace("m = Unsqueeze mask [2];", "m = Unsqueeze mask [2]; m = Add m 0.5;"),
        ),
        (MASK, "", "first = Gather x2 0 axis=1; y = Softmax first axis=0"),
        (&*MASK.replace("-10000.0", "-3.0"), "", "y = Neg x2"),
        ("bias = Mul mask 0.0; bias = Unsqueeze bias [1,2];", "", "y = Neg x2"),
    ] {
        let text = encoder(Positions::Absent, mask, embedded, ending);
        assert_eq!(proved_and_true(&text), (false, false), "{text}");
    }
}
