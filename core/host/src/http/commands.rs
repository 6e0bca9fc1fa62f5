//! `/commands` and `/commands/NAME`.

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use zoosim_server::admin::{Command, Order, Refusal};

use super::{ANSWER_WITHIN, Failure, Line, no_answer, snapshot};

/// Held until the JSON is made, which takes longer than the copy. So however many callers there
/// are, the server's thread is mostly left to its clients.
static LONG_COMMAND: Mutex<()> = Mutex::const_new(());

#[derive(Clone, Copy)]
struct Snapshots {
    enabled: bool,
}

/// `url` holds no character that is special in HTML.
pub fn routes(url: &str, snapshots: bool) -> Router<Line> {
    let links = Command::names()
        .chain(["snapshot"])
        .map(|name| format!("<a href=\"{url}/{name}\">{name}</a><br>\n"));
    let index =
        Html(format!("<!doctype html>\n<title>Commands</title>\n{}", links.collect::<String>()));
    Router::new()
        .route("/", get(Redirect::temporary(url)))
        .route(url, get(index.clone()))
        .route(&format!("{url}/"), get(index))
        .route(&format!("{url}/{{name}}"), get(run).post(run))
        .route_layer(Extension(Snapshots { enabled: snapshots }))
}

#[derive(serde::Deserialize)]
struct Arguments {
    #[serde(rename = "traceMask")]
    trace_mask: Option<String>,
    streaming: Option<String>,
}

async fn run(
    State(line): State<Line>,
    Extension(snapshots): Extension<Snapshots>,
    Path(name): Path<String>,
    Query(arguments): Query<Arguments>,
    headers: HeaderMap,
) -> Response {
    let unfit = |why: &str| Err((StatusCode::NOT_IMPLEMENTED, why.into()));
    let (name, outcome) = match (name.parse::<Command>(), name.as_str()) {
        (Ok(command), _) => {
            let trace_mask = arguments.trace_mask.and_then(|mask| mask.parse().ok());
            let order = login(&headers).map(|login| Order { command, login, trace_mask });
            (command.into(), async { obey(line, order?).await }.await)
        }
        (_, "snapshot" | "snap") if !snapshots.enabled => {
            ("snapshot", Err((StatusCode::FORBIDDEN, "admin.snapshot.enabled is false".into())))
        }
        (_, "snapshot" | "snap") if arguments.streaming.as_deref() == Some("false") => {
            ("snapshot", unfit("a snapshot is always streamed"))
        }
        (_, "snapshot" | "snap") => {
            ("snapshot", async { snapshot::download(line, login(&headers)?).await }.await)
        }
        (_, "restore" | "rest") => (
            "restore",
            unfit("stop the servers, and put the snapshot in version-2 of an empty dataDir"),
        ),
        (_, name) => (name, Err((StatusCode::OK, format!("Unknown command: {name}")))),
    };
    outcome
        .unwrap_or_else(|(status, error)| reply(name, status, json!({ "error": error.trim_end() })))
}

async fn obey(line: Line, order: Order) -> Result<Response, Failure> {
    let (command, mut turn) = (order.command, None);
    if command.is_long() {
        turn = Some(timeout(ANSWER_WITHIN, LONG_COMMAND.lock()).await.map_err(|_| no_answer())?);
    }
    let answer = line.ask_counted(move |server, now| server.command(now, &order)).await?;
    // As with Apache, it is `error` that tells, and not the status.
    let answer = answer.map_err(|refusal| failure(refusal, StatusCode::OK))?;
    // On a thread of its own, so that making much JSON delays no probe.
    let made = spawn_blocking(move || {
        let _held = turn;
        reply(command.into(), StatusCode::OK, answer())
    });
    made.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

/// `status` is for all but a lack of rights.
pub fn failure(refusal: Refusal, status: StatusCode) -> Failure {
    let is_forbidden = matches!(refusal, Refusal::Forbidden(_));
    (if is_forbidden { StatusCode::FORBIDDEN } else { status }, refusal.to_string())
}

fn reply(name: &str, status: StatusCode, mut fields: Value) -> Response {
    fields["error"] = fields["error"].take();
    fields["command"] = name.into();
    (status, [(header::CONTENT_TYPE, "application/json")], format!("{fields:#}\n")).into_response()
}

/// The `user:password` of a digest login, in Apache's form of the header or in the usual one.
pub fn login(headers: &HeaderMap) -> Result<Option<Vec<u8>>, Failure> {
    let Some(value) = headers.get(header::AUTHORIZATION) else { return Ok(None) };
    let login = match str::from_utf8(value.as_bytes()).ok().and_then(|text| text.split_once(' ')) {
        Some((scheme, login)) if scheme.eq_ignore_ascii_case("digest") => Some(login.into()),
        Some((scheme, login)) if scheme.eq_ignore_ascii_case("basic") => {
            BASE64_STANDARD.decode(login).ok()
        }
        _ => None,
    };
    let expected = "expected Authorization: Basic, or Authorization: digest USER:PASSWORD\n";
    login.map(Some).ok_or((StatusCode::UNAUTHORIZED, expected.into()))
}
