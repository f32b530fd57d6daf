//! Chain: several float32 elementwise ops in one pass over memory.

use inferry_ir::{Graph, Node, ValueId};
use inferry_kernels::chain::{Chain, ChainInput, Instruction, MAX_STEPS};
use inferry_kernels::{Activation, Binary, Unary};
use inferry_tensor::{DType, Shape, Tensor};
use smallvec::SmallVec;

use super::{symbolic, unary};
use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // Each step has a name, two `arguments` and two `parameters`, of which it may need fewer.
    // Arguments number the inputs and then the steps. The last step gives the output.
    ops.add_prepared(
        "Chain(inputs...) -> (output) {steps: strings, arguments: ints, parameters: floats}",
        Prepared::new,
    )
    .sliced_by(crate::slicing::broadcast);
}

/// A node as a step of the Chain op, which gives the same bits as the node does.
#[derive(Clone, Debug)]
pub struct ChainLink {
    name: String,
    parameters: [f32; 2],
    arguments: [ValueId; 2],
    result: ValueId,
}

impl ChainLink {
    /// The most links in a chain.
    pub const MOST: usize = MAX_STEPS;

    /// The link for a node of `graph`, if it has one. The node must fit its op's signature.
    ///
    /// A chain broadcasts both ways, so it does not refuse a PRelu's slope that is too large.
    pub fn of(node: &Node, graph: &Graph, registry: &Registry) -> Option<ChainLink> {
        if !node.reads().all(|id| graph[id].fact.dtype() == Some(DType::F32)) {
            return None;
        }
        let (x, attrs) = (node.input(0)?, registry.get(&node.op).ok()?.attributes(node));
        let constant = |id: ValueId| graph[id].fact.tensor_value();
        let link = |name: &str, parameters, other| {
            step(name, parameters, [0, 0])?;
            let (name, result) = (name.into(), node.output(0)?);
            Some(ChainLink { name, parameters, arguments: [x, other], result })
        };
        match (&*node.op, &node.inputs[1..]) {
            ("Clip", _) => {
                let bound = |index, open: f32| {
                    node.input(index).map_or(Some(open), |id| constant(id)?.item().ok())
                };
                link("Clip", [bound(1, f32::MIN)?, bound(2, f32::MAX)?], x)
            }
            ("Gelu", _) => {
                let names = [("none", "Gelu"), ("tanh", "GeluTanh")];
                link(attrs.choice("approximate", &names).ok()?, [0.0; 2], x)
            }
            ("Pow", &[Some(id)]) => {
                let exponent = constant(id)?;
                let adds_no_axis = exponent.rank() <= graph[x].fact.rank().unwrap_or(0);
                match exponent.item::<f32>() {
                    Ok(2.0) => link("Square", [0.0; 2], x).filter(|_| adds_no_axis),
                    Ok(3.0) => link("Cube", [0.0; 2], x).filter(|_| adds_no_axis),
                    _ => link("Pow", [0.0; 2], id),
                }
            }
            (name, &[Some(other)]) => link(name, [0.0; 2], other),
            (name, []) if unary::kernel(name).is_some() => link(name, unary::parameters(attrs), x),
            _ => None,
        }
    }

    /// The values that the link broadcasts together. A single one is given twice.
    pub fn arguments(&self) -> [ValueId; 2] {
        self.arguments
    }

    /// The node that runs `links` in order, and gives the last one's result.
    pub fn join(links: &[ChainLink]) -> Node {
        let arguments = || links.iter().flat_map(|link| link.arguments);
        let results = || links.iter().map(|link| link.result);
        let mut inputs = Vec::new();
        for id in arguments() {
            if !inputs.contains(&id) && !results().any(|result| result == id) {
                inputs.push(id);
            }
        }
        let number = |id| inputs.iter().copied().chain(results()).position(|value| value == id);
        let numbers: Vec<_> = arguments().filter_map(number).map(|number| number as i64).collect();
        let names: Vec<_> = links.iter().map(|link| link.name.clone().into_bytes()).collect();
        Node::new("Chain", inputs, results().next_back())
            .with("steps", names)
            .with("arguments", numbers)
            .with("parameters", links.iter().flat_map(|link| link.parameters).collect::<Vec<_>>())
    }
}

