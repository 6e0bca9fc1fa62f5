//! The status page. It runs no script, and all text reaches it through [`Cell`].

use std::fmt::{self, Display, Write};
use std::time::Duration;

use humantime::{format_duration, format_rfc3339_seconds};

use crate::collect::{JobReport, Mean, Sample};
use crate::journal::{Entry, Level};
use crate::view::{View, Watched};

const STYLE: &str = include_str!("page.css");

/// Text, and the class that it is shown in.
struct Cell(String, &'static str);

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        write!(f, "<span class=\"{}\">{text}</span>", self.1)
    }
}

fn text(value: impl ToString) -> Cell {
    Cell(value.to_string(), "")
}

fn known(value: Option<impl ToString>) -> Cell {
    value.map_or(Cell("–".into(), "faint"), text)
}

fn span(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.1} s"),
        _ => format_duration(Duration::from_secs(seconds as u64 / 60 * 60)).to_string(),
    }
}

fn mean(mean: Mean) -> Cell {
    known((mean.count > 0).then(|| span(mean.seconds / mean.count as f64)))
}

pub fn render(view: &View, entries: &[Entry], every: Duration) -> String {
    let mut out = String::new();
    write_page(&mut out, view, entries, every).expect("writing to memory");
    out
}

fn write_page(out: &mut String, view: &View, entries: &[Entry], every: Duration) -> fmt::Result {
    let refresh = every.as_secs().clamp(2, 30);
    write!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"refresh\" content=\"{refresh}\">\n\
         <title>zoosim monitor</title>\n<style>{STYLE}</style>\n<h1>Ensemble {}</h1>\n\
         <p class=\"faint\">As of {}, collected every {}. <a href=\"metrics\">Metrics</a></p>\n<dl>",
        verdict(view),
        format_rfc3339_seconds(view.at),
        format_duration(every),
    )?;
    for (name, value) in [
        ("Leader", known(view.leader.map(|leader| &view.servers[leader].name))),
        ("Serving", text(format!("{} of {}", writable(view), view.servers.len()))),
        ("Sessions", known(view.sessions())),
        ("Elections seen", text(view.elections)),
    ] {
        write!(out, "<div><dt>{name}</dt><dd>{value}</dd></div>")?;
    }
    writeln!(out, "</dl>\n<h2>Servers</h2>")?;
    let heads = "Server|Role|Zxid|Lag|Mean latency|Connections|Outstanding|Nodes|Watches|Response|Restarts|Version";
    table(out, heads, view.servers.iter().map(|server| server_row(view, server)))?;
    if view.samples().any(|sample| sample.mntr_refused) {
        let hint = "Add <code>mntr</code> to <code>4lw.commands.whitelist</code> to see sessions and watches.";
        writeln!(out, "<p class=\"faint\">{hint}</p>")?;
    }
    for jobs in &view.jobs {
        writeln!(out, "<h2>Jobs under {}</h2>", text(&jobs.name))?;
        job_table(out, jobs.latest.as_ref())?;
    }
    writeln!(out, "<h2>Last errors and warnings</h2>")?;
    table(out, "Last seen|Level|Source|Times|Message", entries.iter().map(entry_row))
}

fn writable(view: &View) -> usize {
    view.samples().filter(|sample| sample.role.takes_writes()).count()
}

fn verdict(view: &View) -> Cell {
    let (word, class) = match view.leader {
        None if view.servers.iter().any(|server| server.round == 0) => ("starting", "badge"),
        None => ("no leader", "badge bad"),
        Some(_) if writable(view) < view.servers.len() => ("degraded", "badge warning"),
        Some(_) if view.samples().filter(|s| s.role.leads()).count() > 1 => {
            ("several leaders", "badge warning")
        }
        Some(_) => ("healthy", "badge good"),
    };
    Cell(word.into(), class)
}

fn server_row(view: &View, server: &Watched<Sample>) -> Vec<Cell> {
    let sample = server.latest.as_ref();
    let number = |key| sample.and_then(|sample| sample.numbers.get(key));
    let (role, class) = match sample.map(|sample| sample.role) {
        None if server.round == 0 => ("waiting", "badge"),
        None => ("down", "badge bad"),
        Some(role) if !role.takes_writes() => (role.name(), "badge warning"),
        Some(role) => (role.name(), if role.leads() { "badge good" } else { "badge" }),
    };
    vec![
        text(&server.name),
        Cell(role.into(), class),
        known(sample.and_then(|sample| sample.zxid)),
        known(view.lag(server)),
        known(number("avg_latency").map(|ms| span(ms / 1e3))),
        known(number("num_alive_connections")),
        known(number("outstanding_requests")),
        known(number("znode_count")),
        known(number("watch_count")),
        known(sample.map(|sample| span(sample.took.as_secs_f64()))),
        text(server.restarts),
        Cell(sample.map(|sample| sample.version.clone()).unwrap_or_default(), "clipped"),
    ]
}

fn job_table(out: &mut String, report: Option<&JobReport>) -> fmt::Result {
    let Some(report) = report else {
        return writeln!(out, "<p class=\"faint\">Not being followed just now.</p>");
    };
    let rows = report.states.iter().map(|(name, state)| {
        let oldest = known((state.present > 0).then(|| span(state.oldest_seconds)));
        vec![
            text(name),
            text(state.present),
            oldest,
            text(state.reached.count),
            mean(state.reached),
            mean(state.stayed),
        ]
    });
    table(out, "State|Now|Longest there now|Entered|Mean time to get there|Mean stay", rows)
}

fn entry_row(entry: &Entry) -> Vec<Cell> {
    let level = match entry.level {
        Level::Warning => Cell("warning".into(), "badge warning"),
        Level::Error => Cell("error".into(), "badge bad"),
    };
    let at = text(format_rfc3339_seconds(entry.at));
    vec![at, level, text(&entry.source), text(entry.times), Cell(entry.text.clone(), "prose")]
}

fn table(
    out: &mut String,
    heads: &str,
    rows: impl ExactSizeIterator<Item = Vec<Cell>>,
) -> fmt::Result {
    if rows.len() == 0 {
        return writeln!(out, "<p class=\"faint\">None.</p>");
    }
    write!(out, "<div class=\"card\"><table>\n<tr><th>{}", heads.replace('|', "<th>"))?;
    for row in rows {
        write!(out, "\n<tr>")?;
        row.iter().try_for_each(|cell| write!(out, "<td>{cell}"))?;
    }
    writeln!(out, "\n</table></div>")
}
