use inferry_ir::{Dim, Fact, Node, Value, ValueId};
use inferry_ops::{Context, Registry};
use inferry_tensor::{DType, Element, Memory, Tensor};

use crate::support::{assert_close, ints, iota, noise, op, tensor};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

/// What ONNX Runtime gives for [-2.5, -0.25, 0.75, 1.5], with the default attributes.
#[expect(clippy::approx_constant, reason = "these are recorded outputs")]
const FUNCTIONS: &[(&str, [f32; 4])] = &[
    ("Abs", [2.5, 0.25, 0.75, 1.5]),
    ("Neg", [2.5, 0.25, -0.75, -1.5]),
    ("Sign", [-1.0, -1.0, 1.0, 1.0]),
    ("Ceil", [-2.0, -0.0, 1.0, 2.0]),
    ("Floor", [-3.0, -1.0, 0.0, 1.0]),
    ("Round", [-2.0, -0.0, 1.0, 2.0]),
    ("Sqrt", [NAN, NAN, 0.866025, 1.22474]),
    ("Reciprocal", [-0.4, -4.0, 1.33333, 0.666667]),
    ("Exp", [0.082085, 0.778801, 2.117, 4.48169]),
    ("Log", [NAN, NAN, -0.287682, 0.405465]),
    ("Sin", [-0.598472, -0.247404, 0.681639, 0.997495]),
    ("Cos", [-0.801144, 0.968912, 0.731689, 0.0707372]),
    ("Tan", [0.747022, -0.255342, 0.931596, 14.1014]),
    ("Asin", [NAN, -0.25268, 0.848062, NAN]),
    ("Acos", [NAN, 1.82348, 0.722734, NAN]),
    ("Atan", [-1.19029, -0.244979, 0.643501, 0.982794]),
    ("Sinh", [-6.0502, -0.252612, 0.822317, 2.12928]),
    ("Cosh", [6.13229, 1.03141, 1.29468, 2.35241]),
    ("Tanh", [-0.986614, -0.244919, 0.635149, 0.905148]),
    ("Asinh", [-1.64723, -0.247466, 0.693147, 1.19476]),
    ("Acosh", [NAN, NAN, NAN, 0.962424]),
    ("Atanh", [NAN, -0.255413, 0.972955, NAN]),
    ("Erf", [-0.999593, -0.276326, 0.711156, 0.966105]),
    ("Relu", [0.0, 0.0, 0.75, 1.5]),
    ("Gelu", [-0.0155241, -0.100323, 0.580029, 1.39979]),
    ("Sigmoid", [0.0758582, 0.437824, 0.679179, 0.817574]),
    ("LeakyRelu", [-0.025, -0.0025, 0.75, 1.5]),
    ("Elu", [-0.917915, -0.221199, 0.75, 1.5]),
    ("Selu", [-1.61379, -0.38889, 0.788026, 1.57605]),
    ("Celu", [-0.917915, -0.221199, 0.75, 1.5]),
    ("HardSigmoid", [0.0, 0.45, 0.65, 0.8]),
    ("HardSwish", [-0.208333, -0.114583, 0.46875, 1.125]),
    ("Swish", [-0.189645, -0.109456, 0.509384, 1.22636]),
    ("Softplus", [0.0788897, 0.575939, 1.13687, 1.70141]),
    ("Softsign", [-0.714286, -0.2, 0.428571, 0.6]),
    ("Mish", [-0.196816, -0.129927, 0.610018, 1.40338]),
    ("ThresholdedRelu", [0.0, 0.0, 0.0, 1.5]),
    ("Shrink", [-2.5, 0.0, 0.75, 1.5]),
];

fn cast(tensor: &Tensor, to: DType) -> Tensor {
    tensor.cast(to, &Memory::default()).unwrap()
}

#[track_caller]
fn check<T: Element, O: Element, const N: usize>(name: &str, a: [T; N], b: [T; N], want: [O; N]) {
    assert_eq!(
        op(name).input(Tensor::vector(a)).input(Tensor::vector(b)).run(),
        Tensor::vector(want),
        "{name}"
    );
}

