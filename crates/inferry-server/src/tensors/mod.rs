//! A model behind a queue, from named tensors to named tensors.

pub(crate) mod carried;
mod merge;
mod padding;
mod rows;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use inferry::batch::{Batcher, BatcherBuilder};
use inferry::{Format, Model, Port, RunOptions, Tensor, ValueType};

use self::merge::Merger;
use self::padding::Padding;
use crate::call::Call;
use crate::refusal::{Refusal, Result, bad_request};
use crate::statistics::Statistics;
use crate::{Limits, wire};

/// About how long a part of a large request runs before the other requests get their turn.
const TURN: Duration = Duration::from_millis(50);

/// A part has at most this many times the rows of the last, whose time is only a rough guide.
const GROWTH: f64 = 8.0;

/// Most requests that run at once on a model that cannot merge them. Each has values of its own.
const MOST_WORKERS: usize = 4;

pub(crate) type Named = (String, Tensor);

pub(crate) struct TensorModel {
    model: Model,
    /// Gives a request's outputs, and how long their batch ran.
    batcher: Batcher<QueuedRequest, (Vec<Tensor>, Duration), Refusal>,
    /// A request with more rows is cut up.
    max_rows: usize,
}

struct QueuedRequest {
    /// Sorted by name.
    inputs: Vec<Named>,
    /// Positions among the model's outputs.
    outputs: Vec<usize>,
}

impl TensorModel {
    pub(crate) fn new(
        model: Model,
        padding: &[(String, String)],
        limits: Limits,
        statistics: Arc<Statistics>,
    ) -> Result<TensorModel> {
        if let Some(port) = model.inputs().iter().find(|port| !port.optional && !is_taken(port)) {
            let Port { name, value_type, .. } = port;
            return Err(bad_request!("the protocol cannot carry input {name:?}, a {value_type}"));
        }
        if !model.outputs().iter().any(is_given) {
            return Err(bad_request!("the protocol carries only tensors, and no output is one"));
        }
        for port in model.outputs().iter().filter(|port| !is_given(port)) {
            tracing::warn!(
                output = port.name,
                "the protocol cannot carry this output, so it is left out"
            );
        }
        let keeps_rows_apart = model.has_independent_rows() || !padding.is_empty();
        let merges = keeps_rows_apart && limits.max_batch > 1;
        let padding = Padding::new(&model, padding)?;
        let merger = Arc::new(Merger { model: model.clone(), padding, statistics });
        let handler = move |jobs: &[QueuedRequest], is_abandoned: &Arc<AtomicBool>| {
            let start = Instant::now();
            let answers =
                merger.run(jobs, &RunOptions::default().with_cancel(is_abandoned.clone()))?;
            Ok(answers.into_iter().map(|outputs| (outputs, start.elapsed())).collect())
        };
        let workers = if merges { 1 } else { model.threads().min(MOST_WORKERS) };
        let batcher = BatcherBuilder::default()
            .max_batch(if merges { limits.max_batch } else { 1 })
            .token_budget(limits.max_batch)
            .queue_capacity(usize::MAX)
            .spawn_workers(vec![handler; workers])?;
        let max_rows = if keeps_rows_apart { limits.max_batch.max(1) } else { usize::MAX };
        Ok(TensorModel { model, batcher, max_rows })
    }

    pub(crate) fn format(&self) -> Format {
        self.model.format()
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Port> {
        self.model.inputs().iter().filter(|port| is_taken(port))
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Port> {
        self.model.outputs().iter().filter(|port| is_given(port))
    }

    /// The outputs that are `wanted`, or all if none is.
    pub(crate) async fn infer(
        &self,
        call: &Arc<Call>,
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
        call.hold_only(wire::size_in_bytes(&inputs))?;
        let tensors = match rows::count(&inputs).filter(|&count| count > self.max_rows) {
            Some(count) => self.run_in_parts(call, (inputs, count), outputs).await?,
            None => self.run(QueuedRequest { inputs, outputs }).await?.0,
        };
        let outputs = Vec::from_iter(names.into_iter().zip(tensors));
        call.hold_only(wire::size_in_bytes(&outputs))?;
        Ok(outputs)
    }

    async fn run(&self, job: QueuedRequest) -> Result<(Vec<Tensor>, Duration)> {
        let rows = rows::count(&job.inputs).unwrap_or(usize::MAX);
        Ok(self.batcher.submit_sized(job, rows)?.await?)
    }

    /// Queues one part at a time, so that other requests get their turns in between.
    async fn run_in_parts(
        &self,
        call: &Arc<Call>,
        (inputs, count): (Vec<Named>, usize),
        outputs: Vec<usize>,
    ) -> Result<Vec<Tensor>> {
        let mut parts = vec![Vec::new(); outputs.len()];
        let (mut done, mut size, mut bytes) = (0usize, self.max_rows, 0);
        while done < count {
            let range = done..count.min(done.saturating_add(size));
            let cut =
                |(name, whole): &Named| Ok((name.clone(), rows::cut(whole, range.clone(), count)?));
            let inputs = inputs.iter().map(cut).collect::<Result<_>>()?;
            let (tensors, time) =
                self.run(QueuedRequest { inputs, outputs: outputs.clone() }).await?;
            for (parts, tensor) in parts.iter_mut().zip(tensors) {
                call.hold(tensor.size_in_bytes())?;
                bytes += tensor.size_in_bytes();
                parts.push(tensor);
            }
            let factor = TURN.div_duration_f64(time).min(GROWTH);
            (done, size) = (range.end, ((size as f64 * factor) as usize).max(self.max_rows));
        }
        drop(inputs);
        call.hold_only(2 * bytes)?;
        let join = move |call: &Call| {
            parts.iter().map(|parts| rows::join(parts, count, &call.service.wire_memory)).collect()
        };
        call.offload(bytes, join).await
    }
}

fn is_given(port: &Port) -> bool {
    carried::declared(&port.value_type).is_some()
}

fn is_taken(port: &Port) -> bool {
    is_given(port) && !matches!(port.value_type, ValueType::Sequence(_))
}
