//! Runs one node, and holds its shape rule to what the run gave.

use inferry_ir::{Attr, Dim, Fact, Node, Value, ValueId, ValueType};
use inferry_ops::{BoundOp, Context, Error, Outputs, Registry};
use inferry_tensor::{Element, Memory, Tensor};

pub(crate) fn tensor<T: Element>(shape: &[usize], elements: impl IntoIterator<Item = T>) -> Tensor {
    Tensor::from_vec(shape, elements.into_iter().collect()).unwrap()
}

pub(crate) fn ints(elements: &[i64]) -> Tensor {
    Tensor::vector(elements)
}

/// The int64 tensor 0, 1, 2 and so on.
pub(crate) fn iota(shape: &[usize]) -> Tensor {
    tensor(shape, 0..shape.iter().product::<usize>() as i64)
}

/// Seeded floats between -1 and 1.
pub(crate) fn noise(shape: &[usize], seed: u64) -> Tensor {
    let mut state = seed;
    let next = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    tensor(shape, std::iter::repeat_with(next).take(shape.iter().product()))
}

#[track_caller]
pub(crate) fn assert_close(got: &Tensor, want: &Tensor) {
    assert_eq!(got.shape(), want.shape());
    for (a, b) in got.as_slice::<f32>().unwrap().iter().zip(want.as_slice::<f32>().unwrap()) {
        let close = a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 1e-5 * (1.0 + b.abs());
        assert!(close, "{a} is not {b}, in {got} against {want}");
    }
}

/// Starts a case with one output: `op("Flatten").attr("axis", 0).input(x).run()`.
pub(crate) fn op(name: &str) -> Case {
    Case { node: Node::new(name, [None; 0], [ValueId::from_index(0)]), inputs: Vec::new() }
}

pub(crate) struct Case {
    node: Node,
    inputs: Vec<Option<Value>>,
}

impl Case {
    pub(crate) fn attr(mut self, name: &str, value: impl Into<Attr>) -> Case {
        self.node.attrs.set(name, value);
        self
    }

    pub(crate) fn input(mut self, value: impl Into<Value>) -> Case {
        self.inputs.push(Some(value.into()));
        self
    }

    pub(crate) fn omit(mut self) -> Case {
        self.inputs.push(None);
        self
    }

    pub(crate) fn outputs(mut self, count: usize) -> Case {
        self.node.outputs = vec![Some(ValueId::from_index(0)); count];
        self
    }

    #[track_caller]
    pub(crate) fn run(self) -> Tensor {
        self.run_all().swap_remove(0)
    }

    #[track_caller]
    pub(crate) fn run_all(self) -> Vec<Tensor> {
        self.try_run().unwrap().iter().map(|value| value.tensor().unwrap().clone()).collect()
    }

    /// The message with which the op refuses.
    #[track_caller]
    pub(crate) fn error(self) -> String {
        self.try_run().unwrap_err().to_string()
    }

    /// The outputs, if the op may allocate only this many bytes.
    pub(crate) fn run_within(mut self, bytes: usize) -> Result<Outputs, Error> {
        let context = Context { memory: Memory::new(bytes), ..Context::default() };
        self.bind(&self.inputs)?.eval(&context, &mut self.inputs)
    }

    /// What the shape rule says of the first output, given only these facts of the inputs.
    pub(crate) fn infer(self, inputs: &[Fact]) -> Fact {
        let inputs: Vec<_> = inputs.iter().map(Some).collect();
        self.bind(&inputs).unwrap().infer(&inputs).swap_remove(0)
    }

    #[track_caller]
    pub(crate) fn try_run(self) -> Result<Vec<Value>, Error> {
        let op = self.bind(&self.inputs)?;
        let outputs = op.eval(&Context::default(), &mut self.inputs.clone());
        let knowledge: [fn(&Value) -> Fact; 4] = [
            |value| Fact::constant(value.clone()),
            |value| ValueType::of(value).into(),
            |value| {
                Fact::partial(
                    None,
                    value.as_tensor().map(|t| t.shape().iter().map(|_| Dim::unknown()).collect()),
                )
            },
            |_| Fact::default(),
        ];
        for know in knowledge {
            let facts: Vec<_> = self.inputs.iter().map(|input| input.as_ref().map(know)).collect();
            let inferred = op.infer(&facts.iter().map(Option::as_ref).collect::<Vec<_>>());
            for (fact, value) in inferred.iter().zip(outputs.as_deref().unwrap_or_default()) {
                assert!(fact.value_type().admits(value), "inferred {fact}, computed {value}");
                assert!(
                    fact.value().is_none_or(|known| known == value),
                    "inferred {fact:?}, computed {value}"
                );
            }
        }
        Ok(outputs?.into_iter().collect())
    }

    fn bind<T>(&self, inputs: &[Option<T>]) -> Result<BoundOp, Error> {
        let inputs =
            inputs.iter().map(|input| input.as_ref().map(|_| ValueId::from_index(0))).collect();
        Registry::builtin().bind(&Node { inputs, ..self.node.clone() })
    }
}