#[test]
fn functions_match_onnx_runtime_in_each_float_type() {
    let x = Tensor::vector([-2.5f32, -0.25, 0.75, 1.5]);
    for &(name, want) in FUNCTIONS {
        for dtype in [DType::F32, DType::F64] {
            assert_close(
                &cast(&op(name).input(cast(&x, dtype)).run(), DType::F32),
                &Tensor::vector(want),
            );
        }
        let half = op(name).input(cast(&x, DType::F16)).run();
        assert_eq!(half.dtype(), DType::F16);
        let rounded = cast(&cast(&Tensor::vector(want), DType::F16), DType::F32);
        assert_close(&cast(&half, DType::F32), &rounded);
    }
}

#[test]
fn functions_read_their_attributes() {
    let x = || Tensor::vector([-1.0f32, 1.0]);
    let selu = op("Selu").attr("alpha", 2.0f32).attr("gamma", 3.0f32).input(x());
    assert_close(&selu.run(), &Tensor::vector([6.0 * (-1.0f32).exp_m1(), 3.0]));
    for dtype in [DType::F32, DType::F64] {
        let gelu = op("Gelu").attr("approximate", "tanh").input(cast(&x(), dtype)).run();
        assert_close(&cast(&gelu, DType::F32), &Tensor::vector([-0.158808f32, 0.841192]));
    }
    assert!(op("Gelu").attr("approximate", "fast").input(x()).error().contains("tanh"));
    assert_close(
        &op("Softplus").input(Tensor::vector([-INF, 200.0])).run(),
        &Tensor::vector([0.0f32, 200.0]),
    );
}

#[test]
fn integers_keep_every_bit_and_wrap() {
    assert_eq!(op("Abs").input(ints(&[i64::MIN + 1, i64::MIN])).run(), ints(&[i64::MAX, i64::MIN]));
    assert_eq!(op("Sign").input(Tensor::vector([0, u64::MAX])).run(), Tensor::vector([0, 1u64]));
    check("Add", [200u8, 1], [100, 2], [44u8, 3]);
    check("Sub", [0, u64::MAX], [1, 1], [u64::MAX, u64::MAX - 1]);
    check("Mul", [i32::MAX, -3], [2, 4], [-2, -12]);
    check("Div", [-11, i64::MIN], [3, -1], [-3, i64::MIN]);
    check("Div", [-128i8, 7], [-1, -2], [-128i8, -3]);
    check("Max", [u64::MAX, 0], [1, 1], [u64::MAX, 1]);
    check("Pow", [3i64, 2, -1, 5, -1], [39, -1, -3, 0, 1 << 40], [3i64.pow(39), 0, -1, 1, 1]);
    check("Less", [i64::MAX - 1, 2], [i64::MAX, 2], [true, false]);
    check("GreaterOrEqual", [u64::MAX, 0], [1, 1], [true, false]);
}

#[test]
fn bad_operands_are_refused() {
    for name in ["Div", "Mod"] {
        assert!(op(name).input(ints(&[1, 2])).input(ints(&[1, 0])).error().contains("by zero"));
    }
    assert!(op("Pow").input(ints(&[0])).input(ints(&[-1])).error().contains("by zero"));
    assert!(op("Add").input(iota(&[2])).input(iota(&[3])).error().contains("do not broadcast"));
    assert!(op("Add").input(iota(&[2])).input(noise(&[2], 1)).error().contains("one type"));
    assert!(op("Sqrt").input(iota(&[2])).error().contains("found int64"));
    assert!(op("PRelu").input(noise(&[2], 1)).input(noise(&[2, 2], 1)).error().contains("slope"));
    assert!(op("Clip").input(iota(&[2])).input(iota(&[2])).error().contains("one element"));
    assert!(op("Max").error().contains("missing"));
}

#[test]
fn mod_takes_the_sign_that_fmod_selects() {
    check("Mod", [-4, 7, 5, -6], [3, -3, 8, 3], [2, -2, 5, 0]);
    check("Mod", [-4.5f32, 0.0, -1.0, 1.0], [2.0, -2.0, INF, INF], [1.5, -0.0, INF, 1.0]);
    assert_eq!(
        op("Mod").attr("fmod", 1).input(ints(&[-4, 7])).input(ints(&[3, -3])).run(),
        ints(&[-1, 1])
    );
}

