//! Ops that read a list.

use std::sync::Arc;

use inferry_ir::{Dim, Fact, List, Value};
use inferry_tensor::{Appender, DType, Shape, Tensor, element_count};

use super::item_shape::ItemShape;
use super::{list, position, take_list, typed_list};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("ListLength(list) -> (length)", |_| Fact::tensor(DType::I32, []), length);
    ops.add(
        "ListElementShape(list) -> (element_shape) {shape_type: type}",
        |site| Fact::partial(site.attr::<DType>("shape_type"), None),
        element_shape,
    );
    ops.add(
        "ListGet(list, index, element_shape?) -> (item) {element_dtype: type}",
        |site| typed(site, None),
        |call| {
            let list = typed_list(call)?;
            item(call, list, position(call.int(1)?, list.items.len())?, 2)
        },
    );
    ops.add(
        "ListPop(list, element_shape?) -> (rest, item) {element_dtype: type}",
        |site| [Fact::default(), typed(site, None)],
        pop,
    );
    ops.add(
        "ListStack(list, element_shape?) -> (tensor) {element_dtype: type, num_elements: int = -1}",
        |site| {
            let count = args::as_size(site.attr::<i64>("num_elements").into());
            infer_stacked(site, count, 1)
        },
        stack,
    );
    ops.add(
        "ListGather(list, indices, element_shape?) -> (tensor) {element_dtype: type}",
        |site| match site.shape(1) {
            Some([count]) => infer_stacked(site, count.clone(), 2),
            _ => infer_stacked(site, Dim::unknown(), 2),
        },
        gather,
    );
    ops.add(
        "ListConcat(list, element_shape?, leading_dims?, row_shape?) -> (tensor, lengths) {element_dtype: type}",
        |site| [typed(site, None), Fact::tensor(DType::I64, [Dim::unknown()])],
        concat,
    );
}

fn typed(site: &Site, dims: Option<Vec<Dim>>) -> Fact {
    Fact::partial(site.attr::<DType>("element_dtype"), dims)
}

fn infer_stacked(site: &Site, count: Dim, shape_input: usize) -> Fact {
    let sizes = site.input(shape_input).rank().filter(|rank| *rank == 1);
    let sizes = sizes.and_then(|_| site.integers(shape_input));
    let dims = |sizes: Vec<Dim>| [count].into_iter().chain(sizes.into_iter().map(args::as_size));
    typed(site, sizes.map(|sizes| dims(sizes).collect()))
}

fn length(call: &mut Call) -> Result<Tensor> {
    let len = list(call)?.items.len();
    let len = i32::try_from(len).map_err(|_| invalid!("the length {len} does not fit int32"))?;
    Ok(Tensor::scalar(len))
}

fn element_shape(call: &mut Call) -> Result<Tensor> {
    let signed = |size: &Option<usize>| size.map_or(-1, |size| size as i64);
    let sizes = match &list(call)?.item_shape {
        Some(sizes) => Tensor::vector(Vec::from_iter(sizes.iter().map(signed))),
        None => Tensor::scalar(-1i64),
    };
    Ok(sizes.cast(call.attr("shape_type"), call.memory())?)
}

/// What the list and the input `shape_input` together say of the items.
fn declared_shape(call: &Call, list: &List, shape_input: usize) -> Result<ItemShape> {
    ItemShape::input(call, shape_input)?.merge(&ItemShape::of(list))
}

/// `shape`, completed by the list's items if it leaves anything open.
fn completed(shape: ItemShape, list: &List) -> Result<Shape> {
    match shape.known() {
        Some(shape) => Ok(shape),
        None => shape.merge_all(list.items.iter().flatten().map(Tensor::shape))?.required(),
    }
}

fn item(call: &Call, list: &List, position: usize, shape_input: usize) -> Result<Tensor> {
    if let Some(item) = &list.items[position] {
        return Ok(item.clone());
    }
    let shape = completed(declared_shape(call, list, shape_input)?, list)?;
    let mut zeros = Appender::new(call.memory(), list.dtype, &shape)?;
    zeros.append_zeros(element_count(&shape)?)?;
    Ok(zeros.finish()?)
}

