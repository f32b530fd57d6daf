//! Weights and values of fewer than 32 bits.

use inferry_ir::{Fact, Graph, Node};
use inferry_runtime::{Engine, Executable, Weights};
use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{check_same_on, graph, noise, run};

fn cast(tensor: &Tensor, to: DType) -> Tensor {
    tensor.cast(to, &Memory::default()).unwrap()
}

/// The graph with `convert` applied to each of its float32 constants.
fn with_constants(text: &str, convert: impl Fn(&Tensor) -> Tensor) -> Graph {
    let mut graph = graph(text);
    for info in &mut graph.values {
        if let Some(tensor) = info.fact.tensor_value().filter(|found| found.dtype() == DType::F32) {
            info.fact = Fact::constant(convert(tensor));
        }
    }
    graph
}

fn narrow_model(text: &str, dtype: DType) -> Executable {
    let text = text.replace("x:", &format!("x: {dtype}"));
    Engine::default().prepare(with_constants(&text, |tensor| cast(tensor, dtype))).unwrap()
}

fn as_imported(graph: Graph) -> Executable {
    Engine { optimize: false, ..Engine::default() }.prepare(graph).unwrap()
}

fn ops(model: &Executable) -> Vec<&str> {
    model.graph().nodes.iter().map(|node| &*node.op).collect()
}

fn output(model: &Executable, x: &Tensor) -> Vec<f32> {
    let outputs = run(model, &[("x", x.clone())]).unwrap();
    cast(outputs[0].tensor().unwrap(), DType::F32).into_vec().unwrap()
}

#[test]
fn a_narrow_model_is_fused_and_rounds_only_its_output() {
    let text = "x: n 40; w: const 40 19; b: const 19; v: const 5 19; c: const 5;
        p = MatMul x w; s = Add p b; a = Relu s; y = Gemm a v c transB=1 alpha=0.5";
    for (dtype, precision) in [(DType::F16, 5e-4), (DType::BF16, 4e-3)] {
        let (model, x) = (narrow_model(text, dtype), cast(&noise(&[7, 40], 1), dtype));
        assert_eq!(ops(&model), ["Cast", "Linear", "Linear", "Cast"]);
        let wide =
            as_imported(with_constants(text, |tensor| cast(&cast(tensor, dtype), DType::F32)));
        for (found, expected) in output(&model, &x).iter().zip(output(&wide, &cast(&x, DType::F32)))
        {
            assert!((found - expected).abs() <= precision * expected.abs() + 1e-5);
        }
    }
}

#[test]
fn gelu_is_recognised_by_its_rounded_factor() {
    let gelu = "x: n 8; d = Div x 1.4142135; e = Erf d; g = Add e 1.0; m = Mul x g; y = Mul m 0.5";
    assert_eq!(ops(&narrow_model(gelu, DType::F16)), ["Cast", "Gelu", "Cast"]);
    let alone = narrow_model("x: 1; q = Div x 1.4142135; y = Cast q to=float32", DType::F16);
    assert_eq!(output(&alone, &cast(&Tensor::vector([1.414_062_5f32]), DType::F16)), [1.0]);
}

#[test]
fn a_cast_that_the_model_asks_for_still_rounds() {
    let text = "x: 1; h = Cast x to=float16; s = Add h h; y = Cast s to=float32";
    let model = Engine::default().prepare(graph(text)).unwrap();
    assert_eq!(output(&model, &Tensor::vector([2049f32])), [4096.0]);
}

#[test]
fn narrow_matrices_and_tables_stay_narrow() {
    let text = "ids: int64 n; t: const 500 64; w: const 64 64; e = Gather t ids; y = MatMul e w";
    assert_eq!(narrow_model(text, DType::F16).graph().weight_bytes(), 2 * (500 + 64) * 64);
}

#[test]
fn blocks_are_read_from_the_low_bits_with_either_form_of_zero_point() {
    // One column of 17 two-bit codes: 0, 1, 2, 3 four times, and then 3.
    let codes = Tensor::vector([0b1110_0100u8, 0b1110_0100, 0b1110_0100, 0b1110_0100, 3, 0, 0, 0]);
    let cases = [
        (None, (24.0 - 32.0) * 0.5 + (3.0 - 2.0) * 10.0),
        (Some(Tensor::vector([0b0001u8])), (24.0 - 16.0) * 0.5 + 3.0 * 10.0),
        (Some(Tensor::vector([0.25f32, 1.5])), (24.0 - 4.0) * 0.5 + 1.5 * 10.0),
    ];
    for (zero_points, expected) in cases {
        let mut graph = Graph::default();
        let x = graph.add_input("x", Fact::tensor(DType::F32, [17.into()]));
        let weights = [Some(codes.clone()), Some(Tensor::vector([0.5f32, 10.0])), zero_points];
        let [b, scales, zeros] = weights.map(|part| Some(graph.add_constant("", part?)));
        let y = graph.add_value("y");
        let node = Node::new("MatMulNBits", [Some(x), b, scales, zeros], [y]);
        graph
            .nodes
            .push(node.with("inner", 17).with("columns", 1).with("bits", 2).with("block_size", 16));
        graph.add_output("y", y);
        let optimized = Engine::default().prepare(graph.clone()).unwrap();
        assert_eq!(ops(&optimized), ["Linear"]);
        for model in [optimized, as_imported(graph)] {
            assert_eq!(output(&model, &Tensor::vector([1f32; 17])), [expected]);
        }
    }
}

