//! Several elementwise steps in one pass over memory.
//!
//! The steps take turns on a block that stays in the first-level cache. They run the loops of
//! [`map`](crate::map) and [`binary`](crate::binary), so they round as those do.

use std::mem::take;

use smallvec::SmallVec;

use crate::binary::{Block, power_block, zip_block};
use crate::broadcast::Walk;
use crate::int8::Quantization;
use crate::scratch::with_scratch;
use crate::simd::{self, Level};
use crate::split::{LINE, split_work};
use crate::unary::map_piece;
use crate::{Binary, ThreadPool, Unary};

/// The most steps in a [`Chain`].
pub const MAX_STEPS: usize = 16;

/// Elements in a block. Eight blocks fill 32 KiB of cache, and one takes far longer than choosing
/// its step's loop.
const BLOCK: usize = 1024;

/// A function and its arguments, which number first the operands and then the steps' results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    /// A function of one value.
    Unary(Unary, usize),
    /// A function of two values.
    Binary(Binary, usize, usize),
    /// The first value to the power of the second, within 1 ulp.
    Power(usize, usize),
}

impl Instruction {
    /// What the step reads. A single argument is given twice.
    pub fn arguments(self) -> [usize; 2] {
        match self {
            Self::Unary(_, x) => [x, x],
            Self::Binary(_, a, b) | Self::Power(a, b) => [a, b],
        }
    }

    fn cost(self) -> usize {
        match self {
            Self::Unary(function, _) => function.cost(),
            Self::Binary(..) => 1,
            Self::Power(..) => 16,
        }
    }

    fn apply(self, level: Level, [a, b]: [Block; 2], out: &mut [f32]) {
        match (self, a) {
            (Self::Unary(function, _), Block::Each(x)) => map_piece(level, function, Some(x), out),
            (Self::Unary(function, _), Block::Same(x)) => {
                out.fill(x);
                map_piece(level, function, None, out);
            }
            (Self::Binary(function, ..), _) => zip_block(level, function, a, b, out),
            (Self::Power(..), _) => power_block(level, a, b, out),
        }
    }
}

/// An input of a [`Chain`].
#[derive(Clone, Copy, Debug)]
pub enum ChainInput<'a> {
    /// Row-major values, and their shape, which broadcasts to the output's.
    Values(&'a [f32], &'a [usize]),
    /// One 8-bit level for each output, which the steps read as the number that it stands for.
    Levels(&'a [u8], Quantization),
    /// What the output holds beforehand.
    Output,
}

/// A short program of elementwise steps. Its result is that of the last one.
#[derive(Clone, Debug)]
pub struct Chain {
    operands: usize,
    steps: Vec<Instruction>,
    /// The register for each step's result, but for the last one's.
    registers: Vec<usize>,
    register_count: usize,
    cost: usize,
}

