//! Rewrites of recurrent layers, and of the dropout between them.

use crate::support::{check_becomes, check_lacks, prepare};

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
