//! Accepts connections, and bounds their number, their requests and their time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::patient::Patient;

/// On one listener. Others wait to be accepted.
pub const MAX_CONNECTIONS: usize = 64;

/// Bytes in a request's line and headers. No body is ever read.
const MAX_HEAD: usize = 16 << 10;

/// While every place is taken, a connection has only so long to send its first request.
const WHEN_FULL: Duration = Duration::from_millis(500);

const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// In the extensions of each request.
#[derive(Clone, Copy)]
pub struct Caller {
    pub reached_loopback: bool,
}

/// Serves for ever, over the stream that `open` makes of each connection. A caller has `patience`
/// to send a request, and again to take more of a reply.
pub async fn serve<S, F>(
    listener: TcpListener,
    router: Router,
    patience: Duration,
    open: impl Fn(TcpStream) -> F,
) where
    F: Future<Output = io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut silent: Vec<(AbortHandle, Arc<AtomicBool>)> = Vec::new();
    loop {
        let place = timeout(WHEN_FULL, places.clone().acquire_owned()).await;
        silent.retain(|(task, has_asked)| !task.is_finished() && !has_asked.load(Relaxed));
        let Ok(place) = place else {
            silent.drain(..).for_each(|(task, _)| task.abort());
            continue;
        };
        let Ok((tcp, from)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let (Ok(local), Ok(())) = (tcp.local_addr(), tcp.set_nodelay(true)) else { continue };
        let caller = Caller { reached_loopback: local.ip().to_canonical().is_loopback() };
        let (routes, opening) = (TowerToHyperService::new(router.clone()), open(tcp));
        let has_asked = Arc::new(AtomicBool::new(false));
        let asked = has_asked.clone();
        let service = service_fn(move |mut request: hyper::Request<_>| {
            asked.store(true, Relaxed);
            request.extensions_mut().insert(caller);
            routes.call(request)
        });
        // Nor may connections that idle between requests take every place.
        let may_stay = places.available_permits() >= MAX_CONNECTIONS * 3 / 4;
        let conversation = async move {
            let stream = TokioIo::new(Patient::new(opening.await?, patience));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(MAX_HEAD);
            http.keep_alive(may_stay)
                .serve_connection(stream, service)
                .await
                .map_err(io::Error::other)
        };
        let task = tokio::spawn(async move {
            if let Err(error) = conversation.await {
                tracing::debug!("HTTP from {from} ended: {error}");
            }
            drop(place);
        });
        silent.push((task.abort_handle(), has_asked));
    }
}