#[test]
fn operands_broadcast() {
    let (column, row) = (tensor(&[2, 1], [1.0f32, NAN]), Tensor::vector([0.0f32, 5.0]));
    let three = |name| {
        op(name).input(column.clone()).input(row.clone()).input(Tensor::scalar(3.0f32)).run()
    };
    assert_close(&three("Max"), &tensor(&[2, 2], [3.0, 5.0, NAN, NAN]));
    assert_close(&three("Min"), &tensor(&[2, 2], [0.0, 1.0, NAN, NAN]));
    assert_close(&three("Mean"), &tensor(&[2, 2], [4.0 / 3.0, 3.0, NAN, NAN]));
    assert_eq!(op("Add").input(iota(&[0, 1])).input(iota(&[3])).run(), iota(&[0, 3]));
    for (exponent, want) in [(2i64, 25.0f32), (3, 125.0), (-1, 0.2)] {
        let power = op("Pow").input(Tensor::scalar(5.0f32)).input(tensor(&[1, 1], [exponent]));
        assert_close(&power.run(), &tensor(&[1, 1], [want]));
    }
    check("PRelu", [-2.0f32, 2.0], [0.5, 0.5], [-1.0f32, 2.0]);
}

#[test]
fn an_unshared_operand_is_written_over() {
    let context = Context::default();
    let id = ValueId::from_index(0);
    let subtract = Registry::builtin().bind(&Node::new("Sub", [id, id], [id])).unwrap();
    for (position, want) in [(0, 2.0f32), (1, -2.0)] {
        let own = context.memory.build([64], |out| out.fill(3.0f32)).unwrap();
        let address = own.as_bytes().unwrap().as_ptr();
        let mut inputs = [own, Tensor::scalar(1.0f32)].map(|input| Some(Value::from(input)));
        inputs.swap(0, position);
        let outputs = subtract.eval(&context, &mut inputs).unwrap();
        let result = outputs[0].tensor().unwrap();
        assert_eq!(*result, Tensor::vector([want; 64]));
        assert_eq!(result.as_bytes().unwrap().as_ptr(), address);
    }
}

#[test]
fn logic_works_on_booleans_bits_and_strings() {
    let (a, b) = ([false, true, true], [true, true, false]);
    check("And", a, b, [false, true, false]);
    check("Or", a, b, [true; 3]);
    check("Xor", a, b, [true, false, true]);
    check("Equal", a, b, [false, true, false]);
    check("Equal", [NAN, 0.0], [NAN, -0.0], [false, true]);
    check("BitwiseXor", [u64::MAX], [1], [u64::MAX - 1]);
    assert_eq!(op("Not").input(Tensor::vector(a)).run(), Tensor::vector([true, false, false]));
    assert_eq!(op("BitwiseNot").input(Tensor::vector([1u8])).run(), Tensor::vector([254u8]));
    let words =
        op("Equal").input(Tensor::from_strings(["a", "ab"])).input(Tensor::scalar_string("ab"));
    assert_eq!(words.run(), Tensor::vector([false, true]));
    let padding =
        op("Equal").input(Tensor::scalar_string("")).input(Tensor::from_strings(["", "a", ""]));
    assert_eq!(padding.run(), Tensor::vector([true, false, true]));
    let edges = || Tensor::vector([NAN, INF, -INF]);
    assert_eq!(op("IsNaN").input(edges()).run(), Tensor::vector([true, false, false]));
    assert_eq!(
        op("IsInf").attr("detect_positive", 0).input(edges()).run(),
        Tensor::vector([false, false, true])
    );
}

#[test]
fn shifts_out_of_range_leave_the_sign() {
    let shift = |direction: &str, x, counts| {
        op("BitShift").attr("direction", direction).input(x).input(counts).run()
    };
    let counts = || Tensor::vector([1i8, 8, -1, 100]);
    assert_eq!(
        shift("RIGHT", Tensor::scalar(-100i8), counts()),
        Tensor::vector([-50i8, -1, -1, -1])
    );
    assert_eq!(shift("LEFT", Tensor::scalar(100i8), counts()), Tensor::vector([-56i8, 0, 0, 0]));
    assert_eq!(
        shift("RIGHT", Tensor::scalar(u64::MAX), Tensor::vector([63u64, 64])),
        Tensor::vector([1u64, 0])
    );
}