fn step(name: &str, parameters: [f32; 2], [a, b]: [usize; 2]) -> Option<Instruction> {
    let binary = |function| Instruction::Binary(function, a, b);
    Some(match name {
        "Add" | "Sum" => binary(Binary::Add),
        "Sub" => binary(Binary::Sub),
        "Mul" => binary(Binary::Mul),
        "Div" => binary(Binary::Div),
        "Max" => binary(Binary::Max),
        "Min" => binary(Binary::Min),
        "PRelu" => binary(Binary::Leak),
        "Pow" => Instruction::Power(a, b),
        "Square" => Instruction::Unary(Unary::Square, a),
        "Cube" => Instruction::Unary(Unary::Cube, a),
        "Clip" => Instruction::Unary(
            Activation::Clip { min: parameters[0], max: parameters[1] }.into(),
            a,
        ),
        _ => Instruction::Unary(unary::kernel(name)?(parameters), a),
    })
}

pub(super) struct Prepared(pub(super) Chain);

impl Prepared {
    pub(super) fn new(attrs: Attributes) -> Result<Prepared> {
        let names: &[Vec<u8>] = attrs.get("steps");
        let (arguments, parameters): (&[i64], &[f32]) =
            (attrs.get("arguments"), attrs.get("parameters"));
        ensure!(
            arguments.len() == 2 * names.len() && parameters.len() == arguments.len(),
            "each of the {} steps needs two arguments and two parameters",
            names.len()
        );
        let mut steps = Vec::new();
        for ((name, arguments), &parameters) in
            names.iter().zip(arguments.as_chunks::<2>().0).zip(parameters.as_chunks().0)
        {
            let name = String::from_utf8_lossy(name);
            let arguments = arguments.map(|number| number.try_into().unwrap_or(usize::MAX));
            let step = step(&name, parameters, arguments);
            steps.push(step.ok_or_else(|| invalid!("{name:?} cannot be a step of a chain"))?);
        }
        // As every input and result is read, the last step reads the result of the one before it.
        let highest =
            steps.last().map_or(0, |last| last.arguments().into_iter().fold(0, usize::max));
        let inputs = highest.saturating_add(2).saturating_sub(steps.len());
        let chain = Chain::new(inputs, steps).ok_or_else(|| {
            invalid!("a chain has 1 to {MAX_STEPS} steps, each of which reads only earlier values")
        })?;
        Ok(Prepared(chain))
    }
}

impl Op for Prepared {
    fn infer(&self, site: &Site) -> Facts {
        symbolic::broadcast(site, Some(DType::F32)).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (found, expected) = (call.input_count(), self.0.operands());
        ensure!(found == expected, "the steps read {expected} inputs, but {found} are given");
        let mut inputs = Inputs::new();
        for index in 0..found {
            inputs.push(Some(call.take(index)?));
        }
        Ok(run(call, &self.0, &mut inputs)?.into())
    }
}

type Inputs = SmallVec<[Option<Tensor>; 6]>;

/// Runs a chain, over one of its inputs if nothing else holds that and it has the result's shape.
pub(super) fn run(call: &Call, chain: &Chain, inputs: &mut [Option<Tensor>]) -> Result<Tensor> {
    inputs.iter().flatten().try_for_each(|input| input.expect(DType::F32))?;
    let shape = result_shape(chain, inputs)?;
    let claimed = inputs.iter_mut().find_map(|input| {
        let tensor = input.take_if(|tensor| tensor.shape() == &shape[..])?;
        tensor.try_into_mut().map_err(|shared| *input = Some(shared)).ok()
    });
    let mut out = claimed.map_or_else(|| call.memory().uninit(DType::F32, &shape), Ok)?;
    let mut operands = SmallVec::<[ChainInput; 6]>::new();
    for input in &*inputs {
        operands.push(match input {
            Some(tensor) => ChainInput::Values(tensor.as_slice()?, tensor.shape()),
            None => ChainInput::Output,
        });
    }
    chain.run(call.pool(), &operands, &shape, out.as_mut_slice()?);
    Ok(out.finish())
}

/// The shape that all inputs broadcast to.
pub(super) fn result_shape(chain: &Chain, inputs: &[Option<Tensor>]) -> Result<Shape> {
    let mut shape = Shape::new();
    for input in inputs.iter().flatten() {
        if !shape.ends_with(input.shape()) {
            shape = args::broadcast_shape(&shape, input.shape())
                .map_err(|error| check_steps(chain, inputs).err().unwrap_or(error))?;
        }
    }
    Ok(shape)
}

/// Fails as the first step would whose arguments do not broadcast.
fn check_steps(chain: &Chain, inputs: &[Option<Tensor>]) -> Result<()> {
    let mut shapes: Vec<Shape> = inputs.iter().flatten().map(|x| x.shape().into()).collect();
    for [a, b] in chain.steps().iter().map(|step| step.arguments()) {
        shapes.push(args::broadcast_shape(&shapes[a], &shapes[b])?);
    }
    Ok(())
}
