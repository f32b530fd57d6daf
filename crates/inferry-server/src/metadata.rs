//! What the server says of itself and its models. The HTTP forms have the gRPC messages' fields.

use inferry::{Port, ValueType};

use crate::catalog::VERSION;
use crate::inference::model_metadata_response::TensorMetadata;
use crate::inference::{ModelMetadataResponse, ServerMetadataResponse};
use crate::refusal::Result;
use crate::service::Service;
use crate::wire;

pub(crate) fn of_server() -> ServerMetadataResponse {
    ServerMetadataResponse {
        name: "inferry".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        extensions: vec!["binary_tensor_data".into()],
    }
}

pub(crate) async fn of_model(
    service: &Service,
    name: &str,
    version: &str,
) -> Result<ModelMetadataResponse> {
    let model = service.catalog.get(name, version)?.tensors().await?;
    Ok(ModelMetadataResponse {
        name: name.into(),
        versions: vec![VERSION.into()],
        platform: "inferry".into(),
        inputs: model.inputs().map(of_port).collect(),
        outputs: model.outputs().map(of_port).collect(),
    })
}

/// The protocol has no word for an unknown rank, so that shows as one open dimension.
fn of_port(port: &Port) -> TensorMetadata {
    let held = match &port.value_type {
        ValueType::Optional(held) => held,
        other => other,
    };
    let (dtype, dims) = match held {
        ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape } => {
            (*dtype, shape.as_ref())
        }
        _ => (None, None),
    };
    let sizes = dims.map(|dims| dims.iter().map(|dim| dim.value().unwrap_or(-1)).collect());
    TensorMetadata {
        name: port.name.clone(),
        datatype: dtype.and_then(|dtype| wire::datatype(dtype).ok()).unwrap_or("UNKNOWN").into(),
        shape: sizes.unwrap_or(vec![-1]),
    }
}
