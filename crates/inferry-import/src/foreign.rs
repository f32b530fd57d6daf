//! Names the files that people mistake for a model.

/// What a file is and what to do about it, if its first bytes show it to be no model that Inferry
/// reads. A few hundred bytes are enough.
pub fn describe_foreign_file(start: &[u8]) -> Option<&'static str> {
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let opens_with = |prefix: &[u8]| {
        text.get(..prefix.len()).is_some_and(|found| found.eq_ignore_ascii_case(prefix))
    };
    Some(match start {
        [] => "the file is empty",
        _ if opens_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"
        }
        _ if opens_with(b"<!doctype html") || opens_with(b"<html") => {
            "this is an HTML page, not the model; download the model from its direct link"
        }
        [b'P', b'K', 3, 4, ..] => {
            "this is a zip archive, such as a PyTorch or Keras checkpoint; export the model to ONNX"
        }
        [0x80, 2..=5, ..] => {
            "this is a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"
        }
        [0x89, b'H', b'D', b'F', ..] => {
            "this is an HDF5 file, such as a Keras checkpoint; export the model to ONNX"
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "this is text in UTF-16; save it as UTF-8",
        [0x1f, 0x8b, ..] => "this is a gzip archive; unpack it first",
        [b'G', b'G', b'U', b'F', ..] => "this is a GGUF file; use an ONNX export of the model",
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            "this is a TensorFlow Lite model; use the model that it was converted from"
        }
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            "this is in ONNX Runtime's own format; use the .onnx file that it was converted from"
        }
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => {
            "this is a safetensors file, which has weights but no graph; name it model.safetensors, beside its config.json"
        }
        _ => return None,
    })
}
