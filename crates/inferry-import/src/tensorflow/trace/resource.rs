//! Variables and tables. A handle is known at import, and so is the value that it holds at each node.

use std::collections::{BTreeMap, HashMap};

use inferry_proto::tensorflow::NodeDef;
use inferry_tensor::Tensor;

use super::{Item, Results, Tracer};
use crate::error::{invalid, unsupported};
use crate::tensorflow::attribute;
use crate::tensorflow::body::origin;
use crate::tensorflow::flow::{Constant, Kind, Port};
use crate::{ImportError, Result};

/// The shared name by which TensorFlow asks for a resource that is not shared.
const ANONYMOUS: &[u8] = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// The value of each resource that has one.
pub(super) type Contents = BTreeMap<usize, Port>;

#[derive(Default)]
pub(super) struct Resources<'m> {
    pub(super) all: Vec<Resource<'m>>,
    pub(super) contents: Contents,
    /// By whether it is a table, container and name.
    shared: HashMap<(bool, &'m [u8], &'m [u8]), usize>,
    is_serving: bool,
}

pub(super) struct Resource<'m> {
    /// The node that makes it.
    pub(super) node: &'m NodeDef,
    /// The value that it has before anything is written to it, if any.
    pub(super) blank: Option<Port>,
    /// Whether the run has read it.
    pub(super) is_read: bool,
    /// A node of the run whose write the next run would see.
    pub(super) writer: Option<&'m NodeDef>,
}

impl<'m> Resources<'m> {
    /// Forgets what loading did to the resources, and returns what it left in them.
    pub(super) fn begin_serving(&mut self) -> Contents {
        for resource in &mut self.all {
            (resource.is_read, resource.writer) = (false, None);
        }
        self.is_serving = true;
        self.contents.clone()
    }

    /// The values from load that a run replaces, each with the reason why no output may need it.
    pub(super) fn overwritten(&self, loaded: &Contents) -> Vec<(Port, ImportError)> {
        let refusal = |(id, resource): (usize, &Resource)| {
            let error = lasting_change(resource.node).at(origin(resource.writer?));
            Some((loaded.get(&id).copied().or(resource.blank)?, error))
        };
        self.all.iter().enumerate().filter_map(refusal).collect()
    }

    pub(super) fn handle(&mut self, node: &'m NodeDef, is_table: bool, name: &'m [u8]) -> usize {
        let fresh = self.all.len();
        let key = (is_table, attribute::bytes(node, "container"), name);
        let id = if name == ANONYMOUS { fresh } else { *self.shared.entry(key).or_insert(fresh) };
        if id == fresh {
            self.all.push(Resource { node, blank: None, is_read: false, writer: None });
        }
        id
    }

    pub(super) fn write(&mut self, id: usize, writer: &'m NodeDef, value: Port) {
        self.all[id].writer = Some(writer);
        self.contents.insert(id, value);
    }

    /// Whether a run found it without a value, so that only the first run may be giving it one.
    fn is_filled_on_demand(&self, id: usize) -> bool {
        self.is_serving && self.all[id].is_read && !self.contents.contains_key(&id)
    }

    /// Whether it is a TF1 variable, which any op may read as a tensor.
    fn is_reference(&self, id: usize) -> bool {
        matches!(&*self.all[id].node.op, "Variable" | "VariableV2")
    }
}

impl<'m> Tracer<'m> {
    /// Traces a node if it makes, reads or changes a resource, or reads a file.
    pub(super) fn resource_op(
        &mut self,
        node: &'m NodeDef,
        inputs: &[Item],
    ) -> Result<Option<Results>> {
        use Item::{Resource, Value};

        if let Some(results) = self.table_op(node, inputs)? {
            return Ok(Some(results));
        }
        Ok(Some(match (node.op.as_str(), inputs) {
            ("VarHandleOp" | "Variable" | "VariableV2", []) => {
                let id = self.resources.handle(node, false, shared_name(node));
                Results::Items(vec![Resource(id)])
            }
            ("ReadVariableOp", &[Resource(id)]) => self.read(id).into(),
            // Freezing may leave the read of a variable that has become a constant.
            ("ReadVariableOp", &[Value(port)]) => port.into(),
            ("VarIsInitializedOp" | "IsVariableInitialized", &[Resource(id)]) => {
                self.resources.all[id].is_read = true;
                let has_value = self.resources.contents.contains_key(&id);
                self.constant(node, Tensor::scalar(has_value)).into()
            }
            ("DisableCopyOnRead", [Resource(_)]) => Results::Items(Vec::new()),
            (
                op @ ("AssignVariableOp"
                | "AssignAddVariableOp"
                | "AssignSubVariableOp"
                | "Assign"
                | "AssignAdd"
                | "AssignSub"),
                &[Resource(id), value],
            ) => {
                let mut value = self.value(value)?;
                if let Some(update) = ["Add", "Sub"].into_iter().find(|name| op.contains(name)) {
                    let old = self.read(id);
                    value = self.add(node, Kind::ir(update), &[old, value]);
                }
                if self.resources.is_filled_on_demand(id) && self.flow[value].varies {
                    value = self.fault(node, lasting_change(self.resources.all[id].node));
                }
                self.resources.write(id, node, value);
                Results::Items(vec![Resource(id)])
            }
            (
                "ResourceGather" | "ResourceGatherNd" | "VariableShape" | "LookupTableFind"
                | "LookupTableFindV2" | "LookupTableSize" | "LookupTableSizeV2",
                &[Resource(id), ref rest @ ..],
            ) => {
                let content = Value(self.read(id));
                self.by_rule(node, &[&[content], rest].concat())?
            }
            ("WordpieceTokenizeWithOffsets", &[words, Resource(id)]) => {
                let vocabulary = Value(self.read(id));
                self.by_rule(node, &[words, vocabulary])?
            }
            ("RestoreV2", &[_, Value(keys), Value(slices)]) => {
                let count = self.schemas.output_count(node)?.unwrap_or(0);
                let restored = Kind::Constant(Constant::Restored { keys, slices });
                Results::FlowNode(self.add(node, restored, &[]).step, count)
            }
            ("ReadFile", &[path]) => self.asset_content(node, path)?.into(),
            (op, _) if self.passes_handles(op) => return Ok(None),
            _ => return self.unknown_use(node, inputs),
        }))
    }

