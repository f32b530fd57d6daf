//! A transformer's graph, fed with the inputs that it declares.

use inferry_ir::ValueType;
use inferry_model::{Model, ModelBuilder, Outputs, Port};
use inferry_tensor::{DType, Memory, Tensor};
use tokenizers::Encoding;

use crate::source::Store;
use crate::{Error, Result};

/// The inputs that can be made from a text's tokens.
#[derive(Clone, Copy)]
enum Feed {
    Ids,
    Mask,
    Segments,
}

pub(crate) struct Encoder {
    model: Model,
    feeds: Vec<(String, Feed, DType)>,
}

impl Encoder {
    pub(crate) fn load(store: &Store, prefix: &str, builder: &ModelBuilder) -> Result<Encoder> {
        let model = load_graph(store, prefix, builder)?;
        let mut feeds = Vec::new();
        for Port { name, value_type, optional, .. } in model.inputs() {
            let feed = match name.as_str() {
                "input_ids" => Feed::Ids,
                "attention_mask" => Feed::Mask,
                "token_type_ids" => Feed::Segments,
                _ if *optional => continue,
                _ => {
                    return Err(Error::Unsupported(format!(
                        "{store}: the graph needs the input {name:?}; only input_ids, \
                         attention_mask and token_type_ids can be made from a text"
                    )));
                }
            };
            let dtype = match value_type {
                ValueType::Tensor { dtype: Some(dtype), .. } => *dtype,
                _ => DType::I64,
            };
            feeds.push((name.clone(), feed, dtype));
        }
        if !feeds.iter().any(|(_, feed, _)| matches!(feed, Feed::Ids)) {
            return Err(Error::Unsupported(format!("{store}: the graph does not take input_ids")));
        }
        Ok(Encoder { model, feeds })
    }

    pub(crate) fn outputs(&self) -> &[Port] {
        self.model.outputs()
    }

    /// Runs the graph on one text, as a batch of one.
    pub(crate) fn run(&self, text: &Encoding) -> Result<Outputs> {
        let mut inputs = Vec::with_capacity(self.feeds.len());
        for (name, feed, dtype) in &self.feeds {
            let values: Vec<i64> = match (feed, text.type_ids()) {
                (Feed::Ids, _) => text.ids().iter().copied().map(i64::from).collect(),
                (Feed::Mask, _) => vec![1; text.len()],
                (Feed::Segments, Some(segments)) => {
                    segments.iter().copied().map(i64::from).collect()
                }
                (Feed::Segments, None) => vec![0; text.len()],
            };
            let tensor = Tensor::from_vec([1, text.len()], values)?;
            inputs.push((name, tensor.cast(*dtype, self.model.memory())?));
        }
        Ok(self.model.run(inputs)?)
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.model.memory()
    }
}

fn load_graph(store: &Store, prefix: &str, builder: &ModelBuilder) -> Result<Model> {
    for name in ["onnx/model.onnx", "model.onnx"] {
        let Some(path) = store.find(&format!("{prefix}{name}"))? else { continue };
        let beside = format!("{prefix}{name}_data");
        return Ok(match builder.load(&path) {
            // A large graph keeps its weights in a second file, which may have to be downloaded.
            Err(_)
                if !path.with_extension("onnx_data").exists()
                    && matches!(store.find(&beside), Ok(Some(_))) =>
            {
                builder.load(&path)?
            }
            loaded => loaded?,
        });
    }
    Err(store.missing("model.onnx or onnx/model.onnx; export the model to ONNX first"))
}
