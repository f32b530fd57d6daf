//! A graph by itself: its placeholders are the inputs, and its nodes name the outputs.

use std::collections::HashSet;

use inferry_ir::{ErrorKind, Fact, Metadata, Program};
use inferry_proto::tensorflow::{GraphDef, NodeDef, attr_value};

use super::body::{Body, Edge, origin, tensor_name};
use super::schema::Schemas;
use super::trace::Tracer;
use super::{FRAMEWORK, Selection, attribute, emit, frames, tensor};
use crate::error::invalid;
use crate::{ImportError, Importer, Overview, Result};

/// Before this version a placeholder's empty shape meant an unknown one.
const FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS: i32 = 22;

pub(super) fn import(
    importer: &Importer,
    mut graph: GraphDef,
    selection: Selection,
) -> Result<Program> {
    if graph.node.is_empty() {
        return Err(invalid!("the file has no nodes: it is empty, or not a TensorFlow GraphDef"));
    }
    let outputs = choose_outputs(importer, &graph, selection.outputs)?;
    let initializers = graph.node.iter().filter(|node| is_initializer(node));
    let initializers: Vec<_> = initializers.map(|node| node.name.clone()).collect();
    frames::raise(&mut graph, outputs.iter().chain(&initializers).map(String::as_str))?;
    let mut tracer = Tracer::new(importer, &graph)?;
    let roots: Vec<_> = outputs.iter().map(|name| Edge::parse(name)).collect();
    let reached = tracer.main.order(&roots, |_| false)?;
    let reached: HashSet<&str> = reached.into_iter().map(|node| &*node.name).collect();

    // TensorFlow's users run the table initializers by hand before they run a frozen graph.
    tracer.load(initializers.iter().map(String::as_str).filter(|name| !reached.contains(name)))?;

    let version = producer_version(&graph);
    for node in &graph.node {
        if matches!(&*node.op, "Placeholder" | "PlaceholderV2") || tracer.default_of(node).is_some()
        {
            match declared(node, version) {
                Ok(fact) => tracer.add_input(node.name.clone(), &node.name, fact, None)?,
                Err(error) if reached.contains(&*node.name) => {
                    return Err(error.at(origin(node)));
                }
                Err(_) => {}
            }
        }
    }
    let outputs = outputs.iter().map(|name| (name.clone(), name.as_str(), Fact::default()));
    let traced = tracer.serve(outputs.collect(), selection.keep_names)?;
    Ok(Program { metadata: metadata(""), ..emit::program(importer, &traced, Program::MAIN, None)? })
}

/// A GraphDef does not say which release of TensorFlow wrote it.
pub(super) fn metadata(version: &str) -> Metadata {
    let mut metadata = Metadata::default();
    (metadata.producer, metadata.producer_version) = (FRAMEWORK.into(), version.into());
    metadata
}

pub(super) fn overview(importer: &Importer, graph: &GraphDef) -> Overview {
    let mut overview = contents(graph, "");
    let placeholders = graph.node.iter().filter(|node| node.op.starts_with("Placeholder"));
    let inputs = placeholders
        .map(|node| (&node.name, declared(node, producer_version(graph)).unwrap_or_default()));
    let outputs = choose_outputs(importer, graph, &[]).unwrap_or_default();
    overview.add_signature(
        Program::MAIN,
        inputs,
        outputs.iter().map(|name| (name, Fact::default())),
    );
    overview
}

/// The ops and the constants of a graph and its functions.
pub(super) fn contents(graph: &GraphDef, tensorflow_version: &str) -> Overview {
    let mut overview = Overview::default();
    overview.interface.metadata = metadata(tensorflow_version);
    let functions = graph.library.iter().flat_map(|library| &library.function);
    for node in graph.node.iter().chain(functions.flat_map(|function| &function.node_def)) {
        overview.count(&node.op);
        for attribute in node.attr.values() {
            if let Some(attr_value::Value::Tensor(constant)) = &attribute.value {
                let sizes =
                    constant.tensor_shape.as_ref().and_then(tensor::sizes).unwrap_or_default();
                overview.add_weights(
                    &sizes,
                    tensor::dtype(constant.dtype).map_or(0, |dtype| dtype.size()),
                );
            }
        }
    }
    overview
}

fn producer_version(graph: &GraphDef) -> i32 {
    graph.versions.as_ref().map_or(graph.version, |versions| versions.producer)
}

fn is_initializer(node: &NodeDef) -> bool {
    node.op.starts_with("InitializeTable") || node.op.starts_with("LookupTableImport")
}

fn declared(placeholder: &NodeDef, version: i32) -> Result<Fact> {
    let is_vague =
        placeholder.op == "Placeholder" && version < FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS;
    let sizes =
        attribute::shape(placeholder, "shape").filter(|sizes| !is_vague || !sizes.is_empty());
    Ok(tensor::fact(attribute::element_type(placeholder, "dtype")?, sizes))
}

fn choose_outputs(importer: &Importer, graph: &GraphDef, asked: &[String]) -> Result<Vec<String>> {
    let body = Body::new(&graph.node)?;
    match asked.iter().find(|name| body.get(Edge::parse(name).source).is_none()) {
        None if !asked.is_empty() => Ok(asked.to_vec()),
        None => unread(importer, graph, &body),
        Some(name) => {
            let known = unread(importer, graph, &body).unwrap_or_default();
            let message = format!("the model has no node {name:?}; its outputs are {known:?}");
            Err(ImportError::new(ErrorKind::BadInput, message))
        }
    }
}

/// The outputs of the nodes that nothing reads.
fn unread(importer: &Importer, graph: &GraphDef, body: &Body) -> Result<Vec<String>> {
    let inputs = graph.node.iter().flat_map(|node| &node.input);
    let read: HashSet<&str> = inputs.map(|text| Edge::parse(text).source).collect();
    let is_input = |node: &NodeDef| matches!(&*node.op, "Placeholder" | "PlaceholderV2");
    let mut schemas = Schemas::new(importer.rules());
    let mut names = Vec::new();
    for node in graph.node.iter().filter(|node| !read.contains(&*node.name) && !is_input(node)) {
        let mut library = graph.library.iter().flat_map(|library| &library.function);
        let count = schemas.output_count(node).map_err(|error| error.at(origin(node)))?;
        let count = count.or_else(|| {
            let callee = library.find_map(|f| f.signature.as_ref().filter(|f| f.name == node.op));
            callee.map(|callee| callee.output_arg.len())
        });
        importer.memory().check(names.len(), 1 << 10)?;
        // What an op reserves for its gradient has no defined value.
        let reserved = schemas.get(&node.op).and_then(|op| op.output_index("reserve_space_1"));
        let count = reserved.or(count).unwrap_or(1);
        names.extend((0..count).map(|output| tensor_name(&node.name, output)));
    }
    // TF1's branches and loops leave spare values, which not every run has.
    frames::retain_outermost(graph, &mut names)?;
    if names.is_empty() {
        let all: Vec<_> = graph.node.iter().map(|node| Edge::control(&node.name)).collect();
        body.order(&all, |_| false)?;
        return Err(invalid!("no node of the graph stands out as its result; name the outputs"));
    }
    Ok(names)
}
