//! Which spelled-out attentions become steps of a decoder.

use std::sync::Arc;

use inferry_runtime::{Cache, Decoder, Engine, Feed, RunOptions};

use crate::support::graph;

/// `mask` makes `bias` from `distance`, which is each query's position less each key's.
fn decoder(mask: &str) -> Result<Decoder, String> {
    let text = format!(
        "input_ids: int64 b s; attention_mask: int64 b t; position_ids: int64 b s;
        past_k: b 1 p 4; past_v: b 1 p 4; table: const 9 4; head: const 4 9;
        x = Gather table input_ids; q = Unsqueeze x [1]; minus = Neg q;
        k = Concat past_k q axis=2; v = Concat past_v minus axis=2;
        counts = CumSum attention_mask 1; ends = Sub counts 1; keys = Unsqueeze ends [1,2];
        queries = Unsqueeze position_ids [1,3]; distance = Sub queries keys; {mask};
        turned = Transpose k perm=[0,1,3,2]; product = MatMul q turned; scores = Add product bias;
        weights = Softmax scores axis=-1; mixed = MatMul weights v; y = Squeeze mixed [1];
        logits = MatMul y head"
    );
    let model = Engine::default().prepare(graph(&text)).unwrap();
    Decoder::new(Arc::new(model), 1000).map_err(|error| error.to_string())
}

const LATER: &str = "later = Less distance 0";

#[test]
fn a_mask_gives_its_window() {
    let logits = |decoder: &Decoder, tokens: &[u32]| {
        let feed = Feed { cache: &mut Cache::default(), tokens, wanted: 1 };
        decoder.step(&mut [feed], &RunOptions::default()).unwrap()
    };
    let causal = decoder(&format!("{LATER}; bias = Where later -1.0e30 0.0")).unwrap();
    let band = "far = Greater distance 2; hidden = Or later far; bias = Where hidden -1.0e30 0.0";
    let sliding = decoder(&format!("{LATER}; {band}")).unwrap();
    assert_eq!(logits(&sliding, &[1, 2, 3]), logits(&causal, &[1, 2, 3]));
    assert_ne!(logits(&sliding, &[8, 1, 2, 3]), logits(&causal, &[8, 1, 2, 3]));
}

#[test]
fn other_masks_are_refused() {
    let masks = [
        // One that looks ahead, one that is too weak, a bias by distance, and chunks of 64.
        "later = Less distance -1; bias = Where later -1.0e30 0.0",
        "later = Less distance 0; bias = Where later -100.0 0.0",
        "later = Less distance 0; slope = Cast distance to=float32; bias = Where later -1.0e30 slope",
        "later = Less distance 0; into = Mod queries 64; far = Greater distance into;
            hidden = Or later far; bias = Where hidden -1.0e30 0.0",
    ];
    for mask in masks {
        let message = decoder(mask).err().expect(mask);
        assert!(message.contains("more to the scores than a causal mask"), "{message}");
    }
}
