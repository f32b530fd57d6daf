//! The ops that make and fill lookup tables. Each write gives a new table as a value.

use inferry_ir::Attrs;
use inferry_proto::tensorflow::NodeDef;
use inferry_tensor::Appender;

use super::resource::shared_name;
use super::{Item, Results, Tracer};
use crate::Result;
use crate::error::invalid;
use crate::tensorflow::attribute::{element_type, shape};
use crate::tensorflow::flow::{Kind, Port};

const TEXT_LAYOUT: &[&str] = &["key_index", "value_index", "delimiter", "vocab_size", "offset"];

impl<'m> Tracer<'m> {
    pub(super) fn table_op(
        &mut self,
        node: &'m NodeDef,
        inputs: &[Item],
    ) -> Result<Option<Results>> {
        match (node.op.strip_suffix("V2").unwrap_or(&node.op), inputs) {
            ("HashTable" | "MutableHashTable" | "MutableHashTableOfTensors", []) => {
                let id = self.resources.handle(node, true, shared_name(node));
                if self.is_mutable(id) && self.resources.all[id].blank.is_none() {
                    self.resources.all[id].blank = Some(self.empty_table(node)?);
                }
                return Ok(Some(Results::Items(vec![Item::Resource(id)])));
            }
            ("InitializeTable" | "LookupTableImport", &[Item::Resource(id), keys, values]) => {
                let pairs = self.values(&[keys, values])?;
                let kind = match self.is_mutable(id) {
                    true => Kind::Ir { op: "TableInsert", attrs: Attrs::default(), omitted: 1 },
                    false => Kind::ir("MakeTable"),
                };
                let table = self.add(node, kind, &pairs);
                self.fill(id, node, table);
            }
            ("InitializeTableFromTextFile", &[Item::Resource(id), path]) => {
                let mut attrs = self.attrs(node, TEXT_LAYOUT)?;
                for name in ["key_dtype", "value_dtype"] {
                    attrs.set(name, element_type(self.resources.all[id].node, name)?);
                }
                let content = self.asset_content(node, path)?;
                let table =
                    self.add(node, Kind::Ir { op: "TableFromText", attrs, omitted: 0 }, &[content]);
                self.fill(id, node, table);
            }
            ("LookupTableInsert", &[Item::Resource(id), keys, values]) if self.is_mutable(id) => {
                let (keys, values) = (self.value(keys)?, self.value(values)?);
                // Writing the same keys before each run's first read hides the previous run's.
                let is_local = !self.resources.all[id].is_read && !self.flow[keys].varies;
                let (writer, old) = (self.resources.all[id].writer, self.read(id));
                let table = self.add(node, Kind::ir("TableInsert"), &[old, keys, values]);
                self.resources.write(id, node, table);
                if is_local && self.depth == 0 {
                    let resource = &mut self.resources.all[id];
                    (resource.is_read, resource.writer) = (false, writer);
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(Results::Items(Vec::new())))
    }

    fn is_mutable(&self, id: usize) -> bool {
        self.resources.all[id].node.op.starts_with("Mutable")
    }

    /// A table that is not mutable keeps what it is given first.
    fn fill(&mut self, id: usize, node: &'m NodeDef, table: Port) {
        if self.is_mutable(id) || !self.resources.contents.contains_key(&id) {
            self.resources.write(id, node, table);
        }
    }

    /// It is computed at load, because its handle may be used outside the region that makes it.
    fn empty_table(&mut self, node: &'m NodeDef) -> Result<Port> {
        let rows = [0].into_iter().chain(shape(node, "value_shape").unwrap_or_default());
        let rows: Option<Vec<usize>> = rows.map(|size| size.try_into().ok()).collect();
        let rows = rows.ok_or_else(|| invalid!("the shape of its values must be known"))?;
        let mut pairs = Vec::new();
        for (name, shape) in [("key_dtype", &[0][..]), ("value_dtype", &rows)] {
            let empty = Appender::new(self.memory, element_type(node, name)?, shape)?.finish()?;
            pairs.push(self.constant(node, empty));
        }
        let table = self.add(node, Kind::ir("MakeTable"), &pairs);
        self.loading.insert(0, table.step);
        self.steps.pop();
        Ok(table)
    }
}
