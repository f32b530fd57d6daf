//! A SavedModel: restoring its variables, running its init op, and one of its signatures.

use std::collections::BTreeMap;
use std::path::Path;

use inferry_ir::{ErrorKind, Fact, Program};
use inferry_proto::Message;
use inferry_proto::tensorflow::tensor_info::Encoding;
use inferry_proto::tensorflow::{
    AssetFileDef, GraphDef, MetaGraphDef, SavedModel, SignatureDef, TensorInfo,
};
use inferry_tensor::DType;

use super::body::Edge;
use super::flow::Constant;
use super::graph_def;
use super::trace::Tracer;
use super::{Selection, emit, file, frames, tensor};
use crate::error::{invalid, unsupported};
use crate::file::Version;
use crate::{ImportError, Importer, Overview, Result};

const GRAPH_FILE: &str = "saved_model.pb";
const SERVING_TAG: &str = "serve";
const DEFAULT_SIGNATURE: &str = "serving_default";
/// TF2 names its init op as the output of a signature that is not meant to be called.
const INIT_SIGNATURE: &str = "__saved_model_init_op";
const TRAIN_SIGNATURE: &str = "__saved_model_train_op";
const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];
const ASSET_COLLECTION: &str = "saved_model_assets";

/// One tensor of a signature: its key, its name in the graph, and what is declared of it.
type Member<'m> = (String, &'m str, Fact);

/// Variables and assets are read after the graph, and must not be those of a model that replaced it.
pub(super) fn import(importer: &Importer, folder: &Path, selection: Selection) -> Result<Program> {
    let path = folder.join(GRAPH_FILE);
    let version = Version::of_path(&path);
    let program = import_signature(importer, folder, selection)?;
    version?.expect(Version::of_path(&path)?, &path)?;
    Ok(program)
}

fn import_signature(importer: &Importer, folder: &Path, selection: Selection) -> Result<Program> {
    let mut meta = serving_graph(importer, folder)?;
    let mut graph = meta.graph_def.take().unwrap_or_default();
    let (key, signature) = choose_signature(&meta, selection.signature)?;
    let inputs = members(&signature.inputs)?;
    let outputs = members(&signature.outputs)?;
    let assets = assets(&meta)?;
    let restore = meta.saver_def.iter().map(|saver| &*saver.restore_op_name);
    let restore: Vec<&str> = restore.filter(|name| !name.is_empty()).collect();
    let init = init_ops(&meta);
    let outputs = choose_outputs(&graph, outputs, selection.outputs)?;
    let served = outputs.iter().map(|(_, tensor, _)| tensor);
    frames::raise(&mut graph, served.chain(&restore).chain(&init).copied())?;

    let mut tracer = Tracer::new(importer, &graph)?;
    for asset in &assets {
        if let Some(name) = asset.tensor_info.as_ref().and_then(plain_name) {
            tracer.feed(name, Constant::AssetPath(&asset.filename))?;
        }
    }
    tracer.load(restore)?;
    tracer.load(init)?;
    for (key, tensor, declared) in inputs {
        let default = signature.defaults.get(&key).map(Constant::Proto);
        tracer.add_input(key, tensor, declared, default)?;
    }
    let program =
        emit::program(importer, &tracer.serve(outputs, selection.keep_names)?, key, Some(folder))?;
    Ok(Program { metadata: graph_def::metadata(tensorflow_version(&meta)), ..program })
}

pub(super) fn overview(importer: &Importer, folder: &Path) -> Result<Overview> {
    let mut meta = serving_graph(importer, folder)?;
    let graph = meta.graph_def.take().unwrap_or_default();
    let mut overview = graph_def::contents(&graph, tensorflow_version(&meta));
    for key in signature_keys(&meta)? {
        let ports = |infos| {
            members(infos).unwrap_or_default().into_iter().map(|(key, _, fact)| (key, fact))
        };
        let SignatureDef { inputs, outputs, .. } = &meta.signature_def[key];
        overview.add_signature(key, ports(inputs), ports(outputs));
    }
    for shard in folder.join("variables").read_dir().into_iter().flatten().flatten() {
        overview.add_weights(&[shard.metadata().map_or(0, |file| file.len() as i64)], 1);
    }
    Ok(overview)
}

fn tensorflow_version(meta: &MetaGraphDef) -> &str {
    meta.meta_info_def.as_ref().map_or("", |info| &info.tensorflow_version)
}

/// The only graph, or else the one for serving with the fewest other tags, such as `gpu`.
fn serving_graph(importer: &Importer, folder: &Path) -> Result<MetaGraphDef> {
    let path = folder.join(GRAPH_FILE);
    if !path.exists() && folder.join("saved_model.pbtxt").exists() {
        return Err(unsupported!("saved_model.pbtxt is not supported; save the model as binary"));
    }
    let model: SavedModel = file::decode(file::read(&path, importer.memory())?, "SavedModel")?;
    let tags = |meta: &MetaGraphDef| meta.meta_info_def.clone().unwrap_or_default().tags;
    let all: Vec<_> = model.meta_graphs.iter().map(tags).collect();
    let serves = |tags: &[String]| all.len() == 1 || tags.iter().any(|tag| tag == SERVING_TAG);
    let candidates = model.meta_graphs.into_iter().zip(&all).filter(|(_, tags)| serves(tags));
    let chosen = candidates.min_by_key(|(_, tags)| tags.len()).map(|(meta, _)| meta);
    chosen.ok_or_else(|| invalid!("no graph has the tag {SERVING_TAG:?}; the tags are {all:?}"))
}

