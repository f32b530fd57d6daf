use std::cell::Cell;
use std::sync::Barrier;

use inferry_batch::Planner;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn batches_keep_to_the_limits_and_results_to_the_order(
        lengths in prop::collection::vec(0..40usize, 0..60), budget in 0..90usize, most in 1..9usize, window in 1..30usize,
    ) {
        let echo = |batch: Vec<(usize, &usize)>| {
            let longest = batch.iter().map(|(_, length)| **length).max().unwrap();
            assert!(batch.len() <= most && (batch.len() == 1 || batch.len() * longest <= budget));
            Ok::<_, ()>(batch.iter().map(|(position, _)| *position).collect())
        };
        let planner = Planner::new(budget).max_items(most).window(window);
        let positions = planner.map(lengths.iter().enumerate(), |(_, length)| **length, echo);
        prop_assert!(positions.eq((0..lengths.len()).map(Ok)));
        let positions = planner.map_on_threads(3, lengths.iter().enumerate(), |(_, length)| **length, echo);
        prop_assert!(positions.eq((0..lengths.len()).map(Ok)));
    }
}

#[test]
fn a_stream_is_read_a_window_at_a_time_and_ends_at_an_error() {
    let read = Cell::new(0);
    let endless = (0..).inspect(|_| read.set(read.get() + 1));
    let run = |batch: Vec<i32>| if batch.contains(&4) { Err("four") } else { Ok(batch) };
    let results: Vec<_> = Planner::new(10).window(3).map(endless, |_| 1, run).collect();
    assert_eq!(results, [Ok(0), Ok(1), Ok(2), Err("four")]);
    assert_eq!(read.get(), 6);
}

#[test]
fn batches_run_side_by_side_and_the_first_error_is_given() {
    let together = Barrier::new(3);
    let run = |batch: Vec<i32>| {
        together.wait();
        if batch[0] > 3 { Err(batch[0]) } else { Ok(batch) }
    };
    let results: Vec<_> = Planner::new(1).window(3).map_on_threads(3, 0.., |_| 1, run).collect();
    assert_eq!(results, [Ok(0), Ok(1), Ok(2), Err(4)]);
}
