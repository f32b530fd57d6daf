//! Rule functions that take the spatial part of a list that covers all the axes of images.

use inferry_ir::{Attr, AttrKind};

use super::functions::Call;
use crate::Result;
use crate::error::{invalid, unsupported};

/// From one value for each axis, where the batch and the channels must have 1.
pub(super) fn axes(call: &Call) -> Result<Option<Attr>> {
    Ok(spatial_part(call, 1, 1)?.map(Attr::Ints))
}

/// From a pair for each axis, where the batch and the channels must have zeros, to all the starts
/// and then all the ends.
pub(super) fn pads(call: &Call) -> Result<Option<Attr>> {
    Ok(spatial_part(call, 2, 0)?.map(|pairs| {
        let side = |first| pairs.iter().copied().skip(first).step_by(2);
        Attr::Ints(side(0).chain(side(1)).collect())
    }))
}

/// Drops the batch's and the channels' `width` values each. An empty list gives nothing.
fn spatial_part(call: &Call, width: usize, neutral: i64) -> Result<Option<Vec<i64>>> {
    let Some(Attr::Ints(list)) = call.value_as(AttrKind::Ints)? else { return Ok(None) };
    let name = call.source;
    if list.is_empty() {
        return Ok(None);
    }
    if list.len() < 3 * width || !list.len().is_multiple_of(width) {
        return Err(invalid!("{name:?} is {list:?}, which does not cover the axes of images"));
    }
    let channels = if channels_first(call)? { width } else { list.len() - width };
    let mut spatial = list.clone();
    for start in [channels, 0] {
        if spatial.drain(start..start + width).any(|value| value != neutral) {
            return Err(unsupported!(
                "{name:?} is {list:?}; only {neutral} is supported for the batch and the channels"
            ));
        }
    }
    Ok(Some(spatial))
}

/// Whether a parameter names a format, and that is one such as `NCHW`.
fn channels_first(call: &Call) -> Result<bool> {
    let Some(name) = call.parameters.first() else { return Ok(false) };
    Ok(matches!(call.read(name)?, Some(Attr::String(format)) if format.starts_with(b"NC")))
}
