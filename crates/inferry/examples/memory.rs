//! Shows that a text encoder's memory falls back after a huge input. It needs Linux's `/proc`.
//!
//! `cargo run --release -p inferry --example memory -- model.onnx`

use anyhow::{Context, Result};
use inferry::{Model, Tensor};

fn run(model: &Model, batch: usize, tokens: usize) -> Result<()> {
    let ones = Tensor::from_vec([batch, tokens], vec![1i64; batch * tokens])?;
    model.run(model.inputs().iter().map(|input| (&input.name, ones.clone())))?;
    Ok(())
}

fn report(model: &Model, when: &str) -> Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let (resident, peak) = field("VmRSS:").zip(field("VmHWM:")).context("no memory figures")?;
    println!(
        "{when}: resident {resident}, peak {peak}, pooled {} kB",
        model.memory().pooled() >> 10
    );
    Ok(())
}

fn main() -> Result<()> {
    let model = Model::load(std::env::args().nth(1).context("usage: memory MODEL")?)?;
    report(&model, "loaded")?;
    run(&model, 128, 512)?;
    report(&model, "after 128 x 512 tokens")?;
    for shape in 0..1000 {
        run(&model, 1 + shape / 250, 1 + shape % 250)?;
    }
    report(&model, "after 1,000 small shapes")
}
