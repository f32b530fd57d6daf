//! A model behind a queue, from named tensors to named tensors.

mod merge;
mod padding;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use inferry::batch::{Batcher, BatcherBuilder};
use inferry::tensor::Memory;
use inferry::{Model, Port, RunOptions, Tensor, ValueType};
use prometheus::Histogram;

use self::merge::Merger;
use self::padding::Padding;
use crate::refusal::{Refusal, Result, bad_request};
use crate::{Limits, wire};

pub(crate) type Named = (String, Tensor);

pub(crate) struct TensorModel {
    model: Arc<Model>,
    batcher: Batcher<QueuedRequest, Vec<Tensor>, Refusal>,
}

struct QueuedRequest {
    /// Sorted by name.
    inputs: Vec<Named>,
    /// Positions among the model's outputs.
    outputs: Vec<usize>,
    cancel: Arc<AtomicBool>,
}

/// Stops a run whose caller has gone or has waited too long.
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl TensorModel {
    pub(crate) fn new(
        model: Model,
        padding: &[(String, String)],
        limits: Limits,
        sizes: Histogram,
    ) -> Result<TensorModel> {
        if let Some(port) = model.inputs().iter().find(|port| !port.optional && !is_carried(port)) {
            let Port { name, value_type, .. } = port;
            return Err(bad_request!("the protocol cannot carry input {name:?}, a {value_type}"));
        }
        if !model.outputs().iter().any(is_carried) {
            return Err(bad_request!("the protocol carries only tensors, and no output is one"));
        }
        let merges = model.has_independent_rows() || !padding.is_empty();
        let padding = Padding::new(&model, padding)?;
        let model = Arc::new(model);
        let merger = Merger { model: model.clone(), padding, sizes };
        let builder = BatcherBuilder::default()
            .max_batch(if merges { limits.max_batch } else { 1 })
            .token_budget(limits.max_batch)
            .queue_capacity(usize::MAX);
        let batcher = builder.spawn(move |jobs: &[QueuedRequest]| {
            let deadline = Instant::now().checked_add(limits.timeout);
            merger.run(jobs, &RunOptions { deadline, ..RunOptions::default() })
        })?;
        Ok(TensorModel { model, batcher })
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.model.memory()
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Port> {
        self.model.inputs().iter().filter(|port| is_carried(port))
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Port> {
        self.model.outputs().iter().filter(|port| is_carried(port))
    }

    /// The outputs that are `wanted`, or all if none is.
    pub(crate) async fn infer(
        &self,
        mut inputs: Vec<Named>,
        wanted: &[String],
    ) -> Result<Vec<Named>> {
        let all = || self.outputs().map(|port| port.name.clone()).collect::<Vec<_>>();
        let names = if wanted.is_empty() { all() } else { wanted.to_vec() };
        let mut outputs = Vec::new();
        for name in &names {
            let found = self.model.outputs().iter().position(|port| port.name == *name);
            let unknown = || bad_request!("no output {name:?}; the outputs are {:?}", all());
            let position = found.ok_or_else(unknown)?;
            if outputs.contains(&position) {
                return Err(bad_request!("output {name:?} is asked for twice"));
            }
            outputs.push(position);
        }
        inputs.sort_by(|(a, _), (b, _)| a.cmp(b));
        let guard = CancelOnDrop(Arc::default());
        let job = QueuedRequest { inputs, outputs, cancel: guard.0.clone() };
        let rows = job.rows().unwrap_or(usize::MAX);
        let tensors = self.batcher.submit_sized(job, rows)?.await?;
        Ok(names.into_iter().zip(tensors).collect())
    }
}

impl QueuedRequest {
    /// The first dimension, if all inputs have the same and none is empty.
    fn rows(&self) -> Option<usize> {
        let rows = *self.inputs.first()?.1.shape().first()?;
        let fits =
            |(_, tensor): &Named| tensor.shape().first() == Some(&rows) && !tensor.is_empty();
        self.inputs.iter().all(fits).then_some(rows)
    }
}

fn is_carried(port: &Port) -> bool {
    let held = match &port.value_type {
        ValueType::Optional(held) => held,
        other => other,
    };
    match held {
        ValueType::Tensor { dtype: Some(dtype), .. }
        | ValueType::Sparse { dtype: Some(dtype), .. } => wire::datatype(*dtype).is_ok(),
        ValueType::Tensor { .. } | ValueType::Unknown => true,
        _ => false,
    }
}
