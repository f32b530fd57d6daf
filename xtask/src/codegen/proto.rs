//! Turns `proto/` into the Rust types of `inferry-proto`.

use std::path::Path;

use anyhow::{Result, anyhow};
use prost_build::{Config, Module};
use protox::Compiler;
use protox::prost_reflect::prost::Message;

use super::{Generated, entries, service};
use crate::root;

const OUTPUT: &str = "crates/inferry-proto/src/generated";

/// Large and rarely set: inline, they would make every attribute over a kilobyte.
const BOXED: &[&str] = &[
    ".onnx.AttributeProto.t",
    ".onnx.AttributeProto.g",
    ".onnx.AttributeProto.tp",
    ".onnx.AttributeProto.sparse_tensor",
    ".tensorflow.AttrValue.value.list",
    ".tensorflow.AttrValue.value.tensor",
];

/// The Rust modules in `output` for the folders of `proto/` that are `chosen`.
pub(super) fn modules(
    mut config: Config,
    chosen: fn(&str) -> bool,
    output: &Path,
) -> Result<Vec<Generated>> {
    let sources = root().join("proto");
    let mut compiler = Compiler::new([&sources])?;
    compiler.include_source_info(true);
    for package in entries(&sources)?.iter().filter(|path| path.is_dir()) {
        if package.file_name().and_then(|name| name.to_str()).is_some_and(chosen) {
            // Only the debug form of protox's error has the file and line.
            compiler.open_files(entries(package)?).map_err(|error| anyhow!("{error:?}"))?;
        }
    }
    let files = compiler.file_descriptor_set().file;
    let requests =
        files.into_iter().map(|file| (Module::from_protobuf_package_name(file.package()), file));
    let modules = config.generate(requests.collect())?.into_iter().map(|(module, code)| {
        Generated { path: output.join(module.to_file_name_or("_")), content: code.into_bytes() }
    });
    Ok(modules.collect())
}

pub(super) fn generate() -> Result<Vec<Generated>> {
    let mut config = Config::new();
    // As `Bytes`, weights are slices of the file rather than copies.
    config.btree_map(["."]).bytes(["raw_data", "doc_string", "tensor_content"]);
    for field in BOXED {
        config.boxed(field);
    }
    let mut files = modules(config, |package| package != service::PACKAGE, Path::new(OUTPUT))?;
    files.extend([text_schema("tensorflow", "graph")?, text_schema("nd4j", "mapper")?]);
    Ok(files)
}

/// What a reader or writer of the text format needs to know of one file's messages.
fn text_schema(folder: &str, stem: &str) -> Result<Generated> {
    let mut compiler = Compiler::new([root().join("proto")])?;
    compiler.include_imports(true).open_file(format!("{folder}/{stem}.proto"))?;
    let mut set = compiler.file_descriptor_set();
    // A map is the same on the wire as a list of its entries, which unlike it prints in order.
    let messages = set.file.iter_mut().flat_map(|file| &mut file.message_type);
    for nested in messages.flat_map(|message| &mut message.nested_type) {
        nested.options = None;
    }
    let path = Path::new(OUTPUT).join(format!("{folder}.{stem}.binpb"));
    Ok(Generated { path, content: set.encode_to_vec() })
}
