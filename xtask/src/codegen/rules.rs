//! Compiles each framework's text tables into the one binary table that `inferry-import` embeds.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use inferry_proto::Message;
use inferry_proto::nd4j::{MapperDeclaration, MappingDefinitionSet};
use prost_reflect::{DynamicMessage, MessageDescriptor};

use super::{Generated, entries, proto};
use crate::root;

const TABLES: &str = "crates/inferry-import/rules";
const OUTPUT: &str = "crates/inferry-import/src/generated";

/// The tables in one folder of [`TABLES`].
pub(super) struct Framework {
    pub(super) name: String,
    pub(super) families: Vec<Family>,
}

/// One text table.
pub(super) struct Family {
    pub(super) name: String,
    pub(super) declarations: Vec<MapperDeclaration>,
}

pub(super) fn generate() -> Result<Vec<Generated>> {
    let compiled = read()?.into_iter().map(|Framework { name, families }| {
        let mappings = families.into_iter().flat_map(|family| family.declarations).collect();
        // The typed message writes its maps in order, so the bytes are the same every time.
        let content = MappingDefinitionSet { mappings, name: Vec::new() }.encode_to_vec();
        Generated { path: Path::new(OUTPUT).join(format!("{name}.binpb")), content }
    });
    Ok(compiled.collect())
}

/// Parses every table.
pub(super) fn read() -> Result<Vec<Framework>> {
    let pool = proto::compile()?.descriptor_pool();
    let schema =
        pool.get_message_by_name("org.nd4j.ir.MappingDefinitionSet").context("no schema")?;
    let framework = |folder: &Path| {
        let files = entries(folder)?.into_iter();
        let families = files
            .filter(|file| file.extension().is_some_and(|extension| extension == "textproto"))
            .map(|file| read_family(&schema, &file).with_context(|| file.display().to_string()));
        Ok(Framework { name: stem(folder), families: families.collect::<Result<_>>()? })
    };
    entries(&root().join(TABLES))?.iter().map(|folder| framework(folder)).collect()
}

fn read_family(schema: &MessageDescriptor, file: &Path) -> Result<Family> {
    let text = fs::read_to_string(file)?;
    let parse = |text: &str| DynamicMessage::parse_text_format(schema.clone(), text);
    let message = parse(&text).map_err(|error| {
        // The error has no position, so find the first entry that fails by itself.
        let starts = text.match_indices("\nmappings").map(|(start, _)| start + 1);
        let good = starts.take_while(|&start| parse(&text[..start]).is_ok()).last().unwrap_or(0);
        anyhow!("in the entry at line {}: {error}", text[..good].lines().count() + 1)
    })?;
    let table: MappingDefinitionSet = message.transcode_to()?;
    Ok(Family { name: stem(file), declarations: table.mappings })
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
