//! Finds the entry for a model type, and joins it with those that it extends.

use std::collections::BTreeSet;

use inferry_proto::Message;

use super::Architecture;
use crate::Result;
use crate::error::{invalid, unsupported};
use crate::rules::{Rules, near};

impl Rules {
    /// The model types that some table has an architecture for.
    pub fn model_types(&self) -> BTreeSet<&str> {
        self.architectures().map(|entry| &*entry.model_type).collect()
    }

    /// The last entry for a model type, with all that it inherits.
    pub fn architecture(&self, model_type: &str) -> Result<Architecture> {
        let entries = Vec::from_iter(self.architectures());
        let Some(last) = entries.iter().rposition(|entry| entry.model_type == model_type) else {
            let known = self.model_types();
            return Err(unsupported!(
                "no table has an architecture for the model_type {model_type:?}{}; there are {}",
                near::hint(model_type, known.iter().copied()),
                Vec::from_iter(known).join(", ")
            )
            .with_setting("architectures"));
        };
        inherit(entries[last], &entries[..last])
    }

    pub(super) fn architectures(&self) -> impl Iterator<Item = &Architecture> {
        self.tables().flat_map(|table| &table.message().architectures)
    }
}

/// `entry` on top of its ancestors. A parent is the last of its type among the `earlier` entries, so
/// an entry may extend the one that it replaces.
pub(super) fn inherit(entry: &Architecture, mut earlier: &[&Architecture]) -> Result<Architecture> {
    let mut line = vec![entry];
    while let Some(parent) =
        line.last().map(|child| &*child.extends).filter(|name| !name.is_empty())
    {
        let Some(at) = earlier.iter().rposition(|entry| entry.model_type == parent) else {
            let hint = near::hint(parent, earlier.iter().map(|entry| &*entry.model_type));
            return Err(invalid!("it extends {parent:?}{hint}, which no earlier entry is for"));
        };
        line.push(earlier[at]);
        earlier = &earlier[..at];
    }
    // Protobuf's merging is the inheritance: later fields replace earlier ones, and lists are joined.
    let mut whole = Architecture::default();
    for entry in line.iter().rev() {
        whole.merge(&*entry.encode_to_vec()).expect("an encoded message decodes");
    }
    whole.extends.clear();
    Ok(whole)
}