impl Chain {
    /// The program, if it has 1 to [`MAX_STEPS`] steps and each reads only what comes before it.
    pub fn new(operands: usize, steps: Vec<Instruction>) -> Option<Self> {
        let reads_back = |(at, step): (usize, &Instruction)| {
            step.arguments().iter().all(|&value| value < operands.saturating_add(at))
        };
        if !(1..=MAX_STEPS).contains(&steps.len()) || !steps.iter().enumerate().all(reads_back) {
            return None;
        }
        // For each register, the last step to read what it holds.
        let (mut registers, mut busy_until) = (Vec::new(), Vec::new());
        for at in 0..steps.len() - 1 {
            let reads =
                |step: &Instruction| step.arguments().contains(&operands.saturating_add(at));
            let free = busy_until.iter().position(|&until| until < at).unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(free + 1), 0);
            busy_until[free] = steps.iter().rposition(reads).unwrap_or(at);
            registers.push(free);
        }
        let cost = steps.iter().map(|step| step.cost()).sum();
        Some(Self { operands, steps, registers, register_count: busy_until.len(), cost })
    }

    /// The number of operands.
    pub fn operands(&self) -> usize {
        self.operands
    }

    /// The steps, in order.
    pub fn steps(&self) -> &[Instruction] {
        &self.steps
    }

    /// Fills `out`, which has `shape`.
    ///
    /// # Panics
    /// If the operands are too few or too many, or a slice does not fit its shape.
    pub fn run(
        &self,
        pool: &ThreadPool,
        operands: &[ChainInput],
        shape: &[usize],
        out: &mut [f32],
    ) {
        let (level, total) = (simd::level(), out.len());
        split_work(pool, out, LINE, self.cost, |first, out| {
            self.with_blocks(level, operands, (shape, total), out.len(), |run, block| {
                let len = block.len();
                out.chunks_mut(len).zip((first..).step_by(len)).for_each(|(out, at)| run(at, out));
            });
        });
    }

    /// Like [`run`](Self::run), but writes the `levels` that are nearest to the results.
    ///
    /// # Panics
    /// As `run` does, and if an operand is the [output](ChainInput::Output).
    pub fn run_to_levels(
        &self,
        pool: &ThreadPool,
        operands: &[ChainInput],
        shape: &[usize],
        (levels, out): (Quantization, &mut [u8]),
    ) {
        assert!(!operands.iter().any(|operand| matches!(operand, ChainInput::Output)));
        let (level, total) = (simd::level(), out.len());
        split_work(pool, out, LINE * size_of::<f32>(), self.cost + 2, |first, out| {
            self.with_blocks(level, operands, (shape, total), out.len(), |run, block| {
                for (out, at) in out.chunks_mut(block.len()).zip((first..).step_by(block.len())) {
                    run(at, &mut block[..out.len()]);
                    levels.quantize_part(level, block, out);
                }
            });
        });
    }

    /// Prepares for `len` of the results. `body` gets a function that fills a block from a position
    /// on, and a spare block.
    #[inline]
    fn with_blocks(
        &self,
        level: Level,
        operands: &[ChainInput],
        (shape, total): (&[usize], usize),
        len: usize,
        body: impl FnOnce(&mut dyn FnMut(usize, &mut [f32]), &mut [f32]),
    ) {
        assert_eq!(operands.len(), self.operands, "the operands do not fit the chain");
        let block = len.next_multiple_of(LINE).min(BLOCK);
        with_scratch((1 + self.register_count + 2 * operands.len()) * block, |scratch| {
            let (spare, scratch) = scratch.split_at_mut(block);
            let (registers, buffers) = scratch.split_at_mut(self.register_count * block);
            let mut registers: SmallVec<[_; 4]> = registers.chunks_mut(block).collect();
            let mut readers = SmallVec::<[Reader; 6]>::new();
            for (&operand, buffer) in operands.iter().zip(buffers.chunks_mut(2 * block)) {
                readers.push(Reader::new(operand, shape, total, buffer));
            }
            body(
                &mut |at, out| self.run_block(level, &mut readers, &mut registers, at, out),
                spare,
            );
        });
    }

    fn run_block(
        &self,
        level: Level,
        readers: &mut [Reader],
        registers: &mut [&mut [f32]],
        first: usize,
        out: &mut [f32],
    ) {
        let (len, last) = (out.len(), self.steps[self.steps.len() - 1]);
        for (index, reader) in readers.iter_mut().enumerate() {
            reader.prepare(level, first, out, last.arguments().contains(&index));
        }
        for (&step, &register) in self.steps.iter().zip(&self.registers) {
            let result = take(&mut registers[register]);
            let arguments = step.arguments().map(|value| match readers.get(value) {
                Some(Reader::Output(_)) => Block::Each(out),
                _ => self.read(value, readers, registers, first, len),
            });
            step.apply(level, arguments, &mut result[..len]);
            registers[register] = result;
        }
        let arguments =
            last.arguments().map(|value| self.read(value, readers, registers, first, len));
        last.apply(level, arguments, out);
    }

    #[inline]
    fn read<'a>(
        &self,
        value: usize,
        readers: &'a [Reader],
        registers: &'a [&mut [f32]],
        first: usize,
        len: usize,
    ) -> Block<'a> {
        match readers.get(value) {
            Some(reader) => reader.block(first, len),
            None => Block::Each(&registers[self.registers[value - self.operands]][..len]),
        }
    }
}

