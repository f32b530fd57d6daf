//! The greedy choice of boxes that every form of suppression shares.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use inferry_tensor::{DType, Tensor, ToSize};

use crate::error::ensure;
use crate::{Call, Result};

/// Two opposite corners, in either order: `[y1, x1, y2, x2]`.
pub(super) type Corners = [f32; 4];

pub(super) struct Suppression {
    most: usize,
    overlap_limit: f32,
    least_score: f32,
    /// If positive, an overlap lowers a box's score instead of removing the box.
    pub(super) softness: f32,
}

struct Candidate {
    index: usize,
    score: f32,
    /// How many of the chosen boxes its score already accounts for.
    compared: usize,
}

impl Suppression {
    /// Reads the inputs at these positions: the most boxes to keep, the overlap that removes a box,
    /// and the score that a box must exceed.
    pub(super) fn from_inputs(
        call: &Call,
        [most, overlap, score]: [usize; 3],
    ) -> Result<Suppression> {
        let float = |index, absent: f32| {
            Ok::<_, crate::Error>(if call.has(index) { call.float(index)? as f32 } else { absent })
        };
        let overlap_limit = float(overlap, 0.0)?;
        ensure!(
            (0.0..=1.0).contains(&overlap_limit),
            "{} must be between 0 and 1, found {overlap_limit}",
            call.name(overlap)
        );
        let most = if call.has(most) { call.int(most)?.max(0).to_size() } else { 0 };
        Ok(Suppression {
            most,
            overlap_limit,
            least_score: float(score, f32::NEG_INFINITY)?,
            softness: 0.0,
        })
    }

    pub(super) fn most(&self) -> usize {
        self.most
    }

    /// The index and the score of each box that is kept, best first.
    pub(super) fn choose(
        &self,
        scores: &mut dyn Iterator<Item = f32>,
        corners: &dyn Fn(usize) -> Corners,
    ) -> Vec<(usize, f32)> {
        let candidates = scores.enumerate().filter(|(_, score)| *score > self.least_score);
        let mut queue: BinaryHeap<_> =
            candidates.map(|(index, score)| Candidate { index, score, compared: 0 }).collect();
        let mut chosen: Vec<(usize, f32)> = Vec::new();
        while let Some(next) = queue.pop().filter(|_| chosen.len() < self.most) {
            let own = corners(next.index);
            let mut overlaps = chosen[next.compared..]
                .iter()
                .rev()
                .map(|&(index, _)| overlap(own, corners(index)));
            let score = if self.softness > 0.0 {
                overlaps.fold(next.score, |score, overlap| {
                    score * (-0.5 / self.softness * overlap * overlap).exp()
                })
            } else if overlaps.any(|overlap| overlap > self.overlap_limit) {
                continue;
            } else {
                next.score
            };
            if score == next.score {
                chosen.push((next.index, score));
            } else if score > self.least_score {
                queue.push(Candidate { score, compared: chosen.len(), ..next });
            }
        }
        chosen
    }
}

/// An input of any float type, as float32.
pub(super) fn floats(call: &Call, index: usize) -> Result<Tensor> {
    crate::numeric::Types::Floats.check(call, index)?;
    Ok(call.tensor(index)?.cast(DType::F32, call.memory())?)
}

/// The intersection's area over the union's.
fn overlap(a: Corners, b: Corners) -> f32 {
    let [a, b] = [a, b].map(|[y1, x1, y2, x2]| [y1.min(y2), x1.min(x2), y1.max(y2), x1.max(x2)]);
    let area =
        |[top, left, bottom, right]: Corners| (bottom - top).max(0.0) * (right - left).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

impl Ord for Candidate {
    /// Of equal scores, the earlier box wins. Adding 0 makes the two zeros equal.
    fn cmp(&self, other: &Candidate) -> Ordering {
        (self.score + 0.0).total_cmp(&(other.score + 0.0)).then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Candidate) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Candidate) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}
