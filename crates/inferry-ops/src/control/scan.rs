//! Scan, and BatchedScan, which is the form with a batch axis that ONNX had at opset 8.

use inferry_ir::{Dim, Fact, Graph, Value, ValueType};
use inferry_tensor::{Appender, Shape, Tensor, ToSize};

use super::collect::{Column, Unrun, stacked_fact};
use super::{carried_fact, take_captures, take_range};
use crate::error::{ensure, invalid};
use crate::layout::View;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "Scan(inputs...) -> (outputs...) {body: graph, num_scan_inputs: int, \
         scan_input_axes: ints?, scan_input_directions: ints?, \
         scan_output_axes: ints?, scan_output_directions: ints?}",
        infer,
        eval,
    );
    ops.add(
        "BatchedScan(sequence_lens?, inputs...) -> (outputs...) \
         {body: graph, num_scan_inputs: int, directions: ints?}",
        infer_batched,
        eval_batched,
    );
}

fn infer(site: &Site) -> Option<Vec<Fact>> {
    let body: &Graph = site.attr("body");
    let scanned = usize::try_from(site.attr::<i64>("num_scan_inputs")).ok()?;
    let carried = body.parameters().len().checked_sub(scanned)?;
    let axes = site.attr::<Option<&[i64]>>("scan_output_axes").unwrap_or_default();
    let fact = |output: usize| match output.checked_sub(carried) {
        None => carried_fact(site.input(output), body, output),
        Some(index) => stacked_fact(body, output, axes.get(index).copied().unwrap_or(0)),
    };
    Some((0..site.output_count()).map(fact).collect())
}

fn infer_batched(site: &Site) -> Vec<Fact> {
    let body: &Graph = site.attr("body");
    body.outputs.iter().map(|output| Fact::partial(body[output.value].fact.dtype(), None)).collect()
}

/// A node's inputs, sorted by their roles.
struct Scan<'a> {
    body: &'a Graph,
    /// Each input to scan, with that axis first, and whether to read it backwards.
    scanned: Vec<(Tensor, bool)>,
    captured: Vec<Value>,
}

impl<'a> Scan<'a> {
    /// Takes the inputs from `first` on, and also gives the initial state.
    fn take(call: &mut Call<'a>, first: usize, directions: &str) -> Result<(Scan<'a>, Vec<Value>)> {
        let body: &Graph = call.attr("body");
        let (own, captured) = take_captures(call, body)?;
        let (mut state, count) =
            (take_range(call, first..own)?, call.attr::<i64>("num_scan_inputs"));
        let given = state.len();
        ensure!(
            (1..=given as i64).contains(&count),
            "num_scan_inputs is {count}, but there are {given} inputs"
        );
        let scanned = state.split_off(given - count.to_size());
        ensure!(
            body.parameters().len() == given && body.outputs.len() >= state.len(),
            "there are {} states and {count} scan inputs, but the body has {} inputs and {} outputs",
            state.len(),
            body.parameters().len(),
            body.outputs.len()
        );
        let scanned = scanned.iter().zip(backwards(call, directions, scanned.len())?);
        let scanned = scanned.map(|(value, backwards)| Ok((value.tensor()?.clone(), backwards)));
        Ok((Scan { body, scanned: scanned.collect::<Result<_>>()?, captured }, state))
    }

    /// The size that all the scan inputs have along `axis`.
    fn size(&self, axis: usize) -> Result<usize> {
        let sizes = Vec::from_iter(self.scanned.iter().map(|(input, _)| input.shape().get(axis)));
        let sizes: Option<Vec<_>> = sizes.into_iter().collect();
        let sizes = sizes.ok_or_else(|| invalid!("a scan input has no axis {axis}"))?;
        ensure!(
            sizes.iter().all(|size| *size == sizes[0]),
            "the scan inputs differ in length: {sizes:?}"
        );
        Ok(*sizes[0])
    }

    /// Runs `len` turns over the rows that lie at `batch` in the scan inputs.
    fn run(
        &self,
        call: &Call,
        batch: Option<usize>,
        len: usize,
        state: &mut Vec<Value>,
    ) -> Result<Vec<Column>> {
        let carried = state.len();
        let mut columns = vec![Column::default(); self.body.outputs.len() - carried];
        for turn in 0..len {
            for (input, backwards) in &self.scanned {
                let rows = batch.map_or_else(|| Ok(input.clone()), |batch| row(input, batch))?;
                state.push(row(&rows, if *backwards { len - 1 - turn } else { turn })?.into());
            }
            state.extend_from_slice(&self.captured);
            *state = call.run_subgraph("body", 0, std::mem::take(state))?;
            for (column, item) in columns.iter_mut().zip(state.drain(carried..)) {
                column.push(&item, call.memory())?;
            }
        }
        Ok(columns)
    }

    /// The body's results had it run. `batch_rank` axes lead the state, and one more the scan inputs.
    fn unrun(&self, state: &[Value], batch_rank: usize) -> Unrun<'a> {
        let inner = |tensor: &Tensor, skipped: usize| ValueType::Tensor {
            dtype: Some(tensor.dtype()),
            shape: Some(tensor.shape().iter().skip(skipped).copied().map(Dim::of).collect()),
        };
        let state = state
            .iter()
            .map(|value| value.as_tensor().map(|one| inner(one, batch_rank)).unwrap_or_default());
        let rows = self.scanned.iter().map(|(input, _)| inner(input, batch_rank + 1));
        Unrun::new(self.body, state.chain(rows).chain(self.captured.iter().map(ValueType::of)))
    }
}

