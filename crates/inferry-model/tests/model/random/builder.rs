//! An ONNX graph under construction, with the shape of each value.

use inferry_proto::Message;
use inferry_proto::onnx::attribute_proto::AttributeType;
use inferry_proto::onnx::tensor_shape_proto::{Dimension, dimension};
use inferry_proto::onnx::*;
use inferry_tensor::{DType, Tensor};

use super::Case;

/// Around the widths of vectors and tiles. Small ones come often, so that shapes meet.
const SIZES: [usize; 16] = [0, 1, 1, 1, 2, 2, 3, 3, 3, 4, 5, 7, 8, 17, 33, 65];

const MOST_ELEMENTS: usize = 40_000;

/// A float32 value.
#[derive(Clone)]
pub(super) struct Value {
    pub(super) name: String,
    pub(super) shape: Vec<usize>,
}

pub(super) enum Attribute {
    Int(i64),
    Ints(Vec<i64>),
    Float(f32),
}

pub(super) struct Builder {
    state: u64,
    graph: GraphProto,
    inputs: Vec<(String, Tensor)>,
    /// What later steps may read.
    pub(super) values: Vec<Value>,
}

impl Builder {
    pub(super) fn new(seed: u64) -> Builder {
        let graph = GraphProto { name: Some("random".into()), ..GraphProto::default() };
        let state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut builder = Builder { state, graph, inputs: Vec::new(), values: Vec::new() };
        while builder.values.is_empty() {
            let shape: Vec<usize> = (0..1 + builder.below(4)).map(|_| builder.size()).collect();
            if fits(&shape) {
                let name = builder.input(&shape);
                builder.values.push(Value { name, shape });
            }
        }
        builder
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % bound
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub(super) fn size(&mut self) -> usize {
        self.pick(&SIZES)
    }

    fn noise(&mut self, shape: &[usize], scale: f32) -> Vec<f32> {
        (0..shape.iter().product())
            .map(|_| (self.below(2001) as f32 / 1000.0 - 1.0) * scale)
            .collect()
    }

    /// Each of its dimensions is declared as a number, by a name that its size decides, or not at all.
    pub(super) fn input(&mut self, shape: &[usize]) -> String {
        let name = format!("x{}", self.inputs.len());
        let declare = |&size: &usize| {
            let (fixed, named) = (
                dimension::Value::DimValue(size as i64),
                dimension::Value::DimParam(format!("n{size}")),
            );
            Dimension {
                value: self.pick(&[Some(fixed), Some(named.clone()), Some(named), None]),
                ..Dimension::default()
            }
        };
        let declared = TensorShapeProto { dim: shape.iter().map(declare).collect() };
        self.graph.input.push(float_info(&name, Some(declared)));
        let tensor = Tensor::from_vec(shape, self.noise(shape, 1.0)).unwrap();
        self.inputs.push((name.clone(), tensor));
        name
    }

    pub(super) fn weights(&mut self, shape: &[usize], scale: f32) -> String {
        let float_data = self.noise(shape, scale);
        self.constant(DType::F32, shape, TensorProto { float_data, ..TensorProto::default() })
    }

    pub(super) fn mask(&mut self, shape: &[usize]) -> String {
        let int32_data = (0..shape.iter().product()).map(|_| self.below(2) as i32).collect();
        self.constant(DType::Bool, shape, TensorProto { int32_data, ..TensorProto::default() })
    }

    pub(super) fn ints(&mut self, values: impl IntoIterator<Item = impl TryInto<i64>>) -> String {
        let int64_data: Vec<i64> = values.into_iter().flat_map(TryInto::try_into).collect();
        self.constant(
            DType::I64,
            &[int64_data.len()],
            TensorProto { int64_data, ..TensorProto::default() },
        )
    }

    fn constant(&mut self, dtype: DType, shape: &[usize], data: TensorProto) -> String {
        let (name, dims) = (
            format!("c{}", self.graph.initializer.len()),
            shape.iter().map(|&size| size as i64).collect(),
        );
        self.graph.initializer.push(TensorProto {
            name: Some(name.clone()),
            dims,
            data_type: Some(dtype.code()),
            ..data
        });
        name
    }

    pub(super) fn node(
        &mut self,
        op: &str,
        inputs: &[&str],
        attributes: Vec<(&str, Attribute)>,
    ) -> String {
        let attribute = attributes.into_iter().map(|(name, value)| {
            let mut proto = AttributeProto { name: Some(name.into()), ..AttributeProto::default() };
            match value {
                Attribute::Int(i) => {
                    (proto.r#type, proto.i) = (Some(AttributeType::Int.into()), Some(i))
                }
                Attribute::Ints(ints) => {
                    (proto.r#type, proto.ints) = (Some(AttributeType::Ints.into()), ints)
                }
                Attribute::Float(f) => {
                    (proto.r#type, proto.f) = (Some(AttributeType::Float.into()), Some(f))
                }
            }
            proto
        });
        let name = format!("v{}", self.graph.node.len());
        self.graph.node.push(NodeProto {
            op_type: op.into(),
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            attribute: attribute.collect(),
            ..NodeProto::default()
        });
        name
    }

    /// The outputs are the last value, and sometimes an earlier one that fusion must then keep.
    pub(super) fn finish(mut self) -> Case {
        let last = self.values.len() - 1;
        let other = self.below(3 * last);
        for value in [last, other].into_iter().take(if other < last { 2 } else { 1 }) {
            self.graph.output.push(float_info(&self.values[value].name, None));
        }
        let opset_import = vec![OperatorSetIdProto { version: Some(18), ..Default::default() }];
        let model = ModelProto {
            ir_version: Some(8),
            opset_import,
            graph: Some(self.graph),
            ..Default::default()
        };
        Case { model: model.encode_to_vec(), inputs: self.inputs }
    }
}

pub(super) fn fits(shape: &[usize]) -> bool {
    shape.len() <= 5 && shape.iter().map(|&size| size.max(1)).product::<usize>() <= MOST_ELEMENTS
}

fn float_info(name: &str, shape: Option<TensorShapeProto>) -> ValueInfoProto {
    let tensor = type_proto::Value::TensorType(type_proto::Tensor {
        elem_type: Some(DType::F32.code()),
        shape,
    });
    let r#type = Some(TypeProto { value: Some(tensor), ..TypeProto::default() });
    ValueInfoProto { name: Some(name.into()), r#type, ..ValueInfoProto::default() }
}
