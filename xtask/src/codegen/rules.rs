//! Compiles the text tables of each framework, and of the architectures, for `inferry-import` to embed.

use std::path::Path;

use anyhow::Result;
use inferry_import::rules::RuleTable;
use inferry_proto::Message;
use inferry_proto::nd4j::MappingDefinitionSet;

use super::{Generated, entries};
use crate::root;

const TABLES: &str = "crates/inferry-import/rules";
const ARCHITECTURES: &str = "crates/inferry-import/architectures";
const OUTPUT: &str = "crates/inferry-import/src/generated";

/// The tables in one folder of [`TABLES`].
pub(super) struct Framework {
    pub(super) name: String,
    pub(super) families: Vec<Family>,
}

/// One text table.
pub(super) struct Family {
    pub(super) name: String,
    pub(super) table: RuleTable,
}

pub(super) fn generate() -> Result<Vec<Generated>> {
    let architectures = read_folder(&root().join(ARCHITECTURES))?;
    let compiled =
        read()?.into_iter().chain([architectures]).map(|Framework { name, families }| {
            let mut whole = MappingDefinitionSet::default();
            for table in families.iter().map(|family| family.table.message()) {
                whole.mappings.extend_from_slice(&table.mappings);
                whole.architectures.extend_from_slice(&table.architectures);
            }
            // The typed message writes its maps in order, so the bytes are the same every time.
            let content = whole.encode_to_vec();
            Generated { path: Path::new(OUTPUT).join(format!("{name}.binpb")), content }
        });
    Ok(compiled.collect())
}

/// Parses every framework's tables.
pub(super) fn read() -> Result<Vec<Framework>> {
    entries(&root().join(TABLES))?.iter().map(|folder| read_folder(folder)).collect()
}

fn read_folder(folder: &Path) -> Result<Framework> {
    let files = entries(folder)?.into_iter();
    let families = files
        .filter(|file| file.extension().is_some_and(|extension| extension == "textproto"))
        .map(|file| read_family(&file));
    Ok(Framework { name: stem(folder), families: families.collect::<Result<_>>()? })
}

fn read_family(file: &Path) -> Result<Family> {
    Ok(Family { name: stem(file), table: RuleTable::read(file)? })
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
