//! Rewrites of recurrent layers, and of the dropout between them.

use inferry_runtime::Engine;
use inferry_tensor::Tensor;

use crate::support::{check_becomes, check_lacks, graph, noise, prepare, run};

#[test]
fn constant_weights_are_packed_at_load() {
    for (op, width) in [("RNN", 5), ("GRU", 15), ("LSTM", 20)] {
        let text = format!(
            "x: t n 3; w: const 2 {width} 3; r: const 2 {width} 5;
             y,h = {op} x w r direction=\"bidirectional\"; out h"
        );
        check_becomes(&text, &[op]);
        assert!(prepare(&text).graph().nodes[0].attrs.get("packed").is_some());
    }
    check_lacks("x: t n 3; w: 1 5 3; r: const 1 5 5; y = RNN x w r", "PackGates");
}

#[test]
fn dropout_goes_only_if_it_drops_nothing() {
    let training = "x: n 3; on = Equal 1 1";
    check_becomes("x: n 3; d,mask = Dropout x 0.5; y = Exp d", &["Exp"]);
    check_becomes("x: n 3; off = Equal 0 1; d = Dropout x 0.5 off; y = Exp d", &["Exp"]);
    check_becomes(&format!("{training}; d = Dropout x 0.0 on; y = Exp d"), &["Exp"]);
    check_becomes(&format!("{training}; y = Dropout x 0.5 on seed=1"), &["Dropout"]);
}

/// Over more steps than are projected at once, and with work enough for a thread in each direction.
#[test]
fn a_long_bidirectional_layer_is_its_two_directions_step_by_step() {
    let weights = "x: 70 3 5; w: const 2 32 5; r: const 2 32 8; w0,w1 = Split w [1,1]; r0,r1 = Split r [1,1];";
    let constants =
        "h0: const 1 3 8; c0 = Neg h0; bias: const 1 64; lengths = Cast [1,1,1] to=int32;";
    let mut by_steps = format!("{weights} {constants}");
    for (direction, start) in [(0, "f"), (1, "b")] {
        by_steps += &format!("{start}h0 = Identity h0; {start}c0 = Identity c0;");
        for step in 0..70 {
            let (time, next) = (if direction == 0 { step } else { 69 - step }, step + 1);
            by_steps += &format!(
                "s = Gather x [{time}]; y,{start}h{next},{start}c{next} =
                 LSTM s w{direction} r{direction} bias lengths {start}h{step} {start}c{step};"
            );
        }
    }
    let by_steps = by_steps + "both = Concat fh70 bh70 axis=0";
    let whole = format!(
        "{weights} {constants} b = Concat bias bias axis=0; h = Concat h0 h0 axis=0;
         c = Concat c0 c0 axis=0; n = Cast [70,70,70] to=int32;
         y,last = LSTM x w r b n h c direction=\"bidirectional\"; both = Identity last"
    );
    let x = [("x", noise(&[70, 3, 5], 1))];
    let [whole, by_steps] = [whole, by_steps].map(|text| run(&prepare(&text), &x).unwrap());
    assert_eq!(whole[0].tensor().unwrap(), by_steps[0].tensor().unwrap());
}

#[test]
fn a_quantised_lstm_is_packed_and_near_the_float_one() {
    let start = "x: t n 6; real_w: const 2 6 20; real_r: const 2 5 20; z = Cast [1,-2] to=int8;
        counts = Cast [100,90] to=float32; s = Reciprocal counts; b: const 2 40;
        w = QuantizeLinear real_w s z axis=0; r = QuantizeLinear real_r s z axis=0;";
    let layer = "direction=\"bidirectional\"";
    let mut quantized = graph(&format!("{start} y = DynamicQuantizeLSTM x w r b s z s z {layer}"));
    quantized.nodes.last_mut().unwrap().inputs.splice(4..4, [None; 4]);
    let floats = format!(
        "{start} wt = Transpose real_w perm=[0,2,1]; rt = Transpose real_r perm=[0,2,1]; y = LSTM x wt rt b {layer}"
    );
    let plain = Engine { optimize: false, ..Engine::default() }.prepare(quantized.clone()).unwrap();
    let packed = Engine::default().prepare(quantized).unwrap();
    assert!(packed.graph().nodes[0].attrs.get("packed").is_some() && packed.mixes_rows());
    let [packed, plain, floats] = [packed, plain, prepare(&floats)].map(|model| {
        let outputs = run(&model, &[("x", noise(&[80, 3, 6], 1))]).unwrap();
        outputs[0].tensor().unwrap().as_slice::<f32>().unwrap().to_vec()
    });
    assert_eq!(packed, plain);
    assert!(packed.iter().zip(floats).all(|(a, b)| (a - b).abs() < 0.05));
}

/// A lone sequence takes its weights in another order at every other step.
#[test]
fn a_sequence_gives_the_same_alone_and_in_a_batch() {
    for (op, width) in [("RNN", 70), ("GRU", 210), ("LSTM", 280)] {
        let layer = format!(
            "x: 5 n 3; w: const 2 {width} 3; big: const 2 {width} 70; r = Mul big 0.1;
            b: const 2 {}; y = {op} x w r b direction=\"bidirectional\"",
            2 * width
        );
        let (model, one) = (prepare(&layer), noise(&[5, 1, 3], 1));
        let steps = one.as_slice::<f32>().unwrap().chunks(3);
        let twice =
            Tensor::from_vec([5, 2, 3], steps.flat_map(|step| step.repeat(2)).collect()).unwrap();
        let [alone, batch] = [one, twice].map(|x| {
            let y = run(&model, &[("x", x)]).unwrap()[0].tensor().unwrap().clone();
            y.into_vec::<f32>().unwrap()
        });
        let firsts = batch.chunks(70).step_by(2).flatten();
        assert_eq!(2 * alone.len(), batch.len());
        assert!(alone.iter().zip(firsts).all(|(a, b)| (a - b).abs() < 1e-5), "{op}");
    }
}