fn pop(call: &mut Call) -> Result<[Value; 2]> {
    let list = typed_list(call)?;
    let last = list.items.len().checked_sub(1).ok_or_else(|| invalid!("the list is empty"))?;
    let item = item(call, list, last, 1)?;
    let mut rest = take_list(call)?;
    Arc::make_mut(&mut rest).items.pop();
    Ok([Value::List(rest), item.into()])
}

fn stack(call: &mut Call) -> Result<Tensor> {
    let list = typed_list(call)?;
    let (len, expected) = (list.items.len(), call.attr::<i64>("num_elements"));
    ensure!(
        expected == -1 || expected == len as i64,
        "the list has {len} items, but num_elements is {expected}"
    );
    stacked(call, list, &Vec::from_iter(list.items.iter().map(Option::as_ref)), 1)
}

fn gather(call: &mut Call) -> Result<Tensor> {
    let (list, indices) = (typed_list(call)?, call.indices(1)?);
    let pick = |&index: &i64| Ok(list.items[position(index, list.items.len())?].as_ref());
    let items: Vec<_> = indices.as_slice()?.iter().map(pick).collect::<Result<_>>()?;
    stacked(call, list, &items, 2)
}

fn stacked(
    call: &Call,
    list: &List,
    items: &[Option<&Tensor>],
    shape_input: usize,
) -> Result<Tensor> {
    let shapes = items.iter().flatten().map(|item| item.shape());
    let item_shape = completed(declared_shape(call, list, shape_input)?.merge_all(shapes)?, list)?;
    let shape = [&[items.len()], &item_shape[..]].concat();
    if let [Some(only)] = items {
        return Ok(only.reshape(shape)?);
    }
    let size = element_count(&item_shape)?;
    let mut out = Appender::new(call.memory(), list.dtype, shape)?;
    for item in items {
        append(&mut out, *item, size)?;
    }
    Ok(out.finish()?)
}

fn append(out: &mut Appender, item: Option<&Tensor>, size: usize) -> Result<()> {
    Ok(match item {
        Some(item) => out.append(item, 0..size),
        None => out.append_zeros(size),
    }?)
}

fn concat(call: &mut Call) -> Result<[Tensor; 2]> {
    let list = typed_list(call)?;
    let set = list.items.iter().flatten().map(Tensor::shape);
    ensure!(set.clone().all(|shape| !shape.is_empty()), "scalar items cannot be concatenated");
    let (mut unset_rows, declared) = ItemShape::of(list).split_first()?;
    let declared = declared
        .merge(&ItemShape::input(call, 1)?.split_first()?.1)?
        .merge(&ItemShape::input(call, 3)?)?;
    // Where the items must complete the shape, they also say how long an unset one is.
    if unset_rows.is_none() && declared.known().is_none() {
        let mut rows = set.clone().map(|shape| shape[0]);
        unset_rows = rows.next().filter(|&first| rows.all(|other| other == first));
    }
    let row_shape = declared.merge_all(set.map(|shape| &shape[1..]))?.required()?;
    let leading_dims = call.optional_ints(2)?.unwrap_or_default();
    let rows_of = |(index, item): (usize, &Option<Tensor>)| {
        let rows = item.as_ref().map(|item| item.shape()[0]).or(unset_rows);
        rows.or_else(|| usize::try_from(*leading_dims.get(index)?).ok())
            .ok_or_else(|| invalid!("item {index} is not set, and nothing gives its length"))
    };
    let lengths: Vec<usize> = list.items.iter().enumerate().map(rows_of).collect::<Result<_>>()?;
    let total = lengths.iter().fold(0usize, |sum, &rows| sum.saturating_add(rows));
    let mut out = Appender::new(call.memory(), list.dtype, [&[total], &row_shape[..]].concat())?;
    let row = element_count(&row_shape)?;
    for (item, rows) in list.items.iter().zip(&lengths) {
        append(&mut out, item.as_ref(), rows * row)?;
    }
    Ok([out.finish()?, Tensor::vector(Vec::from_iter(lengths.iter().map(|&rows| rows as i64)))])
}
