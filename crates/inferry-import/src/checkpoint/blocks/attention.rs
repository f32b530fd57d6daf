//! Self-attention, with its projections.

use inferry_ir::ValueId;
use inferry_tensor::Tensor;

use super::modules::Storage;
use super::network::Network;
use crate::Result;

/// Swaps the axes of positions and heads.
const SWAP: [i64; 4] = [0, 2, 1, 3];

/// The heads of a layer's queries, or of its keys and values.
#[derive(Clone, Copy)]
pub(super) struct Heads {
    pub(super) count: usize,
    pub(super) width: usize,
}

impl Heads {
    /// The features of all of them.
    pub(super) fn total(self) -> usize {
        self.count.saturating_mul(self.width)
    }
}

/// How a layer's queries meet its keys.
#[derive(Clone, Copy)]
pub(super) struct Scores {
    pub(super) heads: Heads,
    pub(super) key_heads: Heads,
    pub(super) scale: f64,
    /// The greatest distance at which a token sees another.
    pub(super) window: Option<usize>,
}

impl Network<'_, '_> {
    pub(super) fn attention(&mut self, input: ValueId) -> Result<ValueId> {
        let (names, settings) = (self.names, self.settings);
        let block = self.architecture.attention.clone().unwrap_or_default();
        let count = settings.size(block.heads())?;
        let width = match settings.optional_size(block.head_width())? {
            Some(width) => width,
            None if self.width.is_multiple_of(count) => self.width / count,
            None => return Err(settings.refuse(block.heads(), "the heads must divide the width")),
        };
        let key_count = settings.optional_size(block.key_heads())?.unwrap_or(count);
        if !count.is_multiple_of(key_count) {
            return Err(settings
                .refuse(block.key_heads(), format_args!("they must divide the {count} heads")));
        }
        let (heads, key_heads) = (Heads { count, width }, Heads { count: key_count, width });
        let scale = settings.optional_number(block.scale())?.unwrap_or((width as f64).powf(-0.5));
        let inputs_first = settings.flag(block.inputs_first())?;
        let storage = Storage { has_bias: settings.flag(block.bias())?, inputs_first };

        let [q, k, v] = self.projections(input, [heads, key_heads, key_heads], storage)?;
        let q = self.positioned(names.query_norm(), q, heads)?;
        let k = self.positioned(names.key_norm(), k, key_heads)?;
        let module = self.needed("attentionOutput", names.attention_output())?;
        let window = settings.optional_index(block.window())?;
        let scores = Scores { heads, key_heads, scale, window };
        let mixed = match (settings.flag(block.causal())?, self.position_ids) {
            (is_causal, None) => self.attend(&module, [q, k, v], scores, is_causal, storage)?,
            (true, Some(_)) => self.attend_with_past(&module, [q, k, v], scores)?,
            (false, Some(_)) => {
                return Err(
                    settings.refuse(block.causal(), "to generate text, attention must be causal")
                );
            }
        };
        let storage = Storage { has_bias: settings.flag(block.output_bias())?, inputs_first };
        self.dense(&module, mixed, [heads.total(), self.width], storage)
    }

    /// Attention among the tokens that are given, with their heads joined again.
    fn attend(
        &mut self,
        module: &str,
        [q, k, v]: [ValueId; 3],
        Scores { heads, key_heads, scale, window }: Scores,
        is_causal: bool,
        storage: Storage,
    ) -> Result<ValueId> {
        let [q, k, v] =
            [(q, heads), (k, key_heads), (v, key_heads)].map(|(x, heads)| self.by_head(x, heads));
        let disentangled = self.disentangled_scores([q, k], heads, storage)?;
        let bias = match disentangled {
            Some(scores) => {
                let scores = self.scaled(scores, scale);
                self.masked(Some(scores))?
            }
            None => self.once("attention bias", |network| {
                let scores = network.relative_bias(heads.count)?;
                network.masked(scores)
            })?,
        };

        let window = window.map_or(-1, |window| window as i64);
        self.describe("attention", module);
        let attrs = [
            ("scale", (scale as f32).into()),
            ("is_causal", is_causal.into()),
            ("left_window_size", window.into()),
            ("right_window_size", window.into()),
        ];
        let mixed = self.op_with("Attention", [q, k, v, bias], attrs);
        let mixed = self.transposed(mixed, &SWAP);
        Ok(self.op_on_ints("Reshape", mixed, &[0, 0, heads.total() as i64]))
    }

    /// The queries, keys and values.
    fn projections(
        &mut self,
        input: ValueId,
        heads: [Heads; 3],
        storage: Storage,
    ) -> Result<[ValueId; 3]> {
        let (names, outputs) = (self.names, heads.map(Heads::total));
        if let Some(module) = self.module(names.query_key_value())? {
            return self.joined_dense(&module, input, (self.width, outputs), storage);
        }
        let mut project = |index: usize, field, template| {
            let module = self.needed(field, template)?;
            self.dense(&module, input, [self.width, outputs[index]], storage)
        };
        Ok([
            project(0, "query", names.query())?,
            project(1, "key", names.key())?,
            project(2, "value", names.value())?,
        ])
    }

    /// Normalises each head, and rotates it by its token's position, as far as the architecture does.
    fn positioned(&mut self, norm: &str, mut input: ValueId, heads: Heads) -> Result<ValueId> {
        if self.module(norm)?.is_some() {
            let split = self.split_heads(input, heads);
            let normed = self.norm_of(norm, split, heads.width)?;
            input = self.op_on_ints("Reshape", normed, &[0, 0, heads.total() as i64]);
        }
        self.rotated(input, heads)
    }

    fn split_heads(&mut self, input: ValueId, heads: Heads) -> ValueId {
        self.op_on_ints("Reshape", input, &[0, 0, heads.count as i64, heads.width as i64])
    }

    /// As batch x head x position x feature.
    pub(super) fn by_head(&mut self, input: ValueId, heads: Heads) -> ValueId {
        let split = self.split_heads(input, heads);
        self.transposed(split, &SWAP)
    }

    /// The mask that hides the padding, with any `scores` to add for the other keys.
    fn masked(&mut self, scores: Option<ValueId>) -> Result<ValueId> {
        let is_real = self.is_real()?;
        let is_real = self.op_on_ints("Unsqueeze", is_real, &[1, 2]);
        Ok(scores.map_or(is_real, |scores| {
            let hidden = self.constant(Tensor::scalar(f32::NEG_INFINITY));
            self.op("Where", [is_real, scores, hidden])
        }))
    }
}
