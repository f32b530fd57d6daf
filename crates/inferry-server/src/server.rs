//! A running server.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::service::Service;
use crate::{Deployment, Error, Limits, grpc, http, listener};

/// Parsing takes little beside inference, which has threads of its own and needs the cores.
const CORES_A_NETWORK_THREAD: usize = 8;

/// These decompress, parse and print large bodies, so their number bounds that work's memory.
const BLOCKING_THREADS: usize = 4;

/// A server that listens on threads of its own. Make and end it outside any async runtime.
///
/// Dropping it ends it at once; [`stop`](Self::stop) first answers what it has accepted.
pub struct Server {
    runtime: Runtime,
    service: Arc<Service>,
    addresses: [SocketAddr; 2],
    listeners: [JoinHandle<()>; 2],
}

impl Server {
    /// Loads every model, and only then listens. Port 0 stands for any that is free.
    pub fn start(
        deployments: &[Deployment],
        limits: Limits,
        http: SocketAddr,
        grpc: SocketAddr,
    ) -> Result<Server, Error> {
        let service = Arc::new(Service::load(deployments, limits)?);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(CORES_A_NETWORK_THREAD))
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("inferry-network")
            .enable_all()
            .build()
            .map_err(Error::System)?;
        let bind = |address| {
            let _context = runtime.enter();
            let bound =
                listener::bind(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
            bound.map_err(|error| Error::Listen(address, error))
        };
        let ((http, http_socket), (grpc, grpc_socket)) = (bind(http)?, bind(grpc)?);
        let routers = [
            (http_socket, http::router(service.clone())),
            (grpc_socket, runtime.block_on(grpc::router(service.clone()))),
        ];
        let listeners = routers.map(|(socket, router)| {
            runtime.spawn(listener::serve(socket, router, service.clone()))
        });
        Ok(Server { runtime, service, addresses: [http, grpc], listeners })
    }

    /// Where it takes HTTP.
    pub fn http_address(&self) -> SocketAddr {
        self.addresses[0]
    }

    /// Where it takes gRPC.
    pub fn grpc_address(&self) -> SocketAddr {
        self.addresses[1]
    }

    /// Stops listening, answers the requests that it has accepted, and returns.
    pub fn stop(self) {
        self.service.stopping.send_replace(true);
        for listener in self.listeners {
            self.runtime.block_on(listener).ok();
        }
    }

    /// Serves until SIGTERM or Ctrl-C, and then [stops](Self::stop). `on_ready` is called once those
    /// signals no longer kill the process.
    pub fn stop_on_signal(self, on_ready: impl FnOnce(&Server)) -> Result<(), Error> {
        self.runtime.block_on(signal(|| on_ready(&self))).map_err(Error::System)?;
        self.stop();
        Ok(())
    }
}

#[cfg(unix)]
async fn signal(on_ready: impl FnOnce()) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    on_ready();
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn signal(on_ready: impl FnOnce()) -> io::Result<()> {
    on_ready();
    tokio::signal::ctrl_c().await
}
