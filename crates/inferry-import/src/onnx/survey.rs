//! A first pass over a model, which refuses it before any weight is read: for its opsets, missing
//! ops, nesting or size.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use inferry_ir::{MAX_NESTING, Node, Origin, ValueInfo};
use inferry_proto::onnx::{FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto};

use super::{FRAMEWORK, attribute, too_deep};
use crate::error::{invalid, unsupported};
use crate::rules::Sample;
use crate::{ImportError, Importer, MissingOp, Result};

/// Roughly what a node takes once imported, with its origin, its result and their names.
const NODE_BYTES: usize = size_of::<Node>() + size_of::<Origin>() + size_of::<ValueInfo>() + 256;

/// The version of each domain.
pub(super) type Opsets<'m> = BTreeMap<&'m str, i64>;

/// A function's domain, name and overload.
type FunctionKey<'m> = (&'m str, &'m str, &'m str);

/// What the reader needs to know about a model that has passed.
pub(super) struct Survey<'m> {
    importer: &'m Importer,
    pub(super) opsets: Opsets<'m>,
    functions: HashMap<FunctionKey<'m>, (&'m FunctionProto, Opsets<'m>)>,
}

/// What a node is to the reader.
pub(super) enum Role<'s, 'm> {
    Constant,
    Call(&'m FunctionProto, &'s Opsets<'m>),
    /// An op for the rule tables, in this version of its domain.
    Op(i64),
}

/// How large a list of nodes is with every function inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    depth: usize,
}

#[derive(Default)]
struct Findings<'m> {
    /// The first node of each op, by domain, name and version.
    ops: BTreeMap<(&'m str, &'m str, i64), &'m NodeProto>,
    /// `None` while the function's own body is being measured.
    functions: HashMap<FunctionKey<'m>, Option<Extent>>,
}

impl<'m> Survey<'m> {
    pub(super) fn new(
        importer: &'m Importer,
        model: &'m ModelProto,
        graph: &'m GraphProto,
    ) -> Result<Self> {
        if model.opset_import.is_empty() {
            return Err(invalid!("the model declares no opset, so the file may be truncated"));
        }
        let opsets = with_imports(Opsets::new(), &model.opset_import);
        let functions = model.functions.iter().map(|function| {
            let key = (domain(function.domain()), function.name(), function.overload());
            (key, (function, with_imports(opsets.clone(), &function.opset_import)))
        });
        let survey = Survey { importer, functions: functions.collect(), opsets };

        let mut findings = Findings::default();
        let extent = survey.measure(&graph.node, &survey.opsets, 0, &mut findings)?;
        survey.check_ops(&findings.ops)?;
        let fits = importer.memory().check(extent.nodes, NODE_BYTES);
        fits.map_err(|error| {
            ImportError::from(error).within(format_args!("{} nodes", extent.nodes))
        })?;
        Ok(survey)
    }

    /// A function is inlined only where no table gives the op a meaning of its own.
    pub(super) fn role(&self, node: &'m NodeProto, opsets: &Opsets) -> Role<'_, 'm> {
        let (domain, op) = (domain(node.domain()), node.op_type.as_str());
        let version = opsets.get(domain).copied().unwrap_or(0);
        match self.functions.get(&(domain, op, node.overload())) {
            _ if (domain, op) == ("", "Constant") => Role::Constant,
            Some((function, opsets))
                if !self.importer.rules().covers(FRAMEWORK, domain, op, version) =>
            {
                Role::Call(function, opsets)
            }
            _ => Role::Op(version),
        }
    }

