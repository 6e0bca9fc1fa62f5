//! The admin server, metrics, health and the change feed, on a thread of their own.
//!
//! The server's thread is asked only for copies of what it knows, between two batches.

mod commands;
mod feed;
mod keys;
mod metrics;
mod process;
mod snapshot;

use std::io;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use zoosim_http::{Names, same_site};
use zoosim_server::Server;
use zoosim_server::hooks::NoHooks;
use zoosim_server::io::Now;

use crate::conn::Stream;
use crate::inbox::{Event, Inbox};
use crate::listen::bind;
use keys::Door;
pub use keys::HttpKeys;

/// A server that takes longer to get round to a question counts as hung.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const BIND_RETRY: Duration = Duration::from_secs(2);
const BACKLOG: i32 = 128;

/// Runs on the server's thread.
pub type Question = Box<dyn FnOnce(&mut Server<NoHooks>, Now) + Send>;

/// A status, and a line of text that explains it.
type Failure = (StatusCode, String);

/// The way to the server's thread.
#[derive(Clone)]
struct Line(Inbox);

impl Line {
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Server<NoHooks>, Now) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (reply, answer) = oneshot::channel();
        self.0.post(Event::Ask(Box::new(move |server, now| {
            // After a stall, questions that nobody waits for must not cause another.
            if !reply.is_closed() {
                _ = reply.send(question(server, now));
            }
        })));
        let answer = timeout(ANSWER_WITHIN, answer).await.ok().and_then(Result::ok);
        answer.ok_or_else(no_answer)
    }
}

fn no_answer() -> Failure {
    (StatusCode::SERVICE_UNAVAILABLE, "the server does not answer\n".into())
}

/// Nothing that goes wrong with HTTP stops the server. The thread ends with the process.
pub fn start(keys: HttpKeys, inbox: &Inbox) -> io::Result<()> {
    if keys.admin.is_none() && keys.metrics.is_none() && !keys.mntr {
        return Ok(());
    }
    let line = Line(inbox.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let probes =
        Router::new().route("/health", get(metrics::health)).route("/ready", get(metrics::ready));
    let by_name = from_fn_with_state(keys.names.clone(), Names::on_loopback);
    let scrape = Router::new().route("/metrics", get(metrics::scrape)).route_layer(by_name.clone());
    let watching = probes.merge(scrape);
    // The feed is data, so a page may not reach it by a name of its own on any interface.
    let feed =
        feed::route(keys.feed).route_layer(from_fn_with_state(keys.names, Names::everywhere));
    let admin = commands::routes(&keys.command_url, keys.snapshot)
        .route_layer(by_name)
        .route("/feed", feed);
    let admin = admin.route_layer(from_fn(same_site));
    for (door, routes) in [(keys.admin, admin.merge(watching.clone())), (keys.metrics, watching)] {
        door.into_iter().for_each(|door| {
            runtime.spawn(door.open(routes.clone().with_state(line.clone()), keys.idle_timeout));
        });
    }
    if keys.mntr {
        runtime.spawn(process::keep_counting(line));
    }
    let run = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name("http".into()).spawn(run).map(drop)
}

impl Door {
    async fn open(self, routes: Router, patience: Duration) {
        let Some(listener) = self.listen().await else { return };
        let open = |tcp| {
            let tls = self.tls.clone();
            async move {
                match tls {
                    Some(tls) => Ok(tls.accept(tcp).await?.0),
                    None => Ok(Box::pin(tcp) as std::pin::Pin<Box<dyn Stream>>),
                }
            }
        };
        zoosim_http::serve(listener, routes, patience, open).await;
    }

    /// A port that was asked for is tried until it is free. A default one may be another's.
    async fn listen(&self) -> Option<TcpListener> {
        let Door { address, port_key, what, .. } = self;
        let mut outcome = bind(address, BACKLOG).await;
        if let Err(error) = &outcome {
            if !self.port_given {
                tracing::warn!(
                    "going on without {what}, as {address} cannot be had: {error}; set {port_key}"
                );
                return None;
            }
            tracing::error!("cannot listen on {address} ({port_key}): {error}; will keep trying");
        }
        while outcome.is_err() {
            sleep(BIND_RETRY).await;
            outcome = bind(address, BACKLOG).await;
        }
        let (listener, scheme) = (outcome.ok()?, if self.tls.is_some() { "https" } else { "http" });
        tracing::info!("{what} is at {scheme}://{}", listener.local_addr().ok()?);
        Some(listener)
    }
}
