//! Which graphs are proved to keep the rows of a batch apart.

use inferry_ir::ValueType;
use inferry_ops::Site;
use inferry_runtime::{Engine, Executable};
use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{graph, noise, prepare, run};

const ROWS: usize = 3;

/// The first output for the rows in `range` of seeded inputs.
fn output_of(model: &Executable, range: std::ops::Range<usize>) -> Vec<f32> {
    let inputs = model.inputs().iter().enumerate().map(|(seed, port)| {
        let ValueType::Tensor { shape: Some(dims), .. } = &port.value_type else { panic!() };
        let mut shape: Vec<usize> = dims.iter().map(|dim| dim.size().unwrap_or(ROWS)).collect();
        let whole = noise(&shape, seed + 1);
        shape[0] = range.len();
        (port.name.as_str(), whole.part(range.start * whole.len() / ROWS, shape).unwrap())
    });
    let outputs = run(model, &inputs.collect::<Vec<(&str, Tensor)>>()).unwrap();
    let output = outputs[0].tensor().unwrap().cast(DType::F32, &Memory::default()).unwrap();
    output.as_slice().unwrap().to_vec()
}

#[test]
fn rows_that_are_proved_independent_equal_those_run_alone() {
    for text in [
        "x: n 8; w: const 8 4; b: const 4; p = MatMul x w; q = Add p b; y = Softmax q",
        "x: n 4; z: m 4; p = Mul x z; y = ReduceSum p [1]",
        "x: n 3 6 6; w: const 8 3 3 3; c = Conv x w; r = Relu c; g = GlobalAveragePool r; y = Flatten g",
        "x: n t 4; s = Shape x; b = Slice s [0] [1]; to = Concat b [-1] axis=0; y = Reshape x to",
        "x: n t 4; k = Transpose x perm=[0,2,1]; y = MatMul x k",
        "x: n 5; i = ArgMax x axis=1; table: const 5 2; y = Gather table i",
        // Static quantisation, as a convolution and a dense layer between QuantizeLinear and its inverse.
        "x: n 3 6 6; zero = Cast 0 to=int8; k: const 8 3 3 3; k = QuantizeLinear k 0.01 zero;
         k = DequantizeLinear k 0.01 zero; w: const 8 4; w = QuantizeLinear w 0.01 zero;
         w = DequantizeLinear w 0.01 zero; q = QuantizeLinear x 0.01 zero; d = DequantizeLinear q 0.01 zero;
         c = Conv d k; r = Relu c; q = QuantizeLinear r 0.05 zero; d = DequantizeLinear q 0.05 zero;
         g = GlobalAveragePool d; f = Flatten g; q = QuantizeLinear f 0.05 zero;
         d = DequantizeLinear q 0.05 zero; y = MatMul d w",
        "x: n 1 4; s = Shape x; token: const 1 1 4; e = Expand token s; y = Concat e x axis=1",
    ] {
        let model = prepare(text);
        assert!(model.has_independent_rows(), "{text}");
        let alone: Vec<f32> = (0..ROWS).flat_map(|row| output_of(&model, row..row + 1)).collect();
        let together = output_of(&model, 0..ROWS);
        assert_eq!(together.len(), alone.len(), "{text}");
        assert!(together.iter().zip(alone).all(|(a, b)| (a - b).abs() < 1e-5), "{text}");
    }
}

#[test]
fn graphs_that_mix_rows_are_not_proved() {
    for text in [
        "x: n 4; y = Softmax x axis=0",
        "x: n 4; y = Softmax x axis=-2",
        "x: n; y = Softmax x",
        "x: n 4; m = ReduceMean x; y = Sub x m",
        "x: n 4; m = ReduceMean x [0]; y = Sub x m",
        "x: n 4; k = Transpose x; y = MatMul x k",
        "x: n 4; s = ReduceSum x [1] keepdims=0; c = ReduceMax x [1]; y = Add s c",
        "x: n 4; s = Shape x; b = Gather s 0; f = Cast b to=float32; y = Div x f",
        "x: n 4; t = Transpose x; y = Reshape t [-1,4]",
        "x: n 4; y = Reshape x [-1,2]",
        "x: n 4; y = Slice x [-1] [-1000000] [0] [-1]",
        "x: n 4; y = CumSum x 0",
        "x: n 4; y = Concat x x axis=0",
        "x: n n; y = Relu x",
        "x: 1 4; y = Relu x",
        "x: n 4; r = RandomUniform shape=[4]; y = Add x r",
        "x: n 4; q,s,z = DynamicQuantizeLinear x; y = Cast q to=float32",
        "x: n 1 4 4; p,i = MaxPool x kernel_shape=[2,2]; y = Identity i",
    ] {
        assert!(!prepare(text).has_independent_rows(), "{text}");
    }
}

#[test]
fn an_op_of_the_user_s_keeps_rows_apart_if_it_says_so() {
    for declares in [false, true] {
        let mut engine = Engine::default();
        let op = engine
            .registry
            .to_mut()
            .add("Own(x, table) -> (y)", Site::like_input, |call| call.take(0));
        if declares {
            op.row_wise(&["x"]);
        }
        let proves = |text| engine.prepare(graph(text)).unwrap().has_independent_rows();
        assert_eq!(proves("x: n 4; table: const 3; own = Own x table; y = Relu own"), declares);
        assert!(!proves("x: n 4; y = Own x x"), "each row would read the whole batch");
    }
}
