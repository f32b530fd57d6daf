//! Unique.

use std::hash::Hash;

use foldhash::HashMap;
use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor};

use super::keys::{NAN, sort_keys, string_keys};
use crate::index::gather_runs;
use crate::layout::View;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "Unique(X) -> (Y, indices?, inverse_indices?, counts?) \
         {axis: int?, sorted: int = 1, equal_nan: int = 1}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> [Fact; 4] {
    let distinct = Dim::unknown();
    let (dims, all) = match site.attr::<Option<i64>>("axis") {
        None => (Some(vec![distinct.clone()]), site.shape(0).map(|dims| dims.iter().product())),
        Some(axis) => (site.shape(0))
            .and_then(|dims| {
                let (axis, mut dims) = (args::from_either_end(axis, dims.len())?, dims.to_vec());
                let all = std::mem::replace(&mut dims[axis], distinct.clone());
                Some((dims, all))
            })
            .unzip(),
    };
    let [first, inverse, counts] = [distinct.clone(), all.unwrap_or_else(Dim::unknown), distinct]
        .map(|len| Fact::tensor(DType::I64, [len]));
    [site.shaped(dims), first, inverse, counts]
}

fn eval(call: &mut Call) -> Result<[Tensor; 4]> {
    let (x, sorted) = (call.tensor(0)?, call.attr("sorted"));
    let (x, axis) = match call.attr("axis") {
        Some(axis) => (x.clone(), args::axis(axis, x.rank())?),
        None => (x.reshape([x.len()])?, 0),
    };
    let (outer, size, inner) = args::around_axis(x.shape(), axis);
    let rows = View::of(&x.reshape([outer, size, inner])?).permuted(&[1, 0, 2]).to_tensor(call)?;
    let keys = match x.dtype() {
        DType::String => string_keys(call, &rows, sorted),
        _ => sort_keys(call, &rows),
    }?;
    let keys = keys.as_slice::<u64>()?;
    let width = keys.len() / size.max(1);
    let row = |position: usize| &keys[position * width..][..width];

    // A hash table at its emptiest, and the first position and rank of each row.
    call.memory().check(size, 10 * size_of::<usize>())?;
    let mut inverse = call.memory().uninit(DType::I64, [size])?;
    let groups = inverse.as_mut_slice::<i64>()?;
    let has_nan = x.dtype().is_float() || x.dtype().is_complex();
    let nan_differs = has_nan && !call.attr::<bool>("equal_nan");
    let close = (width == 1 && !has_nan).then(|| group_close_keys(groups, keys)).flatten();
    let mut firsts = close.unwrap_or_else(|| match width {
        1 => group(groups, |i| Some(keys[i]).filter(|key| !(nan_differs && *key == NAN))),
        _ => group(groups, |i| Some(row(i)).filter(|row| !(nan_differs && row.contains(&NAN)))),
    });
    if sorted {
        firsts.sort_by_key(|&first| row(first));
        let mut ranks = vec![0; firsts.len()];
        firsts.iter().zip(0..).for_each(|(&first, rank)| ranks[groups[first] as usize] = rank);
        groups.iter_mut().for_each(|group| *group = ranks[*group as usize]);
    }

    let counts = call.memory().build([firsts.len()], |out: &mut [i64]| {
        out.fill(0);
        groups.iter().for_each(|&group| out[group as usize] += 1);
    })?;
    let indices = call.memory().build([firsts.len()], |out: &mut [i64]| {
        out.iter_mut().zip(&firsts).for_each(|(out, &first)| *out = first as i64);
    })?;
    let mut shape = Shape::from_slice(x.shape());
    shape[axis] = firsts.len();
    let mut places = (0..outer).flat_map(|block| firsts.iter().map(move |row| block * size + row));
    let y = gather_runs(call.memory(), &x, &shape, inner, || Ok(places.next().unwrap_or(0)))?;
    Ok([y, indices, inverse.finish(), counts])
}

/// [`group`] by a plain table, if the keys lie close together, as ids and hash buckets do.
fn group_close_keys(groups: &mut [i64], keys: &[u64]) -> Option<Vec<usize>> {
    const UNSEEN: u32 = u32::MAX;
    let (least, most) =
        keys.iter().fold((u64::MAX, 0), |(least, most), &key| (key.min(least), key.max(most)));
    let span = most
        .checked_sub(least)
        .filter(|span| span / 8 < keys.len() as u64 && *span < UNSEEN.into())?;
    let (mut seen, mut firsts) = (vec![UNSEEN; span as usize + 1], Vec::new());
    for (position, (group, key)) in groups.iter_mut().zip(keys).enumerate() {
        let slot = &mut seen[(key - least) as usize];
        if *slot == UNSEEN {
            *slot = firsts.len() as u32;
            firsts.push(position);
        }
        *group = (*slot).into();
    }
    Some(firsts)
}

/// Numbers the keys in the order they first appear, and gives the first position of each.
/// A position without a key equals no other.
fn group<K: Hash + Eq>(groups: &mut [i64], key: impl Fn(usize) -> Option<K>) -> Vec<usize> {
    let (mut seen, mut firsts) = (HashMap::default(), Vec::new());
    for (position, group) in groups.iter_mut().enumerate() {
        let fresh = firsts.len() as i64;
        *group = key(position).map_or(fresh, |key| *seen.entry(key).or_insert(fresh));
        if *group == fresh {
            firsts.push(position);
        }
    }
    firsts
}
