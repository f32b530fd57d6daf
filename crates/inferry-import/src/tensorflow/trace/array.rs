//! Refuses a TensorArray that is used through an outdated `flow`.
//!
//! In the IR the flow is the array's contents. In TensorFlow it only orders the uses of one mutable
//! array, which a control edge can do as well; the older flow would then give older contents here.

use std::collections::HashSet;

use inferry_proto::tensorflow::NodeDef;

use super::{Frame, Item};
use crate::Result;
use crate::error::unsupported;
use crate::tensorflow::body::Edge;

const WRITES: [&str; 3] = ["TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3"];
const READS: [&str; 4] =
    ["TensorArrayReadV3", "TensorArrayGatherV3", "TensorArrayConcatV3", "TensorArraySizeV3"];

/// These may write to any array whose flow they are given.
const REGIONS: [&str; 3] = ["While", "If", "Case"];

impl<'m> Frame<'m> {
    pub(super) fn check_flow(&mut self, node: &'m NodeDef, inputs: &[Item]) -> Result<()> {
        let op = node.op.as_str();
        let flow = &inputs[inputs.len().saturating_sub(1)..];
        if let (true, [Item::Value(flow)]) = (WRITES.contains(&op) || READS.contains(&op), flow)
            && let Some(writer) = self.writers.get(flow).and_then(|all| self.ancestor(node, all))
        {
            return Err(unsupported!(
                "it runs after {writer:?}, but takes the TensorArray's flow from before that; \
                 the flow that {writer:?} gives would work"
            ));
        }
        let written = if WRITES.contains(&op) {
            flow
        } else if REGIONS.contains(&op) {
            inputs
        } else {
            &[]
        };
        for item in written {
            if let Item::Value(port) = item {
                self.writers.entry(*port).or_default().insert(&node.name);
            }
        }
        Ok(())
    }

    /// One of `names` that `node` waits for, by data or control edges.
    fn ancestor(&self, node: &'m NodeDef, names: &HashSet<&str>) -> Option<&'m str> {
        let (mut pending, mut seen) = (vec![node], HashSet::new());
        while let Some(node) = pending.pop() {
            for source in node.input.iter().map(|text| Edge::parse(text).source) {
                if names.contains(source) {
                    return Some(source);
                }
                let earlier = self.nodes.get(source).filter(|_| seen.insert(source));
                pending.extend(earlier.map(|(node, _)| *node));
            }
        }
        None
    }
}
