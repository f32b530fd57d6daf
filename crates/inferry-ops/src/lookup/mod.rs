//! Lookup tables. A table never changes: inserting gives a new one.

mod table;
mod text_file;

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use crate::{Call, Registry, Result, Site};
use table::Duplicates;
pub(crate) use table::Lookup;

pub(crate) fn register(ops: &mut Registry) {
    ops.add("MakeTable(keys, values) -> (table)", Site::unknown, |call| {
        Lookup::build(call.memory(), None, call.tensor(0)?, call.tensor(1)?, Duplicates::MustAgree)
    });
    ops.add("TableInsert(table?, keys, values) -> (table)", Site::unknown, |call| {
        let table = call.has(0).then(|| Lookup::input(call, 0)).transpose()?;
        Lookup::build(call.memory(), table, call.tensor(1)?, call.tensor(2)?, Duplicates::LastWins)
    });
    ops.add("TableFind(table, keys, default) -> (values)", infer_find, |call| {
        Lookup::input(call, 0)?.find(call.memory(), call.tensor(1)?, call.tensor(2)?)
    });
    ops.add("TableSize(table) -> (size)", |_| Fact::tensor(DType::I64, []), size);
    text_file::register(ops);
}

fn infer_find(site: &Site) -> Fact {
    // Any other default may be one value or one for each key, which only the table can tell.
    let dims = site.shape(1).filter(|_| site.input(2).rank() == Some(0));
    Fact::partial(site.dtype(2), dims.map(<[_]>::to_vec))
}

fn size(call: &mut Call) -> Result<Tensor> {
    Ok(Tensor::scalar(Lookup::input(call, 0)?.len() as i64))
}
