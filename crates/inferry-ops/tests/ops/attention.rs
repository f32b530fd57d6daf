use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{Case, assert_close, ints, noise, op, tensor};

/// Attention whose keys all score the same, so that it averages the visible ones of 1, 2, 3 and 6.
fn averaging(queries: usize) -> Case {
    op("Attention")
        .input(noise(&[1, 1, queries, 1], 1))
        .input(tensor(&[1, 1, 4, 1], [0f32; 4]))
        .input(tensor(&[1, 1, 4, 1], [1f32, 2.0, 3.0, 6.0]))
}

#[track_caller]
fn assert_values(got: Tensor, want: &[f32]) {
    assert_close(&got, &tensor(got.shape(), want.iter().copied()));
}

#[test]
fn positions_decide_which_keys_are_visible() {
    assert_values(averaging(3).attr("is_causal", 1).run(), &[1.0, 1.5, 2.0]);
    let window = averaging(3).attr("left_window_size", 0).attr("right_window_size", i64::MAX);
    assert_values(window.run(), &[3.0, 11.0 / 3.0, 4.5]);
    let padded = averaging(3).omit().omit().omit().input(ints(&[2]));
    assert_values(padded.attr("is_causal", 1).run(), &[0.0, 1.0, 1.5]);
}

#[test]
fn a_mask_of_one_column_is_padded_or_broadcast() {
    let masked = || averaging(2).input(tensor(&[2, 1], [true, false]));
    assert_values(masked().run(), &[1.0, 0.0]);
    assert_values(masked().attr("pad_mask", 0).run(), &[3.0, 0.0]);
}

#[test]
fn a_nan_query_is_not_taken_for_a_masked_row() {
    let one = || tensor(&[1, 1, 1, 1], [1f32]);
    let case =
        op("Attention").input(tensor(&[1, 1, 2, 1], [f32::NAN; 2])).input(one()).input(one());
    assert_values(case.input(tensor(&[2, 1], [true, false])).run(), &[f32::NAN, 0.0]);
}

#[test]
fn no_keys_give_zeros() {
    let none = || noise(&[1, 1, 0, 2], 0);
    let y = op("Attention").input(noise(&[1, 1, 1, 2], 1)).input(none()).input(none()).run();
    assert_values(y, &[0.0, 0.0]);
}

#[test]
fn the_fused_kernel_agrees_with_separate_steps_in_float64() {
    for (queries, past) in [(1, 40), (7, 0), (33, 5)] {
        let shapes: [&[usize]; 6] = [
            &[2, queries, 4 * 5],
            &[2, queries, 2 * 5],
            &[2, queries, 2 * 3],
            &[4, 1, past + queries],
            &[2, 2, past, 5],
            &[2, 2, past, 3],
        ];
        let run = |dtype| {
            let case = op("Attention").attr("q_num_heads", 4).attr("kv_num_heads", 2);
            let case = case.attr("is_causal", 1).attr("left_window_size", 9).attr("scale", -0.5f32);
            let inputs = shapes.iter().zip(1..).map(|(shape, seed)| noise(shape, seed));
            let inputs = inputs.map(|input| input.cast(dtype, &Memory::default()).unwrap());
            inputs.fold(case, Case::input).outputs(3).run_all()
        };
        for (fast, plain) in run(DType::F32).iter().zip(run(DType::F64)) {
            assert_close(fast, &plain.cast(DType::F32, &Memory::default()).unwrap());
        }
    }
}

#[test]
fn attention_refuses_arguments_that_do_not_fit() {
    assert!(averaging(2).input(noise(&[3, 4], 1)).error().contains("attn_mask has shape [3, 4]"));
    assert!(averaging(2).omit().input(noise(&[1; 4], 1)).error().contains("together"));
    assert!(averaging(2).omit().omit().omit().input(ints(&[5])).error().contains("from 0 to 4"));
    let packed = (0..3).map(|seed| noise(&[1, 2, 6], seed)).fold(op("Attention"), Case::input);
    assert!(packed.attr("q_num_heads", 4).error().contains("must divide the 6 features"));
}

#[test]
fn rotary_positions_broadcast_over_the_batch_and_are_checked() {
    let at = |position| {
        op("RotaryEmbedding")
            .input(tensor(&[2, 1, 1, 2], [1f32, 2.0, 3.0, 4.0]))
            .input(tensor(&[2, 1], [1f32, 0.0]))
            .input(tensor(&[2, 1], [0f32, 1.0]))
            .input(tensor(&[1, 1], [position]))
    };
    assert_values(at(1i64).run(), &[-2.0, 1.0, -4.0, 3.0]);
    assert!(at(2).error().contains("index 2 is out of range"));
}

#[test]
fn a_cache_wraps_only_if_it_is_circular() {
    let strings = |all: &[&str]| Tensor::from_strings(all).reshape([1, all.len()]).unwrap();
    let write = || {
        let case = op("TensorScatter").attr("axis", 1).input(strings(&["a", "b", "c"]));
        case.input(strings(&["x", "y"])).input(ints(&[2]))
    };
    assert_eq!(write().attr("mode", "circular").run(), strings(&["y", "b", "x"]));
    assert!(write().error().contains("only fits at 0 to 1"));
}

#[test]
fn a_causal_convolution_carries_its_last_inputs() {
    let conv = || {
        let case = op("CausalConvWithState").input(tensor(&[1, 1, 3], [1f32, 2.0, 3.0]));
        case.input(tensor(&[1, 1, 2], [10f32, 1.0])).outputs(2)
    };
    let [y, state] = conv().attr("dilation", 2).run_all().try_into().unwrap();
    assert_values(y, &[1.0, 2.0, 13.0]);
    assert_values(state, &[2.0, 3.0]);
    assert!(conv().attr("dilation", i64::MAX).try_run().is_err());
}

#[test]
fn linear_attention_sums_outer_products() {
    let case = || {
        let inputs = [[1f32, 2.0], [3.0, 4.0], [5.0, 6.0]].map(|one| tensor(&[1, 2, 1], one));
        let case = op("LinearAttention").attr("q_num_heads", 1).attr("kv_num_heads", 1);
        inputs.into_iter().fold(case, Case::input).outputs(3)
    };
    let [y, state, states] = case().attr("update_rule", "linear").run_all().try_into().unwrap();
    assert_values(y, &[15.0, 78.0]);
    assert_values(state, &[39.0]);
    assert_values(states, &[15.0, 39.0]);
    assert!(case().error().contains("needs input \"decay\""));
}
