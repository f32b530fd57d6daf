//! GatherBlockQuantized, which dequantises only what it looks up in a table.
//!
//! A uint8 table holds `8 / bits` levels in each byte along its last axis, the low bits first, and
//! so do its zero points, with each row padded to a byte. Without zero points, its levels count from
//! the middle of their range. A table of any other type has one level in each element, and they
//! count from 0. An index that is out of range gives zeros, as in ONNX Runtime.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor, ToSize, bf16, element_count, f16};

use crate::error::{ensure, invalid};
use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Attributes, Call, Registry, Result, Site, args, magnitude, numeric};

const DATA: usize = 0;
const INDICES: usize = 1;
const SCALES: usize = 2;
const ZERO_POINTS: usize = 3;

pub(super) fn register(ops: &mut Registry) {
    // A `block_size` of 0 makes the whole axis one block.
    ops.add(
        "GatherBlockQuantized(data, indices, scales, zero_points?) -> (output)
            {bits: int = 4, block_size: int = 128, gather_axis: int = 0, quantize_axis: int = 1}",
        |site| Fact::partial(site.dtype(SCALES), infer_dims(site)),
        eval,
    )
    .sliced_by(by_index)
    .bounded_by(|_, bound| (bound(DATA) + magnitude::BYTE_RANGE) * bound(SCALES));
}

/// How many levels an element of a table of this type holds.
fn levels_per_element(dtype: DType, attrs: Attributes) -> Result<usize> {
    match (dtype, attrs.get::<i64>("bits")) {
        (DType::U8, bits @ (2 | 4 | 8)) => Ok(8 / bits as usize),
        (DType::U8, bits) => Err(invalid!("bits is {bits}, expected 2, 4 or 8")),
        _ if super::affine::is_level(dtype) && dtype.size() == 1 => Ok(1),
        _ => Err(invalid!("the table must hold numbers of at most 8 bits, found {dtype}")),
    }
}

fn infer_dims(site: &Site) -> Option<Vec<Dim>> {
    let mut dims = site.shape(DATA)?.to_vec();
    let last = dims.last_mut()?;
    *last = last.clone() * Dim::of(levels_per_element(site.dtype(DATA)?, site.attrs()).ok()?);
    let axis = args::from_either_end(site.attr("gather_axis"), dims.len())?;
    Some([&dims[..axis], site.shape(INDICES)?, &dims[axis + 1..]].concat())
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (table, indices) = (Table::read(call)?, call.indices(INDICES)?);
    let axis = args::axis(call.attr("gather_axis"), table.shape.len())?;
    let (_, size, inner) = args::around_axis(&table.shape, axis);
    let shape = [&table.shape[..axis], indices.shape(), &table.shape[axis + 1..]].concat();
    let indices = indices.as_slice::<i64>()?;
    let gathered = call.memory().build(shape, |out: &mut [f32]| {
        for (number, out) in out.chunks_exact_mut(inner.max(1)).enumerate() {
            let (slab, index) = (number / indices.len(), indices[number % indices.len()]);
            match args::from_either_end(index, size) {
                Some(index) => table.dequantize((slab * size + index) * inner, out),
                None => out.fill(0.0),
            }
        }
    })?;
    numeric::convert(call, gathered, call.tensor(SCALES)?.dtype())
}

/// The levels of a tensor, in lines along its last axis.
struct Levels<'a> {
    bytes: &'a [u8],
    bytes_per_line: usize,
    bits: usize,
    /// The binary logarithm of the number of levels in a byte.
    packing: u32,
    /// The number that each pattern of bits stands for.
    numbers: Vec<f32>,
}

