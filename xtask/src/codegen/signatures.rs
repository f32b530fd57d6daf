//! Exports the signatures of `inferry-ops` into `inferry-ir`, so that import needs no kernels.

use anyhow::Result;
use inferry_ops::Registry;
use inferry_proto::Message;
use inferry_proto::nd4j::OpDescriptorList;

use super::Generated;

pub(super) fn generate() -> Result<Vec<Generated>> {
    let list = OpDescriptorList::from(&Registry::builtin().signatures());
    let path = "crates/inferry-ir/src/generated/ops.binpb".into();
    Ok(vec![Generated { path, content: list.encode_to_vec() }])
}
