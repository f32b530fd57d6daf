//! The importer through its public API. `../write_data.py` wrote the files in `../data`.

mod changed_files;
mod functions;
mod interpreter;
mod onnx_graphs;
mod onnx_tensors;
#[cfg(unix)]
mod saved_model;
mod support;
mod tables;
mod tensorflow;
mod user_tables;
