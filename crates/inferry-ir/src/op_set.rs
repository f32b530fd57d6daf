//! The signatures of a set of ops.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use inferry_proto::nd4j::OpDescriptorList;
use prost::Message;

use crate::Signature;

/// Op signatures by name: what an importer may emit, without the code that runs it.
#[derive(Clone, Debug, Default)]
pub struct OpSet(BTreeMap<String, Signature>);

impl OpSet {
    /// The IR's own ops.
    pub fn builtin() -> &'static OpSet {
        static BUILTIN: LazyLock<OpSet> = LazyLock::new(|| {
            let list = OpDescriptorList::decode(&include_bytes!("generated/ops.binpb")[..]);
            OpSet::from(&list.expect("the generated op descriptors decode"))
        });
        &BUILTIN
    }

    /// The signature of this op.
    pub fn get(&self, name: &str) -> Option<&Signature> {
        self.0.get(name)
    }

    /// Adds an op, replacing any of the same name.
    pub fn insert(&mut self, signature: Signature) {
        self.0.insert(signature.name.clone(), signature);
    }

    /// Every signature, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &Signature> {
        self.0.values()
    }
}

impl FromIterator<Signature> for OpSet {
    fn from_iter<I: IntoIterator<Item = Signature>>(signatures: I) -> OpSet {
        OpSet(signatures.into_iter().map(|signature| (signature.name.clone(), signature)).collect())
    }
}

impl From<&OpDescriptorList> for OpSet {
    fn from(list: &OpDescriptorList) -> OpSet {
        list.op_list.iter().map(Signature::from).collect()
    }
}

impl From<&OpSet> for OpDescriptorList {
    fn from(ops: &OpSet) -> OpDescriptorList {
        OpDescriptorList { op_list: ops.iter().map(Into::into).collect() }
    }
}
