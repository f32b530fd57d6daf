//! Puts Inferry's routes beside your own, on your own runtime.
//!
//! `cargo run -p inferry-server --example own_router -- MODEL`, and then
//! `curl localhost:8000/models/v2/models/mine`.

use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use inferry_server::{Deployment, Limits, Service};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let path = std::env::args().nth(1).context("give the path of a model")?;
    let service = Arc::new(Service::load(&[Deployment::new("mine", path)], Limits::default())?);
    let app = Router::new().route("/", get(async || "hello")).nest("/models", service.router());
    // With tonic: `tonic::transport::Server::builder().add_service(service.grpc())`.
    axum::serve(tokio::net::TcpListener::bind("127.0.0.1:8000").await?, app).await?;
    Ok(())
}
