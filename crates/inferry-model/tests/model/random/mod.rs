//! Random graphs, on which every way of running must agree.

mod builder;
mod steps;

use std::fs;
use std::path::Path;

use inferry_kernels::simd::{supported_levels, with_level};
use inferry_model::{Model, Outputs, onnx};
use inferry_tensor::Tensor;

use self::builder::Builder;

struct Case {
    model: Vec<u8>,
    inputs: Vec<(String, Tensor)>,
}

impl Case {
    fn new(seed: u64) -> Case {
        let mut builder = Builder::new(seed);
        for _ in 0..2 + builder.below(10) {
            steps::add_any(&mut builder);
        }
        builder.finish()
    }

    fn run(
        &self,
        model: &[u8],
        optimize: bool,
        threads: usize,
    ) -> Result<Outputs, inferry_model::Error> {
        Model::builder()
            .optimize(optimize)
            .threads(threads)
            .load_bytes(model)?
            .run(self.inputs.clone())
    }

    /// Gives the optimised outputs, once they agree with all the others.
    fn check(&self, seed: u64, folder: &Path) -> Outputs {
        let [source, file] = ["model.onnx", "model.inferry"].map(|name| folder.join(name));
        fs::write(&source, &self.model).unwrap();
        Model::builder()
            .convert(source, &file)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let converted = fs::read(file).unwrap();
        let mut all = Vec::new();
        for level in supported_levels() {
            for (model, optimize, threads) in [
                (&self.model, false, 1),
                (&self.model, false, 3),
                (&converted, true, 3),
                (&self.model, true, 1),
            ] {
                let way = format!(
                    "seed {seed}, {}, optimize {optimize}, {threads} threads",
                    level.name()
                );
                let outputs = with_level(level, || self.run(model, optimize, threads));
                all.push(outputs.unwrap_or_else(|error| panic!("{way}: {error}")));
                assert_close(&all[all.len() - 1], &all[0], &way);
            }
        }
        all.pop().unwrap()
    }
}

fn assert_close(found: &Outputs, expected: &Outputs, way: &str) {
    for ((name, found), (_, expected)) in found.iter().zip(expected.iter()) {
        let [found, expected] = [found, expected].map(|value| value.tensor().unwrap());
        assert_eq!(found.shape(), expected.shape(), "{way}: {name}");
        let [found, expected] = [found, expected].map(|tensor| tensor.as_slice::<f32>().unwrap());
        let scale = expected.iter().fold(1.0f32, |largest, x| largest.max(x.abs()));
        for (a, b) in found.iter().zip(expected) {
            assert!((a - b).abs() <= 1e-3 * scale, "{way}: {name} has {a}, not {b}");
        }
    }
}

#[test]
fn every_way_of_running_agrees() {
    let folder = tempfile::tempdir().unwrap();
    (0..200).for_each(|seed| drop(Case::new(seed).check(seed, folder.path())));
}

#[test]
#[ignore = "takes minutes, and writes cases for xtask/scripts/beside_onnxruntime.py"]
fn many_more_agree() {
    for seed in 1000..6000 {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("random/{seed}"));
        fs::create_dir_all(&folder).unwrap();
        let case = Case::new(seed);
        let outputs = case.check(seed, &folder);
        let inputs = case
            .inputs
            .iter()
            .map(|(name, tensor)| ("input", name.as_str(), tensor.clone().into()));
        for (role, name, value) in
            inputs.chain(outputs.iter().map(|(name, value)| ("output", name, value.clone())))
        {
            fs::write(
                folder.join(format!("{role}_{name}.pb")),
                onnx::encode_value(name, &value).unwrap(),
            )
            .unwrap();
        }
    }
}
