//! One connection, and when to close it.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::body::Incoming;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::service::Service;

/// How often a connection's idleness is looked at.
const TICK: Duration = Duration::from_millis(250);

/// How long a connection stays open after the order to stop, for a request that is on its way.
const GRACE: Duration = Duration::from_secs(1);

/// How long a closing connection has to send what it has buffered.
pub(crate) const LINGER: Duration = Duration::from_secs(3);

/// How long a connection may take over its first request's headers, and how long it may then be idle.
/// That is longer than proxies keep one, so that they are the ones to close it.
const PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(120)];

/// The same, while new connections find no room.
const SHORT_PATIENCE: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// More than a queue holds by default, so that calls meet its limit and do not wait unseen.
const MOST_STREAMS: u32 = 1024;

/// Bounds a request's headers, and what is buffered for a client that does not read.
const BUFFER_BYTES: usize = 128 << 10;

struct Activity {
    requests: usize,
    /// When the last request ended, or else when the connection was made.
    since: Instant,
    was_used: bool,
}

/// Keeps a connection from counting as idle. Each request has one among its extensions.
pub(crate) struct Busy(Arc<Mutex<Activity>>);

impl Busy {
    fn begin(activity: &Arc<Mutex<Activity>>) -> Arc<Busy> {
        let mut state = lock(activity);
        (state.requests, state.was_used) = (state.requests + 1, true);
        Arc::new(Busy(activity.clone()))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = lock(&self.0);
        (state.requests, state.since) = (state.requests - 1, Instant::now());
    }
}

fn lock(activity: &Mutex<Activity>) -> MutexGuard<'_, Activity> {
    activity.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Serves a connection until it ends, has been idle for too long, or the service stops. Its failure
/// concerns only its own client, who already knows of it.
pub(crate) async fn converse(
    stream: TcpStream,
    router: Router,
    service: Arc<Service>,
    is_crowded: Arc<AtomicBool>,
) {
    stream.set_nodelay(true).ok();
    let activity =
        Arc::new(Mutex::new(Activity { requests: 0, since: Instant::now(), was_used: false }));
    let router = TowerToHyperService::new(router);
    let handler = service_fn(|mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(Busy::begin(&activity));
        router.call(request)
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(BUFFER_BYTES);
    builder.http2().max_concurrent_streams(MOST_STREAMS).max_send_buf_size(BUFFER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), handler));
    let idle_time = || {
        let state = lock(&activity);
        (if state.requests == 0 { state.since.elapsed() } else { Duration::ZERO }, state.was_used)
    };
    let mut stopping = Duration::ZERO;
    while stopping < GRACE {
        if timeout(TICK, connection.as_mut()).await.is_ok() {
            return;
        }
        let (idle, was_used) = idle_time();
        let patience = if is_crowded.load(Relaxed) { SHORT_PATIENCE } else { PATIENCE };
        if idle > patience[usize::from(was_used)] {
            break;
        }
        stopping += if service.is_ready() { Duration::ZERO } else { TICK };
    }
    connection.as_mut().graceful_shutdown();
    let closing = Instant::now();
    while timeout(TICK, connection.as_mut()).await.is_err() {
        let (idle, was_used) = idle_time();
        if !was_used || idle.min(closing.elapsed()) > LINGER {
            return;
        }
    }
}
