//! Scores that depend on the distance between two tokens.
//!
//! Distances fall in buckets: one each for the near ones, and ever wider ones further off. A table
//! gives the bucket of each distance, up to the one from which on it stays the same.

use inferry_ir::ValueId;
use inferry_tensor::Tensor;

use super::attention::Heads;
use super::modules::Storage;
use super::network::Network;
use crate::Result;

/// No real model tells greater distances apart.
const GREATEST_DISTANCE: usize = 1 << 16;

impl Network<'_, '_> {
    /// A learned score for each head, query and key, if the architecture has one.
    pub(super) fn relative_bias(&mut self, heads: usize) -> Result<Option<ValueId>> {
        let Some(module) = self.settings.name(self.names.relative_bias())? else { return Ok(None) };
        let (buckets, reach) = self.buckets_and_reach()?;
        let buckets = buckets.unwrap_or(2 * reach);
        let scores = self.read_f32(&module, "weight", &[buckets, heads])?;
        // Each direction has half of the buckets, and half of those are for one distance each.
        let (half, exact) = (buckets as i64 / 2, buckets as i64 / 4);
        let bucket = |offset: i64| {
            let growth = (offset.abs() as f32 / exact as f32).ln()
                / (reach as f64 / exact as f64).ln() as f32;
            let far = exact.saturating_add((growth * (half - exact) as f32) as i64).min(half - 1);
            (if offset.abs() < exact { offset.abs() } else { far })
                + if offset < 0 { half } else { 0 }
        };
        self.describe("relative bias", &module);
        let (buckets, scores) = (self.by_offset(reach, bucket)?, self.constant(scores));
        let scores = self.transposed(scores, &[1, 0]);
        Ok(Some(self.op_with("Gather", [scores, buckets], [("axis", 1i64.into())])))
    }

    /// The scores of the tokens' queries against their distances' keys, and of the tokens' keys against
    /// their distances' queries, as far as the architecture has those. They are not yet scaled.
    pub(super) fn disentangled_scores(
        &mut self,
        [q, k]: [ValueId; 2],
        heads: Heads,
        storage: Storage,
    ) -> Result<Option<ValueId>> {
        let names = self.names;
        let Some(table) = self.settings.name(names.relative_embeddings())? else { return Ok(None) };
        let (buckets, reach) = self.buckets_and_reach()?;
        let span = buckets.unwrap_or(reach);
        let embeddings = self.once("relative embeddings", |network| {
            let rows = network.read_f32(&table, "weight", &[2 * span, network.width])?;
            let rows = network.constant(rows.reshape([1, 2 * span, network.width])?);
            network.outside_layer(|network| network.norm(names.relative_norm(), rows))
        })?;
        let mut sum = None;
        for (template, tokens, sign) in
            [(names.relative_key(), q, 1), (names.relative_query(), k, -1)]
        {
            let Some(module) = self.module(template)? else { continue };
            let projected =
                self.dense(&module, embeddings, [self.width, heads.total()], storage)?;
            let projected = self.by_head(projected, heads);
            let projected = self.transposed(projected, &[0, 1, 3, 2]);
            let by_bucket = self.op("MatMul", [tokens, projected]);
            let places = self.once(&format!("relative places {sign}"), |network| {
                let bucket =
                    |offset| buckets.map_or(offset, |count| log_bucket(offset, count, reach));
                let place =
                    |offset| (sign * bucket(offset) + span as i64).clamp(0, 2 * span as i64 - 1);
                // The last bucket begins a little beyond the reach.
                let places = network.by_offset(4 * reach, place)?;
                let batch = network.op_with("Shape", [network.ids], [("end", 1i64.into())]);
                let rest = network.constant(Tensor::vector([heads.count as i64, 1, 1]));
                let shape = network.op_with("Concat", [batch, rest], [("axis", 0i64.into())]);
                Ok(network.op("Expand", [places, shape]))
            })?;
            let mut scores =
                self.op_with("GatherElements", [by_bucket, places], [("axis", 3i64.into())]);
            if tokens == k {
                scores = self.transposed(scores, &[0, 1, 3, 2]);
            }
            sum = Some(sum.map_or(scores, |sum| self.op("Add", [sum, scores])));
        }
        Ok(sum)
    }

    fn buckets_and_reach(&self) -> Result<(Option<usize>, usize)> {
        let (block, settings) =
            (self.architecture.relative_positions.clone().unwrap_or_default(), self.settings);
        let (buckets, reach) =
            (settings.optional_size(block.buckets())?, settings.size(block.max_distance())?);
        if reach > GREATEST_DISTANCE {
            return Err(settings
                .refuse(block.max_distance(), format_args!("the limit is {GREATEST_DISTANCE}")));
        }
        if buckets.is_some_and(|count| count < 4 || count / 2 + 1 >= reach) {
            let why = format_args!(
                "there must be 4 buckets or more, and fewer than twice the {reach} distances"
            );
            return Err(settings.refuse(block.buckets(), why));
        }
        Ok((buckets, reach))
    }

    /// A matrix of `value(row - column)` for each pair of positions. It must not change beyond `reach`.
    fn by_offset(&mut self, reach: usize, value: impl Fn(i64) -> i64) -> Result<ValueId> {
        let (positions, reach) = (self.positions()?, reach as i64);
        let rows = self.op_on_ints("Unsqueeze", positions, &[1]);
        let offsets = self.op("Sub", [rows, positions]);
        let [least, greatest] = [-reach, reach].map(|limit| self.int(limit));
        let offsets = self.op("Clip", [offsets, least, greatest]);
        let places = self.op("Add", [offsets, greatest]);
        let table = self.constant(Tensor::vector(Vec::from_iter((-reach..=reach).map(value))));
        Ok(self.op("Gather", [table, places]))
    }
}

/// The offset itself up to half of `count`, and from there a logarithm that nears `count` at `reach`.
fn log_bucket(offset: i64, count: usize, reach: usize) -> i64 {
    let exact = count as i64 / 2;
    if offset.abs() <= exact {
        return offset;
    }
    let whole = (((reach - 1) as f64 / exact as f64) as f32).ln();
    let growth = (offset.abs() as f32 / exact as f32).ln() / whole;
    offset.signum() * ((growth * (exact - 1) as f32).ceil() as i64 + exact)
}
