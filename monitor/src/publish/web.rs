//! Prometheus's `/metrics` and the status page, both from the newest view.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;
use zoosim_http::{Exposition, Names};

use super::page;
use crate::collect::Mean;
use crate::journal::Journal;
use crate::points::points;
use crate::view::View;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Web {
    latest: watch::Receiver<Arc<View>>,
    journal: Journal,
    every: Duration,
    responses: watch::Sender<Mean>,
}

impl Web {
    pub fn new(latest: watch::Receiver<Arc<View>>, journal: Journal, every: Duration) -> Web {
        Web { latest, journal, every, responses: watch::Sender::default() }
    }

    pub fn responses(&self) -> Mean {
        *self.responses.borrow()
    }

    pub async fn serve(self, listener: TcpListener, names: Names) {
        let routes = Router::new()
            .route("/", get(status))
            .route("/metrics", get(metrics))
            .route_layer(from_fn_with_state(self.clone(), timed))
            .route_layer(from_fn_with_state(names, Names::on_loopback));
        zoosim_http::serve(listener, routes.with_state(self), PATIENCE, async |tcp| Ok(tcp)).await;
    }

    fn view(&self) -> Arc<View> {
        self.latest.borrow().clone()
    }
}

async fn timed(State(web): State<Web>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let response = next.run(request).await;
    web.responses.send_modify(|responses| responses.add(began.elapsed().as_secs_f64()));
    response
}

async fn status(State(web): State<Web>) -> impl IntoResponse {
    let policy =
        [(header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'")];
    (policy, Html(page::render(&web.view(), &web.journal.entries(), web.every)))
}

async fn metrics(State(web): State<Web>) -> Exposition {
    let view = web.view();
    let mut points = points(&view);
    points.sort_by_key(|point| (point.group, point.name));
    let mut out = Exposition::default();
    for family in points.chunk_by(|a, b| (a.group, a.name) == (b.group, b.name)) {
        let name = format!("zk_{}_{}", family[0].group, family[0].name);
        out.family(
            &name,
            if name.ends_with("_total") { "counter" } else { "gauge" },
            family[0].help,
        );
        for point in family {
            out.sample(&name, point.subject.into_iter().chain(point.detail), point.value);
        }
    }
    out
}
