//! The routes of the gRPC port, and the inference service.

pub(crate) mod codec;
pub(crate) mod infer;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::middleware::{Next, from_fn_with_state};
use tonic::codec::CompressionEncoding;
use tonic::server::NamedService;
use tonic::{Code, Request, Response, Status};
use tonic_health::ServingStatus;

use crate::call::Call;
use crate::inference::grpc_inference_service_server::{
    GrpcInferenceService, GrpcInferenceServiceServer,
};
use crate::inference::*;
use crate::metadata;
use crate::refusal::{Cause, Refusal};
use crate::service::Service;

type Reply<T> = Result<Response<T>, Status>;

const NAME: &str = GrpcInferenceServiceServer::<Inference>::NAME;

/// All requests but those for inference hold two names at most.
const SMALL_MESSAGE: usize = 16 << 10;

/// A status travels in headers, of which clients take only a few KiB.
const LONGEST_STATUS: usize = 1000;

struct Inference(Arc<Service>);

pub(crate) async fn router(service: Arc<Service>) -> Router {
    let server = |limit| {
        GrpcInferenceServiceServer::new(Inference(service.clone()))
            .accept_compressed(CompressionEncoding::Gzip)
            .accept_compressed(CompressionEncoding::Deflate)
            .max_decoding_message_size(limit)
    };
    let (mut reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status(NAME, ServingStatus::Serving).await;
    let watched = service.clone();
    tokio::spawn(async move {
        watched.stopped().await;
        for name in ["", NAME] {
            reporter.set_service_status(name, ServingStatus::NotServing).await;
            // This ends the streams that watch it, which would keep their connections open.
            reporter.clear_service_status(name).await;
        }
    });
    Router::new()
        .route_service(&format!("/{NAME}/ModelInfer"), server(service.limits.max_body))
        .route_layer(from_fn_with_state(service.clone(), guard))
        .route_service(&format!("/{NAME}/{{method}}"), server(SMALL_MESSAGE))
        .route_service(
            "/grpc.health.v1.Health/{method}",
            health.max_decoding_message_size(SMALL_MESSAGE),
        )
        .fallback(async || Status::unimplemented("no such service").into_http::<Body>())
}

/// Applies the limits on time and size before tonic reads the message.
async fn guard(
    State(service): State<Arc<Service>>,
    request: axum::extract::Request,
    next: Next,
) -> axum::response::Response {
    let (call, (mut parts, body)) = (Call::begin(service, "grpc_infer"), request.into_parts());
    parts.extensions.insert(call.clone());
    let answer = call.within_time(async {
        let body = call.read(body).await?;
        let response = next.run(axum::extract::Request::from_parts(parts, body.into())).await;
        // A message that cannot be decoded never reaches the handler.
        if response.headers().contains_key(Status::GRPC_STATUS) {
            call.set_outcome(Cause::BadRequest.label());
        }
        Ok(response)
    });
    answer.await.unwrap_or_else(|refusal| Status::from(refusal).into_http())
}

impl From<Refusal> for Status {
    fn from(Refusal { cause, mut message, .. }: Refusal) -> Status {
        let code = match cause {
            Cause::BadRequest => Code::InvalidArgument,
            Cause::NotFound => Code::NotFound,
            Cause::TooLarge => Code::ResourceExhausted,
            Cause::Overloaded => Code::Unavailable,
            Cause::TimedOut => Code::DeadlineExceeded,
            Cause::Internal => Code::Internal,
        };
        message.truncate(message.floor_char_boundary(LONGEST_STATUS));
        Status::new(code, message)
    }
}

#[tonic::async_trait]
impl GrpcInferenceService for Inference {
    async fn server_live(&self, _: Request<ServerLiveRequest>) -> Reply<ServerLiveResponse> {
        Ok(ServerLiveResponse { live: true }.into())
    }

    async fn server_ready(&self, _: Request<ServerReadyRequest>) -> Reply<ServerReadyResponse> {
        Ok(ServerReadyResponse { ready: self.0.is_ready() }.into())
    }

    async fn model_ready(&self, request: Request<ModelReadyRequest>) -> Reply<ModelReadyResponse> {
        let ModelReadyRequest { name, version } = request.get_ref();
        let ready = self.0.is_ready() && self.0.catalog.get(name, version).is_ok();
        Ok(ModelReadyResponse { ready }.into())
    }

    async fn server_metadata(
        &self,
        _: Request<ServerMetadataRequest>,
    ) -> Reply<ServerMetadataResponse> {
        Ok(metadata::of_server().into())
    }

    async fn model_metadata(
        &self,
        request: Request<ModelMetadataRequest>,
    ) -> Reply<ModelMetadataResponse> {
        let ModelMetadataRequest { name, version } = request.get_ref();
        Ok(metadata::of_model(&self.0, name, version).await?.into())
    }

    async fn model_infer(&self, request: Request<ModelInferRequest>) -> Reply<ModelInferResponse> {
        let (headers, mut extensions, request) = request.into_parts();
        let call: Arc<Call> = extensions.remove().expect("the guard has put it there");
        let is_compressed = headers.get("grpc-encoding").is_some_and(|name| name != "identity");
        Ok(call.within_time(infer::infer(&call, request, is_compressed)).await?.into())
    }
}
