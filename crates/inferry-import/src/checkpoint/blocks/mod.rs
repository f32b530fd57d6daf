//! The building blocks of a transformer, each of which adds its nodes to a graph.
//!
//! They know no architecture. Vectors are float32, of batch x position x feature, and matrices and
//! tables stay in the floats that they are stored in.

mod activation;
mod attention;
mod classifier;
mod convolution;
mod embeddings;
mod feed_forward;
mod generation;
mod modules;
mod network;
mod relative;
mod rotary;

use inferry_ir::{Dim, Graph, ValueId};

use self::network::Network;
use super::Task;
use super::scope::Scope;
use super::weights::Weights;
use crate::Result;

/// The names of the dimensions that a caller chooses.
const BATCH: &str = "batch";
const SEQUENCE: &str = "sequence";
const PAST: &str = "past";
const TOTAL: &str = "total";

pub(super) fn build<'a>(scope: &'a Scope<'a>, weights: &mut Weights, task: Task) -> Result<Graph> {
    let names = &scope.architecture.weights.clone().unwrap_or_default();
    let mut network = Network::new(scope, names, weights, task == Task::TextGeneration)?;
    network.check_generation()?;
    let mut hidden = network.embeddings()?;
    for layer in 0..scope.layer_count()? {
        network.enter_layer(layer)?;
        hidden = network.layer(hidden)?;
        network.rename(hidden, &format!("layer.{layer}"));
    }
    network.leave_layers();
    hidden = network.norm(names.final_norm(), hidden)?;
    let (batch, width) = (Dim::named(BATCH), Dim::from(network.width as i64));
    Ok(match task {
        Task::FeatureExtraction => {
            network.finish("last_hidden_state", hidden, [batch, Dim::named(SEQUENCE), width])
        }
        Task::TextClassification => {
            let labels = scope.config.label_count();
            let logits = network.classifier(hidden, labels)?;
            network.finish("logits", logits, [batch, Dim::from(labels as i64)])
        }
        Task::TextGeneration => {
            let (logits, tokens) = network.language_head(hidden)?;
            network.finish("logits", logits, [batch, Dim::named(SEQUENCE), Dim::of(tokens)])
        }
    })
}

impl Network<'_, '_> {
    fn layer(&mut self, input: ValueId) -> Result<ValueId> {
        let names = self.names;
        let norms = [
            names.attention_pre_norm(),
            names.attention_output_norm(),
            names.attention_post_norm(),
        ];
        let attended = self.with_residual(input, norms, Self::attention)?;
        let norms = [
            names.feed_forward_pre_norm(),
            names.feed_forward_output_norm(),
            names.feed_forward_post_norm(),
        ];
        let output = self.with_residual(attended, norms, Self::feed_forward)?;
        self.convolution(input, output)
    }

    /// `post(input + output(block(pre(input))))`, with those of the three norms that there are.
    fn with_residual(
        &mut self,
        input: ValueId,
        [pre, output, post]: [&str; 3],
        block: fn(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let normed = self.norm(pre, input)?;
        let result = block(self, normed)?;
        let result = self.norm(output, result)?;
        let sum = self.op("Add", [result, input]);
        self.norm(post, sum)
    }
}
