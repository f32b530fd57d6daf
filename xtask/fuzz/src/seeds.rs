//! Sound inputs for each target, mostly from the test cases.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use inferry::rules::RuleTable;
use inferry::tensor::{Tensor, npy};

use super::targets;

/// Larger files take the fuzzer's time and reach no more code.
const LARGEST: u64 = 40_000;

/// A target's name, its function and its seeds.
pub type Target = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

/// `root` is the workspace's.
pub fn all(root: &Path) -> Vec<Target> {
    let files = files_under(&root.join("crates"));
    let ending = |endings: &[&str]| -> Vec<Vec<u8>> {
        let fits = |(path, _): &&(PathBuf, _)| {
            endings.iter().any(|end| path.to_string_lossy().ends_with(end))
        };
        files.iter().filter(fits).map(|(_, bytes)| bytes.clone()).collect()
    };
    let named = |name: &str| ending(&[&format!("{}{name}", std::path::MAIN_SEPARATOR)]);
    let (mut indices, mut tables) = (named("variables.index"), ending(&[".textproto"]));
    indices.extend(indices.clone().iter().map(|index| first_block(index)));
    let parsed = tables.iter().flat_map(|text| RuleTable::from_text("seed", text));
    tables.extend(parsed.map(|table| table.to_binary()).collect::<Vec<_>>());
    let mut converted = ending(&[".inferry"]);
    converted.extend(converted.clone().iter().map(|file| ir_of(file)));
    let checkpoints = files.iter().filter(|(path, _)| path.ends_with("model/model.safetensors"));
    let checkpoints = checkpoints.filter_map(|(path, weights)| {
        let (_, config) =
            files.iter().find(|(other, _)| *other == path.with_file_name("config.json"))?;
        Some([config, &b"\n"[..], weights].concat())
    });
    let tokenizers = files
        .iter()
        .filter(|(path, _)| path.starts_with("decoders") && path.ends_with("tokenizer.json"));
    let tokenizers = tokenizers.map(|(path, tokenizer)| {
        let line = |name: &str| {
            let file = files.iter().find(|(other, _)| *other == path.with_file_name(name));
            file.map_or("{}".into(), |(_, bytes)| String::from_utf8_lossy(bytes).replace('\n', ""))
                + "\n"
        };
        let lines = [
            "The caf\u{e9} opens at 12.\n".into(),
            line("tokenizer_config.json"),
            line("generation_config.json"),
        ];
        [lines.concat().as_bytes(), tokenizer].concat()
    });
    let arrays = [
        Tensor::vector([1.5f32, -2.0]),
        Tensor::from_strings(["a", "\u{e9}b"]),
        Tensor::scalar(true),
    ];
    let arrays = arrays.map(|tensor| {
        let mut file = Vec::new();
        npy::write(&mut file, &tensor).unwrap();
        file
    });
    let given = |seeds: &[&[u8]]| seeds.iter().map(|seed| seed.to_vec()).collect();
    vec![
        ("onnx", targets::onnx, ending(&[".onnx"])),
        ("graph_def", targets::graph_def, [named("model.pb"), given(&[TEXT_GRAPH])].concat()),
        ("saved_model", targets::saved_model, named("saved_model.pb")),
        ("checkpoint", targets::checkpoint, indices),
        ("safetensors", targets::safetensors, checkpoints.collect()),
        ("inferry_file", targets::inferry_file, converted),
        ("rules", targets::rules, tables),
        ("regex", targets::regex, given(PATTERNS)),
        ("request", targets::request, given(REQUESTS)),
        ("npy", targets::npy, arrays.into()),
        (
            "chat_template",
            targets::chat_template,
            [ending(&[".jinja"]), given(&[TEMPLATE])].concat(),
        ),
        ("tokenizer", targets::tokenizer, tokenizers.collect()),
        ("json_schema", targets::json_schema, given(SCHEMAS)),
    ]
}

/// The small files at or under `path`, those in archives of cases included.
fn files_under(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    if path.is_dir() {
        let mut paths: Vec<_> =
            fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        return paths.iter().flat_map(|path| files_under(path)).collect();
    }
    let mut files = Vec::new();
    if path.to_string_lossy().ends_with(".tar.gz") {
        let mut archive =
            tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(path).unwrap()));
        for mut entry in archive.entries().unwrap().map(Result::unwrap) {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).unwrap();
            files.push((entry.path().unwrap().into_owned(), bytes));
        }
    } else {
        files.push((path.to_owned(), fs::read(path).unwrap()));
    }
    // The refusals are damaged on purpose.
    files.retain(|(path, bytes)| bytes.len() as u64 <= LARGEST && !path.starts_with("refusals"));
    files
}