#[test]
fn quantised_products_are_smaller_and_near_the_stored_ones() {
    let text = "x: n 250; w: const 250 64; v: const 64 250; c: const 64; t = Transpose v;
        p = MatMul x w; q = MatMul x t; r = Gemm x v c transB=1 alpha=0.5 beta=3.0; y = Sum p q r";
    let (stored, x) = (Engine::default().prepare(graph(text)).unwrap(), noise(&[9, 250], 1));
    let expected = output(&stored, &x);
    let length = |values: &[f32]| values.iter().map(|value| value * value).sum::<f32>().sqrt();
    for (weights, share, error) in [(Weights::Int8, 0.35, 0.01), (Weights::Int4, 0.2, 0.1)] {
        let mut graph = graph(text);
        Engine::default().quantize(&mut graph, weights).unwrap();
        assert!(graph.weight_bytes() as f32 <= share * (3 * 250 * 64 * 4) as f32);
        for model in [Engine::default().prepare(graph.clone()).unwrap(), as_imported(graph)] {
            let found = output(&model, &x);
            let difference = Vec::from_iter(found.iter().zip(&expected).map(|(a, b)| a - b));
            assert!(length(&difference) <= error * length(&expected));
            assert_eq!(output(&model, &x.part(0, [1, 250]).unwrap()), found[..64]);
        }
    }
}

#[test]
fn chosen_scales_are_held_in_16_bits() {
    let mut graph = graph("x: n 128; w: const 128 32; y = MatMul x w");
    Engine::default().quantize(&mut graph, Weights::Int4).unwrap();
    let model = Engine::default().prepare(graph).unwrap();
    assert_eq!(model.graph().weight_bytes(), 128 * 32 / 2 + 4 * 32 * 2);
}

#[test]
fn weights_of_zero_stay_zero_and_infinite_ones_are_refused() {
    let filled = |value: f32| {
        let fill = |_: &Tensor| Tensor::from_vec([32, 2], vec![value; 64]).unwrap();
        let mut graph = with_constants("x: 1 32; w: const 32 2; y = MatMul x w", fill);
        Engine::default().quantize(&mut graph, Weights::Int4).map(|()| graph)
    };
    assert_eq!(output(&as_imported(filled(0.0).unwrap()), &noise(&[1, 32], 1)), [0.0; 2]);
    assert!(filled(f32::INFINITY).unwrap_err().to_string().contains("not finite"));
}

#[test]
fn weights_that_a_subgraph_captures_are_quantised() {
    let mut outer = graph("x: n 64; w: const 64 64; c = Equal 1 1; y = If c x w");
    let branch = |op| Graph {
        captures: 2,
        ..graph(&format!("x: n 64; w: 64 64; p = MatMul x w; y = {op} p"))
    };
    let choice = outer.nodes.pop().unwrap();
    outer.nodes.push(choice.with("then_branch", branch("Neg")).with("else_branch", branch("Abs")));
    let x = noise(&[3, 64], 1);
    let expected = output(&as_imported(outer.clone()), &x);
    Engine::default().quantize(&mut outer, Weights::Int8).unwrap();
    assert_eq!(outer.nodes[1].inputs.len(), 2, "the floats are no longer captured");
    let found = output(&Engine::default().prepare(outer).unwrap(), &x);
    assert!(found != expected && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.1));
}

#[test]
fn a_tied_table_is_packed_without_a_copy() {
    let ids = [("ids", Tensor::vector([207i64, 0, -2, 64]))];
    for (dtype, rows) in
        [(DType::F32, 208), (DType::F16, 208), (DType::BF16, 208), (DType::BF16, 209)]
    {
        let text = format!(
            "ids: int64 n; t: const {rows} 48; e = Gather t ids; x = Cast e to=float32; y = Dense x t transposed=1"
        );
        let [graph, plain] = [(); 2].map(|()| with_constants(&text, |tensor| cast(tensor, dtype)));
        let address = |graph: &Graph| {
            let tensors = graph.values.iter().filter_map(|info| info.fact.tensor_value());
            tensors.max_by_key(|tensor| tensor.len()).unwrap().as_bytes().unwrap().as_ptr()
        };
        let stored = address(&graph);
        let model = Engine::default().prepare(graph).unwrap();
        if dtype != DType::F32 {
            assert_eq!(address(model.graph()) == stored, rows == 208);
        }
        let [found, expected] = [model, as_imported(plain)].map(|model| {
            run(&model, &ids).unwrap()[0].tensor().unwrap().clone().into_vec::<f32>().unwrap()
        });
        assert_eq!(found.len(), 4 * rows);
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4)
        );
    }
}

#[test]
fn tied_weights_are_held_once() {
    let text = |matrix| {
        format!(
            "ids: int64 n; t: const 512 32; other: const 512 32;
        e = Gather t ids; w = Transpose {matrix}; y = MatMul e w"
        )
    };
    let ids = [("ids", Tensor::vector([511i64, 0, -2, 17]))];
    check_same_on(&text("t"), &ids);
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let [tied, apart] = ["t", "other"].map(|matrix| narrow_model(&text(matrix), dtype));
        assert_eq!(tied.graph().weight_bytes(), 512 * 32 * dtype.size());
        assert_eq!(apart.graph().weight_bytes(), 2 * 512 * 32 * dtype.size());
        assert!(run(&tied, &ids).is_ok());
        let error = run(&tied, &[("ids", Tensor::vector([512i64]))]).unwrap_err();
        assert!(error.to_string().contains("index 512 is out of range"));
    }
}
