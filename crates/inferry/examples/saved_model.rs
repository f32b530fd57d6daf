//! Runs a SavedModel on raw strings, with its text preprocessing.
//!
//! `cargo run --release -p inferry --example saved_model -- MODEL_DIR "fn main() {}" "print(1)"`

use anyhow::{Context, bail};
use inferry::{Model, Tensor};

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let model = Model::load(arguments.next().context("usage: saved_model MODEL_DIR TEXT...")?)?;
    let [input] = model.inputs() else { bail!("this example feeds one input, the texts") };

    let mut texts = Tensor::from_strings(arguments);
    // Keras takes its texts as a column.
    if inferry::ir::Fact::from(input.value_type.clone()).rank() == Some(2) {
        texts = texts.reshape([texts.len(), 1])?;
    }
    for (name, value) in model.run([(&input.name, texts)])?.iter() {
        println!("{name}: {value}");
    }
    Ok(())
}
