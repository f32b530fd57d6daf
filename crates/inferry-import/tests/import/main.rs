//! The importer through its public API. `../write_data.py` wrote the files in `../data`.

mod functions;
mod interpreter;
mod onnx_graphs;
mod onnx_tensors;
mod support;
mod tables;
mod tensorflow;
mod user_tables;