    fn passes_handles(&self, op: &str) -> bool {
        let op = op.trim_start_matches("Stateless").trim_start_matches("Stateful");
        matches!(op, "Identity" | "IdentityN" | "PartitionedCall" | "If" | "Case" | "While")
            || self.functions.contains_key(op)
    }

    /// Any other op that is given a handle may change the resource, in a way that is not known.
    fn unknown_use(&mut self, node: &'m NodeDef, inputs: &[Item]) -> Result<Option<Results>> {
        let signature = self.schemas.get(&node.op);
        let takes_reference = signature.is_none_or(|signature| {
            signature.inputs.first().is_some_and(|first| matches!(&*first.name, "ref" | "var"))
        });
        let handles = inputs.iter().filter_map(|item| match *item {
            Item::Resource(id) if takes_reference || !self.resources.is_reference(id) => Some(id),
            _ => None,
        });
        let handles: Vec<usize> = handles.collect();
        if handles.is_empty() {
            return Ok(None);
        }
        let read = |&item: &Item| match item {
            Item::Value(port) => port,
            Item::Resource(id) => self.read(id),
        };
        let inputs: Vec<_> = inputs.iter().map(read).collect();
        let port = self.add(node, Kind::Rule, &inputs);
        let error = unsupported!("its use of a variable or table is not supported");
        let fault = self.add(node, Kind::Fault(error), &[port]);
        handles.into_iter().for_each(|id| self.resources.write(id, node, fault));
        let count = self.schemas.output_count(node)?.unwrap_or(1);
        Ok(Some(Results::Items(vec![Item::Value(fault); count])))
    }

    /// What a resource holds now.
    pub(super) fn read(&mut self, id: usize) -> Port {
        let resource = &mut self.resources.all[id];
        resource.is_read = true;
        let (node, blank) = (resource.node, resource.blank);
        self.resources.contents.get(&id).copied().or(blank).unwrap_or_else(|| {
            let cause = "it is read before anything gives it a value; a GraphDef must be frozen";
            self.fault(node, invalid!("{cause}"))
        })
    }

    /// The value that a TF1 variable has now, and any other item as it is.
    pub(super) fn snapshot(&mut self, item: Item) -> Item {
        match item {
            Item::Resource(id) if self.resources.is_reference(id) => Item::Value(self.read(id)),
            other => other,
        }
    }

    /// An item as a tensor.
    pub(super) fn value(&mut self, item: Item) -> Result<Port> {
        match self.snapshot(item) {
            Item::Value(port) => Ok(port),
            Item::Resource(id) => Err(unsupported!(
                "{} gives a handle, not a tensor",
                origin(self.resources.all[id].node)
            )),
        }
    }

    /// The bytes of the file at `path`. A model may read no file but its own assets.
    pub(super) fn asset_content(&mut self, node: &'m NodeDef, path: Item) -> Result<Port> {
        let path = self.value(path)?;
        Ok(match self.flow[path].kind {
            Kind::Constant(Constant::AssetPath(name)) => {
                self.add(node, Kind::Constant(Constant::AssetContent(name)), &[])
            }
            _ => self.fault(node, unsupported!("it reads a file that is no asset of a SavedModel")),
        })
    }
}

/// The name by which nodes share a resource. One that states none has its own.
pub(super) fn shared_name(node: &NodeDef) -> &[u8] {
    match attribute::bytes(node, "shared_name") {
        [] => node.name.as_bytes(),
        name => name,
    }
}

fn lasting_change(resource: &NodeDef) -> ImportError {
    let name = &resource.name;
    unsupported!("it changes {name:?} for later runs; state between runs is not supported")
}
