//! Draws a graph in Graphviz's DOT language.

use std::collections::HashMap;
use std::fmt::Write;

use crate::{Attr, Graph, Node, Value, ValueId, ValueType};

/// Longer lines of a label are cut, in characters.
const WIDEST_LINE: usize = 48;
/// A constant with no more elements than this shows them.
const MOST_ELEMENTS: usize = 4;

const STYLE: &str = r##"  graph [fontname="Helvetica" fontsize=10 ranksep=0.3]
  node [fontname="Helvetica" fontsize=10 shape=box style="filled,rounded" fillcolor="#e8f0fa"]
  edge [fontname="Helvetica" fontsize=9 fontcolor="#555555" arrowsize=0.7]
"##;
const INPUT: &str = r##" shape=ellipse fillcolor="#e4f4e0""##;
const OUTPUT: &str = r##" shape=ellipse fillcolor="#fdf0d5""##;

impl Graph {
    /// The graph in Graphviz's DOT language. Edges carry types and shapes, as far as they are known.
    /// A node's box lists its attributes and constant inputs, and its subgraphs are drawn beside it.
    pub fn to_dot(&self) -> String {
        let mut drawing = Drawing { text: format!("digraph {{\n{STYLE}"), shapes: 0 };
        drawing.graph(self);
        drawing.text + "}\n"
    }
}

struct Drawing {
    text: String,
    /// Shapes go by number, so that a model's names appear only inside labels.
    shapes: usize,
}

impl Drawing {
    fn graph(&mut self, graph: &Graph) {
        let mut sources: HashMap<ValueId, usize> = HashMap::new();
        for &id in &graph.inputs {
            sources.insert(id, self.shape(&[graph[id].name.to_string()], INPUT));
        }
        for node in &graph.nodes {
            let shape = self.shape(&describe(node, graph), "");
            for id in node.reads().filter(|id| graph[*id].fact.value().is_none()) {
                self.edge(sources.get(&id), shape, graph[id].fact.value_type());
            }
            sources.extend(node.writes().map(|id| (id, shape)));
            for (name, attr) in node.attrs.iter() {
                attr.graphs().iter().for_each(|inner| self.subgraph(shape, name, inner));
            }
        }
        for output in &graph.outputs {
            let fact = &graph[output.value].fact;
            let lines = [output.name.to_string()].into_iter().chain(fact.value().map(constant));
            let shape = self.shape(&lines.collect::<Vec<_>>(), OUTPUT);
            self.edge(sources.get(&output.value), shape, fact.value_type());
        }
    }

    fn subgraph(&mut self, owner: usize, name: &str, graph: &Graph) {
        let anchor = self.shapes;
        _ = writeln!(self.text, "  subgraph cluster_{anchor} {{ style=dashed");
        self.shape(&[name.into()], " shape=plain style=solid");
        self.graph(graph);
        _ = writeln!(self.text, "  }}\n  n{owner} -> n{anchor} [style=dashed arrowhead=none]");
    }

    fn shape(&mut self, lines: &[String], style: &str) -> usize {
        let label: Vec<String> = lines.iter().map(|line| escaped(line)).collect();
        _ = writeln!(self.text, "  n{} [label=\"{}\"{style}]", self.shapes, label.join("\\n"));
        self.shapes += 1;
        self.shapes - 1
    }

    fn edge(&mut self, from: Option<&usize>, to: usize, value_type: &ValueType) {
        if let Some(from) = from {
            let is_known = *value_type != ValueType::Unknown;
            let label = if is_known { escaped(&value_type.to_string()) } else { String::new() };
            _ = writeln!(self.text, "  n{from} -> n{to} [label=\" {label}\"]");
        }
    }
}

fn describe(node: &Node, graph: &Graph) -> Vec<String> {
    let attrs = node.attrs.iter().filter_map(|(name, attr)| match attr {
        Attr::Graph(_) | Attr::Graphs(_) => None,
        Attr::Tensor(tensor) => Some(format!("{name} = {}", constant(&tensor.clone().into()))),
        other => Some(format!("{name} = {other}")),
    });
    let constants = node.inputs.iter().enumerate().filter_map(|(position, id)| {
        Some(format!("input {position}: {}", constant(graph[(*id)?].fact.value()?)))
    });
    [node.op.to_string()].into_iter().chain(constants).chain(attrs).collect()
}

fn constant(value: &Value) -> String {
    match value.as_tensor() {
        Some(tensor) if tensor.len() > MOST_ELEMENTS => ValueType::of(value).to_string(),
        _ => value.to_string(),
    }
}

/// Graphviz reads backslash sequences and HTML entities even in plain labels.
fn escaped(line: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".into(),
        _ if c.is_control() => c.escape_default().to_string().replace('\\', "\\\\"),
        _ => c.into(),
    };
    let cut = if line.chars().nth(WIDEST_LINE).is_some() { "…" } else { "" };
    line.chars().take(WIDEST_LINE).map(escape).collect::<String>() + cut
}
