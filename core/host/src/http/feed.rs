//! `/feed`. Each request is a client of this server, so it sees what its login may and no more.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use zoosim_client::feed::{FeedError, Lines, Start};
use zoosim_client::{Connector, Error, ErrorCode};
use zoosim_server::io::{Port, Remote};

use super::commands::login;
use super::{ANSWER_WITHIN, Failure, Line};
use crate::conn::Socket;
use crate::inbox::Event;

/// They stay connected, and must leave room for probes.
const MAX_READERS: usize = 16;
/// A copy is one sorted line, and so is whole in memory until it is sent. One is made at a time.
const MAX_COPY: usize = 64 << 20;
/// Bytes on their way, between the server and a reader and between a reader and HTTP.
const PIECE: usize = 64 << 10;

type Piece = Result<Bytes, Failure>;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    since: Option<String>,
    path: Option<String>,
    #[serde(default)]
    copy: bool,
    #[serde(default)]
    follow: bool,
}

pub fn route(enabled: bool) -> MethodRouter<Line> {
    if !enabled {
        return get((
            StatusCode::FORBIDDEN,
            "the feed is off on this port: see admin.feed.enabled\n",
        ));
    }
    let [readers, copies] = [MAX_READERS, 1].map(|count| Arc::new(Semaphore::new(count)));
    get(
        async move |State(line): State<Line>,
                    Query(arguments): Query<Arguments>,
                    headers: HeaderMap| {
            let lines = arguments.lines()?;
            let places = (admit(&readers)?, arguments.copy.then(|| admit(&copies)).transpose()?);
            let connector =
                login(&headers)?.iter().fold(line.connector(), |c, login| c.auth("digest", login));
            respond(connector, lines, places).await
        },
    )
}

fn admit(places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Failure> {
    let full =
        |_| (StatusCode::TOO_MANY_REQUESTS, "the feed has too many readers or copies\n".into());
    places.clone().try_acquire_owned().map_err(full)
}

impl Arguments {
    fn lines(&self) -> Result<Lines, Failure> {
        let wrong = |text: &str| (StatusCode::BAD_REQUEST, format!("{text}\n"));
        let start = match (self.since.as_deref(), self.copy) {
            (None, true) => Start::Copy,
            (Some("now"), false) => Start::Now,
            (Some(since), false) => {
                Start::Since(since.parse().map_err(|e| wrong(&format!("since: {e}")))?)
            }
            _ => return Err(wrong("give one of since=ZXID, since=now and copy=true")),
        };
        Ok(Lines::new(self.path.as_deref().unwrap_or("/"), start, self.follow).copy_limit(MAX_COPY))
    }
}

impl Line {
    fn connector(self) -> Connector {
        Connector::new("localhost").session_timeout(ANSWER_WITHIN).over(move || {
            let (near, far) = tokio::io::duplex(PIECE);
            let socket = Socket { stream: Box::pin(far), _permit: None };
            self.0.post(Event::Accepted(Port::Client, Box::new((socket, Remote::UNKNOWN))));
            near
        })
    }
}

/// What goes wrong at the start is a status. Later it can only be a last line.
async fn respond(
    connector: Connector,
    lines: Lines,
    (place, copy_place): (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
) -> Result<Response, Failure> {
    let (sender, mut pieces) = mpsc::channel(1);
    // On a thread of its own, so that making much JSON delays no probe.
    tokio::task::spawn_blocking(move || {
        Handle::current().block_on(async {
            tokio::select! {
                () = sender.closed() => {}
                ended = read(connector, lines, copy_place, &sender) => {
                    if let Err(failure) = ended {
                        _ = sender.send(Err(failure)).await;
                    }
                }
            }
        });
        drop(place);
    });
    let first = pieces.recv().await.unwrap_or(Ok(Bytes::new()))?;
    let rest = stream::poll_fn(move |cx| pieces.poll_recv(cx)).map(|piece: Piece| {
        piece.unwrap_or_else(|(_, why)| {
            format!("{}\n", serde_json::json!({ "error": why.trim_end() })).into()
        })
    });
    let body = Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>));
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], body).into_response())
}

async fn read(
    connector: Connector,
    mut lines: Lines,
    mut copy_place: Option<OwnedSemaphorePermit>,
    sender: &mpsc::Sender<Piece>,
) -> Result<(), Failure> {
    let client = connector.connect().await.map_err(|_| {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the server is not serving, or refused the connection\n".into(),
        )
    })?;
    loop {
        let mut out = Vec::new();
        let outcome = lines.read(&client, &mut out).await;
        // An empty piece lets the headers go out while nothing changes.
        let idle = (out.is_empty() && outcome.is_ok()).then_some(&[][..]);
        for piece in out.chunks(PIECE).chain(idle) {
            _ = sender.send(Ok(Bytes::copy_from_slice(piece))).await;
        }
        copy_place.take();
        if !outcome.map_err(|error| (status_of(error), format!("{error}\n")))? {
            return Ok(());
        }
    }
}

fn status_of(error: FeedError) -> StatusCode {
    match error {
        FeedError::Purged { .. } => StatusCode::GONE,
        FeedError::UnknownPosition { .. } => StatusCode::CONFLICT,
        FeedError::CopyTooLarge { .. } => StatusCode::UNPROCESSABLE_ENTITY,
        FeedError::Client(Error::BadPath(_)) => StatusCode::BAD_REQUEST,
        FeedError::Client(
            Error::AuthFailed
            | Error::Refused(ErrorCode::NoAuth | ErrorCode::SessionClosedRequireAuth),
        ) => StatusCode::FORBIDDEN,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}
