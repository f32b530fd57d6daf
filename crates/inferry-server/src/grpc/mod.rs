//! The routes of the gRPC port, and the inference service.

pub(crate) mod codec;
pub(crate) mod infer;

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::extract::State;
use axum::middleware::{Next, from_fn_with_state};
use axum::routing::future::RouteFuture;
use axum::{Router, extract, http, response};
use tonic::server::NamedService;
use tonic::{Code, Request, Response, Status};
use tonic_health::ServingStatus;

use crate::call::Call;
use crate::delivery::deliver;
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

/// The Open Inference Protocol as a tonic service. [`Service::grpc`] makes it.
#[derive(Clone, Debug)]
pub struct GrpcService(Router);

impl GrpcService {
    pub(crate) fn new(service: Arc<Service>) -> GrpcService {
        let server = GrpcInferenceServiceServer::new(Inference(service.clone()))
            .max_decoding_message_size(SMALL_MESSAGE);
        let method = |name| format!("/{NAME}/{name}");
        let router = Router::new()
            .route_service(&method("ModelInfer"), server.clone())
            .route_layer(from_fn_with_state(service.clone(), infer_first))
            .route_service(&method("{method}"), server.clone())
            .route_layer(from_fn_with_state(service, authorize))
            .route_service(&method("ServerLive"), server.clone())
            .route_service(&method("ServerReady"), server);
        GrpcService(router)
    }
}

impl NamedService for GrpcService {
    const NAME: &'static str = NAME;
}

impl tonic::codegen::Service<http::Request<tonic::body::Body>> for GrpcService {
    type Response = response::Response;
    type Error = Infallible;
    type Future = RouteFuture<Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<tonic::body::Body>) -> Self::Future {
        self.0.call(request)
    }
}

/// The inference service, and the standard one for health.
pub(crate) async fn router(service: Arc<Service>) -> Router {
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
    service
        .grpc()
        .0
        .route_service(
            "/grpc.health.v1.Health/{method}",
            health.max_decoding_message_size(SMALL_MESSAGE),
        )
        .fallback(async || Status::unimplemented("no such service").into_http::<Body>())
}

async fn authorize(
    State(service): State<Arc<Service>>,
    request: extract::Request,
    next: Next,
) -> response::Response {
    match service.authorize(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => Status::from(refusal).into_http(),
    }
}

/// Answers a request for inference, and leaves tonic only the encoding. It would decompress and
/// decode on the async threads, with no regard to the memory that requests share.
async fn infer_first(
    State(service): State<Arc<Service>>,
    request: extract::Request,
    next: Next,
) -> response::Response {
    let (mut parts, body) = request.into_parts();
    let call = Call::begin(service, "grpc_infer", &parts.extensions);
    let encoding = parts.headers.remove("grpc-encoding");
    let answer = call.within_time(infer::infer(&call, encoding.as_ref(), body)).await;
    call.conclude(answer.as_ref().err().map(|refusal| refusal.cause));
    match answer {
        Ok(answer) => {
            parts.extensions.insert(answer);
            let empty_message = Body::from(&[0; codec::FRAME_HEADER][..]);
            deliver(call, next.run(extract::Request::from_parts(parts, empty_message)).await)
        }
        Err(refusal) => Status::from(refusal).into_http(),
    }
}

impl From<Refusal> for Status {
    fn from(Refusal { cause, mut message, .. }: Refusal) -> Status {
        let code = match cause {
            Cause::BadRequest => Code::InvalidArgument,
            Cause::NotFound => Code::NotFound,
            Cause::Unauthorized => Code::Unauthenticated,
            Cause::TooLarge | Cause::OutOfMemory => Code::ResourceExhausted,
            Cause::Abandoned => Code::Cancelled,
            Cause::Overloaded => Code::Unavailable,
            Cause::TimedOut | Cause::Stalled => Code::DeadlineExceeded,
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
        Ok(metadata::of_model(&self.0, name, version)?.into())
    }

    async fn model_config(
        &self,
        request: Request<ModelConfigRequest>,
    ) -> Reply<ModelConfigResponse> {
        let ModelConfigRequest { name, version } = request.get_ref();
        let config = Some(metadata::configuration(&self.0, name, version)?);
        Ok(ModelConfigResponse { config }.into())
    }

    async fn model_statistics(
        &self,
        request: Request<ModelStatisticsRequest>,
    ) -> Reply<ModelStatisticsResponse> {
        let ModelStatisticsRequest { name, version } = request.get_ref();
        let model_stats = metadata::statistics(&self.0, name, version)?;
        Ok(ModelStatisticsResponse { model_stats }.into())
    }

    async fn model_infer(
        &self,
        mut request: Request<ModelInferRequest>,
    ) -> Reply<ModelInferResponse> {
        let answer = request.extensions_mut().remove::<ModelInferResponse>();
        Ok(answer.expect("`infer_first` has put it there").into())
    }
}