/// Supplies an operand's values block by block. Its buffer holds two blocks.
enum Reader<'a> {
    Whole(&'a [f32]),
    Single(f32),
    /// A short row, repeated so that any block of it is a slice.
    Row {
        repeated: &'a [f32],
        period: usize,
    },
    /// Any other broadcast. A block within one run is read where it is; others are gathered.
    Spread {
        values: &'a [f32],
        walk: Box<Walk>,
        direct: Option<Block<'a>>,
        buffer: &'a mut [f32],
    },
    /// The buffer takes the numbers that a block of levels stands for.
    Levels(&'a [u8], Quantization, &'a mut [f32]),
    /// The buffer takes a copy if the last step, which overwrites the output, also reads it.
    Output(&'a mut [f32]),
}

impl<'a> Reader<'a> {
    #[inline]
    fn new(operand: ChainInput<'a>, shape: &[usize], total: usize, buffer: &'a mut [f32]) -> Self {
        let (values, own) = match operand {
            ChainInput::Values(values, own) => (values, own),
            ChainInput::Levels(bytes, levels) => {
                assert_eq!(bytes.len(), total, "levels are not broadcast");
                return Self::Levels(bytes, levels, buffer);
            }
            ChainInput::Output => return Self::Output(buffer),
        };
        let period = values.len();
        let trailing = &own[own.iter().take_while(|&&size| size == 1).count()..];
        if period == total {
            Self::Whole(values)
        } else if period == 1 {
            Self::Single(values[0])
        } else if 2 * period <= buffer.len() && shape.ends_with(trailing) {
            let needed = total.min(buffer.len() / 2 + period);
            let repeated = &mut buffer[..needed];
            repeated.chunks_mut(period).for_each(|row| row.copy_from_slice(&values[..row.len()]));
            Self::Row { repeated, period }
        } else {
            let walk = Box::new(Walk::broadcast(shape, &[own]));
            Self::Spread { values, walk, direct: None, buffer }
        }
    }

    /// Gets ready for `out`, the block that starts at `first`.
    #[inline]
    fn prepare(&mut self, level: Level, first: usize, out: &[f32], is_read_last: bool) {
        match self {
            Self::Output(buffer) if is_read_last => buffer[..out.len()].copy_from_slice(out),
            Self::Levels(bytes, levels, buffer) => {
                levels.dequantize_part(level, &bytes[first..], &mut buffer[..out.len()]);
            }
            Self::Spread { values, walk, direct, buffer } => {
                *direct = None;
                for run in walk.runs(first, out.len()) {
                    let values = &values[run.offsets[0] as usize..];
                    match (walk.steps()[0] == 0, run.len == out.len()) {
                        (true, true) => *direct = Some(Block::Same(values[0])),
                        (false, true) => *direct = Some(Block::Each(&values[..run.len])),
                        (true, false) => run.of(buffer).fill(values[0]),
                        (false, false) => run.of(buffer).copy_from_slice(&values[..run.len]),
                    }
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn block(&self, first: usize, len: usize) -> Block<'_> {
        match self {
            Self::Whole(values) => Block::Each(&values[first..][..len]),
            Self::Single(value) => Block::Same(*value),
            Self::Row { repeated, period } => Block::Each(&repeated[first % period..][..len]),
            Self::Spread { direct: Some(block), .. } => *block,
            Self::Spread { buffer, .. } | Self::Levels(.., buffer) | Self::Output(buffer) => {
                Block::Each(&buffer[..len])
            }
        }
    }
}
