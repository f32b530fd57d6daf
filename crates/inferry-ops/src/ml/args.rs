//! Lists that the attributes give in one of several types, and inputs read as rows.

use inferry_ir::{Attr, Dim};
use inferry_tensor::{DType, Memory, Tensor};

use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Result, Site};

/// The only one of these attributes that has elements, as a vector.
pub(super) fn optional_list(attrs: Attributes, names: &[&str]) -> Result<Option<Tensor>> {
    let mut lists = names.iter().filter_map(|name| match attrs.given.get(name)? {
        Attr::Ints(values) => Some(Tensor::vector(&values[..])),
        Attr::Floats(values) => Some(Tensor::vector(&values[..])),
        Attr::Strings(values) => Some(Tensor::from_strings(values)),
        Attr::Tensor(tensor) => tensor.reshape([tensor.len()]).ok(),
        _ => None,
    });
    let mut next = || lists.find(|list| !list.is_empty());
    let found = next();
    ensure!(next().is_none(), "only one of the attributes {names:?} may be given");
    Ok(found)
}

/// [`optional_list`], where one must be given.
pub(super) fn list(attrs: Attributes, names: &[&str]) -> Result<Tensor> {
    optional_list(attrs, names)?
        .ok_or_else(|| invalid!("one of the attributes {names:?} must have elements"))
}

/// The numbers of [`optional_list`]; none if it is absent.
pub(super) fn reals(attrs: Attributes, names: &[&str]) -> Result<Vec<f64>> {
    let Some(list) = optional_list(attrs, names)? else { return Ok(Vec::new()) };
    Ok(list.cast(DType::F64, &Memory::default())?.as_slice()?.to_vec())
}

/// A list of integers, empty if it is absent.
pub(super) fn ints<'a>(attrs: Attributes<'a>, name: &str) -> &'a [i64] {
    attrs.get::<Option<&[i64]>>(name).unwrap_or_default()
}

/// An integer attribute that must be at least 1.
pub(super) fn positive(attrs: Attributes, name: &str) -> Result<usize> {
    let given = attrs.get::<Option<i64>>(name).unwrap_or(0);
    let count = usize::try_from(given).ok().filter(|count| *count > 0);
    count.ok_or_else(|| invalid!("attribute {name:?} must be at least 1, found {given}"))
}

/// The numbers of rows and of columns of an input. A vector is one row.
pub(super) fn rows_and_columns(call: &Call, index: usize) -> Result<(usize, usize)> {
    match *call.tensor(index)?.shape() {
        [columns] => Ok((1, columns)),
        [rows, columns] => Ok((rows, columns)),
        ref shape => {
            Err(invalid!("{} must have rank 1 or 2, found shape {shape:?}", call.name(index)))
        }
    }
}

/// What is known of the first input's number of rows.
pub(super) fn row_count(site: &Site) -> Dim {
    match site.shape(0) {
        Some([_]) => Dim::of(1),
        Some([rows, _]) => rows.clone(),
        _ => Dim::unknown(),
    }
}
