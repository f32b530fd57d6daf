//! Groups items of like length, so that little of each batch is padding.

use std::cmp::Reverse;

/// Groups items by length under a token budget, and gives their results back in the items' order.
///
/// A batch costs its number of items times its longest one, as it does once it is padded. An item
/// that exceeds the budget by itself gets a batch of its own.
///
/// ```
/// let planner = inferry_batch::Planner::new(8);
/// assert_eq!(planner.plan(&[2, 7, 1, 3]), [vec![1], vec![3, 0], vec![2]]);
///
/// let shout = |batch: Vec<&str>| Ok::<_, ()>(batch.iter().map(|word| word.to_uppercase()).collect());
/// let loud: Result<Vec<_>, _> = planner.map(["a", "longer", "be"], |word| word.len(), shout).collect();
/// assert_eq!(loud.unwrap(), ["A", "LONGER", "BE"]);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Planner {
    token_budget: usize,
    max_items: usize,
    window: usize,
}

impl Planner {
    /// A planner of batches that hold at most this many tokens, padding included.
    pub fn new(token_budget: usize) -> Planner {
        Planner { token_budget, max_items: usize::MAX, window: 1024 }
    }

    /// The most items in a batch. By default only the budget limits them.
    pub fn max_items(self, count: usize) -> Planner {
        Planner { max_items: count.max(1), ..self }
    }

    /// How many items of a stream [`map`](Self::map) holds at once; 1,024 by default. A larger
    /// window finds closer lengths, and delays the first result.
    pub fn window(self, count: usize) -> Planner {
        Planner { window: count.max(1), ..self }
    }

    /// The positions of the items in each batch. The longest items come first, so a batch that is
    /// too large for the memory fails at once.
    pub fn plan(&self, lengths: &[usize]) -> Vec<Vec<usize>> {
        let mut order: Vec<usize> = (0..lengths.len()).collect();
        order.sort_by_key(|&item| Reverse(lengths[item]));
        let (mut rest, mut batches) = (&order[..], Vec::new());
        while let Some(&longest) = rest.first() {
            let fitting = self.token_budget / lengths[longest].max(1);
            let (batch, later) = rest.split_at(fitting.clamp(1, self.max_items).min(rest.len()));
            batches.push(batch.to_vec());
            rest = later;
        }
        batches
    }

    /// Runs a stream through `run_batch`, a window at a time, and yields the results in order.
    /// An error takes the place of its window's results, and ends the stream.
    ///
    /// # Panics
    /// If `run_batch` does not give one result for each item.
    pub fn map<T, R, E>(
        self,
        items: impl IntoIterator<Item = T>,
        mut length_of: impl FnMut(&T) -> usize,
        mut run_batch: impl FnMut(Vec<T>) -> Result<Vec<R>, E>,
    ) -> impl Iterator<Item = Result<R, E>> {
        let mut items = Some(items.into_iter().fuse());
        let windows = std::iter::from_fn(move || {
            let window: Vec<T> = items.as_mut()?.take(self.window).collect();
            let lengths: Vec<usize> = window.iter().map(&mut length_of).collect();
            let results = self.run_window(window, &lengths, &mut run_batch);
            items.take_if(|_| results.is_err());
            (!lengths.is_empty()).then_some(results)
        });
        windows.flat_map(|results| match results {
            Ok(results) => results.into_iter().flatten().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn run_window<T, R, E>(
        &self,
        window: Vec<T>,
        lengths: &[usize],
        run_batch: &mut impl FnMut(Vec<T>) -> Result<Vec<R>, E>,
    ) -> Result<Vec<Option<R>>, E> {
        let mut items: Vec<Option<T>> = window.into_iter().map(Some).collect();
        let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
        for batch in self.plan(lengths) {
            let answers = run_batch(batch.iter().filter_map(|&item| items[item].take()).collect())?;
            assert_eq!(answers.len(), batch.len(), "a batch must give one result for each item");
            batch.into_iter().zip(answers).for_each(|(item, answer)| results[item] = Some(answer));
        }
        Ok(results)
    }
}
