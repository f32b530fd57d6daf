//! ParseExample: named features out of serialised `Example` records.
//!
//! After the records come any number of string tensors, which together hold the keys of the sparse,
//! then the dense, then the ragged features. A default for each dense feature follows.
//!
//! The results are all the sparse indices, sparse values and sparse shapes, then the dense values,
//! the ragged values and the ragged row splits. A scalar record gives no batch dimension, and so
//! empty row splits.

mod column;

use inferry_ir::{Dim, Fact};
use inferry_proto::{Message, tensorflow::Example};
use inferry_tensor::{DType, Tensor};

use self::column::Column;
use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Registry, Result, Site, ragged, sparse};

pub(crate) fn register(ops: &mut Registry) {
    ops.add(
        "ParseExample(serialized, keys_and_defaults...) -> (features...) {sparse_types: types, \
         dense_shapes: tensors, ragged_value_types: types = [], ragged_split_types: types = []}",
        infer,
        eval,
    );
}

/// The features that a node asks for.
struct Schema<'a> {
    sparse: &'a [DType],
    /// A shape that starts with -1 is padded to the batch's longest.
    dense: &'a [Tensor],
    ragged: &'a [DType],
    splits: &'a [DType],
}

impl<'a> Schema<'a> {
    fn of(attrs: Attributes<'a>) -> Schema<'a> {
        Schema {
            sparse: attrs.get("sparse_types"),
            dense: attrs.get("dense_shapes"),
            ragged: attrs.get("ragged_value_types"),
            splits: attrs.get("ragged_split_types"),
        }
    }
}

fn infer(site: &Site) -> Option<Vec<Fact>> {
    let (schema, batch) = (Schema::of(site.attrs()), site.shape(0));
    let defaults = site.inputs().len().checked_sub(schema.dense.len())?;
    let rank = || batch.map_or_else(Dim::unknown, |dims| Dim::of(dims.len() + 1));
    let sparse: Vec<_> =
        schema.sparse.iter().map(|&dtype| sparse::component_facts(Some(dtype), rank())).collect();
    let dense = schema.dense.iter().zip(defaults..).map(|(shape, default)| {
        let dims = batch.zip(shape.as_slice::<i64>().ok()).map(|(batch, sizes)| {
            let dim = |&size: &i64| if size < 0 { Dim::unknown() } else { size.into() };
            batch.iter().cloned().chain(sizes.iter().map(dim)).collect()
        });
        Fact::partial(site.dtype(default), dims)
    });
    let vector = |&dtype: &DType| Fact::tensor(dtype, [Dim::unknown()]);
    let ragged = schema.ragged.iter().chain(schema.splits).map(vector);
    Some(by_component(&sparse).chain(dense).chain(ragged).collect())
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let (schema, inputs) = (Schema::of(call.attrs()), call.tensors(1)?);
    let (keys, defaults) = inputs.split_at(inputs.len().saturating_sub(schema.dense.len()));
    let keys = keys.iter().map(|keys| Ok(keys.as_strings()?.iter())).collect::<Result<Vec<_>>>()?;
    let keys: Vec<&[u8]> = keys.into_iter().flatten().collect();
    let features = schema.sparse.len() + schema.dense.len() + schema.ragged.len();
    let results = 3 * schema.sparse.len() + schema.dense.len() + 2 * schema.ragged.len();
    ensure!(
        (keys.len(), defaults.len()) == (features, schema.dense.len())
            && (schema.splits.len(), call.output_count()) == (schema.ragged.len(), results),
        "the keys, defaults, split types and outputs do not fit the {features} features described"
    );
    let copies = most_repeats(keys.clone());
    let dense_types = defaults.iter().map(|default| default.dtype());
    let types =
        schema.sparse.iter().copied().chain(dense_types).chain(schema.ragged.iter().copied());
    let columns = keys.into_iter().zip(types).map(|(key, dtype)| Column::new(key, dtype));
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    read_records(call, &mut columns, copies)?;

    let (mut columns, batched) = (columns.into_iter(), call.tensor(0)?.rank() == 1);
    let sparse = columns.by_ref().take(schema.sparse.len());
    let sparse = sparse.map(|column| Ok(sparse::components(&column.into_sparse(call, batched)?)));
    let mut results: Vec<Tensor> = by_component(&sparse.collect::<Result<Vec<_>>>()?).collect();
    for ((shape, default), column) in schema.dense.iter().zip(defaults).zip(&mut columns) {
        ensure!(shape.rank() == 1, "the shape of a dense feature must have a known rank");
        let dense = column.into_dense(call, shape.as_slice()?, default)?;
        results.push(dense.reshape(&dense.shape()[usize::from(!batched)..])?);
    }
    let ragged = columns.map(Column::into_ragged).collect::<Result<Vec<_>>>()?;
    results.extend(ragged.iter().map(|one| one.values().clone()));
    for (one, &dtype) in ragged.iter().zip(schema.splits) {
        let splits =
            if batched { one.nested_splits()[0].clone() } else { Tensor::vector([0i64; 0]) };
        results.push(ragged::narrow_splits(call, &splits, dtype)?);
    }
    Ok(results)
}

/// How often the commonest key comes.
fn most_repeats(mut keys: Vec<&[u8]>) -> usize {
    keys.sort_unstable();
    keys.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(1)
}

/// At most `copies` columns read the same feature.
fn read_records(call: &Call, columns: &mut [Column], copies: usize) -> Result<()> {
    /// Two bytes of a record can decode to a vector of 24, in a list that grows by doubling.
    const MOST_GROWTH: usize = 24;
    let records = call.tensor(0)?;
    ensure!(
        records.rank() < 2,
        "expected a record or a vector of them, found {:?}",
        records.shape()
    );
    call.memory().check(records.len(), columns.len() * (size_of::<i64>() + 1))?;
    for (number, record) in records.as_strings()?.iter().enumerate() {
        let held = columns.iter().map(Column::size_in_bytes).sum::<usize>();
        let growth = record.len().saturating_mul(MOST_GROWTH).saturating_mul(copies);
        call.memory().check(growth.saturating_add(held), 1)?;
        let example = Example::decode(record)
            .map_err(|error| invalid!("record {number} is not a serialised Example: {error}"))?;
        let features = example.features.unwrap_or_default();
        columns.iter_mut().try_for_each(|column| column.read(&features))?;
    }
    Ok(())
}

/// All the indices, then all the values, then all the shapes.
fn by_component<T: Clone>(sparse: &[[T; 3]]) -> impl Iterator<Item = T> {
    (0..3).flat_map(move |part| sparse.iter().map(move |parts| parts[part].clone()))
}
