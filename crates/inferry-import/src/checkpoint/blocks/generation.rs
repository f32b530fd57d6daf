//! What only a decoder has: attention over a past, and the head that scores the next token.

use inferry_ir::{Dim, Fact, Output, ValueId};
use inferry_tensor::{DType, Tensor};

use super::attention::Scores;
use super::modules::Storage;
use super::network::Network;
use super::{BATCH, PAST, TOTAL};
use crate::Result;
use crate::error::unsupported;

impl Network<'_, '_> {
    /// Refuses to continue from a past with blocks that cannot.
    pub(super) fn check_generation(&self) -> Result<()> {
        let (names, model_type) = (self.names, &self.architecture.model_type);
        let tables = self.architecture.embeddings.clone().unwrap_or_default();
        let whole_text = [
            names.relative_bias(),
            names.relative_embeddings(),
            names.convolution(),
            tables.padding_id(),
        ];
        let fault = if self.position_ids.is_none() {
            return Ok(());
        } else if names.language_head().is_empty() {
            "it has no weights.languageHead"
        } else if whole_text.iter().any(|setting| !setting.is_empty()) {
            "its positions or its convolution need the whole text"
        } else {
            return Ok(());
        };
        Err(unsupported!("the architecture {model_type} cannot generate text: {fault}"))
    }

    /// Causal attention that takes this layer's past as inputs, and gives its present as outputs.
    pub(super) fn attend_with_past(
        &mut self,
        module: &str,
        [q, k, v]: [ValueId; 3],
        Scores { heads, key_heads, scale, window }: Scores,
    ) -> Result<ValueId> {
        let last_keys = self.once("last keys", |network| {
            let (axes, one) = (network.constant(Tensor::vector([1i64])), network.int(1));
            let counts =
                network.op_with("ReduceSum", [network.mask, axes], [("keepdims", false.into())]);
            Ok(network.op("Sub", [counts, one]))
        })?;
        let total = self.once("total", |network| {
            let (shape, one) = (network.op("Shape", [network.mask]), network.int(1));
            Ok(network.op("Gather", [shape, one]))
        })?;
        let cache = |length: &str| {
            let sizes = [key_heads.count, key_heads.width].map(Dim::of);
            let [count, width] = sizes;
            Fact::tensor(DType::F32, [Dim::named(BATCH), count, Dim::named(length), width])
        };
        let layer = self.graph.outputs.len() / 2;
        let [past_key, past_value] = ["key", "value"].map(|kind| {
            Some(self.graph.add_input(&format!("past_key_values.{layer}.{kind}"), cache(PAST)))
        });
        self.describe("attention", module);
        let [q, k, v, last_keys, total] = [q, k, v, last_keys, total].map(Some);
        let inputs = [q, k, v, None, None, None, None, past_key, past_value, last_keys, total];
        let attrs = [
            ("num_heads", (heads.count as i64).into()),
            ("kv_num_heads", (key_heads.count as i64).into()),
            ("scale", (scale as f32).into()),
            ("local_window_size", window.map_or(-1, |distance| distance as i64 + 1).into()),
        ];
        let mixed = self.op_with("GroupQueryAttention", inputs, attrs);
        for kind in ["key", "value"] {
            let value = self.graph.add_value("");
            self.graph.nodes.last_mut().expect("it was just added").outputs.push(Some(value));
            let name = format!("present.{layer}.{kind}").into();
            self.graph.outputs.push(Output { name, value, declared: cache(TOTAL) });
        }
        Ok(mixed)
    }

    /// The logits, and how many each token has.
    pub(super) fn language_head(&mut self, hidden: ValueId) -> Result<(ValueId, usize)> {
        let (names, settings) = (self.names, self.settings);
        let head = self.architecture.language_head.clone().unwrap_or_default();
        let tokens =
            settings.size(self.architecture.embeddings.clone().unwrap_or_default().tokens())?;
        let mut module = self.needed("languageHead", names.language_head())?;
        // transformers does not tie a matrix that the checkpoint has.
        if settings.flag(head.tied())? && self.stored_name(&module, "weight").is_err() {
            module = self.needed("tokens", names.tokens())?;
        }
        let mut logits = self.dense(&module, hidden, [self.width, tokens], Storage::default())?;
        if let Some(cap) = settings.optional_number(head.softcap())? {
            let scaled = self.scaled(logits, cap.recip());
            let bounded = self.op("Tanh", [scaled]);
            logits = self.scaled(bounded, cap);
        }
        Ok((logits, tokens))
    }
}