/// The footer starts with the offset of the block after it, as a varint of one or two bytes.
fn first_block(index: &[u8]) -> Vec<u8> {
    let [low, high] = [48, 47].map(|back| usize::from(index[index.len() - back]));
    let end = if low < 0x80 { low } else { low - 0x80 + (high << 7) } - 5;
    [&index[end..=end], &index[..end]].concat()
}

fn ir_of(file: &[u8]) -> Vec<u8> {
    let len = u64::from_le_bytes(file[16..24].try_into().unwrap());
    file[36..][..len as usize].to_vec()
}

const TEXT_GRAPH: &[u8] = b"node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: 1 } } } }
node { name: 'y' op: 'AddV2' input: ['x', 'c:0', '^c'] }";

const PATTERNS: &[&[u8]] = &[
    b"(?i)(\\w+)@[^\\s\\]a-f]{2,5}$\n<\\1\\0>\nme@host\n\xff",
    b"\\Qa.b\\E|[[:^alpha:]\\d]*?\\pL\\p{Greek}\\x{e9}\\101\n\\\\\na.b \xc3\xa9A",
    b"(?P<name>a|\\bb)(?s:.)\\C{,3}(?U-m)\\z|^\\PN+\n\nab\n",
];

const TEMPLATE: &[u8] = b"{% set n = namespace(at=0) %}{% macro turn(m) %}{{ m.role.title() ~ m['content'][:9].strip() }}{% endmacro %}
{% for m in messages[::-1] if not loop %}{% generation %}{{ turn(m) * 2 }}{% endgeneration %}{% set n.at = loop.index0 % 3 %}{% endfor %}
{{ messages | selectattr('role', 'equalto', 'user') | list | tojson(indent=2) }}{{ strftime_now('%d %b') | indent(4) }}{{ range(3) | join(',') }}";

const SCHEMAS: &[&[u8]] = &[
    br#"{"type":"object","properties":{"a":{"type":"integer","minimum":-3,"maximum":90,"multipleOf":3},"b":{"enum":[null,"x",1.5]}},"required":["a"],"additionalProperties":false}"#,
    br##"{"$defs":{"n":{"anyOf":[{"type":"boolean"},{"type":"array","items":{"$ref":"#/$defs/n"},"maxItems":3}]}},"$ref":"#/$defs/n"}"##,
    br#"{"allOf":[{"type":"string","pattern":"^[a-c]{2,4}$","minLength":1}],"oneOf":[{"format":"date"},{"const":"ab"}]}"#,
];

const REQUESTS: &[&[u8]] = &[
    br#"{"id":"1","inputs":[{"name":"x","datatype":"INT8","shape":[2,1],"data":[[1],[-2]]},{"name":"t","datatype":"FP16","shape":[],"data":[0.5]}],"outputs":[{"name":"y","parameters":{"binary_data":true}}]}"#,
    b"{\"inputs\":[{\"name\":\"x\",\"datatype\":\"BYTES\",\"shape\":[1],\"parameters\":{\"binary_data_size\":5}}]}\n\x01\0\0\0a",
    b"\x0a\x01m\x2a\x0c\x0a\x01x\x12\x04FP32\x1a\x01\x01\x3a\x04\0\0\x80\x3f",
    b"\x0a\x01m\x2a\x13\x0a\x01x\x12\x05INT16\x1a\x01\x02\x2a\x04\x12\x02\x01\x02",
    br#"{"inputs":[["a"],["b","c"]],"raw_scores":true}"#,
    br#"{"model":"m","input":["a","\u00e9"],"encoding_format":"base64","dimensions":2}"#,
    br#"{"query":"q","texts":["a","b"],"truncate":false,"return_text":true}"#,
    br#"{"messages":[{"role":"user","content":[{"type":"text","text":"a"}]}],"stop":["x"],"top_p":0.5,"stream":true,"stream_options":{"include_usage":true},"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":{}}}}"#,
    br#"{"prompt":["a","b"],"max_tokens":3,"logprobs":2,"n":1,"seed":-1}"#,
];
