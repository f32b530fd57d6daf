//! CastMap, which makes a row of the values of a map with integer keys.

use inferry_ir::{Dim, Fact, Value};
use inferry_tensor::{Appender, CastOptions, DType, Tensor};

use super::args::positive;
use crate::elementwise::cast_tensor;
use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        r#"CastMap(X) -> (Y)
            {cast_to: string = "TO_FLOAT", map_form: string = "DENSE", max_map: int = 1}"#,
        CastMap::new,
    );
}

struct CastMap {
    to: DType,
    /// With a width, each key is a column. Without one, the values follow in the order of the keys.
    width: Option<usize>,
}

impl CastMap {
    fn new(attrs: Attributes) -> Result<CastMap> {
        let types =
            [("TO_FLOAT", DType::F32), ("TO_INT64", DType::I64), ("TO_STRING", DType::String)];
        let is_sparse = attrs.choice("map_form", &[("DENSE", false), ("SPARSE", true)])?;
        let width = is_sparse.then(|| positive(attrs, "max_map")).transpose()?;
        Ok(CastMap { to: attrs.choice("cast_to", &types)?, width })
    }

    /// The specification does not say how floats are spelled, so they are as in ONNX Runtime.
    fn cast(&self, call: &Call, values: &Tensor) -> Result<Tensor> {
        if (values.dtype(), self.to) != (DType::F32, DType::String) {
            return cast_tensor(call, values.clone(), self.to, CastOptions::default());
        }
        let spell = |value: &f32| format!("{value:.6}").to_lowercase();
        Ok(Tensor::from_strings(values.as_slice()?.iter().map(spell)))
    }

    /// What stands for a missing key, likewise as in ONNX Runtime.
    fn filler(&self, call: &Call) -> Result<Tensor> {
        Ok(match self.to {
            DType::String => Tensor::scalar_string("0.f"),
            numbers => call.memory().zeroed(numbers, [1])?.finish(),
        })
    }
}

impl Op for CastMap {
    fn infer(&self, _: &Site) -> Facts {
        Fact::tensor(self.to, [Dim::of(1), self.width.map_or_else(Dim::unknown, Dim::of)]).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let map = match call.value(0)? {
            Value::Map(map) => map,
            other => return Err(invalid!("the input must be a map, found {}", other.kind())),
        };
        let (keys, values) = (map.keys().as_slice::<i64>()?, self.cast(call, map.values())?);
        let mut entries: Vec<(i64, usize)> = keys.iter().copied().zip(0..).collect();
        entries.sort_unstable();
        let width = self.width.unwrap_or(entries.len());
        let (mut row, filler) =
            (Appender::new(call.memory(), self.to, [1, width])?, self.filler(call)?);
        let mut filled = 0;
        for (key, at) in entries {
            ensure!(key >= 0 || self.width.is_none(), "the key {key} cannot be a column");
            let column = if self.width.is_some() { key as usize } else { filled };
            if column >= width {
                break;
            }
            ensure!(column >= filled, "the map has the key {key} twice");
            row.append_repeated(&filler, 0..1, column - filled)?;
            row.append(&values, at..at + 1)?;
            filled = column + 1;
        }
        row.append_repeated(&filler, 0..1, width - filled)?;
        Ok(row.finish()?.into())
    }
}
