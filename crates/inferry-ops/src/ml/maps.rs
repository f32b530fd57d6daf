//! Between tensors and maps: ZipMap and DictVectorizer.

use inferry_ir::{Dim, Fact, Map, Value, ValueType};
use inferry_tensor::{Appender, DType, Tensor};

use super::args::{list, rows_and_columns};
use super::encode::Index;
use crate::error::{ensure, invalid};
use crate::{Call, Facts, Op, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        "ZipMap(X) -> (Z) {classlabels_int64s: ints?, classlabels_strings: strings?}",
        |attrs| Ok(ZipMap(list(attrs, &["classlabels_int64s", "classlabels_strings"])?)),
    );
    ops.add_prepared(
        "DictVectorizer(X) -> (Y) {int64_vocabulary: ints?, string_vocabulary: strings?}",
        |attrs| Ok(DictVectorizer(list(attrs, &["int64_vocabulary", "string_vocabulary"])?)),
    );
}

/// Holds the keys of every map.
struct ZipMap(Tensor);

impl Op for ZipMap {
    fn infer(&self, _: &Site) -> Facts {
        let map = ValueType::Map { key: self.0.dtype(), value: DType::F32 };
        Fact::from(ValueType::Sequence(Box::new(map))).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (scores, (rows, columns)) = (call.tensor(0)?, rows_and_columns(call, 0)?);
        scores.expect(DType::F32)?;
        ensure!(columns == self.0.len(), "{} labels have {columns} scores", self.0.len());
        call.memory().check(rows, size_of::<Value>() + size_of::<Map>())?;
        let map = |row: usize| -> Result<Map> {
            Ok(Map::new(self.0.clone(), scores.part(row * columns, [columns])?)?)
        };
        Ok(Value::sequence((0..rows).map(map).collect::<Result<Vec<_>>>()?).into())
    }
}

/// Holds the key of each column.
struct DictVectorizer(Tensor);

impl Op for DictVectorizer {
    fn infer(&self, site: &Site) -> Facts {
        let dtype = match site.input(0).value_type() {
            ValueType::Map { value, .. } => Some(*value),
            _ => None,
        };
        Fact::tensor(dtype, [Dim::of(1), Dim::of(self.0.len())]).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let map = match call.value(0)? {
            Value::Map(map) => map,
            other => return Err(invalid!("the input must be a map, found {}", other.kind())),
        };
        let mut out = Appender::new(call.memory(), map.values().dtype(), [1, self.0.len()])?;
        for found in Index::new(map.keys())?.find(&self.0, call.memory())? {
            match found {
                Some(at) => out.append(map.values(), at..at + 1)?,
                None => out.append_zeros(1)?,
            }
        }
        Ok(out.finish()?.into())
    }
}
