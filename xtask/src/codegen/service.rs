//! Turns the inference service of `proto/` into the messages and stubs of `inferry-server`.

use std::path::Path;

use anyhow::Result;
use prost_build::Config;

use super::{Generated, proto};

/// Its folder in `proto/`.
pub(super) const PACKAGE: &str = "inference";

pub(super) fn generate() -> Result<Vec<Generated>> {
    let stubs = tonic_prost_build::configure()
        .build_client(false)
        .build_transport(false)
        .codec_path("crate::grpc::codec::ProstCodec");
    let mut config = Config::new();
    config.btree_map(["."]).bytes(["raw_input_contents"]);
    config.service_generator(stubs.service_generator());
    proto::modules(
        config,
        |package| package == PACKAGE,
        Path::new("crates/inferry-server/src/generated"),
    )
}
