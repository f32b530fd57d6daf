//! Reads constants, variables and assets when they are first needed.

use std::collections::HashMap;
use std::path::Path;

use inferry_proto::tensorflow::TensorProto;
use inferry_tensor::{Memory, Tensor};

use super::body::origin;
use super::checkpoint::Checkpoint;
use super::flow::{Constant, Flow, Kind, Port};
use super::{file, tensor};
use crate::Result;
use crate::error::{invalid, unsupported};

pub(super) struct Constants<'m> {
    flow: &'m Flow<'m>,
    memory: &'m Memory,
    /// The SavedModel's folder. A GraphDef has none, and reads no other file.
    folder: Option<&'m Path>,
    checkpoint: Option<Checkpoint>,
    /// By address, so that all the calls of a function share its constants.
    protos: HashMap<*const TensorProto, Tensor>,
    restored: HashMap<[Vec<u8>; 2], Tensor>,
}

impl<'m> Constants<'m> {
    pub(super) fn new(flow: &'m Flow<'m>, memory: &'m Memory, folder: Option<&'m Path>) -> Self {
        let (protos, restored) = Default::default();
        Constants { flow, memory, folder, checkpoint: None, protos, restored }
    }

    /// The tensor at a port, if that is a constant's.
    pub(super) fn get(&mut self, port: Port) -> Result<Option<Tensor>> {
        let step = &self.flow[port];
        let Kind::Constant(constant) = &step.kind else { return Ok(None) };
        let tensor = self.read(constant, port.output);
        tensor.map(Some).map_err(|error| error.at(origin(step.node)))
    }

    fn read(&mut self, constant: &Constant, output: usize) -> Result<Tensor> {
        let folder =
            self.folder.ok_or_else(|| unsupported!("only a SavedModel may read other files"));
        Ok(match *constant {
            Constant::Literal(ref tensor) => tensor.clone(),
            Constant::Proto(proto) => {
                let address = std::ptr::from_ref(proto);
                if !self.protos.contains_key(&address) {
                    self.protos.insert(address, tensor::read(proto, self.memory)?);
                }
                self.protos[&address].clone()
            }
            Constant::Restored { keys, slices } => {
                let entry = [self.string(keys, output)?, self.string(slices, output)?];
                self.restore(folder?, entry)?
            }
            Constant::AssetPath(name) => {
                let path = folder?.join("assets").join(name);
                Tensor::scalar_string(path.as_os_str().as_encoded_bytes())
            }
            Constant::AssetContent(name) => {
                Tensor::scalar_string(file::read_asset(folder?, name, self.memory)?)
            }
        })
    }

    /// One string of a `Const` node.
    fn string(&mut self, port: Port, index: usize) -> Result<Vec<u8>> {
        let Kind::Constant(constant @ Constant::Proto(_)) = &self.flow[port].kind else {
            return Err(unsupported!("the checkpoint's keys and slices must be constants"));
        };
        let tensor = self.read(constant, 0)?;
        let strings = tensor.as_strings()?;
        match strings.offsets().get(index..index + 2) {
            Some(&[start, end]) => Ok(strings.bytes()[start..end].to_vec()),
            _ => Err(invalid!("it has more outputs than keys or slices")),
        }
    }

    fn restore(&mut self, folder: &Path, entry: [Vec<u8>; 2]) -> Result<Tensor> {
        if let Some(tensor) = self.restored.get(&entry) {
            return Ok(tensor.clone());
        }
        let checkpoint = match &mut self.checkpoint {
            Some(open) => open,
            closed => closed.insert(Checkpoint::open(folder, self.memory)?),
        };
        let [key, slice] = &entry;
        let tensor = checkpoint.read(key, &String::from_utf8_lossy(slice), self.memory)?;
        self.restored.insert(entry, tensor.clone());
        Ok(tensor)
    }
}