#[test]
fn where_and_clip_choose_elements() {
    let select = |x, y| op("Where").input(tensor(&[2, 1], [true, false])).input(x).input(y).run();
    for dtype in [DType::U8, DType::F16, DType::F32, DType::I64, DType::Complex128] {
        let chosen = select(cast(&ints(&[1, 2]), dtype), cast(&ints(&[9]), dtype));
        assert_eq!(chosen, cast(&tensor(&[2, 2], [1, 2, 9, 9]), dtype));
    }
    let words = select(Tensor::from_strings(["a", "bc"]), Tensor::scalar_string(""));
    assert_eq!(words, Tensor::from_strings(["a", "bc", "", ""]).reshape([2, 2]).unwrap());
    let capped =
        op("Clip").input(Tensor::vector([NAN, -7.0, 7.0])).omit().input(Tensor::scalar(6.0f32));
    assert_close(&capped.run(), &Tensor::vector([NAN, -7.0, 6.0]));
    assert_eq!(
        op("Clip").input(ints(&[-5, i64::MAX])).input(ints(&[0])).run(),
        ints(&[0, i64::MAX])
    );
    assert_eq!(
        op("Clip").input(ints(&[0, 9])).input(ints(&[5])).input(ints(&[2])).run(),
        ints(&[2, 2])
    );
}

#[test]
fn cast_saturates_and_handles_text() {
    let to = |dtype: DType, input| op("Cast").attr("to", dtype).input(input);
    let large = || to(DType::F8E5M2, Tensor::scalar(1e6f32));
    assert_eq!(cast(&large().run(), DType::F32), Tensor::scalar(57344.0f32));
    assert_eq!(cast(&large().attr("saturate", 0).run(), DType::F32), Tensor::scalar(INF));
    let (numbers, text) =
        (Tensor::vector([0.1, 3.0, -INF, NAN]), Tensor::from_strings(["0.1", "3", "-INF", "NaN"]));
    assert_eq!(to(DType::String, numbers.clone()).run(), text);
    assert_close(&to(DType::F32, text).run(), &numbers);
    let whole = Tensor::from_strings(["18446744073709551615", "100.5", "1E2"]);
    assert_eq!(to(DType::U64, whole).run(), Tensor::vector([u64::MAX, 100, 100]));
    assert!(to(DType::F32, Tensor::from_strings(["ferry"])).error().contains("\"ferry\""));
    assert_eq!(
        op("CastLike").input(ints(&[0, 256])).input(Tensor::scalar(true)).run(),
        Tensor::vector([false, true])
    );
}

#[test]
fn shape_arithmetic_is_followed_symbolically() {
    let n = Dim::named("n");
    let vector = |elements: &[Dim]| {
        Fact::tensor(DType::I64, [Dim::of(elements.len())]).with_elements(Some(elements.to_vec()))
    };
    let (shape, number) =
        (vector(&[n.clone(), Dim::from(-1)]), |n: i64| Fact::constant(Tensor::scalar(n)));
    let with = |name, other| op(name).infer(&[shape.clone(), number(other)]);
    let open = with("Equal", -1);
    assert_eq!(open.tensor_value(), Some(&Tensor::vector([false, true])));
    let filled = op("Where").infer(&[open, number(1), shape.clone()]);
    assert_eq!(filled.elements().unwrap(), [n.clone(), Dim::from(1)]);
    assert_eq!(with("Max", 0).elements().unwrap(), [n.clone(), Dim::from(0)]);
    assert_eq!(op("Div").infer(&[with("Mul", 6), number(3)]), with("Mul", 2));
    let narrow = op("Cast").attr("to", DType::I32).infer(std::slice::from_ref(&shape));
    assert_eq!(narrow.elements(), shape.elements());

    // What depends on the run stays unknown.
    assert_eq!(with("Equal", 1).elements().unwrap()[0].value(), None);
    assert_ne!(with("Max", 1).elements().unwrap()[0], n);
    let maybe_negative = n - Dim::from(3);
    let halved = op("Div").infer(&[vector(std::slice::from_ref(&maybe_negative)), number(2)]);
    assert_ne!(halved.elements().unwrap()[0], maybe_negative.floor_div(2));
}
