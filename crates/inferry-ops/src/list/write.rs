//! Ops that make or change a list.

use std::sync::Arc;

use inferry_ir::{List, Value};
use inferry_tensor::{DType, Tensor, element_count};

use super::item_shape::ItemShape;
use super::{position, take_list};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

type Change = fn(&Call, &mut List) -> Result<()>;

/// `resize` lets one write lengthen a list that does not grow of itself.
const CHANGES: [(&str, Change); 5] = [
    ("ListSet(list, index, item) -> (changed) {resize: int = 0}", set),
    ("ListPush(list, item) -> (changed)", push),
    ("ListResize(list, length) -> (changed)", |call, list| resize(call, list, count(call, 1)?)),
    ("ListScatter(list, tensor, indices) -> (changed) {resize: int = 0}", scatter),
    ("ListSplit(list, tensor, lengths) -> (changed) {resize: int = 0}", split),
];

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "ListNew(element_shape?, length?, max_length?) -> (list) {element_dtype: type, grows: int = 0}",
        Site::unknown,
        new,
    );
    ops.add(
        "ListFromTensor(tensor, element_shape?, indices?, length?) -> (list)",
        Site::unknown,
        from_tensor,
    );
    for (signature, change) in CHANGES {
        ops.add(signature, Site::unknown, move |call| {
            let mut list = take_list(call)?;
            change(call, Arc::make_mut(&mut list))?;
            Ok(Value::List(list))
        });
    }
}

fn empty(dtype: DType, ItemShape(item_shape): ItemShape) -> List {
    List { dtype, item_shape, items: Vec::new(), grows: false, max_len: None }
}

fn count(call: &Call, index: usize) -> Result<usize> {
    let count = call.int(index)?;
    count
        .try_into()
        .map_err(|_| invalid!("{} is {count}, but cannot be negative", call.name(index)))
}

/// An optional count, where -1 also means that there is none.
fn optional_count(call: &Call, index: usize) -> Result<Option<usize>> {
    (call.has(index) && call.int(index)? != -1).then(|| count(call, index)).transpose()
}

fn new(call: &mut Call) -> Result<Value> {
    let mut list = empty(call.attr("element_dtype"), ItemShape::input(call, 0)?);
    list.grows = call.attr("grows");
    list.max_len = optional_count(call, 2)?;
    if call.has(1) {
        resize(call, &mut list, count(call, 1)?)?;
    }
    Ok(Value::List(Arc::new(list)))
}

/// The tensor's rows, in order or at `indices`, in a list of `length` or as long as they need.
fn from_tensor(call: &mut Call) -> Result<Value> {
    let tensor = call.tensor(0)?;
    let mut list = empty(tensor.dtype(), ItemShape::input(call, 1)?);
    let length = optional_count(call, 3)?;
    resize(call, &mut list, length.unwrap_or(0))?;
    let indices = call.has(2).then(|| call.indices(2)).transpose()?;
    store_rows(call, &mut list, tensor, indices.as_ref(), length.is_none())?;
    Ok(Value::List(Arc::new(list)))
}

fn set(call: &Call, list: &mut List) -> Result<()> {
    store(call, list, call.int(1)?, call.tensor(2)?.clone(), call.attr("resize"))
}

fn push(call: &Call, list: &mut List) -> Result<()> {
    let len = list.items.len();
    ensure!(list.max_len.is_none_or(|most| len < most), "the list is full, with {len} items");
    store(call, list, len as i64, call.tensor(1)?.clone(), true)
}

fn scatter(call: &Call, list: &mut List) -> Result<()> {
    store_rows(call, list, call.tensor(1)?, Some(&call.indices(2)?), call.attr("resize"))
}

fn split(call: &Call, list: &mut List) -> Result<()> {
    let (tensor, lengths) = (call.tensor(1)?, call.sizes(2)?);
    let (rows, row_shape) = rows_of(tensor)?;
    let total = lengths.iter().try_fold(0usize, |sum, &length| sum.checked_add(length));
    ensure!(total == Some(rows), "the lengths {lengths:?} do not add up to {rows} rows");
    let (len, may_grow) = (list.items.len(), list.grows || call.attr("resize"));
    ensure!(
        lengths.len() == len || (may_grow && lengths.len() > len),
        "{} parts cannot fill a list of {len} items",
        lengths.len()
    );
    let mut start = 0;
    for (index, &length) in (0..).zip(&lengths) {
        let part = tensor.part(start, [&[length], row_shape].concat())?;
        start += part.len();
        store(call, list, index, part, true)?;
    }
    Ok(())
}

fn rows_of(tensor: &Tensor) -> Result<(usize, &[usize])> {
    let (rows, row_shape) =
        tensor.shape().split_first().ok_or_else(|| invalid!("a scalar has no rows to list"))?;
    Ok((*rows, row_shape))
}

fn store_rows(
    call: &Call,
    list: &mut List,
    tensor: &Tensor,
    indices: Option<&Tensor>,
    may_grow: bool,
) -> Result<()> {
    let (rows, row_shape) = rows_of(tensor)?;
    check_item(list, tensor.dtype(), row_shape)?;
    call.memory().check(rows, size_of::<Option<Tensor>>())?;
    if let Some(shape) = indices.map(Tensor::shape) {
        ensure!(shape == [rows], "{rows} rows need as many indices, found shape {shape:?}");
    }
    let indices = indices.map(Tensor::as_slice::<i64>).transpose()?;
    let size = element_count(row_shape)?;
    for row in 0..rows {
        let index = indices.map_or(row as i64, |indices| indices[row]);
        store(call, list, index, tensor.part(row * size, row_shape)?, may_grow)?;
    }
    Ok(())
}

fn store(call: &Call, list: &mut List, index: i64, item: Tensor, may_grow: bool) -> Result<()> {
    check_item(list, item.dtype(), item.shape())?;
    if let Ok(index) = usize::try_from(index)
        && index >= list.items.len()
        && (may_grow || list.grows)
    {
        resize(call, list, index.saturating_add(1))?;
    }
    let position = position(index, list.items.len())?;
    list.items[position] = Some(item);
    Ok(())
}

fn check_item(list: &List, dtype: DType, shape: &[usize]) -> Result<()> {
    ensure!(dtype == list.dtype, "the list holds {}, but the item is {dtype}", list.dtype);
    let fits = list.item_shape.as_ref().is_none_or(|declared| {
        declared.len() == shape.len()
            && declared.iter().zip(shape).all(|(known, &size)| known.is_none_or(|n| n == size))
    });
    ensure!(fits, "the list's items have shape {}, found {shape:?}", ItemShape::of(list));
    Ok(())
}

fn resize(call: &Call, list: &mut List, len: usize) -> Result<()> {
    if len > list.items.capacity() {
        // A vector that grows may double.
        call.memory().check(len, 2 * size_of::<Option<Tensor>>())?;
    }
    list.items.resize(len, None);
    Ok(())
}
