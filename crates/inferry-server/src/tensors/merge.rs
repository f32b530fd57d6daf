//! Runs the requests of a batch together where their shapes allow, and gives each its own rows.

use std::sync::Arc;

use inferry::batch::{Batchifier, StackBatchifier};
use inferry::{Model, Outputs, RunOptions, Tensor};

use super::padding::Padding;
use super::{Named, QueuedRequest, carried, rows};
use crate::refusal::Result;
use crate::statistics::Statistics;

pub(super) struct Merger {
    pub(super) model: Model,
    pub(super) padding: Padding,
    pub(super) statistics: Arc<Statistics>,
}

impl Merger {
    /// On an error the batcher tries smaller batches, so a request only ever gets its own.
    pub(super) fn run(
        &self,
        jobs: &[QueuedRequest],
        options: &RunOptions,
    ) -> Result<Vec<Vec<Tensor>>> {
        let mut answers = vec![None; jobs.len()];
        while let Some(first) = answers.iter().position(Option::is_none) {
            let joins = |&at: &usize| answers[at].is_none() && self.fit(&jobs[first], &jobs[at]);
            let mut members = vec![first];
            members.extend((first + 1..jobs.len()).filter(joins));
            let group: Vec<&QueuedRequest> = members.iter().map(|&at| &jobs[at]).collect();
            let outputs = match group[..] {
                [job] => vec![self.alone(job, options)?],
                _ => self.together(&group, options)?,
            };
            members.into_iter().zip(outputs).for_each(|(at, outputs)| answers[at] = Some(outputs));
        }
        Ok(answers.into_iter().flatten().collect())
    }

    fn fit(&self, a: &QueuedRequest, b: &QueuedRequest) -> bool {
        let agree = |((name, a), (other, b)): (&Named, &Named)| {
            let free = if self.padding.pads(name) { 2 } else { 1 };
            name == other
                && a.dtype() == b.dtype()
                && a.shape().get(free..) == b.shape().get(free..)
        };
        [a, b]
            .iter()
            .all(|job| rows::count(&job.inputs).is_some() && self.padding.suits(&job.inputs))
            && a.inputs.len() == b.inputs.len()
            && a.inputs.iter().zip(&b.inputs).all(agree)
    }

    fn alone(&self, job: &QueuedRequest, options: &RunOptions) -> Result<Vec<Tensor>> {
        self.statistics.record_run(rows::count(&job.inputs).unwrap_or(1));
        let outputs = self.model.run_with(job.inputs.iter().cloned(), options)?;
        job.outputs.iter().map(|&at| self.tensor(&outputs, at)).collect()
    }

    fn together(&self, jobs: &[&QueuedRequest], options: &RunOptions) -> Result<Vec<Vec<Tensor>>> {
        let memory = self.model.memory();
        let (unstacker, mut rows) = (StackBatchifier::with_memory(memory.clone()), Vec::new());
        for job in jobs {
            let tensors: Vec<Tensor> =
                job.inputs.iter().map(|(_, tensor)| tensor.clone()).collect();
            rows.extend(unstacker.unbatchify(&tensors)?);
        }
        let names = jobs[0].inputs.iter().map(|(name, _)| name.as_str());
        let batch = self.padding.batchifier(names.clone(), memory)?.batchify(&rows)?;
        self.statistics.record_run(rows.len());
        let outputs = self.model.run_with(names.zip(batch), options)?;

        let mut start = 0;
        let share = |job: &&QueuedRequest| {
            let (first, count) = (start, rows::count(&job.inputs).unwrap_or(0));
            start += count;
            let own = |&at: &usize| {
                let part =
                    rows::cut(&self.tensor(&outputs, at)?, first..first + count, rows.len())?;
                self.padding.remove(at, part, &job.inputs, memory)
            };
            job.outputs.iter().map(own).collect()
        };
        jobs.iter().map(share).collect()
    }

    fn tensor(&self, outputs: &Outputs, at: usize) -> Result<Tensor> {
        let port = &self.model.outputs()[at];
        carried::tensor(&outputs[at], &port.value_type, self.model.memory())
            .map_err(|refusal| refusal.about("output", &port.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Metrics;

    fn merger(path: &str, padding: &[(&str, &str)]) -> Merger {
        let model = Model::load(path).unwrap();
        let padding: Vec<_> =
            padding.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let padding = Padding::new(&model, &padding).unwrap();
        Merger {
            model,
            padding,
            statistics: Statistics::new(Metrics::new().batch_size("test")).into(),
        }
    }

    fn job(inputs: impl IntoIterator<Item = (&'static str, Tensor)>) -> QueuedRequest {
        let inputs = inputs.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
        QueuedRequest { inputs, outputs: vec![0] }
    }

    #[track_caller]
    fn check_as_alone(merger: &Merger, jobs: &[QueuedRequest], runs: u64) {
        let merged = merger.run(jobs, &RunOptions::default()).unwrap();
        assert_eq!(merger.statistics.report("test").execution_count, runs);
        for (job, merged) in jobs.iter().zip(merged) {
            let alone = merger.alone(job, &RunOptions::default()).unwrap();
            assert_eq!(merged[0].shape(), alone[0].shape());
            let [a, b] = [&merged[0], &alone[0]].map(|tensor| tensor.as_slice::<f32>().unwrap());
            assert!(a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-4), "{a:?} {b:?}");
        }
    }

    #[test]
    fn each_request_gets_its_own_rows() {
        let rows = |count: usize| {
            let values = (0..count * 2).map(|at| (at + 10 * count) as f32).collect();
            job([("x", Tensor::from_vec([count, 2], values).unwrap())])
        };
        let merger = merger("../inferry-model/tests/models/affine.onnx", &[]);
        check_as_alone(&merger, &[rows(2), rows(0), rows(1), rows(3)], 2);
    }

    #[test]
    fn stated_padding_is_added_and_taken_off() {
        let text = |rows: usize, length: usize| {
            let matrix = |of: fn(usize) -> i64| {
                Tensor::from_vec([rows, length], (0..rows * length).map(of).collect()).unwrap()
            };
            job([
                ("attention_mask", matrix(|_| 1)),
                ("input_ids", matrix(|at| 2 + at as i64 % 9)),
                ("token_type_ids", matrix(|_| 0)),
            ])
        };
        let path = "../inferry-pipeline/tests/models/encoder/model.onnx";
        let jobs = [text(1, 3), text(2, 7), text(1, 7), text(2, 1)];
        let pads = [("input_ids", "1"), ("attention_mask", "0"), ("token_type_ids", "0")];
        check_as_alone(&merger(path, &pads), &jobs, 1);
        check_as_alone(&merger(path, &[]), &jobs, 3);
    }
}
