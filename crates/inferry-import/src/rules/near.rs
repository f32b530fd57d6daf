//! Finds the name that a misspelt one was meant to be.

/// Comparing costs the product of two lengths, and no real name is longer.
const LONGEST: usize = 200;

/// How many letters must be added, dropped, changed or swapped, whatever their case.
pub(super) fn distance(name: &str, other: &str) -> usize {
    if name.len().max(other.len()) > LONGEST {
        return usize::MAX;
    }
    strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase())
}

/// Whether a name at this distance is likely to be what `name` was meant as.
pub(super) fn is_near(name: &str, distance: usize) -> bool {
    distance <= (name.len() / 3).max(1)
}

/// The first of the candidates that are nearest to `name`, if any is near.
pub(super) fn nearest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let measured = candidates.into_iter().map(|candidate| (distance(name, candidate), candidate));
    let (distance, found) = measured.min_by_key(|(distance, _)| *distance)?;
    is_near(name, distance).then_some(found)
}

/// The [`nearest`] name as a remark to put after `name`; empty if there is none.
pub(crate) fn hint<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates).map(|found| format!(" (did you mean {found:?}?)")).unwrap_or_default()
}
