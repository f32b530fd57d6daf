//! Imports each ONNX file that is named, and lists the IR's nodes with where they came from.

use inferry_import::ir::Program;
use inferry_import::{ImportError, Importer, Memory};

fn main() -> Result<(), ImportError> {
    let importer = Importer::new(Memory::default());
    for path in std::env::args_os().skip(1) {
        let program = importer.import_onnx_file(path.as_ref())?;
        for node in &program.graphs[Program::MAIN].nodes {
            let origin = node.origin.as_ref().map(ToString::to_string);
            println!("{} from {}", node.op, origin.unwrap_or_default());
        }
    }
    Ok(())
}
