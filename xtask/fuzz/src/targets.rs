//! Each function takes any bytes, and must return soon without a panic.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use inferry::generate::{Generator, Message, Source};
use inferry::rules::{RuleTable, Rules};
use inferry::tensor::{Appender, Memory, element_count, npy};
use inferry::text::{Matcher, Replacer, Strings, Tokenizer};
use inferry::{Error, Model, ModelBuilder, Port, RunOptions, Tensor, ValueType};

const MEMORY: usize = 4 << 20;

macro_rules! saved {
    ($file:literal) => {
        (
            $file,
            include_bytes!(concat!(
                "../../../crates/inferry-cli/tests/cases/saved-models/tables/model/",
                $file
            )),
        )
    };
}

const SAVED_MODEL: [(&str, &[u8]); 4] = [
    saved!("saved_model.pb"),
    saved!("assets/words.txt"),
    saved!("variables/variables.index"),
    saved!("variables/variables.data-00000-of-00001"),
];

/// The files of a tiny language model, by name.
static DECODER: LazyLock<HashMap<String, Vec<u8>>> = LazyLock::new(|| {
    let packed = &include_bytes!("../../../crates/inferry-cli/tests/decoders.tar.gz")[..];
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(packed));
    let files = archive.entries().unwrap().map(Result::unwrap).filter_map(|mut entry| {
        let name = entry.path().unwrap().strip_prefix("decoders/llama").ok()?.display().to_string();
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        Some((name, bytes))
    });
    files.collect()
});

/// An ONNX model, which is imported, optimised and run.
pub fn onnx(bytes: &[u8]) {
    run(builder().load_bytes(bytes));
}

/// A GraphDef, binary or text.
pub fn graph_def(bytes: &[u8]) {
    let name = if bytes.starts_with(b"node") { "graph.pbtxt" } else { "graph.pb" };
    load_files(&[(name, bytes)], name);
}

/// The graph of a SavedModel that has a checkpoint and an asset.
pub fn saved_model(bytes: &[u8]) {
    load_files(&[&SAVED_MODEL[..], &[("saved_model.pb", bytes)]].concat(), "");
}

/// That model's index; or, after a byte for its compression, one block that gets a valid frame.
pub fn checkpoint(bytes: &[u8]) {
    let index = match bytes {
        [compression @ (0 | 1), block @ ..] if !bytes.ends_with(&INDEX_MAGIC) => {
            frame(block, *compression)
        }
        _ => bytes.to_vec(),
    };
    load_files(&[&SAVED_MODEL[..], &[("variables/variables.index", &index)]].concat(), "");
}

/// A line with a checkpoint's `config.json`, and then its safetensors file.
pub fn safetensors(bytes: &[u8]) {
    let (config, weights) =
        bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    run(builder().load_checkpoint(&[("config.json", config), ("model.safetensors", weights)], None));
}

/// An `.inferry` file, or only its IR. Lengths and checksums are mended, so that the damage reaches
/// the reader.
pub fn inferry_file(bytes: &[u8]) {
    let mut file = bytes.to_vec();
    if !bytes.starts_with(FILE_MAGIC) {
        let (version, ir_len) = (1u64.to_le_bytes(), (bytes.len() as u64).to_le_bytes());
        file = [FILE_MAGIC, &version, &ir_len, &[0; 12], bytes].concat();
    }
    let len = file.len() as u64;
    if let Some((header, rest)) = file.split_first_chunk_mut::<36>() {
        header[12..16].copy_from_slice(&crc32c::crc32c(rest).to_le_bytes());
        header[24..32].copy_from_slice(&len.to_le_bytes());
        let checksum = crc32c::crc32c(&header[..32]);
        header[32..].copy_from_slice(&checksum.to_le_bytes());
    }
    run(builder().load_bytes(&file));
}

/// A rule table, which is checked, printed and used.
pub fn rules(bytes: &[u8]) {
    let Ok(table) =
        RuleTable::from_text("fuzz", bytes).or_else(|_| RuleTable::from_binary("fuzz", bytes))
    else {
        return;
    };
    let mut rules = Rules::builtin();
    rules.check(&table);
    RuleTable::from_text("printed", table.to_text()).expect("a printed table parses");
    rules.add_table(table);
    let model = include_bytes!("../../../crates/inferry-cli/tests/soft_gate/soft_gate.onnx");
    run(builder().rules(rules).load_bytes(model));
}

/// Lines: an RE2 pattern, a rewrite, and texts.
pub fn regex(bytes: &[u8]) {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    let (pattern, rewrite) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let (texts, memory): (Strings, _) = (lines.collect(), Memory::new(MEMORY));
    let Ok(matcher) = Matcher::new(pattern) else { return };
    texts.iter().for_each(|text| _ = matcher.matches(text));
    Replacer::all(pattern, rewrite).and_then(|replacer| replacer.apply(&texts, &memory)).ok();
    Tokenizer::matching(pattern).and_then(|tokenizer| tokenizer.apply(&texts, &memory)).ok();
}