impl<'a> Levels<'a> {
    fn new(call: &Call, tensor: &'a Tensor, per_byte: usize) -> Result<Levels<'a>> {
        let bits = tensor.dtype().bits() / per_byte;
        let mut patterns = call.memory().uninit(tensor.dtype(), [1 << bits])?;
        patterns.as_bytes_mut().iter_mut().zip(0..=u8::MAX).for_each(|(byte, bits)| *byte = bits);
        Ok(Levels {
            bytes: tensor.as_bytes()?,
            bytes_per_line: tensor.shape().last().copied().unwrap_or(1),
            bits,
            packing: per_byte.ilog2(),
            numbers: numeric::convert(call, patterns.finish(), DType::F32)?.into_vec()?,
        })
    }

    #[inline]
    fn at(&self, line: usize, column: usize) -> f32 {
        let byte = self.bytes[line * self.bytes_per_line + (column >> self.packing)];
        let place = column & ((1 << self.packing) - 1);
        self.numbers[usize::from(byte >> (place * self.bits)) & (self.numbers.len() - 1)]
    }
}

/// Scales in their own type, because widening them all would take longer than a lookup.
enum Scales<'a> {
    Single(&'a [f32]),
    Half(&'a [f16]),
    Brain(&'a [bf16]),
}

impl<'a> Scales<'a> {
    fn new(tensor: &'a Tensor) -> Result<Scales<'a>> {
        Ok(match tensor.dtype() {
            DType::F16 => Scales::Half(tensor.as_slice()?),
            DType::BF16 => Scales::Brain(tensor.as_slice()?),
            _ => Scales::Single(tensor.as_slice()?),
        })
    }

    fn at(&self, index: usize) -> f32 {
        match self {
            Scales::Single(scales) => scales[index],
            Scales::Half(scales) => scales[index].into(),
            Scales::Brain(scales) => scales[index].into(),
        }
    }
}

/// A checked table.
struct Table<'a> {
    /// Its shape in levels.
    shape: Shape,
    /// Along each axis, how many neighbours share a scale.
    block: Shape,
    /// Along each axis, the number of blocks, which is the shape of the scales.
    blocks: &'a [usize],
    levels: Levels<'a>,
    scales: Scales<'a>,
    zero_points: Option<Levels<'a>>,
    default_zero_point: f32,
}

impl<'a> Table<'a> {
    fn read(call: &'a Call) -> Result<Table<'a>> {
        let (data, scales) = (call.tensor(DATA)?, call.tensor(SCALES)?);
        let per_byte = levels_per_element(data.dtype(), call.attrs())?;
        let axis = args::axis(call.attr("quantize_axis"), data.rank())?;
        let (last, blocks) = (data.rank() - 1, scales.shape());
        ensure!(per_byte == 1 || axis == last, "packed levels need quantize_axis to be the last");
        let mut shape = Shape::from_slice(data.shape());
        shape[last] = shape[last].saturating_mul(per_byte);
        element_count(&shape)?;

        let block_size: i64 = call.attr("block_size");
        ensure!(block_size >= 0, "block_size is {block_size}, but cannot be negative");
        let extent = |at: usize| match at == axis {
            true if block_size > 0 => block_size.to_size(),
            false if blocks.get(at) != Some(&1) => 1,
            _ => shape[at].max(1),
        };
        let block: Shape = (0..=last).map(extent).collect();
        let needed: Shape = shape.iter().zip(&block).map(|(len, by)| len.div_ceil(*by)).collect();
        ensure!(blocks == &needed[..], "the scales have shape {blocks:?}, expected {needed:?}");

        let zero_points = call.optional(ZERO_POINTS)?.map(|zero_points| {
            let (dtype, found, mut needed) = (zero_points.dtype(), zero_points.shape(), needed);
            needed[last] = needed[last].div_ceil(per_byte);
            ensure!(
                dtype == data.dtype() && dtype.is_integer() && found == &needed[..],
                "the zero points are {dtype} {found:?}, expected integers of the table's type and \
                 shape {needed:?}"
            );
            Levels::new(call, zero_points, per_byte)
        });
        let levels = Levels::new(call, data, per_byte)?;
        let middle = levels.numbers[levels.numbers.len() / 2];
        Ok(Table {
            shape,
            block,
            blocks,
            levels,
            scales: Scales::new(scales)?,
            zero_points: zero_points.transpose()?,
            default_zero_point: if data.dtype() == DType::U8 { middle } else { 0.0 },
        })
    }

    /// Fills `out` from the flat position `start` on: with whole lines, or with a part of one.
    fn dequantize(&self, start: usize, out: &mut [f32]) {
        let last = self.shape.len() - 1;
        let (width, block) = (self.shape[last], self.block[last]);
        for (out, line) in out.chunks_mut(width).zip(start / width..) {
            let scale_line = self.scale_line(line);
            for (out, first) in out.chunks_mut(block).zip((start % width..).step_by(block)) {
                let scale = self.scales.at(scale_line * self.blocks[last] + first / block);
                let zero_point = match &self.zero_points {
                    Some(zero_points) => zero_points.at(scale_line, first / block),
                    None => self.default_zero_point,
                };
                for (out, column) in out.iter_mut().zip(first..) {
                    *out = (self.levels.at(line, column) - zero_point) * scale;
                }
            }
        }
    }

    /// The line of the scales that a line of the levels has.
    fn scale_line(&self, mut line: usize) -> usize {
        let (mut found, mut stride) = (0, 1);
        for axis in (0..self.shape.len() - 1).rev() {
            found += line % self.shape[axis] / self.block[axis] * stride;
            line /= self.shape[axis];
            stride *= self.blocks[axis];
        }
        found
    }
}

fn by_index(site: &Site, axis: OutputAxis) -> Slicing {
    let gathered = args::from_either_end(site.attr("gather_axis"), site.input(DATA).rank()?)?;
    let own = axis.index.checked_sub(gathered)?;
    (own < site.input(INDICES).rank()?).then_some(())?;
    slicing::reading(site, [(INDICES, Reads::Slice(own))])
}
