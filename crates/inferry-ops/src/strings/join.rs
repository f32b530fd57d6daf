//! StringConcat, StringJoin, ReduceJoin and SegmentJoin.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor, ToSize};

use crate::error::{ensure, invalid, of_text};
use crate::layout::View;
use crate::reduce::reduced_dims;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("StringConcat(X, Y) -> (Z)", infer_join, concat);
    ops.add(r#"StringJoin(inputs...) -> (output) {separator: string = ""}"#, infer_join, join);
    ops.add(
        r#"ReduceJoin(inputs, axes) -> (output) {keep_dims: int = 0, separator: string = ""}"#,
        infer_reduce_join,
        reduce_join,
    );
    ops.add(
        r#"SegmentJoin(inputs, segment_ids, num_segments) -> (output) {separator: string = ""}"#,
        Site::typed_like_input,
        segment_join,
    );
}

fn infer_join(site: &Site) -> Fact {
    let dims = site
        .inputs()
        .try_fold(Vec::new(), |dims, input| args::broadcast_dims(&dims, input.shape()?));
    Fact::partial(DType::String, dims)
}

fn concat(call: &mut Call) -> Result<Tensor> {
    let (x, y, memory) = (call.tensor(0)?, call.tensor(1)?, call.memory());
    let shape = args::broadcast_shape(x.shape(), y.shape())?;
    let fill = |side: &Tensor| {
        if side.len() == 1 {
            Ok(side.clone())
        } else {
            View::broadcast(side, &shape).to_tensor(call)
        }
    };
    let joined = inferry_text::join(&[fill(x)?.as_strings()?, fill(y)?.as_strings()?], b"", memory)
        .map_err(of_text)?;
    Ok(Tensor::from(joined).reshape(&shape)?)
}

fn join(call: &mut Call) -> Result<Tensor> {
    let inputs = call.tensors(0)?;
    let mut shapes = inputs.iter().map(|input| input.shape()).filter(|shape| !shape.is_empty());
    let shape = shapes.next().unwrap_or_default();
    for other in shapes {
        ensure!(
            other == shape,
            "inputs that are not scalars must have one shape, found {shape:?} and {other:?}"
        );
    }
    let lists = inputs.iter().map(|input| Ok(input.as_strings()?)).collect::<Result<Vec<_>>>()?;
    Ok(Tensor::from(
        inferry_text::join(&lists, call.attr("separator"), call.memory()).map_err(of_text)?,
    )
    .reshape(shape)?)
}

fn infer_reduce_join(site: &Site) -> Fact {
    site.shaped(site.shape(0).zip(site.input(1).ints()).and_then(|(dims, axes)| {
        let reduced = args::axis_mask(&axes, dims.len()).ok()?;
        Some(reduced_dims(dims, &reduced, site.attr::<bool>("keep_dims").then(|| Dim::of(1))))
    }))
}

/// The first of the axes varies fastest.
fn reduce_join(call: &mut Call) -> Result<Tensor> {
    let (input, axes, memory) = (call.tensor(0)?, call.ints(1)?, call.memory());
    let reduced = args::axis_mask(&axes, input.rank())?;
    let shape: Shape =
        reduced_dims(input.shape(), &reduced, call.attr::<bool>("keep_dims").then_some(1));
    let kept = (0..input.rank()).filter(|axis| !reduced[*axis]).map(Ok);
    let joined = axes.iter().rev().map(|&axis| args::axis(axis, input.rank()));
    let order: Shape = kept.chain(joined).collect::<Result<_>>()?;
    let input = View::of(input).permuted(&order).to_tensor(call)?;
    let rows = inferry_tensor::element_count(&shape)?;
    memory.check(rows, size_of::<usize>())?;
    let row_len = input.len() / rows.max(1);
    let splits: Vec<usize> = (0..=rows).map(|row| row * row_len).collect();
    let joined =
        inferry_text::join_rows(input.as_strings()?, &splits, call.attr("separator"), memory)
            .map_err(of_text)?;
    Ok(Tensor::from(joined).reshape(shape)?)
}

/// Joins the rows that share an id, in their order.
fn segment_join(call: &mut Call) -> Result<Tensor> {
    let (input, ids, count) = (call.tensor(0)?, call.indices(1)?, call.int(2)?);
    let inner = input.shape().strip_prefix(ids.shape()).ok_or_else(|| {
        invalid!("ids of shape {:?} do not fit inputs of shape {:?}", ids.shape(), input.shape())
    })?;
    let (ids, memory) = (ids.as_slice::<i64>()?, call.memory());
    ensure!(count >= 0, "num_segments is {count}, but cannot be negative");
    if let Some(id) = ids.iter().find(|id| !(0..count).contains(id)) {
        return Err(invalid!("segment id {id} is out of range for {count} segments"));
    }
    let shape = [&[count.to_size()], inner].concat();
    let (results, width) = (inferry_tensor::element_count(&shape)?, input.len() / ids.len().max(1));
    memory.check(results.saturating_add(input.len()), size_of::<usize>())?;
    let result_of = |at: &usize| ids[at / width] as usize * width + at % width;
    let mut order: Vec<usize> = (0..input.len()).collect();
    order.sort_by_key(result_of);
    let splits: Vec<usize> =
        (0..=results).map(|result| order.partition_point(|at| result_of(at) < result)).collect();
    let strings = input.as_strings()?;
    let grouped = order.iter().map(|&at| &strings[at]).collect();
    let joined = inferry_text::join_rows(&grouped, &splits, call.attr("separator"), memory);
    Ok(Tensor::from(joined.map_err(of_text)?).reshape(shape)?)
}
