//! `/commands` and `/commands/NAME`.

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use zoosim_server::admin::{Command, Order, Refusal};

use super::{Failure, Line, snapshot};

/// `url` holds no character that is special in HTML.
pub fn routes(url: &str) -> Router<Line> {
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
}

#[derive(serde::Deserialize)]
struct Arguments {
    #[serde(rename = "traceMask")]
    trace_mask: Option<String>,
    streaming: Option<String>,
}

async fn run(
    State(line): State<Line>,
    Path(name): Path<String>,
    Query(arguments): Query<Arguments>,
    headers: HeaderMap,
) -> Response {
    let unfit = |why: &str| Err((StatusCode::NOT_IMPLEMENTED, why.into()));
    let command = match (name.parse::<Command>(), name.as_str()) {
        (Ok(command), _) => command,
        (_, "snapshot" | "snap") if arguments.streaming.as_deref() == Some("false") => {
            return reply("snapshot", unfit("a snapshot is always streamed"));
        }
        (_, "snapshot" | "snap") => {
            let sent = async { snapshot::download(line, login(&headers)?).await };
            return sent.await.unwrap_or_else(|failure| reply("snapshot", Err(failure)));
        }
        (_, "restore" | "rest") => {
            return reply(
                "restore",
                unfit("stop the servers, and put the snapshot in version-2 of an empty dataDir"),
            );
        }
        _ => return reply(&name, Err((StatusCode::OK, format!("Unknown command: {name}")))),
    };
    let outcome = async {
        let trace_mask = arguments.trace_mask.and_then(|mask| mask.parse().ok());
        let order = Order { command, login: login(&headers)?, trace_mask };
        let answer = line.ask_counted(move |server, now| server.command(now, &order)).await?;
        // As with Apache, it is `error` that tells, and not the status.
        answer.map(|answer| answer()).map_err(|refusal| failure(refusal, StatusCode::OK))
    };
    reply(command.into(), outcome.await)
}

/// `status` is for all but a lack of rights.
pub fn failure(refusal: Refusal, status: StatusCode) -> Failure {
    let is_forbidden = matches!(refusal, Refusal::Forbidden(_));
    (if is_forbidden { StatusCode::FORBIDDEN } else { status }, refusal.to_string())
}

fn reply(name: &str, outcome: Result<Value, Failure>) -> Response {
    let (status, mut fields) = match outcome {
        Ok(fields) => (StatusCode::OK, fields),
        Err((status, error)) => (status, json!({ "error": error.trim_end() })),
    };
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
