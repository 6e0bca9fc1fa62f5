//! Prometheus's text format, version 0.0.4.
//!
//! OpenMetrics libraries add `_total` to each counter, which ZooKeeper's names do not have.

use std::fmt::Write;

use axum::http::header;
use axum::response::{IntoResponse, Response};

#[derive(Default)]
pub struct Exposition(String);

impl Exposition {
    /// Begins a metric, whose samples must follow. `kind` is `gauge`, `counter` or `summary`.
    pub fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self
    }

    /// A label's value may hold any text.
    pub fn sample<'a>(
        &mut self,
        name: &str,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
        value: f64,
    ) {
        self.0.push_str(name);
        let mut opened = false;
        for (label, text) in labels {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            _ = write!(self.0, "{}{label}=\"{text}\"", if opened { ',' } else { '{' });
            opened = true;
        }
        _ = writeln!(self.0, "{} {value}", if opened { "}" } else { "" });
    }

    /// A metric of one sample.
    pub fn single(&mut self, name: &str, kind: &str, help: &str, value: f64) {
        self.family(name, kind, help).sample(name, [], value);
    }
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0)
            .into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_its_line_or_its_quotes() {
        let mut out = Exposition::default();
        out.sample("m", [("a", "\"} 1\nn\\"), ("b", "é")], 2.0);
        out.sample("m_sum", [], f64::NAN);
        assert_eq!(out.0, "m{a=\"\\\"} 1\\nn\\\\\",b=\"é\"} 2\nm_sum NaN\n");
    }
}
