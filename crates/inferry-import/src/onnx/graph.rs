//! Builds IR graphs from ONNX graphs: names become values, and functions are inlined.

use std::collections::{HashMap, HashSet};

use inferry_ir::{Attr, Attrs, Fact, Graph, Output, Value, ValueId, ValueType};
use inferry_proto::onnx::attribute_proto::AttributeType;
use inferry_proto::onnx::{AttributeProto, FunctionProto, GraphProto, NodeProto, ValueInfoProto};

use super::order::{Scheduled, schedule};
use super::sparse::{add_dense_form, keep_products_sparse, return_sparse_as_declared, sparse_name};
use super::storage::Storage;
use super::survey::{Opsets, Role, Survey, describe, domain, node_name};
use super::tensor::Tensors;
use super::types::value_type;
use super::{FRAMEWORK, attribute};
use crate::error::{invalid, unsupported};
use crate::rules::{Interpreter, SourceNode};
use crate::{Importer, Result};

/// Up to this IR version every initializer had to be listed as an input, so that meant nothing.
const LAST_VERSION_WITHOUT_DEFAULTS: i64 = 3;

pub(super) struct Reader<'m> {
    survey: &'m Survey<'m>,
    tensors: Tensors<'m>,
    interpreter: Interpreter<'m>,
    has_defaults: bool,
    /// The bytes of lists and strings in the function bodies inlined so far.
    copied: usize,
}

/// What a name stands for.
#[derive(Clone, Copy)]
enum Binding<'m> {
    Value(ValueId),
    /// An optional input that a function's caller left out.
    Omitted,
    /// An output of this node that its table entry does not compute.
    Dropped(&'m NodeProto),
}

/// The names of one graph or function body.
struct Scope<'m, 'c> {
    names: HashMap<&'m str, Binding<'m>>,
    opsets: &'m Opsets<'m>,
    /// The attributes of the function call that this scope lies in.
    call_attrs: &'c Attrs,
    is_inlined: bool,
}

impl<'m> Reader<'m> {
    pub(super) fn new(
        importer: &'m Importer,
        storage: &'m Storage,
        survey: &'m Survey,
        ir_version: i64,
    ) -> Self {
        Reader {
            survey,
            tensors: Tensors { storage, memory: importer.memory() },
            interpreter: Interpreter::new(importer.rules(), FRAMEWORK, importer.memory()),
            has_defaults: ir_version > LAST_VERSION_WITHOUT_DEFAULTS,
            copied: 0,
        }
    }

    pub(super) fn main_graph(&mut self, proto: &'m GraphProto) -> Result<Graph> {
        let (names, call_attrs) = (HashMap::new(), &Attrs::default());
        let scope = Scope { names, opsets: &self.survey.opsets, call_attrs, is_inlined: false };
        let mut graph = self.graph(proto, &scope, &[])?;
        return_sparse_as_declared(&mut graph);
        Ok(graph)
    }