pub(super) fn signatures(importer: &Importer, folder: &Path) -> Result<Vec<String>> {
    Ok(signature_keys(&serving_graph(importer, folder)?)?.into_iter().map(Into::into).collect())
}

fn signature_keys(meta: &MetaGraphDef) -> Result<Vec<&str>> {
    let mut keys: Vec<&str> = meta.signature_def.keys().map(String::as_str).collect();
    keys.retain(|key| ![INIT_SIGNATURE, TRAIN_SIGNATURE].contains(key));
    if keys.is_empty() {
        return Err(invalid!("the model has no signature; save it with `signatures=`"));
    }
    Ok(keys)
}

fn choose_signature<'m>(
    meta: &'m MetaGraphDef,
    asked: Option<&'m str>,
) -> Result<(&'m str, &'m SignatureDef)> {
    let keys = signature_keys(meta)?;
    let key = match (asked, &keys[..]) {
        (Some(key), _) | (None, &[key]) => key,
        (None, _) => DEFAULT_SIGNATURE,
    };
    if !keys.contains(&key) {
        let message = format!("the model has no signature {key:?}; choose one of {keys:?}");
        return Err(ImportError::new(ErrorKind::BadInput, message));
    }
    Ok((key, &meta.signature_def[key]))
}

/// The signature's outputs, or those asked for: its keys, or tensors of the graph.
fn choose_outputs<'m>(
    graph: &GraphDef,
    own: Vec<Member<'m>>,
    asked: &'m [String],
) -> Result<Vec<Member<'m>>> {
    let find = |name: &'m String| {
        let inner = || {
            graph.node.iter().find(|node| node.name == Edge::parse(name).source)?;
            Some((name.clone(), name.as_str(), Fact::default()))
        };
        own.iter().find(|(key, ..)| key == name).cloned().or_else(inner).ok_or_else(|| {
            let keys: Vec<_> = own.iter().map(|(key, ..)| key).collect();
            let message = format!("the model has no value {name:?}; its outputs are {keys:?}");
            ImportError::new(ErrorKind::BadInput, message)
        })
    };
    if asked.is_empty() { Ok(own) } else { asked.iter().map(find).collect() }
}

/// A signature's inputs or outputs. A sparse or ragged one is a tensor for each of its parts.
fn members(infos: &BTreeMap<String, TensorInfo>) -> Result<Vec<Member<'_>>> {
    let mut members = Vec::new();
    for (key, info) in infos {
        let added = add_member(key.clone(), info, &mut members);
        added.map_err(|error| error.within(format_args!("the signature's {key:?}")))?;
    }
    Ok(members)
}

fn add_member<'m>(key: String, info: &'m TensorInfo, members: &mut Vec<Member<'m>>) -> Result<()> {
    let sizes = info.tensor_shape.as_ref().and_then(tensor::sizes);
    match info.encoding.as_ref().ok_or_else(|| invalid!("it names no tensor"))? {
        Encoding::Name(name) => {
            members.push((key, name, tensor::fact(tensor::dtype(info.dtype)?, sizes)));
        }
        Encoding::CooSparse(sparse) => {
            let rank = sizes.map_or(-1, |sizes| sizes.len() as i64);
            let parts = [
                ("indices", &sparse.indices_tensor_name, DType::I64, vec![-1, rank]),
                ("values", &sparse.values_tensor_name, tensor::dtype(info.dtype)?, vec![-1]),
                ("dense_shape", &sparse.dense_shape_tensor_name, DType::I64, vec![rank]),
            ];
            for (part, name, dtype, sizes) in parts {
                members.push((format!("{key}.{part}"), name, tensor::fact(dtype, Some(sizes))));
            }
        }
        Encoding::CompositeTensor(composite) => {
            for (position, component) in composite.components.iter().enumerate() {
                add_member(format!("{key}.{position}"), component, members)?;
            }
        }
    }
    Ok(())
}

fn plain_name(info: &TensorInfo) -> Option<&str> {
    if let Some(Encoding::Name(name)) = &info.encoding { Some(name) } else { None }
}

fn init_ops(meta: &MetaGraphDef) -> Vec<&str> {
    if let Some(signature) = meta.signature_def.get(INIT_SIGNATURE) {
        return signature.outputs.values().filter_map(plain_name).collect();
    }
    let collection = INIT_COLLECTIONS.iter().find_map(|key| meta.collection_def.get(*key));
    let nodes = collection.and_then(|collection| collection.node_list.as_ref());
    nodes.into_iter().flat_map(|nodes| &nodes.value).map(String::as_str).collect()
}

fn assets(meta: &MetaGraphDef) -> Result<Vec<AssetFileDef>> {
    if !meta.asset_file_def.is_empty() {
        return Ok(meta.asset_file_def.clone());
    }
    let list = meta.collection_def.get(ASSET_COLLECTION).and_then(|found| found.any_list.as_ref());
    let decoded = list.into_iter().flat_map(|list| &list.value).map(|packed| {
        AssetFileDef::decode(&*packed.value)
            .map_err(|error| invalid!("the list of assets is damaged ({error})"))
    });
    decoded.collect()
}
