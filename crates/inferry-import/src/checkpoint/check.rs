//! Finds the faults of architectures without a checkpoint, and describes them.

use std::collections::BTreeSet;

use prost_reflect::{DynamicMessage, Value};

use super::Architecture;
use super::architecture::inherit;
use super::scope::{Definitions, Syntax};
use crate::Result;
use crate::rules::{ARCHITECTURE, Fault, RuleTable, Rules};

/// The fields that hold no expression.
const NOT_EXPRESSIONS: [&str; 4] = ["modelType", "extends", "keys", "let"];

/// The settings that no graph can be built without.
const NEEDED: [&str; 12] = [
    "width",
    "layers",
    "norm.kind",
    "norm.epsilon",
    "embeddings.tokens",
    "attention.heads",
    "feedForward.width",
    "feedForward.activation",
    "weights.tokens",
    "weights.layer",
    "weights.attentionOutput",
    "weights.down",
];

impl Rules {
    /// The faults of a table's architectures. They may extend those of the tables before it, which
    /// are all of these rules' if it is not among them.
    pub(crate) fn check_architectures(&self, table: &RuleTable) -> Vec<Fault> {
        let before = self.tables().take_while(|other| !std::ptr::eq(*other, table));
        let mut earlier = Vec::from_iter(before.flat_map(|other| &other.message().architectures));
        let (mut faults, mut seen) = (Vec::new(), BTreeSet::new());
        for (place, entry) in table.architectures() {
            let mut messages = match inherit(entry, &earlier).and_then(|whole| faults_of(&whole)) {
                Ok(messages) => messages,
                Err(error) => vec![error.to_string()],
            };
            if entry.model_type.is_empty() {
                messages.push("it has no modelType".into());
            } else if !seen.insert(&entry.model_type) {
                messages.push("its table has an earlier entry for this modelType".into());
            }
            faults.extend(
                messages.into_iter().map(|message| Fault { entry: place.clone(), message }),
            );
            earlier.push(entry);
        }
        faults
    }

    /// The architecture for a model type as one entry, with all that it inherits.
    pub(crate) fn explain_architecture(&self, model_type: &str) -> Result<String> {
        let mut whole = self.architecture(model_type)?;
        Definitions::drop_overridden(&mut whole);
        Ok(RuleTable::architecture_text(&whole))
    }
}

fn faults_of(architecture: &Architecture) -> Result<Vec<String>> {
    let definitions = Definitions::new(architecture)?;
    let mut fields = Vec::new();
    collect_fields(&ARCHITECTURE.reflect(architecture), "", &mut fields);
    let is_lacking =
        |needed: &&str| !fields.iter().any(|(name, text)| name == needed && !text.is_empty());
    let mut faults = Vec::from_iter(
        NEEDED.into_iter().filter(is_lacking).map(|name| format!("it lacks {name}")),
    );
    fields.retain(|(name, text)| !NOT_EXPRESSIONS.contains(&&**name) && !text.is_empty());
    fields.extend(definitions.expressions().map(|(name, text)| (name.into(), text.into())));
    for (name, text) in &fields {
        let syntax =
            if name.starts_with("weights.") { Syntax::Template } else { Syntax::Expression };
        faults.extend(
            definitions.keys_read(text, syntax).err().map(|error| format!("{name}: {error}")),
        );
    }
    Ok(faults)
}

/// The path and the text of each string that is set.
fn collect_fields(message: &DynamicMessage, path: &str, fields: &mut Vec<(String, String)>) {
    for (field, value) in message.fields() {
        let name = format!("{path}{}", field.name());
        for value in value.as_list().unwrap_or(std::slice::from_ref(value)) {
            match value {
                Value::Message(inner) => collect_fields(inner, &format!("{name}."), fields),
                Value::String(text) => fields.push((name.clone(), text.clone())),
                _ => {}
            }
        }
    }
}