    /// Reads a graph that may use the names in `captures`, all of which `outer` has.
    fn graph(
        &mut self,
        proto: &'m GraphProto,
        outer: &Scope<'m, '_>,
        captures: &[&'m str],
    ) -> Result<Graph> {
        let mut graph = Graph::default();
        let mut scope = Scope { names: HashMap::new(), ..*outer };
        let strings = proto.initializer.iter().flat_map(|tensor| &tensor.string_data);
        self.count_copy(outer, strings.map(|one| size_of::<usize>() + one.len()).sum())?;
        self.add_inputs(proto, &mut graph, &mut scope)?;

        let mut captured = Vec::new();
        for &name in captures {
            let binding = match outer.get(name)? {
                Some(_) => Binding::Value(graph.add_input(name, Fact::default())),
                None => Binding::Omitted,
            };
            graph.captures += usize::from(matches!(binding, Binding::Value(_)));
            captured.push((name, binding));
        }
        // Another subgraph of the node may capture a name that this one defines for itself.
        let mut visible: HashMap<_, _> = captured.into_iter().collect();
        for name in proto.node.iter().flat_map(|node| &node.output) {
            visible.remove(name.as_str());
        }
        visible.extend(scope.names);
        scope.names = visible;

        self.add_nodes(&proto.node, &mut graph, &mut scope)?;
        keep_products_sparse(&mut graph);
        for output in &proto.output {
            let name = output.name();
            let value =
                scope.get(name).and_then(|value| value.ok_or_else(|| invalid!("it is left out")));
            let value = value.map_err(|error| error.within(format_args!("output {name:?}")))?;
            // A declared type that the IR lacks is no obstacle: the node decides what the value is.
            let declared = value_type(output.r#type.as_ref()).unwrap_or_default().into();
            graph.outputs.push(Output { name: name.into(), value, declared });
        }
        Ok(graph)
    }

    fn add_inputs(
        &self,
        proto: &'m GraphProto,
        graph: &mut Graph,
        scope: &mut Scope<'m, '_>,
    ) -> Result<()> {
        let dense = proto.initializer.iter();
        let dense = dense.map(|item| (item.name(), self.tensors.dense(item).map(Value::from)));
        let is_dense = |input: &&ValueInfoProto| {
            !matches!(value_type(input.r#type.as_ref()), Ok(ValueType::Sparse { .. }))
        };
        let dense_inputs: HashSet<&str> =
            proto.input.iter().filter(is_dense).map(|input| input.name()).collect();
        let sparse = proto.sparse_initializer.iter().map(|item| match sparse_name(item) {
            name if self.has_defaults && dense_inputs.contains(name) => {
                (name, self.tensors.densified(item).map(Value::from))
            }
            name => (name, self.tensors.sparse(item).map(Value::from)),
        });
        for (name, tensor) in dense.chain(sparse) {
            scope.define(name, Binding::Value(graph.add_constant(name, tensor?)))?;
        }

        let initializers = graph.values.len();
        for input in &proto.input {
            let name = input.name();
            let declared = value_type(input.r#type.as_ref());
            let declared = declared.map_err(|error| error.within(format_args!("input {name:?}")));
            match scope.names.get(name) {
                Some(&Binding::Value(id))
                    if id.index() < initializers && graph[id].default.is_none() =>
                {
                    if self.has_defaults {
                        let constant = std::mem::replace(&mut graph[id].fact, declared?.into());
                        graph[id].default = constant.value().cloned();
                        graph.inputs.push(id);
                    }
                }
                _ => scope.define(name, Binding::Value(graph.add_input(name, declared?.into())))?,
            }
        }

        for id in graph.value_ids() {
            if let ValueType::Sparse { .. } = graph[id].fact.value_type()
                && let Some(binding) = scope.names.get_mut(&*graph[id].name)
            {
                *binding = Binding::Value(add_dense_form(graph, id));
            }
        }
        Ok(())
    }

    fn add_nodes(
        &mut self,
        nodes: &'m [NodeProto],
        graph: &mut Graph,
        scope: &mut Scope<'m, '_>,
    ) -> Result<()> {
        for Scheduled { node, captures } in schedule(nodes)? {
            let at_node = |error: crate::ImportError| error.at(describe(node));
            let source = self.source_node(node, &captures, scope).map_err(at_node)?;
            let results = match self.survey.role(node, scope.opsets) {
                Role::Constant => vec![add_constant(&source, graph).map_err(at_node)?],
                Role::Call(function, opsets) => {
                    self.inline(function, opsets, source, graph).map_err(at_node)?
                }
                Role::Op(version) => {
                    let values =
                        self.interpreter.add_node(graph, &SourceNode { version, ..source })?;
                    let bind =
                        |value: Option<_>| value.map_or(Binding::Dropped(node), Binding::Value);
                    values.into_iter().map(bind).collect()
                }
            };
            for (name, binding) in
                node.output.iter().zip(results).filter(|(name, _)| !name.is_empty())
            {
                scope.define(name, binding).map_err(at_node)?;
            }
        }
        Ok(())
    }

    fn source_node(
        &mut self,
        node: &'m NodeProto,
        captures: &[&'m str],
        scope: &Scope<'m, '_>,
    ) -> Result<SourceNode<'m>> {
        let mut source = SourceNode {
            name: node_name(node),
            domain: domain(node.domain()),
            op: &node.op_type,
            inputs: node.input.iter().map(|name| scope.get(name)).collect::<Result<_>>()?,
            outputs: node.output.iter().map(|name| (!name.is_empty()).then_some(&**name)).collect(),
            ..SourceNode::default()
        };
        for name in captures {
            source.captures.extend(scope.get(name)?);
        }
        // In the order that `Attrs` keeps, so that each is added at its end.
        let mut attributes: Vec<_> = node.attribute.iter().collect();
        attributes.sort_by_key(|attribute| attribute.name());
        if let Some([twice, _]) =
            attributes.windows(2).find(|pair| pair[0].name() == pair[1].name())
        {
            return Err(invalid!("it has the attribute {:?} twice", twice.name()));
        }
        for proto in attributes {
            let value = self.attribute(proto, captures, scope);
            let place = format_args!("attribute {:?}", proto.name());
            if let Some(value) = value.map_err(|error| error.within(place))? {
                self.count_copy(scope, attribute::loose_bytes(&value))?;
                source.attrs.set(proto.name(), value);
            }
        }
        Ok(source)
    }

    fn attribute(
        &mut self,
        proto: &'m AttributeProto,
        captures: &[&'m str],
        scope: &Scope<'m, '_>,
    ) -> Result<Option<Attr>> {
        if !proto.ref_attr_name().is_empty() {
            return Ok(scope.call_attrs.get(proto.ref_attr_name()).cloned());
        }
        let mut subgraph = |graph| self.graph(graph, scope, captures);
        Ok(Some(match (proto.r#type(), &proto.g) {
            (AttributeType::Graph, Some(graph)) => subgraph(graph)?.into(),
            (AttributeType::Graphs, _) => {
                Attr::Graphs(proto.graphs.iter().map(subgraph).collect::<Result<_>>()?)
            }
            _ => attribute::read(self.tensors, proto)?,
        }))
    }

    /// Each call copies its function's lists and strings, so the file's size does not bound them.
    fn count_copy(&mut self, scope: &Scope, bytes: usize) -> Result<()> {
        if scope.is_inlined && bytes > 0 {
            self.copied += bytes;
            self.tensors.memory.check(self.copied, 1)?;
        }
        Ok(())
    }

    fn inline(
        &mut self,
        function: &'m FunctionProto,
        opsets: &'m Opsets<'m>,
        call: SourceNode<'m>,
        graph: &mut Graph,
    ) -> Result<Vec<Binding<'m>>> {
        let SourceNode { inputs, outputs, mut attrs, .. } = call;
        if inputs.len() > function.input.len() || outputs.len() > function.output.len() {
            let (inputs, outputs) = (function.input.len(), function.output.len());
            return Err(invalid!("its function has only {inputs} inputs and {outputs} outputs"));
        }
        if attrs.graphs().next().is_some() {
            return Err(unsupported!("passing a subgraph to a function is not supported"));
        }
        for default in &function.attribute_proto {
            if attrs.get(default.name()).is_none() {
                attrs.set(default.name(), attribute::read(self.tensors, default)?);
            }
        }

        let mut scope =
            Scope { names: HashMap::new(), opsets, call_attrs: &attrs, is_inlined: true };
        for (position, name) in function.input.iter().enumerate() {
            let given = inputs.get(position).copied().flatten();
            scope.define(name, given.map_or(Binding::Omitted, Binding::Value))?;
        }
        let first_own = graph.values.len();
        self.add_nodes(&function.node, graph, &mut scope)?;
        let results = function.output.iter().zip(outputs).map(|(inner, outer)| {
            let binding = scope.binding(inner)?;
            // Callers may ask for an inner value by name, and know only the one outside the function.
            if let (Binding::Value(id), Some(name)) = (binding, outer)
                && id.index() >= first_own
            {
                graph[id].name = name.into();
            }
            Ok(binding)
        });
        results.collect()
    }
}

fn add_constant<'m>(source: &SourceNode, graph: &mut Graph) -> Result<Binding<'m>> {
    let ([], [name]) = (&source.inputs[..], &source.outputs[..]) else {
        return Err(invalid!("it must have no inputs and one output"));
    };
    let tensor = attribute::constant(&source.attrs)?;
    Ok(Binding::Value(graph.add_constant(name.unwrap_or_default(), tensor)))
}

impl<'m> Scope<'m, '_> {
    fn define(&mut self, name: &'m str, binding: Binding<'m>) -> Result<()> {
        match self.names.insert(name, binding) {
            Some(_) => Err(invalid!("{name:?} is defined twice")),
            None => Ok(()),
        }
    }

    fn binding(&self, name: &str) -> Result<Binding<'m>> {
        let found = if name.is_empty() { Some(&Binding::Omitted) } else { self.names.get(name) };
        found.copied().ok_or_else(|| invalid!("no input, initializer or node defines {name:?}"))
    }

    /// The value of this name; `None` for an optional one that is left out.
    fn get(&self, name: &str) -> Result<Option<ValueId>> {
        match self.binding(name)? {
            Binding::Value(id) => Ok(Some(id)),
            Binding::Omitted => Ok(None),
            Binding::Dropped(node) => Err(unsupported!(
                "{name:?} is an output of {} that is not supported",
                describe(node)
            )),
        }
    }
}
