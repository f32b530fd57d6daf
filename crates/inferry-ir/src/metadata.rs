//! What a model's file says about itself.

use std::collections::BTreeMap;

/// What a model's file says about itself. None of it changes how the model runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The tool that wrote the model, such as `pytorch`; empty if it does not say.
    pub producer: String,
    /// That tool's version.
    pub producer_version: String,
    /// The author's description.
    pub description: String,
    /// The version of each domain of ops that an ONNX model uses. ONNX's own is `ai.onnx`.
    pub opsets: BTreeMap<String, i64>,
    /// The author's own keys and values, such as class names or a sample rate.
    pub properties: BTreeMap<String, String>,
}
