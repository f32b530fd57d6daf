//! SpaceToDepth and DepthToSpace.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Tensor, ToSize};

use super::regroup;
use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Layout, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    for (name, to_depth) in [("SpaceToDepth", true), ("DepthToSpace", false)] {
        ops.add(
            &format!(
                r#"{name}(input) -> (output)
                   {{blocksize: int, mode: string = "DCR", channels_last: int = 0}}"#
            ),
            move |site| infer(site, to_depth),
            move |call| eval(call, to_depth),
        )
        .layout(|_| Layout::Follows)
        .row_wise(&["input"]);
    }
}

/// The six axes that both layouts are made of.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Batch,
    Channel,
    Row,
    Column,
    RowInBlock,
    ColumnInBlock,
}

/// The parts of each of the four axes, with the blocks in the channels if `deep`.
fn layout(attrs: Attributes, deep: bool) -> Result<[&'static [Part]; 4]> {
    use Part::{Batch, Channel, Column, ColumnInBlock, Row, RowInBlock};
    let modes: [(_, &'static [Part]); 2] = [
        ("DCR", &[RowInBlock, ColumnInBlock, Channel]),
        ("CRD", &[Channel, RowInBlock, ColumnInBlock]),
    ];
    let mut axes: [&'static [Part]; 4] = if deep {
        [&[Batch], attrs.choice("mode", &modes)?, &[Row], &[Column]]
    } else {
        [&[Batch], &[Channel], &[Row, RowInBlock], &[Column, ColumnInBlock]]
    };
    if attrs.get("channels_last") {
        axes[1..].rotate_left(1);
    }
    Ok(axes)
}

/// What the block contributes to the size of an axis: all but one of its parts.
fn block_factor(parts: &[Part], block: i64) -> Option<i64> {
    block.checked_pow(parts.len() as u32 - 1).filter(|_| block > 0)
}

fn infer(site: &Site, to_depth: bool) -> Fact {
    let dims = || {
        let [from, to] = [!to_depth, to_depth].map(|deep| layout(site.attrs(), deep).ok());
        let factor = |parts| block_factor(parts, site.attr("blocksize"));
        let axes = site.shape(0)?.iter().zip(from?).zip(to?);
        axes.map(|((dim, from), to)| Some(dim.floor_div(factor(from)?) * Dim::from(factor(to)?)))
            .collect::<Option<_>>()
    };
    site.shaped(dims().or_else(|| Some(args::unknown_dims(4))))
}

fn eval(call: &mut Call, to_depth: bool) -> Result<Tensor> {
    let (x, block) = (call.tensor(0)?, call.attr::<i64>("blocksize"));
    ensure!(x.rank() == 4, "the input must have rank 4, found shape {:?}", x.shape());
    let (from, to) = (layout(call.attrs(), !to_depth)?, layout(call.attrs(), to_depth)?);
    let mut sizes = [block.to_size(); 6];
    for (&size, parts) in x.shape().iter().zip(from) {
        let factor = block_factor(parts, block).map(|factor| factor.to_size());
        let factor = factor.filter(|factor| size % factor == 0).ok_or_else(|| {
            invalid!("shape {:?} does not divide into blocks of size {block}", x.shape())
        })?;
        let whole = parts.iter().filter(|p| !matches!(p, Part::RowInBlock | Part::ColumnInBlock));
        whole.for_each(|&part| sizes[part as usize] = size / factor);
    }
    let size = |part: &Part| sizes[*part as usize];
    let stored = from.concat();
    let split: Vec<_> = stored.iter().map(size).collect();
    let order: Vec<_> =
        to.concat().iter().filter_map(|part| stored.iter().position(|p| p == part)).collect();
    let shape = to.map(|parts| parts.iter().map(size).fold(1, usize::saturating_mul));
    regroup(call, x, &split, &order, &shape)
}
