//! Groups items of like length, so that little of each batch is padding.

use std::cmp::Reverse;
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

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
        length_of: impl FnMut(&T) -> usize,
        mut run_batch: impl FnMut(Vec<T>) -> Result<Vec<R>, E>,
    ) -> impl Iterator<Item = Result<R, E>> {
        self.map_windows(items, length_of, move |batches| {
            batches.into_iter().map(&mut run_batch).collect()
        })
    }

    /// Like [`map`](Self::map), with up to `threads` batches running at once, one on the caller's
    /// thread. No thread waits for another before the window ends, so that is faster than sharing
    /// out the work of each batch.
    ///
    /// # Panics
    /// If `run_batch` does not give one result for each item.
    pub fn map_on_threads<T: Send, R: Send, E: Send>(
        self,
        threads: usize,
        items: impl IntoIterator<Item = T>,
        length_of: impl FnMut(&T) -> usize,
        run_batch: impl Fn(Vec<T>) -> Result<Vec<R>, E> + Sync,
    ) -> impl Iterator<Item = Result<R, E>> {
        self.map_windows(items, length_of, move |batches| share_out(threads, batches, &run_batch))
    }

    /// `run_batches` is given all the batches of a window.
    fn map_windows<T, R, E>(
        self,
        items: impl IntoIterator<Item = T>,
        mut length_of: impl FnMut(&T) -> usize,
        mut run_batches: impl FnMut(Vec<Vec<T>>) -> Result<Vec<Vec<R>>, E>,
    ) -> impl Iterator<Item = Result<R, E>> {
        let mut items = Some(items.into_iter().fuse());
        let windows = std::iter::from_fn(move || {
            let window: Vec<T> = items.as_mut()?.take(self.window).collect();
            let lengths: Vec<usize> = window.iter().map(&mut length_of).collect();
            let results = self.run_window(window, &lengths, &mut run_batches);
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
        run_batches: &mut impl FnMut(Vec<Vec<T>>) -> Result<Vec<Vec<R>>, E>,
    ) -> Result<Vec<Option<R>>, E> {
        let mut items: Vec<Option<T>> = window.into_iter().map(Some).collect();
        let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
        let plan = self.plan(lengths);
        let take =
            |batch: &Vec<usize>| batch.iter().filter_map(|&item| items[item].take()).collect();
        let answers = run_batches(plan.iter().map(take).collect())?;
        for (batch, answers) in plan.into_iter().zip(answers) {
            assert_eq!(answers.len(), batch.len(), "a batch must give one result for each item");
            batch.into_iter().zip(answers).for_each(|(item, answer)| results[item] = Some(answer));
        }
        Ok(results)
    }
}

/// What `run` gives for each job, or the error of the first that fails. No job starts after that.
fn share_out<J: Send, R: Send, E: Send>(
    threads: usize,
    jobs: Vec<J>,
    run: &(impl Fn(J) -> Result<R, E> + Sync),
) -> Result<Vec<R>, E> {
    let helpers = threads.min(jobs.len()).saturating_sub(1);
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        let jobs = std::iter::from_fn(|| waiting().next());
        let results = jobs.map(|(index, job)| {
            (index, run(job).inspect_err(|_| waiting().by_ref().for_each(drop)))
        });
        results.collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // The others cover for a thread that the system refuses.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (0..helpers).map_while(spawn).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
