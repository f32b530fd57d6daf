//! The ops that a random graph grows by. All are continuous, so rounding cannot flip a result.

use super::builder::Attribute::{Float, Int, Ints};
use super::builder::{Attribute, Builder, Value, fits};

/// Adds nodes that read a value, unless its shape does not suit.
type AddNodes = fn(&mut Builder, &Value) -> Option<Value>;

type Attributes = Vec<(&'static str, Attribute)>;

const STEPS: &[AddNodes] = &[
    unary, binary, binary, choose, transpose, reshape, unsqueeze, slice, gather, concat, pad,
    expand, reduce, normalize, product, product, attention, convolve, pool,
];

pub(super) fn add_any(b: &mut Builder) {
    loop {
        let back = b.pick(&[0, 0, 0, 0, 1, 2]);
        let x = b.values[(b.values.len() - 1).saturating_sub(back)].clone();
        if let Some(value) = b.pick(STEPS)(b, &x).filter(|value| fits(&value.shape)) {
            return b.values.push(value);
        }
    }
}

/// One of the value's axes, and the same as it is written: from either end.
fn axis(b: &mut Builder, x: &Value) -> Option<(usize, i64)> {
    let rank = Some(x.shape.len()).filter(|&rank| rank > 0)?;
    let axis = b.below(rank);
    Some((axis, axis as i64 - b.pick(&[0, rank as i64])))
}

fn resized(x: &Value, axis: usize, size: usize) -> Vec<usize> {
    let mut shape = x.shape.clone();
    shape[axis] = size;
    shape
}

/// A shape that broadcasts with the value's, and that of their result.
fn partner(b: &mut Builder, x: &Value) -> Option<(Vec<usize>, Vec<usize>)> {
    let (mut own, mut result) = (Vec::new(), x.shape.clone());
    for size in result.iter_mut().skip(b.below(x.shape.len() + 1)) {
        own.push(if *size == 1 { b.size() } else { b.pick(&[*size, *size, 1]) });
        *size = if *size == 1 { own[own.len() - 1] } else { *size };
    }
    fits(&result).then_some((own, result))
}

/// A constant, a new input, or an earlier value of this shape.
fn operand(b: &mut Builder, shape: &[usize]) -> String {
    match (b.below(3), b.values.iter().find(|value| value.shape == shape)) {
        (0, Some(earlier)) => earlier.name.clone(),
        (1, _) => b.input(shape),
        _ => b.weights(shape, 1.0),
    }
}

fn unary(b: &mut Builder, x: &Value) -> Option<Value> {
    let op = b.pick(&["Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Erf", "HardSwish", "Identity"]);
    Some(Value { name: b.node(op, &[&x.name], vec![]), ..x.clone() })
}

fn binary(b: &mut Builder, x: &Value) -> Option<Value> {
    let (own, shape) = partner(b, x)?;
    let (op, other) = (b.pick(&["Add", "Add", "Sub", "Mul", "Max"]), operand(b, &own));
    let inputs = b.pick(&[[&*x.name, &other], [&other, &x.name]]);
    Some(Value { name: b.node(op, &inputs, vec![]), shape })
}

fn choose(b: &mut Builder, x: &Value) -> Option<Value> {
    let (own, shape) = partner(b, x)?;
    let (mask, other) = (b.mask(&own), operand(b, &[]));
    Some(Value { name: b.node("Where", &[&mask, &x.name, &other], vec![]), shape })
}

fn transpose(b: &mut Builder, x: &Value) -> Option<Value> {
    axis(b, x)?;
    let mut perm: Vec<i64> = (0..x.shape.len() as i64).collect();
    (1..perm.len()).for_each(|at| perm.swap(at, b.below(at + 1)));
    let shape = perm.iter().map(|&axis| x.shape[axis as usize]).collect();
    Some(Value { name: b.node("Transpose", &[&x.name], vec![("perm", Ints(perm))]), shape })
}

/// Joins two axes, by arithmetic on the shape as exporters write it.
fn reshape(b: &mut Builder, x: &Value) -> Option<Value> {
    let (at, _) = axis(b, x).filter(|(at, _)| at + 1 < x.shape.len())?;
    let bounds = [0, at, at + 1, at + 2, x.shape.len()].map(|bound| bound as i64);
    let [before, first, second, after] = [0, 1, 2, 3].map(|k| {
        b.node("Shape", &[&x.name], vec![("start", Int(bounds[k])), ("end", Int(bounds[k + 1]))])
    });
    let infers = !x.shape.contains(&0) && b.below(2) == 0;
    let joined = if infers { b.ints([-1]) } else { b.node("Mul", &[&first, &second], vec![]) };
    let target = b.node("Concat", &[&before, &joined, &after], vec![("axis", Int(0))]);
    let shape = [&x.shape[..at], &[x.shape[at] * x.shape[at + 1]], &x.shape[at + 2..]].concat();
    Some(Value {
        name: b.node("Reshape", &[&x.name, &target], vec![("allowzero", Int((!infers).into()))]),
        shape,
    })
}

fn unsqueeze(b: &mut Builder, x: &Value) -> Option<Value> {
    let (at, mut shape) = (b.below(x.shape.len() + 1), x.shape.clone());
    let (axes, squeezes) = (b.ints([at]), shape.get(at) == Some(&1));
    shape.splice(at..at + usize::from(squeezes), (!squeezes).then_some(1));
    Some(Value {
        name: b.node(if squeezes { "Squeeze" } else { "Unsqueeze" }, &[&x.name, &axes], vec![]),
        shape,
    })
}

fn slice(b: &mut Builder, x: &Value) -> Option<Value> {
    let (at, written) = axis(b, x)?;
    let (size, step) = (x.shape[at], b.pick(&[1i64, 1, 2, -1, -3]));
    let start = b.below(size.max(1));
    let (end, span) =
        if step > 0 { (i64::MAX, size - start) } else { (i64::MIN, size.min(start + 1)) };
    let [starts, ends, axes, steps] =
        [start as i64, end, written, step].map(|value| b.ints([value]));
    let name = b.node("Slice", &[&x.name, &starts, &ends, &axes, &steps], vec![]);
    Some(Value { name, shape: resized(x, at, span.div_ceil(step.unsigned_abs() as usize)) })
}

fn gather(b: &mut Builder, x: &Value) -> Option<Value> {
    let (at, written) = axis(b, x).filter(|(at, _)| x.shape[*at] > 0)?;
    let (size, count) = (x.shape[at], b.size());
    let indices: Vec<i64> = (0..count).map(|_| b.below(2 * size) as i64 - size as i64).collect();
    let indices = b.ints(indices);
    Some(Value {
        name: b.node("Gather", &[&x.name, &indices], vec![("axis", Int(written))]),
        shape: resized(x, at, count),
    })
}

fn concat(b: &mut Builder, x: &Value) -> Option<Value> {
    let ((at, written), sizes) = (axis(b, x)?, [b.size(), 0]);
    let more = if b.below(2) == 0 { x.shape[at] } else { b.pick(&sizes) };
    let shape = Some(resized(x, at, x.shape[at] + more)).filter(|shape| fits(shape))?;
    let other = operand(b, &resized(x, at, more));
    Some(Value { name: b.node("Concat", &[&other, &x.name], vec![("axis", Int(written))]), shape })
}

fn pad(b: &mut Builder, x: &Value) -> Option<Value> {
    let ((at, written), widths) = (axis(b, x)?, [b.below(3), b.below(3)]);
    let (pads, axes) = (b.ints(widths), b.ints([written]));
    let shape = resized(x, at, x.shape[at] + widths[0] + widths[1]);
    Some(Value { name: b.node("Pad", &[&x.name, &pads, "", &axes], vec![]), shape })
}

fn expand(b: &mut Builder, x: &Value) -> Option<Value> {
    let (own, shape) = partner(b, x)?;
    let like = operand(b, &own);
    let target = b.node("Shape", &[&like], vec![]);
    Some(Value { name: b.node("Expand", &[&x.name, &target], vec![]), shape })
}

fn reduce(b: &mut Builder, x: &Value) -> Option<Value> {
    let ((at, written), keeps) = (axis(b, x)?, b.below(2));
    // Only a sum of nothing is finite.
    let op = if x.shape[at] == 0 {
        "ReduceSum"
    } else {
        b.pick(&["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
    };
    let (axes, shape) =
        (b.ints([written]), [&x.shape[..at], &[1][..keeps], &x.shape[at + 1..]].concat());
    Some(Value {
        name: b.node(op, &[&x.name, &axes], vec![("keepdims", Int(keeps as i64))]),
        shape,
    })
}

fn normalize(b: &mut Builder, x: &Value) -> Option<Value> {
    let (at, written) = axis(b, x)?;
    let name = if x.shape.contains(&0) || b.below(2) == 0 {
        b.node("Softmax", &[&x.name], vec![("axis", Int(written))])
    } else {
        let [gain, bias] = [(); 2].map(|()| b.weights(&x.shape[at..], 1.0));
        b.node(
            "LayerNormalization",
            &[&x.name, &gain, &bias],
            vec![("axis", Int(written)), ("epsilon", Float(0.1))],
        )
    };
    Some(Value { name, ..x.clone() })
}

fn product(b: &mut Builder, x: &Value) -> Option<Value> {
    let ((&inner, leading), columns) = (x.shape.split_last()?, b.size());
    let batch = if b.below(3) == 0 { &leading[..leading.len().saturating_sub(1)] } else { &[] };
    let own = Some([batch, &[inner, columns]].concat()).filter(|shape| fits(shape))?;
    let other = if b.below(3) == 0 {
        b.input(&own)
    } else {
        b.weights(&own, (inner.max(1) as f32).powf(-0.5))
    };
    let name = if x.shape.len() == 2 && b.below(2) == 0 {
        let bias = operand(b, &[columns]);
        b.node("Gemm", &[&x.name, &other, &bias], vec![("alpha", Float(0.5)), ("beta", Float(2.0))])
    } else {
        b.node("MatMul", &[&x.name, &other], vec![])
    };
    Some(Value { name, shape: [leading, &[columns]].concat() })
}

fn attention(b: &mut Builder, x: &Value) -> Option<Value> {
    let &[batch, heads, length, _] = &x.shape[..] else { return None };
    fits(&[batch, heads, length, length]).then_some(())?;
    let (queries, keys) = (b.node("Tanh", &[&x.name], vec![]), operand(b, &x.shape));
    let keys = b.node("Transpose", &[&keys], vec![("perm", Ints(vec![0, 1, 3, 2]))]);
    let scores = b.node("MatMul", &[&queries, &keys], vec![]);
    let (scale, bias) = (b.weights(&[], 0.3), operand(b, &[batch, 1, 1, length]));
    let scores = b.node("Mul", &[&scores, &scale], vec![]);
    let scores = b.node("Add", &[&scores, &bias], vec![]);
    let weights = b.node("Softmax", &[&scores], vec![]);
    Some(Value { name: b.node("MatMul", &[&weights, &x.name], vec![]), ..x.clone() })
}

/// A window's size, its attributes, and the sizes of its result.
fn window(b: &mut Builder, x: &Value) -> Option<(usize, Attributes, Vec<usize>)> {
    let sizes = x
        .shape
        .get(2..)
        .filter(|sizes| matches!(sizes.len(), 1 | 2) && !x.shape[1..].contains(&0))?;
    let (kernel, stride) = (b.pick(&[1, 2, 3, 3, 5]), b.pick(&[1, 1, 2]));
    let pad = b.pick(&[0, kernel / 2, kernel / 2]);
    let result = sizes.iter().map(|size| Some((size + 2 * pad).checked_sub(kernel)? / stride + 1));
    let each = |value: usize, times: usize| Ints(vec![value as i64; times * sizes.len()]);
    let attributes = vec![
        ("kernel_shape", each(kernel, 1)),
        ("strides", each(stride, 1)),
        ("pads", each(pad, 2)),
    ];
    Some((kernel, attributes, result.collect::<Option<_>>()?))
}

fn convolve(b: &mut Builder, x: &Value) -> Option<Value> {
    let (kernel, mut attributes, sizes) = window(b, x)?;
    let groups = b.pick(&[1, 1, x.shape[1]]);
    let filters = if groups == 1 { b.size().max(1) } else { groups };
    let own = [vec![filters, x.shape[1] / groups], vec![kernel; sizes.len()]].concat();
    fits(&own).then_some(())?;
    let (weights, bias) =
        (b.weights(&own, 1.0 / (own[1] as f32).sqrt() / kernel as f32), b.weights(&[filters], 1.0));
    attributes.push(("group", Int(groups as i64)));
    let shape = [vec![x.shape[0], filters], sizes].concat();
    Some(Value { name: b.node("Conv", &[&x.name, &weights, &bias], attributes), shape })
}

fn pool(b: &mut Builder, x: &Value) -> Option<Value> {
    let ((_, attributes, sizes), op) = (window(b, x)?, b.pick(&["MaxPool", "AveragePool"]));
    Some(Value {
        name: b.node(op, &[&x.name], attributes),
        shape: [&x.shape[..2], &sizes].concat(),
    })
}
