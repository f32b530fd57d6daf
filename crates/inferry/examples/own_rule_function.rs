//! Adds a rule function, which computes an argument of an IR op while a model is imported.
//!
//! `cargo run -p inferry --example own_rule_function`

use inferry::ir::{Attr, AttrKind};
use inferry::rules::{Call, RuleTable, Rules};
use inferry::{ImportError, Model, Tensor};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/models/gain.pbtxt");

/// The model gives its gain in decibels, and `Mul` needs a factor for its input `B`.
const TABLE: &str = r#"
mappings { frameworkName: "tensorflow" inputFrameworkOpName: "Gain" opName: "Mul"
  inputs: "signal" outputs: "result" attributes: "level: float"
  rule { functionName: "fromdecibels" inputToOutput { key: "B" value: "level" } } }
"#;

fn from_decibels(call: &Call) -> Result<Option<Attr>, ImportError> {
    let Some(Attr::Float(decibels)) = call.value_as(AttrKind::Float)? else { return Ok(None) };
    Ok(Some(Attr::Float(10f32.powf(decibels / 20.0))))
}

fn main() -> anyhow::Result<()> {
    let mut rules = Rules::builtin();
    rules.add_function("fromdecibels", from_decibels);
    rules.add_table(RuleTable::from_text("the example's table", TABLE)?);

    let model = Model::builder().rules(rules).load(MODEL)?;
    let outputs = model.run([("audio", Tensor::vector([0.5f32, -1.0]))])?;
    println!("{}", outputs["louder"]);
    assert_eq!(outputs["louder"].tensor()?.as_slice::<f32>()?, [5.0, -10.0]);
    Ok(())
}
