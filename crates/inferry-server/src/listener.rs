//! Accepts connections, and lets go of them so that no request is lost.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::service::Service;

/// Connections that may wait to be accepted. A burst beyond it costs its callers a second.
const BACKLOG: u32 = 4096;

/// How long a connection stays open after the order to stop, for a request that is on its way.
const GRACE: Duration = Duration::from_secs(1);

/// Longer than proxies keep an idle connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(120);

/// Lets some connections end when the process has run out of file descriptors.
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would allow two servers on one port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until the service stops, and then until the accepted requests are answered.
pub(crate) async fn serve(listener: TcpListener, router: Router, service: Arc<Service>) {
    let mut connections = JoinSet::new();
    let converse = |stream| converse(stream, router.clone(), service.clone());
    loop {
        tokio::select! {
            () = service.stopped() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream))),
                Err(_) => sleep(PAUSE).await,
            },
        }
    }
    // The system has accepted these on the server's behalf, and closing would reset them.
    if let Ok(listener) = listener.into_std() {
        for stream in listener.incoming().map_while(Result::ok).take(BACKLOG as usize) {
            if let Ok(stream) =
                stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream))
            {
                connections.spawn(converse(stream));
            }
        }
    }
    let patience = service.limits.timeout.saturating_add(2 * GRACE);
    timeout(patience, async { while connections.join_next().await.is_some() {} }).await.ok();
}

/// A connection's failure concerns only its own client, who already knows of it.
async fn converse(stream: TcpStream, router: Router, service: Arc<Service>) {
    stream.set_nodelay(true).ok();
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE);
    // Beyond the default of 200, calls would wait unseen instead of meeting the queue's limit.
    builder.http2().max_concurrent_streams(BACKLOG);
    let connection =
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => return,
        () = async { service.stopped().await; sleep(GRACE).await } => {}
    }
    connection.as_mut().graceful_shutdown();
    connection.await.ok();
}
