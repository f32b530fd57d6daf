//! The signatures and tables that are compiled in.

use std::sync::{Arc, LazyLock};

use super::{Framework, RuleTable};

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

pub(super) static BUILTIN: LazyLock<Vec<(Arc<Framework>, Arc<RuleTable>)>> = LazyLock::new(|| {
    let load = |&(name, signatures, table)| {
        let framework = Framework::new(name, signatures).expect("the generated signatures index");
        let table = RuleTable::from_binary("built-in", table).expect("the generated table decodes");
        (Arc::new(framework), Arc::new(table))
    };
    EMBEDDED.iter().map(load).collect()
});

#[cfg(feature = "checkpoint")]
pub(super) static ARCHITECTURES: LazyLock<Arc<RuleTable>> = LazyLock::new(|| {
    let table =
        RuleTable::from_binary("built-in", include_bytes!("../generated/architectures.binpb"));
    Arc::new(table.expect("the generated table decodes"))
});
