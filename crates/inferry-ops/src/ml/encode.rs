//! Ops that look up categories: LabelEncoder, CategoryMapper and OneHotEncoder.

use foldhash::HashMap;
use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, DType, Memory, Tensor};

use super::args::{ints, list, optional_list};
use crate::error::{ensure, invalid};
use crate::index::gather_runs;
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site};

const DEFAULTS: &str = r#"default_int64: int = -1, default_string: string = "_Unused""#;

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        &format!(
            "LabelEncoder(X) -> (Y) {{{DEFAULTS}, default_float: float = -0.0, \
             default_tensor: tensor?, keys_floats: floats?, keys_int64s: ints?, \
             keys_strings: strings?, keys_tensor: tensor?, values_floats: floats?, \
             values_int64s: ints?, values_strings: strings?, values_tensor: tensor?}}"
        ),
        |attrs| {
            let keys = list(attrs, &["keys_floats", "keys_int64s", "keys_strings", "keys_tensor"])?;
            let names = ["values_floats", "values_int64s", "values_strings", "values_tensor"];
            Encoder::new(attrs, &keys, &list(attrs, &names)?)
        },
    )
    .elementwise();
    // Without `cats_int64s`, each string stands for its position.
    ops.add_prepared(
        &format!(
            "CategoryMapper(X) -> (Y) {{{DEFAULTS}, cats_int64s: ints?, cats_strings: strings?}}"
        ),
        |attrs| {
            let strings = list(attrs, &["cats_strings"])?;
            let numbers = Tensor::vector(match ints(attrs, "cats_int64s") {
                [] => (0..strings.len() as i64).collect(),
                given => given.to_vec(),
            });
            Ok(CategoryMapper {
                to_numbers: Encoder::new(attrs, &strings, &numbers)?,
                to_strings: Encoder::new(attrs, &numbers, &strings)?,
            })
        },
    )
    .elementwise();
    ops.add_prepared(
        "OneHotEncoder(X) -> (Y) {cats_int64s: ints?, cats_strings: strings?, zeros: int = 1}",
        |attrs| {
            let categories = list(attrs, &["cats_int64s", "cats_strings"])?;
            Ok(OneHot { index: Index::new(&categories)?, count: categories.len() })
        },
    )
    .row_wise(&["X"]);
}

/// Finds keys among a list's. Of equal keys the last counts, and all NaNs are equal.
pub(super) struct Index {
    dtype: DType,
    positions: HashMap<Box<[u8]>, usize>,
}

impl Index {
    pub(super) fn new(keys: &Tensor) -> Result<Index> {
        let mut positions = HashMap::default();
        each_key(keys, &Memory::default(), &mut |at, key| {
            positions.insert(key.into(), at);
        })?;
        Ok(Index { dtype: keys.dtype(), positions })
    }

    /// The position of each element of `keys`, if it has one.
    pub(super) fn find(&self, keys: &Tensor, memory: &Memory) -> Result<Vec<Option<usize>>> {
        let sort = |dtype: DType| (dtype.is_integer(), dtype.is_float());
        let (own, given) = (self.dtype, keys.dtype());
        ensure!(sort(own) == sort(given), "the keys are {own}, but the input is {given}");
        memory.check(keys.len(), size_of::<Option<usize>>())?;
        let mut found = vec![None; keys.len()];
        each_key(keys, memory, &mut |at, key| found[at] = self.positions.get(key).copied())?;
        Ok(found)
    }
}

fn each_key(keys: &Tensor, memory: &Memory, visit: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
    if keys.dtype() == DType::String {
        keys.as_strings()?.iter().enumerate().for_each(|(at, key)| visit(at, key));
    } else if keys.dtype().is_float() {
        for (at, key) in keys.cast(DType::F64, memory)?.as_slice::<f64>()?.iter().enumerate() {
            // Adding zero turns -0 into 0.
            visit(at, &if key.is_nan() { f64::NAN } else { key + 0.0 }.to_ne_bytes());
        }
    } else {
        for (at, key) in keys.cast(DType::I64, memory)?.as_slice::<i64>()?.iter().enumerate() {
            visit(at, &key.to_ne_bytes());
        }
    }
    Ok(())
}

struct Encoder {
    index: Index,
    /// The value for each key, and then the default.
    values: Tensor,
}

impl Encoder {
    fn new(attrs: Attributes, keys: &Tensor, values: &Tensor) -> Result<Encoder> {
        let (count, dtype, memory) = (values.len(), values.dtype(), Memory::default());
        ensure!(keys.len() == count, "{} keys have {count} values", keys.len());
        let default = match optional_list(attrs, &["default_tensor"])? {
            Some(default) => default,
            None if dtype == DType::String => {
                Tensor::scalar_string(attrs.get::<&[u8]>("default_string"))
            }
            None if dtype.is_float() => Tensor::scalar(attrs.get::<f32>("default_float")),
            None => Tensor::scalar(attrs.get::<i64>("default_int64")),
        };
        ensure!(default.len() == 1, "expected one default value, found {}", default.len());
        let mut all = Appender::new(&memory, dtype, [count + 1])?;
        all.append(values, 0..count)?;
        all.append(&default.cast(dtype, &memory)?, 0..1)?;
        Ok(Encoder { index: Index::new(keys)?, values: all.finish()? })
    }
}

impl Op for Encoder {
    fn infer(&self, site: &Site) -> Facts {
        Fact::partial(self.values.dtype(), site.shape(0).map(<[Dim]>::to_vec)).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let keys = call.tensor(0)?;
        let mut found = self.index.find(keys, call.memory())?.into_iter();
        let next = || Ok(found.next().flatten().unwrap_or(self.values.len() - 1));
        Ok(gather_runs(call.memory(), &self.values, keys.shape(), 1, next)?.into())
    }
}

struct CategoryMapper {
    to_numbers: Encoder,
    to_strings: Encoder,
}

impl CategoryMapper {
    fn encoder(&self, input: DType) -> &Encoder {
        if input == DType::String { &self.to_numbers } else { &self.to_strings }
    }
}

impl Op for CategoryMapper {
    fn infer(&self, site: &Site) -> Facts {
        site.dtype(0).map(|dtype| self.encoder(dtype).infer(site)).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        self.encoder(call.tensor(0)?.dtype()).eval(call)
    }
}

struct OneHot {
    index: Index,
    count: usize,
}

impl Op for OneHot {
    fn infer(&self, site: &Site) -> Facts {
        let shape = site.shape(0).map(|dims| [dims, &[Dim::of(self.count)]].concat());
        Fact::partial(DType::F32, shape).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (x, memory) = (call.tensor(0)?, call.memory());
        let keys = if x.dtype().is_float() { x.cast(DType::I64, memory)? } else { x.clone() };
        let mut out = memory.zeroed(DType::F32, [x.shape(), &[self.count]].concat())?;
        let rows = out.as_mut_slice::<f32>()?.chunks_exact_mut(self.count);
        let allow_unknown: bool = call.attr("zeros");
        for (at, (row, found)) in rows.zip(self.index.find(&keys, memory)?).enumerate() {
            match found {
                Some(category) => row[category] = 1.0,
                None if allow_unknown => {}
                None => {
                    return Err(invalid!("{} is not a known category", x.part(at, [1])?));
                }
            }
        }
        Ok(out.into())
    }
}
