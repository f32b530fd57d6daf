//! What a table holds, and how it is filled and searched.

use std::borrow::Cow;

use inferry_ir::{Table, Value};
use inferry_tensor::{Appender, DType, Memory, Shape, Tensor};
use inferry_text::{Vocabulary, quoted};

use crate::error::{ensure, invalid};
use crate::{Call, Result};

/// What happens when a key comes twice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duplicates {
    MustAgree,
    LastWins,
}

pub(crate) struct Lookup {
    key_type: DType,
    /// Each key's bytes, numbered by its row of `values`.
    keys: Vocabulary,
    values: Tensor,
}

impl Lookup {
    pub(crate) fn input<'a>(call: &'a Call, index: usize) -> Result<&'a Lookup> {
        let value = call.value(index)?;
        let lookup = if let Value::Table(table) = value { table.get() } else { None };
        lookup
            .ok_or_else(|| invalid!("{} must be a table, found {}", call.name(index), value.kind()))
    }

    /// The table with the entries of `base`, and then these.
    pub(super) fn build(
        memory: &Memory,
        base: Option<&Lookup>,
        keys: &Tensor,
        values: &Tensor,
        duplicates: Duplicates,
    ) -> Result<Value> {
        let key_type = keys.dtype();
        ensure!(
            key_type == DType::String || key_type.is_integer(),
            "a table's keys must be strings or integers, found {key_type}"
        );
        let value_shape = values.shape().strip_prefix(keys.shape()).ok_or_else(|| {
            invalid!(
                "values of shape {:?} do not fit keys of shape {:?}",
                values.shape(),
                keys.shape()
            )
        })?;
        if let Some(base) = base {
            base.check_types(keys, values)?;
            ensure!(
                base.value_shape() == value_shape,
                "the table's values have shape {:?}, found {value_shape:?}",
                base.value_shape()
            );
        }
        let kept = base.map_or(0, Lookup::len);
        memory.check(kept + keys.len(), 5 * size_of::<usize>())?;
        let width: usize = value_shape.iter().product();
        let mut index = base.map(|base| base.keys.clone()).unwrap_or_default();
        let mut sources: Vec<(&Tensor, usize)> =
            base.iter().flat_map(|base| (0..kept).map(|row| (&base.values, row))).collect();
        let mut row = 0;
        for_each_key(keys, |key| {
            match sources.get_mut(index.insert(key)) {
                None => sources.push((values, row)),
                Some(source) if duplicates == Duplicates::LastWins => *source = (values, row),
                Some((earlier, at)) => ensure!(
                    earlier.part(*at * width, [width])? == values.part(row * width, [width])?,
                    "the table is given different values for the same key {}, in entries {at} and {row}",
                    describe_key(keys, row)?
                ),
            }
            row += 1;
            Ok(())
        })?;
        let shape = [&[sources.len()], value_shape].concat();
        let mut rows = Appender::new(memory, values.dtype(), shape)?;
        for (source, row) in sources {
            rows.append(source, row * width..(row + 1) * width)?;
        }
        let lookup = Lookup { key_type, keys: index, values: rows.finish()? };
        let bytes = lookup.keys.size_in_bytes() + lookup.values.size_in_bytes();
        Ok(Value::Table(Table::new(lookup, bytes)))
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// The words of a table from strings to ids. The id -1 marks a word as absent.
    pub(crate) fn vocabulary(&self) -> Result<Cow<'_, Vocabulary>> {
        ensure!(
            (self.key_type, self.values.dtype(), self.values.rank())
                == (DType::String, DType::I64, 1),
            "a vocabulary must map each string to one int64, found {} to {}",
            self.key_type,
            self.values.dtype()
        );
        let ids = self.values.as_slice::<i64>()?;
        let present = self.keys.words().iter().zip(ids).filter(|(_, id)| **id != -1);
        Ok(match ids.contains(&-1) {
            true => Cow::Owned(present.map(|(word, _)| word).collect()),
            false => Cow::Borrowed(&self.keys),
        })
    }

    /// Each key's value. `default` is one value, or one for each key.
    pub(super) fn find(&self, memory: &Memory, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.check_types(keys, default)?;
        let shape: Shape = keys.shape().iter().chain(self.value_shape()).copied().collect();
        let shared = default.shape() == self.value_shape();
        ensure!(
            shared || default.shape() == &shape[..],
            "the default has shape {:?}, expected {:?} or {shape:?}",
            default.shape(),
            self.value_shape()
        );
        let width: usize = self.value_shape().iter().product();
        let mut found = Appender::new(memory, default.dtype(), shape)?;
        let mut position = 0;
        for_each_key(keys, |key| {
            let (source, row) = match self.keys.id(key) {
                Some(row) => (&self.values, row),
                None => (default, if shared { 0 } else { position }),
            };
            position += 1;
            Ok(found.append(source, row * width..(row + 1) * width)?)
        })?;
        Ok(found.finish()?)
    }

    fn value_shape(&self) -> &[usize] {
        &self.values.shape()[1..]
    }

    fn check_types(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (from, to) = (self.key_type, self.values.dtype());
        ensure!(
            (keys.dtype(), values.dtype()) == (from, to),
            "the table maps {from} to {to}, found {} keys and {} values",
            keys.dtype(),
            values.dtype()
        );
        Ok(())
    }
}

fn for_each_key(keys: &Tensor, visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    match keys.dtype() {
        DType::String => keys.as_strings()?.iter().try_for_each(visit),
        dtype => keys.as_bytes()?.chunks_exact(dtype.size()).try_for_each(visit),
    }
}

fn describe_key(keys: &Tensor, position: usize) -> Result<String> {
    Ok(match keys.dtype() {
        DType::String => quoted(&keys.as_strings()?[position]),
        _ => keys.part(position, [])?.to_string(),
    })
}
