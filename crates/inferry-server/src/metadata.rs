//! What the server says of itself and its models. The HTTP forms have the gRPC messages' fields.

use inferry::{Format, Port};

use crate::catalog::VERSION;
use crate::inference::model_metadata_response::TensorMetadata;
use crate::inference::{
    DataType, ModelConfig, ModelInput, ModelMetadataResponse, ModelOutput, ModelStatistics,
    ServerMetadataResponse,
};
use crate::refusal::Result;
use crate::service::Service;
use crate::tensors::carried;
use crate::wire;

pub(crate) fn of_server() -> ServerMetadataResponse {
    ServerMetadataResponse {
        name: "inferry".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        extensions: ["binary_tensor_data", "model_configuration", "statistics"]
            .map(String::from)
            .into(),
    }
}

pub(crate) fn of_model(
    service: &Service,
    name: &str,
    version: &str,
) -> Result<ModelMetadataResponse> {
    let model = service.catalog.get(name, version)?.tensors()?;
    Ok(ModelMetadataResponse {
        name: name.into(),
        versions: vec![VERSION.into()],
        platform: platform(model.format()).into(),
        inputs: model.inputs().map(of_port).collect(),
        outputs: model.outputs().map(of_port).collect(),
    })
}

/// The model as Triton describes one. Any number of rows is taken, so `dims` has the batch's too.
pub(crate) fn configuration(service: &Service, name: &str, version: &str) -> Result<ModelConfig> {
    let model = service.catalog.get(name, version)?.tensors()?;
    let described = |port: &Port| {
        let TensorMetadata { name, datatype, shape } = of_port(port);
        let data_type =
            DataType::from_str_name(&format!("TYPE_{}", datatype.replace("BYTES", "STRING")));
        ModelOutput { name, data_type: data_type.unwrap_or_default().into(), dims: shape }
    };
    let input = |port: &Port| {
        let ModelOutput { name, data_type, dims } = described(port);
        ModelInput { name, data_type, dims, optional: port.optional }
    };
    Ok(ModelConfig {
        name: name.into(),
        platform: platform(model.format()).into(),
        max_batch_size: 0,
        input: model.inputs().map(input).collect(),
        output: model.outputs().map(described).collect(),
    })
}

/// An empty name stands for all models.
pub(crate) fn statistics(
    service: &Service,
    name: &str,
    version: &str,
) -> Result<Vec<ModelStatistics>> {
    let models = match name {
        "" => service.catalog.iter().collect(),
        _ => vec![service.catalog.get(name, version)?],
    };
    Ok(models.iter().map(|model| model.statistics.report(&model.name)).collect())
}

/// The specification's names, and its pattern of project and format where it has none.
fn platform(format: Format) -> &'static str {
    match format {
        Format::Onnx => "onnx_onnxv1",
        Format::GraphDef => "tensorflow_graphdef",
        Format::SavedModel => "tensorflow_savedmodel",
        Format::Checkpoint => "transformers_safetensors",
        _ => "inferry_ir",
    }
}

/// The protocol has no word for an unknown rank, so that shows as one open dimension.
fn of_port(port: &Port) -> TensorMetadata {
    let (dtype, dims) = carried::declared(&port.value_type).unwrap_or_default();
    let sizes = dims.map(|dims| dims.iter().map(|dim| dim.value().unwrap_or(-1)).collect());
    TensorMetadata {
        name: port.name.clone(),
        datatype: dtype.and_then(|dtype| wire::datatype(dtype).ok()).unwrap_or("UNKNOWN").into(),
        shape: sizes.unwrap_or(vec![-1]),
    }
}
