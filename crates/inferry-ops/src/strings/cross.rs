//! Feature crosses of ragged, sparse and dense columns.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Memory, Tensor};
use inferry_text::{Format, Hash, Rows};

use super::args::{single_string, sparse_facts, sparse_rows, splits_tensor, vector};
use crate::error::{ensure, invalid, of_text, unsupported};
use crate::{Call, Registry, Result, Site};

const SEPARATOR: &[u8] = b"_X_";

/// `columns` are all the sparse columns' indices, then their values, then their shapes, and then
/// the dense columns. RaggedCross has the ragged columns' values and splits before those.
pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SparseCross(columns...) -> (indices, values, shape) \
         {sparse_count: int, out_type: type, num_buckets: int, hash_key: int}",
        |site| sparse_facts(site.attr("out_type")),
        |call| as_sparse(call, by_attributes(call, &sparse_and_dense(call, 0)?)?),
    );
    ops.add(
        "SparseCrossJoined(separator, columns...) -> (indices, values, shape) {sparse_count: int}",
        |_| sparse_facts(DType::String),
        |call| {
            as_sparse(
                call,
                joined(call.memory(), &sparse_and_dense(call, 1)?, single_string(call, 0)?)?,
            )
        },
    );
    ops.add(
        "SparseCrossHashed(num_buckets, strong_hash, salt, columns...) -> (indices, values, shape) \
         {sparse_count: int}",
        |_| sparse_facts(DType::I64),
        |call| as_sparse(call, salted(call)?),
    );
    ops.add(
        "RaggedCross(columns...) -> (values, row_splits) \
         {input_order: string, out_type: type, splits_type: type, num_buckets: int, hash_key: int}",
        infer_ragged,
        ragged_cross,
    );
}

struct Column<'a> {
    values: &'a Tensor,
    splits: Vec<usize>,
    dense: bool,
}