    fn measure(
        &self,
        nodes: &'m [NodeProto],
        opsets: &Opsets,
        depth: usize,
        findings: &mut Findings<'m>,
    ) -> Result<Extent> {
        if depth > MAX_NESTING {
            return Err(too_deep());
        }
        let mut total = Extent { nodes: nodes.len(), depth: 0 };
        let mut include = |inner: Extent| {
            total.nodes = total.nodes.saturating_add(inner.nodes);
            total.depth = total.depth.max(inner.depth + 1);
        };
        for node in nodes {
            for graph in subgraphs(node) {
                include(self.measure(&graph.node, opsets, depth + 1, findings)?);
            }
            match self.role(node, opsets) {
                Role::Constant => {}
                Role::Call(function, opsets) => {
                    include(self.measure_call(function, opsets, depth + 1, findings)?);
                }
                Role::Op(version) => {
                    let op = (domain(node.domain()), &*node.op_type, version);
                    findings.ops.entry(op).or_insert(node);
                }
            }
        }
        if depth + total.depth > MAX_NESTING { Err(too_deep()) } else { Ok(total) }
    }

    /// Measures each function once, however many calls it takes to reach it.
    fn measure_call(
        &self,
        function: &'m FunctionProto,
        opsets: &Opsets,
        depth: usize,
        findings: &mut Findings<'m>,
    ) -> Result<Extent> {
        let key = (function.domain(), function.name(), function.overload());
        if let Some(known) = findings.functions.get(&key) {
            return known
                .ok_or_else(|| invalid!("function {:?} is recursive: it calls itself", key.1));
        }
        findings.functions.insert(key, None);
        let extent = self.measure(&function.node, opsets, depth, findings)?;
        findings.functions.insert(key, Some(extent));
        Ok(extent)
    }

    fn check_ops(&self, ops: &BTreeMap<(&str, &str, i64), &NodeProto>) -> Result<()> {
        let rules = self.importer.rules();
        let used: BTreeSet<_> = ops.keys().map(|&(domain, _, version)| (domain, version)).collect();
        for (domain, version) in used {
            let newest = rules.framework(FRAMEWORK).and_then(|known| known.newest_version(domain));
            let name = if domain.is_empty() { "ai.onnx" } else { domain };
            match newest {
                Some(newest) if version > newest => {
                    return Err(unsupported!(
                        "the model uses opset {version} of {name}; the newest supported is {newest}"
                    ));
                }
                Some(_) if version < 1 => {
                    return Err(invalid!(
                        "the model uses ops of {name}, but declares no opset for it"
                    ));
                }
                _ => {}
            }
        }
        let missing: Vec<Sample> = (ops.iter())
            .filter(|&(&(domain, op, version), _)| !rules.covers(FRAMEWORK, domain, op, version))
            .map(|(&(.., version), node)| sample(node, version))
            .collect();
        if missing.is_empty() { Ok(()) } else { Err(rules.missing(FRAMEWORK, missing)) }
    }
}

fn sample(node: &NodeProto, version: i64) -> Sample<'_> {
    let stated = node.attribute.iter().filter(|attr| !attr.name().starts_with('_'));
    Sample {
        op: MissingOp { domain: domain(node.domain()).into(), op: node.op_type.clone(), version },
        inputs: node.input.iter().map(String::as_str).collect(),
        outputs: node.output.iter().map(String::as_str).collect(),
        attrs: stated.filter_map(|attr| Some((attr.name(), attribute::kind(attr)?))).collect(),
    }
}

fn with_imports<'m>(mut opsets: Opsets<'m>, imports: &'m [OperatorSetIdProto]) -> Opsets<'m> {
    opsets.extend(imports.iter().map(|import| (domain(import.domain()), import.version())));
    opsets
}

/// ONNX's own domain has two spellings; the tables use the empty one.
pub(super) fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

pub(super) fn subgraphs(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute
        .iter()
        .flat_map(|attribute| attribute.g.as_deref().into_iter().chain(&attribute.graphs))
}

/// Nodes need not have names, and one without goes by that of its first output.
pub(super) fn node_name(node: &NodeProto) -> &str {
    let mut names = node.name.iter().chain(&node.output);
    names.find(|name| !name.is_empty()).map_or("", String::as_str)
}

/// How messages name a node.
pub(super) fn describe(node: &NodeProto) -> Origin {
    Origin {
        framework: FRAMEWORK.into(),
        op: node.op_type.as_str().into(),
        name: node_name(node).into(),
    }
}
