//! Pack and Unpack, between small codes and words that hold them without gaps.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Registry, Result, Site, args, numeric};

const ATTRIBUTES: &str = "axis: int = -1, bits: int?, radix: int?, group_size: int?";

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        &format!("Pack(X) -> (Y) {{{ATTRIBUTES}, output_type: type?}}"),
        |site| infer(site, word_type(site.attrs()), Dim::unknown()),
        pack,
    );
    ops.add(
        &format!("Unpack(X, count) -> (Y) {{{ATTRIBUTES}}}"),
        |site| {
            let count = site.int(1).map_or_else(Dim::unknown, |count| args::as_size(count.into()));
            infer(site, DType::U8, count)
        },
        unpack,
    );
}

fn word_type(attrs: Attributes) -> DType {
    attrs.get::<Option<DType>>("output_type").unwrap_or(DType::U8)
}

fn infer(site: &Site, dtype: DType, size: Dim) -> Fact {
    let dims = site.shape(0).and_then(|dims| {
        let mut resized = dims.to_vec();
        resized[args::from_either_end(site.attr("axis"), dims.len())?] = size;
        Some(resized)
    });
    Fact::partial(dtype, dims)
}

/// Each `group` codes are the digits of a number in base `radix`, which takes `width` bits.
struct Coding {
    radix: u64,
    group: usize,
    width: usize,
    word_bits: usize,
}

impl Coding {
    fn new(attrs: Attributes, word: DType) -> Result<Coding> {
        ensure!(matches!(word, DType::U8 | DType::U32), "words are uint8 or uint32, found {word}");
        let (radix, group) = match ["bits", "radix", "group_size"].map(|name| attrs.get(name)) {
            [Some(bits @ 1..=8i64), None, None] => (1 << bits, 1),
            [None, Some(radix @ 2..=256), Some(group @ 1..=62)] => (radix, group),
            given => {
                return Err(invalid!(
                    "bits, radix and group_size are {given:?}, expected bits from 1 to 8, \
                     or else a radix from 2 to 256 with a group_size from 1 to 62"
                ));
            }
        };
        let numbers = i64::checked_pow(radix, group as u32)
            .ok_or_else(|| invalid!("{group} digits in base {radix} do not fit an int64"))?;
        let width = (numbers - 1).ilog2() as usize + 1;
        Ok(Coding { radix: radix as u64, group: group as usize, width, word_bits: word.size() * 8 })
    }

    /// The words that `count` codes take.
    fn words(&self, count: usize) -> usize {
        (count.div_ceil(self.group) as u128 * self.width as u128).div_ceil(self.word_bits as u128)
            as usize
    }
}

/// A tensor with `size` positions along `axis`, where `rewrite` makes each row from the input's.
fn map_rows(
    call: &Call,
    axis: usize,
    size: usize,
    rewrite: impl Fn(&[u32], &mut Vec<u32>) -> Result<()>,
) -> Result<Tensor> {
    let x = call.tensor(0)?.cast(DType::U32, call.memory())?;
    let (_, old_size, inner) = args::around_axis(x.shape(), axis);
    let mut shape = Shape::from_slice(x.shape());
    shape[axis] = size;
    let mut y = call.memory().uninit(DType::U32, shape)?;
    let blocks = x.as_slice::<u32>()?.chunks((old_size * inner).max(1));
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for (block, out) in blocks.zip(y.as_mut_slice::<u32>()?.chunks_mut((size * inner).max(1))) {
        for first in 0..inner {
            old.clear();
            new.clear();
            old.extend(block[first..].iter().step_by(inner));
            rewrite(&old, &mut new)?;
            out[first..].iter_mut().step_by(inner).zip(&new).for_each(|(out, new)| *out = *new);
        }
    }
    Ok(y.finish())
}

fn pack(call: &mut Call) -> Result<Tensor> {
    let (x, dtype) = (call.tensor(0)?, word_type(call.attrs()));
    x.expect(DType::U8)?;
    let (coding, axis) =
        (Coding::new(call.attrs(), dtype)?, args::axis(call.attr("axis"), x.rank())?);
    let Coding { radix, group, width, word_bits } = coding;
    let words = map_rows(call, axis, coding.words(x.shape()[axis]), |codes, words| {
        let (mut pending, mut held) = (0u128, 0);
        for digits in codes.chunks(group) {
            let digits = digits.iter().map(|&code| u64::from(code));
            ensure!(digits.clone().all(|code| code < radix), "every code must be below {radix}");
            pending |= u128::from(digits.rfold(0, |number, code| number * radix + code)) << held;
            held += width;
            while held >= word_bits {
                words.push((pending & ((1 << word_bits) - 1)) as u32);
                (pending, held) = (pending >> word_bits, held - word_bits);
            }
        }
        words.extend((held > 0).then_some(pending as u32));
        Ok(())
    })?;
    numeric::convert(call, words, dtype)
}

fn unpack(call: &mut Call) -> Result<Tensor> {
    let (x, count) = (call.tensor(0)?, call.int(1)?);
    let count = usize::try_from(count).map_err(|_| invalid!("count {count} is negative"))?;
    let (coding, axis) =
        (Coding::new(call.attrs(), x.dtype())?, args::axis(call.attr("axis"), x.rank())?);
    let (needed, found) = (coding.words(count), x.shape()[axis]);
    ensure!(needed == found, "{count} codes take {needed} words, found {found}");
    let Coding { radix, group, width, word_bits } = coding;
    let codes = map_rows(call, axis, count, |words, codes| {
        let (mut pending, mut held) = (0u128, 0);
        for &word in words {
            (pending, held) = (pending | u128::from(word) << held, held + word_bits);
            while held >= width && codes.len() < count {
                let mut number = (pending & ((1 << width) - 1)) as u64;
                for _ in 0..group {
                    codes.push((number % radix) as u32);
                    number /= radix;
                }
                ensure!(number == 0, "a group holds more than {group} digits in base {radix}");
                (pending, held) = (pending >> width, held - width);
            }
        }
        Ok(())
    })?;
    numeric::convert(call, codes, DType::U8)
}