/// The body of a request to any of the server's routes.
pub fn request(bytes: &[u8]) {
    inferry_server::decode_request(bytes, &Memory::new(MEMORY));
}

/// A NumPy file. What can be read must survive being written.
pub fn npy(bytes: &[u8]) {
    let memory = Memory::new(MEMORY);
    let Ok(tensor) = npy::read(bytes, &memory) else { return };
    let mut file = Vec::new();
    if npy::write(&mut file, &tensor).is_ok() {
        assert_eq!(npy::read(&file, &Memory::new(8 * MEMORY)).unwrap(), tensor);
    }
}

/// A language model's chat template.
pub fn chat_template(bytes: &[u8]) {
    chat(&[("chat_template.jinja", bytes)], "When is the ferry?");
}

/// Lines: a text, a `tokenizer_config.json`, a `generation_config.json`, and then a `tokenizer.json`.
pub fn tokenizer(bytes: &[u8]) {
    let mut lines = bytes.splitn(4, |&byte| byte == b'\n');
    let text = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let names = ["tokenizer_config.json", "generation_config.json", "tokenizer.json"];
    chat(&Vec::from_iter(names.into_iter().zip(lines)), &text);
}

/// A JSON Schema for an answer.
pub fn json_schema(bytes: &[u8]) {
    static GENERATOR: LazyLock<Generator> = LazyLock::new(|| generator(&[]).unwrap());
    let Ok(schema) = serde_json::from_slice(bytes) else { return };
    let mut settings = GENERATOR.settings();
    (settings.json_schema, settings.max_new_tokens) = (Some(schema), Some(4));
    GENERATOR.generate("a", &settings).ok();
}

/// The tiny language model, with some of its files replaced.
fn generator(replaced: &[(&str, &[u8])]) -> Result<Generator, Error> {
    let files =
        DECODER.iter().map(|(name, bytes)| (&**name, &**bytes)).chain(replaced.iter().copied());
    let source = Source::from_bytes(files.map(|(name, bytes)| (name, bytes.to_vec())));
    Generator::builder().model(builder()).load(&source)
}

fn chat(replaced: &[(&str, &[u8])], message: &str) {
    let Ok(generator) = generator(replaced) else { return };
    let mut settings = generator.settings();
    settings.max_new_tokens = Some(2);
    generator.generate(vec![Message::user(message)], &settings).ok();
}

fn builder() -> ModelBuilder {
    Model::builder().threads(1).max_memory(MEMORY)
}

fn load_files(files: &[(&str, &[u8])], model: &str) {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).unwrap();
        fs::write(path, bytes).unwrap();
    }
    run(builder().load(folder.path().join(model)));
}

/// Runs a model that has loaded on zeros.
fn run(model: Result<Model, Error>) {
    let Ok(model) = model else { return };
    let zeros = |port: &Port| -> Option<(String, Tensor)> {
        let ValueType::Tensor { dtype, shape } = &port.value_type else { return None };
        let shape: Vec<_> = shape.iter().flatten().map(|dim| dim.size().unwrap_or(2)).collect();
        let mut tensor = Appender::new(model.memory(), (*dtype)?, &shape).ok()?;
        tensor.append_zeros(element_count(&shape).ok()?).ok()?;
        Some((port.name.clone(), tensor.finish().ok()?))
    };
    let inputs: Vec<_> = model.inputs().iter().filter_map(zeros).collect();
    let deadline = Some(Instant::now() + Duration::from_millis(20));
    model.run_with(inputs, &RunOptions { deadline, ..RunOptions::default() }).ok();
}

const FILE_MAGIC: &[u8] = b"\x89INFERRY";
const INDEX_MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();

/// A checkpoint's index with one block of entries.
fn frame(entries: &[u8], compression: u8) -> Vec<u8> {
    let mut file = Vec::new();
    let mut add_block = |block: &[u8], compression: u8| {
        // Its offset and size, as varints of three bytes.
        let handle = [file.len(), block.len()]
            .map(|n| [n as u8 | 0x80, (n >> 7) as u8 | 0x80, (n >> 14) as u8]);
        let checksum = crc32c::crc32c_append(crc32c::crc32c(block), &[compression]);
        let masked = checksum.rotate_right(15).wrapping_add(0xa282_ead8);
        file.extend([block, &[compression], &masked.to_le_bytes()].concat());
        handle.concat()
    };
    let handle = add_block(entries, compression);
    let handle = add_block(&[&[0, 0, 6][..], &handle, &[0; 4]].concat(), 0);
    [&file[..], &[0, 0], &handle, &[0; 32], &INDEX_MAGIC].concat()
}
