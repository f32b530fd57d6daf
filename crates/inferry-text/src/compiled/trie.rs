//! A double-array trie in the layout of the darts-clone library.

use super::table::Words;

#[derive(Clone, Copy, Debug)]
pub(super) struct Trie<'a>(pub(super) Words<'a>);

/// A place in the array, and the number that it holds.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) id: u32,
    unit: u32,
}

/// Set in the units that hold a value, so that no label matches them.
const IS_VALUE: u32 = 1 << 31;
const HAS_VALUE: u32 = 1 << 8;
const HAS_FAR_CHILDREN: u32 = 1 << 9;

impl Node {
    /// A child lies at this place, exclusive-or its label. The value counts as the label 0.
    #[inline]
    fn children(self) -> u32 {
        let distance = self.unit >> 10;
        self.id ^ if self.unit & HAS_FAR_CHILDREN == 0 { distance } else { distance << 8 }
    }
}

impl Trie<'_> {
    pub(super) const ROOT: u32 = 0;

    #[inline]
    pub(super) fn node(self, id: u32) -> Option<Node> {
        Some(Node { id, unit: self.0.get(id as usize)? })
    }

    /// The node that these bytes lead to, if there is one.
    #[inline]
    pub(super) fn walk(self, from: Node, bytes: &[u8]) -> Option<Node> {
        bytes.iter().try_fold(from, |node, &byte| {
            let child = self.node(node.children() ^ u32::from(byte))?;
            (child.unit & (IS_VALUE | 0xff) == byte.into()).then_some(child)
        })
    }

    /// The value of the key that ends at `node`, if one does.
    #[inline]
    pub(super) fn value(self, node: Node) -> Option<u32> {
        let leaf = (node.unit & HAS_VALUE != 0).then(|| self.node(node.children()))??;
        Some(leaf.unit & !IS_VALUE)
    }
}
