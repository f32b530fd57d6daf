//! The memory that optimising takes.

use inferry_ops::Context;
use inferry_runtime::{Engine, Executable};
use inferry_tensor::{Memory, Tensor};

use crate::support::{graph, noise, run};

const MIB: usize = 1 << 20;

fn prepare_within(text: &str, limit: usize, optimize: bool) -> Executable {
    let (memory, mut graph) = (Memory::new(limit), graph(text));
    for info in &mut graph.values {
        // Weights count against the limit, as they do when they are read from a file.
        if let Some(weights) = info.fact.tensor_value() {
            let copy = |out: &mut [f32]| out.copy_from_slice(weights.as_slice().unwrap());
            if weights.as_slice::<f32>().is_ok() {
                info.fact =
                    inferry_ir::Fact::constant(memory.build(weights.shape(), copy).unwrap());
            }
        }
    }
    let context = Context { memory, ..Context::default() };
    Engine { context, optimize, ..Engine::default() }.prepare(graph).unwrap()
}

/// Each layer adds a table of 256 KiB that it makes from a shape. Each table is made twice.
fn tables() -> String {
    let layer = |at| {
        format!("t = Expand {}.0 [256,256]; s = Add x t; x = ReduceMean s keepdims=0;", at % 24)
    };
    format!("x: 1; {} y = Neg x", String::from_iter((0..48).map(layer)))
}

#[test]
fn folding_adds_at_most_a_sixteenth_of_the_limit() {
    let held = |limit| prepare_within(&tables(), limit, true).context().memory.used();
    assert!(held(1024 * MIB) >= 6 * MIB);
    assert!((MIB / 2..MIB + MIB / 8).contains(&held(16 * MIB)));
}

#[test]
fn what_fits_as_imported_fits_when_optimised() {
    let dense = "x: 1 512; w: const 512 512; v: const 512 512; h = MatMul x w; y = MatMul h v";
    let image = "x: 1 64 32 32; k: const 64 64 3 3; y = Conv x k pads=[1,1,1,1]";
    for (text, shape) in [(&*tables(), &[1][..]), (dense, &[1, 512]), (image, &[1, 64, 32, 32])] {
        let inputs: [(&str, Tensor); 1] = [("x", noise(shape, 1))];
        let fits = |limit, optimize| run(&prepare_within(text, limit, optimize), &inputs).is_ok();
        let weights = prepare_within(text, usize::MAX, false).context().memory.used();
        let mut limits = (1..).map(|step| weights + step * MIB / 16);
        let least = limits.find(|&limit| fits(limit, false)).unwrap();
        for limit in [least, least + MIB / 4, 4 * least, 16 * least] {
            assert!(fits(limit, true), "{limit} bytes for {text}");
        }
    }
}
