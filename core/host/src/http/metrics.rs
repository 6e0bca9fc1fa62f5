//! `/metrics`, `/health` and `/ready`.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value as JsonValue, json};
use zoosim_http::Exposition;
use zoosim_server::Server;
use zoosim_server::admin::{Mode, VERSION, Vitals};
use zoosim_server::metrics::{Metric, QUANTILES, Value};

use super::{Failure, Line, process};

type Verdict = Result<(StatusCode, Json<JsonValue>), Failure>;

/// Whether the server's thread runs and its disk works. An election is no sign of ill health.
pub async fn health(State(line): State<Line>) -> Verdict {
    let vitals = line.ask(Server::vitals).await?;
    Ok(verdict("healthy", !vitals.disk_failing, &vitals))
}

/// Whether a client could write through it.
pub async fn ready(State(line): State<Line>) -> Verdict {
    let vitals = line.ask(Server::vitals).await?;
    Ok(verdict("ready", is_ready(&vitals), &vitals))
}

fn is_ready(vitals: &Vitals) -> bool {
    vitals.mode.is_some_and(|mode| mode != Mode::ReadOnly) && !vitals.disk_failing
}

fn state(vitals: &Vitals) -> String {
    vitals.mode.map_or("not-serving".into(), |mode| mode.to_string())
}

fn verdict(key: &str, holds: bool, vitals: &Vitals) -> (StatusCode, Json<JsonValue>) {
    let body = json!({
        key: holds,
        "server_state": state(vitals),
        "peer_state": vitals.peer_state,
        "zxid": vitals.zxid.to_string(),
        "intact": vitals.intact,
        "disk_failing": vitals.disk_failing,
    });
    (if holds { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(body))
}

pub async fn scrape(State(line): State<Line>) -> Result<Exposition, Failure> {
    let vitals = line.ask_counted(Server::vitals).await?;
    let mut out = Exposition::default();
    for Metric { name, help, value } in &vitals.metrics {
        match value {
            Value::Gauge(number) => out.single(name, "gauge", help, *number as f64),
            Value::Mean(mean) => out.single(name, "gauge", help, *mean),
            Value::Counter(count) => out.single(name, "counter", help, *count as f64),
            Value::Summary(summary) => {
                out.family(name, "summary", help);
                for ((share, _), ms) in
                    QUANTILES.iter().zip(summary.quantiles.unwrap_or([f64::NAN; 4]))
                {
                    out.sample(name, [("quantile", share.to_string().as_str())], ms);
                }
                out.sample(&format!("{name}_count"), [], summary.count as f64);
                out.sample(&format!("{name}_sum"), [], summary.sum);
            }
        }
    }
    let labels = [("state", &*state(&vitals)), ("version", VERSION)];
    out.family("zoosim_server", "gauge", "The server's role and version").sample(
        "zoosim_server",
        labels,
        1.0,
    );
    for (name, help, value) in [
        ("zoosim_ready", "Whether it serves writes", is_ready(&vitals).into()),
        ("zoosim_intact", "Whether it holds all that it ever acknowledged", vitals.intact.into()),
        ("zoosim_disk_failing", "Whether writing the log fails", vitals.disk_failing.into()),
        ("zoosim_epoch", "The epoch of the last transaction applied", vitals.zxid.epoch()),
        ("zoosim_epoch_transactions", "Its number within that epoch", vitals.zxid.counter()),
    ] {
        out.single(name, "gauge", help, value.into());
    }
    process::expose(&mut out);
    Ok(out)
}
