use std::sync::Arc;

use inferry_ir::Origin;
use inferry_runtime::Engine;

use crate::support::{check_becomes, check_lacks, graph, noise, prepare, run};

#[test]
fn elementwise_nodes_become_one() {
    let inputs = "x: n 6; z: n 6; row: const 6; column: n 1;";
    for nodes in [
        "a = Mul x row; b = Add a z; y = Relu b",
        "a = Sub x column; b = Exp a; c = Add b 1.0; y = Div b c",
        "a = Tanh x; b = Sin z; y = Max a b",
        "a = PRelu x row; b = Clip a -0.1 0.4; c = Pow b 2.0; y = Pow c 0.3",
    ] {
        check_becomes(&format!("{inputs} {nodes}"), &["Chain"]);
    }
}

#[test]
fn what_others_need_stays_outside() {
    check_becomes("x: n; y = Exp x", &["Exp"]);
    check_becomes("x: n; a = Exp x; out a; y = Neg a", &["Exp", "Neg"]);
    check_becomes("x: n; a = Exp x; b = Softmax a; y = Add a b", &["Exp", "Softmax", "Add"]);
    check_becomes("x: n 4; c: n 1; a = Exp c; y = Add x a", &["Exp", "Add"]);
    check_lacks("x: float64 n; a = Exp x; y = Neg a", "Chain");
    check_lacks("x: n; low: ; a = Exp x; y = Clip a low", "Chain");
    check_lacks("x: n; e: ; a = Exp x; y = Pow a e", "Chain");
}

#[test]
fn a_long_chain_is_cut() {
    let nodes: String = (0..40).map(|at| format!("v{} = Cos v{at};", at + 1)).collect();
    check_becomes(&format!("v0: n; {nodes}"), &["Chain"; 3]);
}

#[test]
fn an_error_is_that_of_the_node_at_fault() {
    let text = "x: 3; p: m; q: k; a = Exp x; b = Sub p a; c = Neg b; d = Mul c q; y = Abs d";
    let [fused, plain] = [true, false].map(|optimize| {
        let mut graph = graph(text);
        for (position, node) in graph.nodes.iter_mut().enumerate() {
            let name = position.to_string().into();
            node.origin = Some(Arc::new(Origin { name, ..Origin::default() }));
        }
        Engine { optimize, ..Engine::default() }.prepare(graph).unwrap()
    });
    assert_eq!(fused.op_counts().into_iter().collect::<Vec<_>>(), [("Chain".to_owned(), 2)]);
    for (p, q) in [(2, 3), (3, 2), (1, 0)] {
        let inputs = [("x", noise(&[3], 1)), ("p", noise(&[p], 2)), ("q", noise(&[q], 3))];
        let [fused, plain] = [&fused, &plain].map(|model| run(model, &inputs).unwrap_err());
        assert_eq!((fused.kind(), fused.to_string()), (plain.kind(), plain.to_string()));
    }
    let slope_too_large = prepare("x: 1; s: 3; a = PRelu x s; y = Neg a");
    assert!(run(&slope_too_large, &[("x", noise(&[1], 1)), ("s", noise(&[3], 2))]).is_err());
}

#[test]
fn random_graphs_keep_every_bit() {
    const OPS: &str = "Add $ #,Sub # $,Mul $ #,Div $ #,Max # $,Min $ #,Sum $ #,PRelu $ 0.3,Pow $ 2.0,\
        Pow $ 3.0,Pow $ -2.0,Clip $ -0.5,Clip $ 0.0 0.7,Neg $,Abs $,Relu $,Tanh $,Cos $,Erf $,Sign $,\
        Gelu $,Gelu $ approximate=\"tanh\",Selu $ gamma=2,Elu $,Celu $ alpha=2,Softplus $,Mish $,\
        HardSigmoid $ beta=0.1,LeakyRelu $,Round $,Atan $";
    let ops: Vec<&str> = OPS.split(',').collect();
    let mut state = 5u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let mut chains = 0;
    for case in 0..150 {
        let mut text = "v0: n 5 7; v1: m 1 1; v2: const 7; v3: const 5 1; v4: n 5 7;".to_owned();
        for at in 5..7 + below(20) {
            let op = ops[if below(2) == 0 { below(7) } else { below(ops.len()) }];
            let op =
                op.replace('$', &format!("v{}", at - 1)).replace('#', &format!("v{}", below(at)));
            text += &format!("v{at} = {op};");
        }
        let (n, m) = [(1, 1), (40, 40), (3, 1), (1, 6), (0, 1)][case % 5];
        let inputs = [
            ("v0", noise(&[n, 5, 7], 1)),
            ("v1", noise(&[m, 1, 1], 2)),
            ("v4", noise(&[n, 5, 7], 3)),
        ];
        let [fused, plain] = [true, false].map(|optimize| {
            let model = Engine { optimize, ..Engine::default() }.prepare(graph(&text)).unwrap();
            chains += model.op_counts().get("Chain").unwrap_or(&0);
            let y = run(&model, &inputs).unwrap()[0].tensor().unwrap().clone();
            let bits =
                y.as_slice::<f32>().unwrap().iter().map(|y| (!y.is_nan()).then(|| y.to_bits()));
            (y.shape().to_vec(), bits.collect::<Vec<_>>())
        });
        assert!(fused == plain, "{text}");
    }
    assert!(chains > 150, "only {chains} chains were made");
}
