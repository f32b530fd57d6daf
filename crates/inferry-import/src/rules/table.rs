//! A rule table, indexed by source op.

use std::sync::{Arc, LazyLock};

use inferry_proto::Message;
use inferry_proto::nd4j::{MapperDeclaration, MappingDefinitionSet};

use super::Framework;

/// Each framework's name, signatures and compiled table.
const EMBEDDED: &[(&str, &str, &[u8])] = &[
    #[cfg(feature = "onnx")]
    (
        "onnx",
        include_str!("../generated/onnx.signatures"),
        include_bytes!("../generated/onnx.binpb"),
    ),
    #[cfg(feature = "tensorflow")]
    (
        "tensorflow",
        include_str!("../generated/tensorflow.signatures"),
        include_bytes!("../generated/tensorflow.binpb"),
    ),
];

pub(super) static BUILTIN: LazyLock<Vec<(Arc<Framework>, Arc<Table>)>> = LazyLock::new(|| {
    let load = |&(name, signatures, table)| {
        let framework = Framework::new(name, signatures).expect("the generated signatures index");
        let table = MappingDefinitionSet::decode(table).expect("the generated table decodes");
        (Arc::new(framework), Arc::new(table.into()))
    };
    EMBEDDED.iter().map(load).collect()
});

/// Declarations, sorted by [`key`].
pub(super) struct Table(Vec<MapperDeclaration>);

/// The framework, domain and op that a declaration is for.
pub(super) fn key(declaration: &MapperDeclaration) -> (&str, &str, &str) {
    (&declaration.framework_name, &declaration.domain, &declaration.input_framework_op_name)
}

impl Table {
    pub(super) fn declarations(&self) -> &[MapperDeclaration] {
        &self.0
    }

    /// The declarations for one op.
    pub(super) fn get(&self, framework: &str, domain: &str, op: &str) -> &[MapperDeclaration] {
        let start = self.0.partition_point(|entry| key(entry) < (framework, domain, op));
        let end = self.0.partition_point(|entry| key(entry) <= (framework, domain, op));
        &self.0[start..end]
    }
}

impl From<MappingDefinitionSet> for Table {
    fn from(mut set: MappingDefinitionSet) -> Table {
        set.mappings.sort_by(|a, b| key(a).cmp(&key(b)));
        Table(set.mappings)
    }
}
