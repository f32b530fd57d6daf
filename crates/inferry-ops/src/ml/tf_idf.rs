//! TfIdfVectorizer: weighted counts of known n-grams.

use foldhash::HashMap;
use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use super::args::{ints, list, positive, rows_and_columns};
use super::encode::Index;
use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        "TfIdfVectorizer(X) -> (Y) {max_gram_length: int, max_skip_count: int, \
         min_gram_length: int, mode: string, ngram_counts: ints, ngram_indexes: ints, \
         pool_int64s: ints?, pool_strings: strings?, weights: floats?}",
        TfIdf::new,
    )
    .token_wise(&["X"]);
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Counts,
    Presence,
    WeightedCounts,
}

/// The start of one or more n-grams. Prefix 0 is the empty one.
type Prefix = usize;

struct TfIdf {
    tokens: Index,
    /// The prefix that each prefix becomes with one more token.
    longer: HashMap<(Prefix, usize), Prefix>,
    /// For each prefix, its column and weight if it is a whole n-gram of a wanted length.
    ngrams: Vec<Option<(usize, f32)>>,
    width: usize,
    shortest: usize,
    longest: usize,
    widest_step: usize,
    mode: Mode,
}

impl TfIdf {
    fn new(attrs: Attributes) -> Result<TfIdf> {
        let pool = list(attrs, &["pool_int64s", "pool_strings"])?;
        let sizes = |name: &str| -> Result<Vec<usize>> {
            let sizes: Option<_> = ints(attrs, name).iter().map(|&n| n.try_into().ok()).collect();
            sizes.ok_or_else(|| invalid!("{name:?} cannot hold negative numbers"))
        };
        let (mut starts, columns) = (sizes("ngram_counts")?, sizes("ngram_indexes")?);
        starts.push(pool.len());
        ensure!(starts.is_sorted(), "\"ngram_counts\" must be rising positions in the pool");
        let skips = usize::try_from(attrs.get::<i64>("max_skip_count"));
        let modes =
            [("TF", Mode::Counts), ("IDF", Mode::Presence), ("TFIDF", Mode::WeightedCounts)];
        let mut op = TfIdf {
            tokens: Index::new(&pool)?,
            longer: HashMap::default(),
            ngrams: vec![None],
            width: columns.iter().max().map_or(0, |last| last + 1),
            shortest: positive(attrs, "min_gram_length")?,
            longest: positive(attrs, "max_gram_length")?,
            widest_step: skips.map_err(|_| invalid!("\"max_skip_count\" cannot be negative"))? + 1,
            mode: attrs.choice("mode", &modes)?,
        };
        ensure!(op.shortest <= op.longest, "\"min_gram_length\" exceeds \"max_gram_length\"");
        let weights = match attrs.get::<Option<&[f32]>>("weights") {
            Some(given) if !given.is_empty() && op.mode != Mode::Counts => given.to_vec(),
            _ => vec![1.0; columns.len()],
        };
        let (ngrams, given) = (columns.len(), weights.len());
        ensure!(ngrams == given, "{ngrams} n-grams have {given} weights");
        op.add_pool(&pool, &starts, columns.into_iter().zip(weights))?;
        Ok(op)
    }

    fn add_pool(
        &mut self,
        pool: &Tensor,
        starts: &[usize],
        mut ngrams: impl Iterator<Item = (usize, f32)>,
    ) -> Result<()> {
        let tokens = self.tokens.find(pool, &Default::default())?;
        for (bounds, length) in starts.windows(2).zip(1..) {
            let part = &tokens[bounds[0]..bounds[1]];
            ensure!(part.len().is_multiple_of(length), "the pool ends within a {length}-gram");
            for ngram in part.chunks(length) {
                let entry = ngrams.next().ok_or_else(|| invalid!("too few \"ngram_indexes\""))?;
                if (self.shortest..=self.longest).contains(&length) {
                    let end = ngram.iter().flatten().fold(0, |prefix, &token| {
                        let new = self.longer.len() + 1;
                        *self.longer.entry((prefix, token)).or_insert(new)
                    });
                    self.ngrams.resize(self.longer.len() + 1, None);
                    self.ngrams[end] = Some(entry);
                }
            }
        }
        Ok(())
    }

    fn count(&self, tokens: &[Option<usize>], counts: &mut [f64]) {
        let widest = if self.longest == 1 { 1 } else { self.widest_step.min(tokens.len()) };
        for step in 1..=widest {
            for start in 0..tokens.len() {
                let mut prefix = 0;
                for (at, token) in tokens[start..].iter().step_by(step).enumerate() {
                    match token.and_then(|token| self.longer.get(&(prefix, token))) {
                        Some(longer) => prefix = *longer,
                        None => break,
                    }
                    // A single token is the same at every step, and counts once.
                    if let Some((column, weight)) =
                        self.ngrams[prefix].filter(|_| at > 0 || step == 1)
                    {
                        let so_far = if self.mode == Mode::Presence { 0.0 } else { counts[column] };
                        counts[column] = so_far + f64::from(weight);
                    }
                }
            }
        }
    }
}

impl Op for TfIdf {
    fn infer(&self, site: &Site) -> Facts {
        let outer = site.shape(0).and_then(<[Dim]>::split_last).map(|(_, outer)| outer);
        Fact::partial(DType::F32, outer.map(|outer| [outer, &[Dim::of(self.width)]].concat()))
            .into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (x, (_, length)) = (call.tensor(0)?, rows_and_columns(call, 0)?);
        let tokens = self.tokens.find(x, call.memory())?;
        let shape = [&x.shape()[..x.rank() - 1], &[self.width]].concat();
        let mut out = call.memory().zeroed(DType::F32, shape)?;
        let rows = out.as_mut_slice::<f32>()?.chunks_mut(self.width.max(1));
        // In float32, a sum of many weights would drift from their multiple.
        call.memory().check(self.width, size_of::<f64>())?;
        let mut counts = vec![0.0; self.width];
        for (row, tokens) in rows.zip(tokens.chunks(length.max(1))) {
            self.count(tokens, &mut counts);
            row.iter_mut()
                .zip(&mut counts)
                .for_each(|(out, count)| *out = std::mem::take(count) as f32);
        }
        Ok(out.into())
    }
}
