//! A rule table: its text and binary forms, and its entries by source op.

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use inferry_proto::Message;
use inferry_proto::nd4j::{Architecture, MAPPER_SCHEMA, MapperDeclaration, MappingDefinitionSet};
use inferry_tensor::Memory;

use crate::error::invalid;
use crate::text_format::{Outline, Schema};
use crate::{ImportError, Result, describe_foreign_file, file};

static TABLE: LazyLock<Schema> =
    LazyLock::new(|| Schema::new(MAPPER_SCHEMA, "org.nd4j.ir.MappingDefinitionSet"));
static DECLARATION: LazyLock<Schema> =
    LazyLock::new(|| Schema::new(MAPPER_SCHEMA, "org.nd4j.ir.MapperDeclaration"));
pub(crate) static ARCHITECTURE: LazyLock<Schema> =
    LazyLock::new(|| Schema::new(MAPPER_SCHEMA, "org.nd4j.ir.Architecture"));

/// A `MappingDefinitionSet`, with the name and the line numbers that messages give for it.
///
/// ```
/// use inferry_import::rules::RuleTable;
///
/// let text = r#"mappings { frameworkName: "tensorflow" inputFrameworkOpName: "Plus" opName: "Add" }"#;
/// let table = RuleTable::from_text("mine", text)?;
/// assert_eq!(RuleTable::from_binary("mine", &table.to_binary())?.message(), table.message());
/// # Ok::<(), inferry_import::ImportError>(())
/// ```
#[derive(Clone, Debug)]
pub struct RuleTable {
    name: String,
    message: MappingDefinitionSet,
    /// The line of each entry; empty unless the table was text.
    lines: Vec<usize>,
    /// Likewise of each architecture.
    architecture_lines: Vec<usize>,
    /// The entries' positions, sorted by [`key`].
    sorted: Vec<usize>,
}

/// One declaration of a table. It is displayed as its place and its source op.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'t> {
    table: &'t RuleTable,
    position: usize,
}

/// The framework, domain and op that a declaration is for.
pub(super) fn key(declaration: &MapperDeclaration) -> (&str, &str, &str) {
    (&declaration.framework_name, &declaration.domain, &declaration.input_framework_op_name)
}

impl RuleTable {
    /// A table that messages will call `name`.
    pub fn new(name: &str, message: MappingDefinitionSet) -> RuleTable {
        let mut sorted: Vec<usize> = (0..message.mappings.len()).collect();
        sorted.sort_by_key(|&position| key(&message.mappings[position]));
        RuleTable {
            name: name.into(),
            message,
            lines: Vec::new(),
            architecture_lines: Vec::new(),
            sorted,
        }
    }

    /// Reads a file, which is text unless [`is_binary`](Self::is_binary) says otherwise.
    pub fn read(path: impl AsRef<Path>) -> Result<RuleTable> {
        let path = path.as_ref();
        let (name, bytes) = (path.display().to_string(), file::read(path, &Memory::default())?);
        if RuleTable::is_binary(path) {
            RuleTable::from_binary(&name, &bytes)
        } else {
            RuleTable::from_text(&name, bytes)
        }
    }

    /// Whether a table's file is binary, as those that end in `.binpb`, `.pb` or `.bin` are.
    pub fn is_binary(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        ["binpb", "pb", "bin"].iter().any(|binary| extension.eq_ignore_ascii_case(binary))
    }

    /// Parses protobuf's text format.
    pub fn from_text(name: &str, text: impl AsRef<[u8]>) -> Result<RuleTable> {
        let text = text.as_ref();
        let message = TABLE.parse(text).map_err(|fault| malformed(name, text, "text", &fault))?;
        let mut table = RuleTable::new(name, message);
        for block in Outline::of(text).blocks {
            let is_architecture = text[block.field..].starts_with(b"architectures");
            let lines =
                if is_architecture { &mut table.architecture_lines } else { &mut table.lines };
            lines.push(block.line);
        }
        Ok(table)
    }

    /// Decodes protobuf's binary format.
    pub fn from_binary(name: &str, bytes: &[u8]) -> Result<RuleTable> {
        let message = MappingDefinitionSet::decode(bytes);
        Ok(RuleTable::new(name, message.map_err(|fault| malformed(name, bytes, "binary", &fault))?))
    }

