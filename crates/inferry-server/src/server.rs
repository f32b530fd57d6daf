//! A running server.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::service::Service;
use crate::{Deployment, Error, Limits, grpc, listener};

/// Parsing takes little beside inference, which has threads of its own and needs the cores.
const CORES_A_NETWORK_THREAD: usize = 8;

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
        Server::listen(Service::load(deployments, limits)?, http, grpc)
    }

    /// [`start`](Self::start) for a service that is loaded, such as one with an API key.
    pub fn listen(service: Service, http: SocketAddr, grpc: SocketAddr) -> Result<Server, Error> {
        let service = Arc::new(service);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(CORES_A_NETWORK_THREAD))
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
            (http_socket, service.router()),
            (grpc_socket, runtime.block_on(grpc::router(service.clone()))),
        ];
        let is_crowded = Arc::default();
        let listeners = routers.map(|(socket, router)| {
            runtime.spawn(listener::serve(socket, router, service.clone(), Arc::clone(&is_crowded)))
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
        self.stop_unless(std::future::pending());
    }

    /// Serves until SIGTERM or Ctrl-C, and then [stops](Self::stop); after a second one, at once.
    /// `on_ready` is called once those signals no longer kill the process.
    pub fn stop_on_signal(self, on_ready: impl FnOnce(&Server)) -> Result<(), Error> {
        let mut signal = self.runtime.block_on(async { signals() }).map_err(Error::System)?;
        on_ready(&self);
        self.runtime.block_on(signal());
        self.stop_unless(signal());
        Ok(())
    }

    fn stop_unless(self, interrupted: impl Future<Output = ()>) {
        tracing::info!("stopping");
        self.service.stopping.send_replace(true);
        let [http, grpc] = self.listeners;
        self.runtime.block_on(async {
            tokio::select! {
                _ = async { (http.await, grpc.await) } => {}
                () = interrupted => {}
            }
        });
    }
}

/// A function that waits for the next order to stop.
#[cfg(unix)]
fn signals() -> io::Result<impl AsyncFnMut() + use<>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn signals() -> io::Result<impl AsyncFnMut() + use<>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || {
        interrupt.recv().await;
    })
}
