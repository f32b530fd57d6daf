//! One feature's values over a batch of records.

use inferry_proto::tensorflow::{Features, feature::Kind};
use inferry_tensor::{
    Appender, DType, RaggedTensor, Shape, SparseTensor, Strings, Tensor, element_count,
};

use crate::error::{ensure, invalid};
use crate::{Call, Result};

pub(super) struct Column<'a> {
    key: &'a str,
    dtype: DType,
    values: Values,
    splits: Vec<i64>,
    /// A feature with an empty list is present, and so gets no default.
    present: Vec<bool>,
}

enum Values {
    Bytes(Strings),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

impl<'a> Column<'a> {
    pub(super) fn new(key: &'a [u8], dtype: DType) -> Result<Column<'a>> {
        let key = str::from_utf8(key).map_err(|_| invalid!("key {key:?} is not UTF-8"))?;
        let values = match dtype {
            DType::String => Values::Bytes(Strings::new()),
            DType::F32 => Values::Floats(Vec::new()),
            DType::I64 => Values::Ints(Vec::new()),
            _ => return Err(invalid!("feature {key:?} is {dtype}; use string, float32 or int64")),
        };
        Ok(Column { key, dtype, values, splits: vec![0], present: Vec::new() })
    }

    /// Adds the next record's row.
    pub(super) fn read(&mut self, features: &Features) -> Result<()> {
        let (key, record) = (self.key, self.present.len());
        let kind = features.feature.get(key).and_then(|feature| feature.kind.as_ref());
        match (&mut self.values, kind) {
            (_, None) => {}
            (Values::Bytes(all), Some(Kind::BytesList(list))) => all.extend(&list.value),
            (Values::Floats(all), Some(Kind::FloatList(list))) => all.extend(&list.value),
            (Values::Ints(all), Some(Kind::Int64List(list))) => all.extend(&list.value),
            (_, Some(other)) => {
                let (expected, found) = (
                    self.dtype,
                    match other {
                        Kind::BytesList(_) => DType::String,
                        Kind::FloatList(_) => DType::F32,
                        Kind::Int64List(_) => DType::I64,
                    },
                );
                return Err(invalid!(
                    "feature {key:?} of record {record} holds {found}, expected {expected}"
                ));
            }
        }
        self.present.push(kind.is_some());
        self.splits.push(match &self.values {
            Values::Bytes(all) => all.len(),
            Values::Floats(all) => all.len(),
            Values::Ints(all) => all.len(),
        } as i64);
        Ok(())
    }

    pub(super) fn size_in_bytes(&self) -> usize {
        match &self.values {
            Values::Bytes(all) => all.size_in_bytes(),
            Values::Floats(all) => size_of_val(&all[..]),
            Values::Ints(all) => size_of_val(&all[..]),
        }
    }

    pub(super) fn into_ragged(self) -> Result<RaggedTensor> {
        let values = match self.values {
            Values::Bytes(all) => all.into(),
            Values::Floats(all) => Tensor::vector(all),
            Values::Ints(all) => Tensor::vector(all),
        };
        Ok(RaggedTensor::new(values, [Tensor::vector(self.splits)])?)
    }

    pub(super) fn into_sparse(self, call: &Call, batched: bool) -> Result<SparseTensor> {
        let sparse = self.into_ragged()?.to_sparse(call.memory())?;
        Ok(sparse.reshape(&sparse.shape()[usize::from(!batched)..], call.memory())?)
    }

    /// A row of shape `sizes` for each record. If `sizes` start with -1, rows are padded with
    /// `default`. Otherwise it stands for an absent feature, which is an error if it is empty.
    pub(super) fn into_dense(self, call: &Call, sizes: &[i64], default: &Tensor) -> Result<Tensor> {
        let (key, fixed) = (self.key, sizes.strip_prefix(&[-1]).unwrap_or(sizes));
        let shape: Option<Shape> = fixed.iter().map(|&size| size.try_into().ok()).collect();
        let shape = shape.ok_or_else(|| {
            invalid!("feature {key:?} has shape {sizes:?}, but only its first size may be unknown")
        })?;
        if fixed.len() < sizes.len() {
            self.into_padded(call, &shape, default)
        } else {
            self.into_fixed(call, &shape, default)
        }
    }

    fn into_fixed(mut self, call: &Call, shape: &[usize], default: &Tensor) -> Result<Tensor> {
        let (key, len, present) =
            (self.key, element_count(shape)?, std::mem::take(&mut self.present));
        ensure!(
            default.is_empty() || default.shape() == shape,
            "the default of feature {key:?} has shape {:?}, expected {shape:?}",
            default.shape()
        );
        let mut out = Appender::new(call.memory(), self.dtype, [&[present.len()], shape].concat())?;
        let ragged = self.into_ragged()?;
        for (record, row) in ragged.row_ranges(0).enumerate() {
            if present[record] {
                let found = row.len();
                ensure!(
                    found == len,
                    "feature {key:?} of record {record} has {found} values, expected {len}"
                );
                out.append(ragged.values(), row)?;
            } else {
                ensure!(!default.is_empty(), "record {record} lacks the required feature {key:?}");
                out.append(default, 0..len)?;
            }
        }
        Ok(out.finish()?)
    }

    fn into_padded(self, call: &Call, step: &[usize], padding: &Tensor) -> Result<Tensor> {
        let (key, len, ragged) = (self.key, element_count(step)?, self.into_ragged()?);
        ensure!(
            padding.len() == 1,
            "feature {key:?} needs one padding value, found {}",
            padding.len()
        );
        for (record, found) in ragged.row_ranges(0).map(|row| row.len()).enumerate() {
            ensure!(
                found.is_multiple_of(len),
                "feature {key:?} of record {record} has {found} values, expected a multiple of {len}"
            );
        }
        let bounds = ragged.bounding_shape();
        let padded = ragged.to_dense(&bounds, padding, call.memory())?;
        Ok(padded.reshape([&[bounds[0], bounds[1] / len.max(1)], step].concat())?)
    }
}
