//! Accepts connections, and lets go of them so that no request is lost.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::connection::{LINGER, converse};
use crate::service::Service;

/// Connections that may wait to be accepted. A burst beyond it costs its callers a second.
const BACKLOG: u32 = 4096;

/// Bounds the memory of one port's connections.
const MOST_CONNECTIONS: usize = 8192;

/// Lets some connections end when there is no room for more.
const PAUSE: Duration = Duration::from_millis(50);

/// For this long after there was no room, idle connections are closed early.
const CROWDED: Duration = Duration::from_secs(2);

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would allow two servers on one port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until the service stops, and then until the accepted requests are answered.
///
/// The ports share `is_crowded`, because they share the process's file descriptors.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    service: Arc<Service>,
    is_crowded: Arc<AtomicBool>,
) {
    let (mut connections, mut last_full) = (JoinSet::new(), None);
    let converse = |stream| converse(stream, router.clone(), service.clone(), is_crowded.clone());
    loop {
        let has_room = connections.len() < MOST_CONNECTIONS;
        let is_full = tokio::select! {
            () = service.stopped() => break,
            Some(_) = connections.join_next() => false,
            () = sleep(PAUSE), if !has_room || last_full.is_some() => !has_room,
            accepted = listener.accept(), if has_room => {
                accepted.map(|(stream, _)| connections.spawn(converse(stream))).is_err()
            }
        };
        if is_full {
            is_crowded.store(true, Relaxed);
            if last_full.replace(Instant::now()).is_none() {
                tracing::warn!("no room for more connections; closing idle ones early");
            }
            sleep(PAUSE).await;
            while connections.try_join_next().is_some() {}
        } else if last_full.take_if(|at| at.elapsed() > CROWDED).is_some() {
            is_crowded.store(false, Relaxed);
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
    let patience = service.limits.timeout.saturating_add(LINGER);
    timeout(patience, async { while connections.join_next().await.is_some() {} }).await.ok();
}