fn eval(call: &mut Call) -> Result<Vec<Value>> {
    let (mut scan, mut state) = Scan::take(call, 0, "scan_input_directions")?;
    let axes = one_each(call, "scan_input_axes", scan.scanned.len())?;
    for ((input, _), axis) in scan.scanned.iter_mut().zip(axes) {
        let mut order: Shape = (0..input.rank()).collect();
        let axis = args::axis(axis, input.rank())?;
        order[..=axis].rotate_right(1);
        *input = View::of(input).permuted(&order).to_tensor(call)?;
    }
    let count = scan.body.outputs.len() - state.len();
    let axes = one_each(call, "scan_output_axes", count)?;
    let directions = backwards(call, "scan_output_directions", count)?;
    let len = scan.size(0)?;
    let unrun = (len == 0).then(|| scan.unrun(&state, 0));
    let columns = scan.run(call, None, len, &mut state)?;
    for ((column, axis), backwards) in columns.into_iter().zip(axes).zip(directions) {
        let stacked = match &unrun {
            Some(unrun) => unrun.stack(call, state.len(), axis)?,
            None => column.stack(axis, backwards, call)?,
        };
        state.push(stacked.into());
    }
    Ok(state)
}

/// Where a sequence is shorter than the longest possible, its scan outputs end in zeros.
fn eval_batched(call: &mut Call) -> Result<Vec<Value>> {
    let (scan, initial) = Scan::take(call, 1, "directions")?;
    let (batches, longest) = (scan.size(0)?, scan.size(1)?);
    call.memory().check(batches, size_of::<Column>() * (1 + scan.body.outputs.len()))?;
    let lens = if call.has(0) { call.sizes(0)?.to_vec() } else { vec![longest; batches] };
    ensure!(
        lens.len() == batches && lens.iter().all(|len| *len <= longest),
        "sequence_lens is {lens:?}, but there are {batches} sequences of at most {longest}"
    );
    for value in &initial {
        let shape = value.tensor()?.shape();
        ensure!(
            shape.first() == Some(&batches),
            "a state has shape {shape:?}, but the batch size is {batches}"
        );
    }

    let mut finals = vec![Column::default(); initial.len()];
    let mut runs = Vec::new();
    for (batch, &len) in lens.iter().enumerate() {
        let state = initial.iter().map(|value| Ok(row(value.tensor()?, batch)?.into()));
        let mut state = state.collect::<Result<_>>()?;
        runs.push(scan.run(call, Some(batch), len, &mut state)?);
        for (column, value) in finals.iter_mut().zip(&state) {
            column.push(value, call.memory())?;
        }
    }

    let mut outputs = initial.clone();
    for (output, column) in outputs.iter_mut().zip(finals).filter(|_| batches > 0) {
        *output = column.stack(0, false, call)?.into();
    }
    for position in initial.len()..scan.body.outputs.len() {
        let columns = || runs.iter().map(|columns| columns[position - initial.len()].items());
        let (dtype, item_shape) = match columns().flatten().next() {
            Some(item) => (item.dtype(), item.shape().to_vec()),
            None => {
                let none = scan.unrun(&initial, 1).stack(call, position, 0)?;
                (none.dtype(), none.shape()[1..].to_vec())
            }
        };
        let shape = [&[batches, longest], &item_shape[..]].concat();
        let mut padded = Appender::new(call.memory(), dtype, shape)?;
        for items in columns() {
            for item in items {
                ensure!(
                    item.shape() == item_shape,
                    "a scan output turns from shape {item_shape:?} into {:?}",
                    item.shape()
                );
                padded.append(item, 0..item.len())?;
            }
            padded.append_zeros((longest - items.len()) * item_shape.iter().product::<usize>())?;
        }
        outputs.push(padded.finish()?.into());
    }
    Ok(outputs)
}

/// A position on the first axis, without that axis. It shares the tensor's elements.
fn row(tensor: &Tensor, index: usize) -> Result<Tensor> {
    let shape = &tensor.shape()[1..];
    Ok(tensor.part(index * shape.iter().product::<usize>(), shape)?)
}

/// An attribute with `count` entries, which are 0 if it is absent.
fn one_each(call: &Call, name: &str, count: usize) -> Result<Vec<i64>> {
    let given = call.attr::<Option<&[i64]>>(name).map_or_else(|| vec![0; count], Vec::from);
    ensure!(given.len() == count, "{name} is {given:?}, but needs {count} entries");
    Ok(given)
}

fn backwards(call: &Call, name: &str, count: usize) -> Result<Vec<bool>> {
    let given = one_each(call, name, count)?;
    ensure!(
        given.iter().all(|one| matches!(one, 0 | 1)),
        "{name} is {given:?}, but each must be 0 or 1"
    );
    Ok(given.into_iter().map(|one| one == 1).collect())
}