    /// The table as text. Comments are not kept.
    pub fn to_text(&self) -> String {
        let names = MappingDefinitionSet { name: self.message.name.clone(), ..Default::default() };
        let architectures = self.message.architectures.iter().map(RuleTable::architecture_text);
        let parts =
            self.entries().map(Entry::to_text).chain(architectures).chain([TABLE.print(&names)]);
        parts.filter(|part| !part.is_empty()).map(|part| part + "\n").collect()
    }

    /// The table in binary, which is the same bytes each time.
    pub fn to_binary(&self) -> Vec<u8> {
        self.message.encode_to_vec()
    }

    /// The table itself.
    pub fn message(&self) -> &MappingDefinitionSet {
        &self.message
    }

    /// The entries, in the table's order.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        (0..self.sorted.len()).map(|position| Entry { table: self, position })
    }

    /// The architectures, in the table's order, each with its place for messages.
    pub fn architectures(&self) -> impl ExactSizeIterator<Item = (String, &Architecture)> {
        self.message.architectures.iter().enumerate().map(|(position, architecture)| {
            let line = self.architecture_lines.get(position).map(|line| format!(":{line}"));
            let (line, model_type) =
                (line.unwrap_or_default(), architecture.model_type.escape_debug());
            (
                format!("{}{line}: architecture {} ({model_type})", self.name, position + 1),
                architecture,
            )
        })
    }

    /// What messages call the table.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn architecture_text(architecture: &Architecture) -> String {
        block("architectures", &ARCHITECTURE.print(architecture))
    }

    /// The entries for one op, in the table's order.
    pub(super) fn get(
        &self,
        wanted: (&str, &str, &str),
    ) -> impl Iterator<Item = Entry<'_>> + Clone + use<'_> {
        let key_at = |position: &usize| key(&self.message.mappings[*position]);
        let start = self.sorted.partition_point(|position| key_at(position) < wanted);
        let end = self.sorted.partition_point(|position| key_at(position) <= wanted);
        self.sorted[start..end].iter().map(|&position| Entry { table: self, position })
    }
}

/// A message's printed `fields` as the value of the field `name`.
fn block(name: &str, fields: &str) -> String {
    let fields: String = fields.lines().map(|line| format!("  {line}\n")).collect();
    format!("{name} {{\n{fields}}}")
}

/// Why `bytes` are not the `form` of a message that the file `name` should hold.
pub(super) fn malformed(
    name: &str,
    bytes: &[u8],
    form: &str,
    fault: &dyn fmt::Display,
) -> ImportError {
    match describe_foreign_file(bytes) {
        Some(cause) => invalid!("{name}: {cause}"),
        None => invalid!("{name}: cannot be read as protobuf's {form} format: {fault}"),
    }
}

impl<'t> Entry<'t> {
    /// What the entry says.
    pub fn declaration(self) -> &'t MapperDeclaration {
        &self.table.message.mappings[self.position]
    }

    /// The name of its table.
    pub fn table(self) -> &'t str {
        &self.table.name
    }

    /// Its place in its table, counted from 1.
    pub fn number(self) -> usize {
        self.position + 1
    }

    /// The source op, after its domain if it has one: `com.example.SoftGate`.
    pub fn source_op(self) -> String {
        match key(self.declaration()) {
            (_, "", op) => op.into(),
            (_, domain, op) => format!("{domain}.{op}"),
        }
    }

    /// The versions that it serves, in words: `all`, `up to 12`, `13`.
    pub fn versions(self) -> String {
        match (self.declaration().since_version, self.declaration().until_version) {
            (0, 0) => "all".into(),
            (0, until) => format!("up to {until}"),
            (since, 0) => format!("from {since}"),
            (since, until) if since == until => since.to_string(),
            (since, until) => format!("{since} to {until}"),
        }
    }

    /// The entry as it would stand in a text table.
    pub fn to_text(self) -> String {
        block("mappings", &DECLARATION.print(self.declaration()))
    }

    /// The entries that its table has for the same op before it.
    pub(super) fn earlier_rivals(self) -> impl Iterator<Item = Entry<'t>> + Clone {
        let rivals = self.table.get(key(self.declaration()));
        rivals.take_while(move |rival| rival.position < self.position)
    }
}

impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table())?;
        if let Some(line) = self.table.lines.get(self.position) {
            write!(f, ":{line}")?;
        }
        let (framework, op) = (&self.declaration().framework_name, self.source_op());
        write!(f, ": entry {} ({} {})", self.number(), framework.escape_debug(), op.escape_debug())
    }
}
