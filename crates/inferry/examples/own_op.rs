//! Adds an op, with its shape rule and its kernel, and maps a model's node onto it.
//!
//! `cargo run -p inferry --example own_op`

use inferry::ir::Fact;
use inferry::ops::{self, Call, Registry, Site};
use inferry::{DType, Model, Tensor};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/models/pre_emphasis.pbtxt");

/// What is known of the result before a run. The optimiser trusts it, so claim only what is sure.
fn infer(site: &Site) -> Fact {
    Fact::partial(DType::F32, site.shape(0).map(Vec::from))
}

/// Takes a share of the sample before from each sample, along the last axis.
fn eval(call: &mut Call) -> ops::Result<Tensor> {
    let (signal, share) = (call.tensor(0)?, call.attr::<f32>("coefficient"));
    let samples = signal.as_slice::<f32>()?;
    let length = signal.shape().last().copied().unwrap_or(1);
    // A buffer from the model's memory counts against its limit, and is reused from run to run.
    let mut result = call.memory().uninit(DType::F32, signal.shape())?;
    for (at, out) in result.as_mut_slice::<f32>()?.iter_mut().enumerate() {
        *out = if at % length == 0 { samples[at] } else { samples[at] - share * samples[at - 1] };
    }
    Ok(result.finish())
}

fn main() -> anyhow::Result<()> {
    let mut ops = Registry::default();
    // Each signal is filtered by itself, so a server may join requests into one batch.
    ops.add("PreEmphasis(signal) -> (result) {coefficient: float = 0.97}", infer, eval)
        .token_wise(&["signal"]);

    // The node's input passes by position, and its attribute by name.
    let model =
        Model::builder().ops(ops).map_tensorflow_op("PreEmphasis", "PreEmphasis").load(MODEL)?;
    let outputs = model.run([("audio", Tensor::vector([2f32, 4.0, 8.0]))])?;
    println!("{}", outputs["emphasised"]);
    assert_eq!(outputs["emphasised"].tensor()?.as_slice::<f32>()?, [2.0, 3.0, 6.0]);
    Ok(())
}
