use inferry_tensor::Tensor;

use crate::support::{Case, assert_close, ints, noise, op, tensor};

fn layer(name: &str, gates: usize, x: &[usize]) -> Case {
    let (w, r) = (noise(&[1, gates * 5, 3], 2), noise(&[1, gates * 5, 5], 3));
    op(name).input(noise(x, 1)).input(w).input(r).outputs(2)
}

#[test]
fn a_simple_cell_feeds_its_state_back() {
    let [w, r] = [2f32, -1.0].map(|weight| tensor(&[1, 1, 1], [weight]));
    let y = op("RNN").input(tensor(&[2, 1, 1], [0.25f32, 0.5])).input(w).input(r).run();
    let first = 0.5f32.tanh();
    assert_close(&y, &tensor(&[2, 1, 1, 1], [first, (1.0 - first).tanh()]));
}

#[test]
fn steps_past_a_sequences_length_do_not_count() {
    for (name, gates) in [("RNN", 1), ("GRU", 3), ("LSTM", 4)] {
        for direction in ["forward", "reverse"] {
            let over = |steps| layer(name, gates, &[steps, 1, 3]).attr("direction", direction);
            assert_close(&over(4).omit().input(ints(&[2])).run_all()[1], &over(2).run_all()[1]);
        }
    }
}

#[test]
fn empty_inputs_give_empty_outputs() {
    assert_eq!(layer("GRU", 3, &[0, 2, 3]).run().shape(), [0, 1, 2, 5]);
    assert_eq!(layer("LSTM", 4, &[2, 0, 3]).run().shape(), [2, 1, 0, 5]);
}

#[test]
fn arguments_that_disagree_are_refused() {
    let lstm = || layer("LSTM", 4, &[2, 1, 3]);
    assert!(layer("LSTM", 3, &[2, 1, 3]).error().contains("[1, 20, 3]"));
    assert!(lstm().omit().input(ints(&[3])).error().contains("has 2 steps"));
    assert!(lstm().input(Tensor::scalar(0f32)).error().contains("[1, 40]"));
    assert!(lstm().attr("direction", "up").error().contains("bidirectional"));
}