impl<'a> Column<'a> {
    fn dense(call: &'a Call, index: usize) -> Result<Column<'a>> {
        let values = call.tensor(index)?;
        let &[rows, width] = values.shape() else {
            return Err(invalid!(
                "a dense column must have rank 2, found shape {:?}",
                values.shape()
            ));
        };
        check_room_for_splits(call, rows)?;
        Ok(Column { values, splits: (0..=rows).map(|row| row * width).collect(), dense: true })
    }

    /// The column whose indices are input `index`; its values and shape follow at steps of `step`.
    fn sparse(call: &'a Call, index: usize, step: usize) -> Result<Column<'a>> {
        let (indices, values) = (call.indices(index)?, vector(call, index + step)?);
        let shape = call.sizes(index + 2 * step)?;
        ensure!(
            shape.len() == 2 && indices.shape() == [values.len(), 2],
            "a sparse column must be a matrix, found shape {shape:?} with indices {:?} and {} values",
            indices.shape(),
            values.len()
        );
        check_room_for_splits(call, shape[0])?;
        let mut splits = vec![0];
        for (position, &row) in indices.as_slice::<i64>()?.iter().step_by(2).enumerate() {
            let allowed = splits.len() - 1..shape[0];
            ensure!(
                usize::try_from(row).is_ok_and(|row| allowed.contains(&row)),
                "a sparse column's rows must be in order and below {}, found {row} at {position}",
                shape[0]
            );
            splits.resize(row as usize + 1, position);
        }
        splits.resize(shape[0] + 1, values.len());
        Ok(Column { values, splits, dense: false })
    }

    fn ragged(call: &'a Call, index: usize, step: usize) -> Result<Column<'a>> {
        let (values, splits) = (vector(call, index)?, call.indices(index + step)?);
        let splits = inferry_text::checked_splits(splits.as_slice::<i64>()?, values.len())
            .map_err(of_text)?;
        Ok(Column { values, splits, dense: false })
    }

    fn hashes(&self, hash: Hash, of_integer: impl Fn(i64) -> u64) -> Result<Rows<Vec<u64>>> {
        let values = match self.values.as_strings() {
            Ok(strings) => strings.iter().map(|text| hash.of(text)).collect(),
            Err(_) => self.values.as_slice()?.iter().copied().map(of_integer).collect(),
        };
        Ok(Rows { values, splits: self.splits.clone() })
    }
}

/// Fails unless the splits of all the columns fit together. Empty rows cost an input nothing, so
/// its size does not bound them.
fn check_room_for_splits(call: &Call, rows: usize) -> Result<()> {
    /// The column's own, those of its hashes or texts, and those that the cross has checked.
    const COPIES: usize = 3;
    let most_columns = call.input_count();
    Ok(call.memory().check(rows, (COPIES * most_columns + 1) * size_of::<usize>())?)
}

fn sparse_and_dense<'a>(call: &'a Call, first: usize) -> Result<Vec<Column<'a>>> {
    let (count, given): (i64, _) =
        (call.attr("sparse_count"), call.input_count().saturating_sub(first));
    let count = usize::try_from(count).ok().filter(|count| *count <= given / 3);
    let count = count.ok_or_else(|| invalid!("sparse_count does not fit {given} inputs"))?;
    let sparse = (first..first + count).map(|index| Column::sparse(call, index, count));
    sparse
        .chain((first + 3 * count..call.input_count()).map(|index| Column::dense(call, index)))
        .collect()
}

fn as_sparse(call: &Call, rows: Rows<Tensor>) -> Result<[Tensor; 3]> {
    sparse_rows(call.memory(), rows.values, &rows.splits)
}

fn by_attributes(call: &Call, columns: &[Column]) -> Result<Rows<Tensor>> {
    match call.attr("out_type") {
        DType::String => joined(call.memory(), columns, SEPARATOR),
        DType::I64 => {
            let hashes =
                columns.iter().map(|column| column.hashes(Hash::Fingerprint, |n| n as u64));
            let seed = Some(call.attr::<i64>("hash_key") as u64);
            bucketed(
                call.memory(),
                &hashes.collect::<Result<Vec<_>>>()?,
                seed,
                call.attr("num_buckets"),
            )
        }
        other => Err(invalid!("a cross gives strings or int64, not {other}")),
    }
}

fn joined(memory: &Memory, columns: &[Column], separator: &[u8]) -> Result<Rows<Tensor>> {
    let as_text = |column: &Column| {
        let values = match column.values.as_strings() {
            Ok(strings) => strings.clone(),
            Err(_) => {
                Format::default().integers(column.values.as_slice()?, memory).map_err(of_text)?
            }
        };
        Ok(Rows { values, splits: column.splits.clone() })
    };
    let columns: Vec<Rows> = columns.iter().map(as_text).collect::<Result<_>>()?;
    let Rows { values, splits } =
        inferry_text::cross_strings(&columns, separator, memory).map_err(of_text)?;
    Ok(Rows { values: values.into(), splits })
}

fn bucketed(
    memory: &Memory,
    columns: &[Rows<Vec<u64>>],
    seed: Option<u64>,
    buckets: i64,
) -> Result<Rows<Tensor>> {
    let buckets = if buckets > 0 { buckets } else { i64::MAX } as u64;
    let Rows { values, splits } =
        inferry_text::cross_hashes(columns, seed, memory).map_err(of_text)?;
    let values: Vec<i64> = values.into_iter().map(|hash| (hash % buckets) as i64).collect();
    Ok(Rows { values: Tensor::vector(values), splits })
}

fn salted(call: &Call) -> Result<Rows<Tensor>> {
    let hash = match (call.tensor(1)?.item::<bool>()?, &call.ints(2)?[..]) {
        (false, _) => Hash::Fingerprint,
        (true, &[k0, k1]) => Hash::Sip([k0 as u64, k1 as u64]),
        (true, salt) => return Err(invalid!("the salt must be two integers, found {salt:?}")),
    };
    let hashes = |column: &Column| match column.dense {
        // Trained models depend on only the low four bytes of a sparse integer being hashed.
        false => column.hashes(hash, |n| hash.of(&n.to_le_bytes()[..4])),
        true if hash == Hash::Fingerprint || column.values.dtype() == DType::String => {
            column.hashes(hash, |n| n as u64)
        }
        true => Err(unsupported!("a dense column of integers has no strong hash; make it sparse")),
    };
    let columns = sparse_and_dense(call, 3)?.iter().map(hashes).collect::<Result<Vec<_>>>()?;
    bucketed(call.memory(), &columns, None, call.int(0)?)
}

fn infer_ragged(site: &Site) -> [Fact; 2] {
    ["out_type", "splits_type"].map(|attr| Fact::tensor(site.attr::<DType>(attr), [Dim::unknown()]))
}

fn ragged_cross(call: &mut Call) -> Result<[Tensor; 2]> {
    let order: &str = call.attr("input_order");
    let [ragged, sparse, dense] = ['R', 'S', 'D'].map(|kind| order.matches(kind).count());
    ensure!(
        ragged + sparse + dense == order.len()
            && 2 * ragged + 3 * sparse + dense == call.input_count(),
        "input_order {order:?} must have an R, S or D for each column in the {} inputs",
        call.input_count()
    );
    let columns = order.char_indices().map(|(position, kind)| {
        let earlier = order[..position].matches(kind).count();
        match kind {
            'R' => Column::ragged(call, earlier, ragged),
            'S' => Column::sparse(call, 2 * ragged + earlier, sparse),
            _ => Column::dense(call, 2 * ragged + 3 * sparse + earlier),
        }
    });
    let rows = by_attributes(call, &columns.collect::<Result<Vec<_>>>()?)?;
    Ok([rows.values, splits_tensor(call, &rows.splits, call.attr("splits_type"))?])
}
