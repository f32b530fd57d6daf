//! Variables that are stored or restored in parts.

use std::ops::Range;

use inferry_proto::tensorflow::TensorSliceProto;
use inferry_proto::tensorflow::tensor_slice_proto::Extent;
use inferry_tensor::{Appender, DType, Memory, Shape, Tensor};

use crate::Result;
use crate::error::invalid;

/// A box within a variable: a range along each axis.
#[derive(Debug, PartialEq)]
pub(super) struct Slice(Vec<Range<usize>>);

impl Slice {
    pub(super) fn whole(shape: &[usize]) -> Slice {
        Slice(shape.iter().map(|&size| 0..size).collect())
    }

    /// Reads `8 4 3,3:-`: the whole shape, then each axis as `start,length`, or `-` for all of it.
    pub(super) fn parse(text: &str, shape: &[usize]) -> Result<Slice> {
        if text.is_empty() {
            return Ok(Slice::whole(shape));
        }
        let read = || {
            let (sizes, extents) = text.rsplit_once(' ')?;
            sizes
                .split(' ')
                .map(|size| size.parse().ok())
                .eq(shape.iter().copied().map(Some))
                .then_some(())?;
            let extents = extents.split(':').map(|extent| match extent.split_once(',') {
                Some((start, len)) => Some((start.parse().ok()?, len.parse().ok()?)),
                None => (extent == "-").then_some((0, WHOLE_AXIS)),
            });
            Slice::within(shape, &extents.collect::<Option<Vec<_>>>()?)
        };
        read().ok_or_else(|| invalid!("the part {text:?} does not fit its shape {shape:?}"))
    }

    pub(super) fn from_proto(proto: &TensorSliceProto, shape: &[usize]) -> Result<Slice> {
        let extents: Vec<_> = proto.extent.iter().map(start_and_length).collect();
        Slice::within(shape, &extents)
            .ok_or_else(|| invalid!("the stored part {extents:?} does not fit its shape {shape:?}"))
    }

    fn within(shape: &[usize], extents: &[(i64, i64)]) -> Option<Slice> {
        let ranges = extents.iter().zip(shape).map(|(&(start, len), &size)| {
            let start = usize::try_from(start).ok()?;
            let end =
                start.checked_add(if len == WHOLE_AXIS { size } else { len.try_into().ok()? })?;
            (end <= size).then_some(start..end)
        });
        ranges.collect::<Option<_>>().filter(|_| extents.len() == shape.len()).map(Slice)
    }

    pub(super) fn overlaps(&self, other: &Slice) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
    }

    fn shape(&self) -> Shape {
        self.0.iter().map(Range::len).collect()
    }

    /// Where a position of the variable is among this slice's elements.
    fn locate(&self, position: &[usize]) -> Option<usize> {
        let mut axes = self.0.iter().zip(position);
        axes.try_fold(0, |offset, (range, at)| {
            range.contains(at).then(|| offset * range.len() + at - range.start)
        })
    }

    /// This part of the variable, taken from stored parts that cover it.
    pub(super) fn assemble(
        &self,
        dtype: DType,
        parts: &[(Slice, Tensor)],
        memory: &Memory,
    ) -> Result<Tensor> {
        if let Some((slice, tensor)) =
            parts.iter().find(|(slice, tensor)| slice.shape()[..] != *tensor.shape())
        {
            return Err(invalid!("its stored part {:?} has shape {:?}", slice.0, tensor.shape()));
        }
        if let Some((_, tensor)) = parts.iter().find(|(slice, _)| slice == self) {
            return Ok(tensor.clone());
        }
        let mut out = Appender::new(memory, dtype, self.shape())?;
        let mut position: Vec<usize> = self.0.iter().map(|range| range.start).collect();
        while let (Some(_), Some(last)) = (self.locate(&position), position.len().checked_sub(1)) {
            let found = parts
                .iter()
                .find_map(|(slice, tensor)| Some((slice, tensor, slice.locate(&position)?)));
            let (slice, tensor, offset) =
                found.ok_or_else(|| invalid!("the checkpoint lacks its element {position:?}"))?;
            let run = slice.0[last].end.min(self.0[last].end) - position[last];
            out.append(tensor, offset..offset + run)?;
            position[last] += run;
            for axis in (1..=last).rev() {
                if position[axis] == self.0[axis].end {
                    position[axis] = self.0[axis].start;
                    position[axis - 1] += 1;
                }
            }
        }
        Ok(out.finish()?)
    }
}

const WHOLE_AXIS: i64 = -1;

fn start_and_length(extent: &Extent) -> (i64, i64) {
    (extent.start, extent.length.unwrap_or(WHOLE_AXIS))
}

/// The index key of one stored part, in an encoding that sorts as its fields do.
pub(super) fn key(name: &[u8], slice: &TensorSliceProto) -> Vec<u8> {
    let mut key = vec![0];
    for &byte in name {
        key.push(byte);
        key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
    }
    let rank = (slice.extent.len() as u64).to_be_bytes();
    let rank = &rank[rank.iter().take_while(|byte| **byte == 0).count()..];
    key.extend([0, 1, rank.len() as u8]);
    key.extend(rank);
    for (start, len) in slice.extent.iter().map(start_and_length) {
        key.extend(ordered(start).into_iter().chain(ordered(len)));
    }
    key
}

/// `n` bytes hold `7n - 1` bits and a sign, and have their first `n` bits flipped.
fn ordered(number: i64) -> Vec<u8> {
    let bits = 64 - (number ^ (number >> 63)).leading_zeros() as usize;
    let len = bits / 7 + 1;
    (i128::from(number) ^ (((1 << len) - 1) << (7 * len))).to_be_bytes()[16 - len..].to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_keys_grow_a_byte_for_seven_bits() {
        assert_eq!([3, -1, 63].map(ordered), [[0x83], [0x7f], [0xbf]]);
        assert_eq!([64, 8191].map(ordered), [[0xc0, 0x40], [0xdf, 0xff]]);
        assert_eq!(ordered(8192), [0xe0, 0x20, 0x00]);
    }

    #[test]
    fn a_part_is_cut_from_parts_that_were_stored_otherwise() {
        let part = |text, values: &[i32]| {
            let slice = Slice::parse(text, &[2, 3]).unwrap();
            let tensor = Tensor::vector(values).reshape(slice.shape()).unwrap();
            (slice, tensor)
        };
        let stored = [part("2 3 -:0,2", &[0, 1, 3, 4]), part("2 3 -:2,1", &[2, 5])];
        let (wanted, expected) = part("2 3 -:1,2", &[1, 2, 4, 5]);
        assert_eq!(wanted.assemble(DType::I32, &stored, &Memory::default()).unwrap(), expected);
        assert!(wanted.assemble(DType::I32, &stored[..1], &Memory::default()).is_err());
        assert!(Slice::parse("2 3 1,2:-", &[2, 3]).is_err());
    }
}
