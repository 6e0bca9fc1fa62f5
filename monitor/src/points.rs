//! The numbers in a view, named once for every publisher.

use crate::collect::{JobReport, Role, Sample};
use crate::view::{View, Watched};

pub struct Point<'a> {
    /// `server`, `jobs`, `ensemble` or `monitor`.
    pub group: &'static str,
    /// Which server or path, as a label and its value.
    pub subject: Option<(&'static str, &'a str)>,
    /// A counter's ends in `_total`.
    pub name: &'static str,
    /// Which role or state.
    pub detail: Option<(&'static str, &'a str)>,
    pub help: &'static str,
    pub value: f64,
}

/// A key of `mntr`, our name for it, the key's units in one of ours, and what it means.
#[rustfmt::skip]
const REPORTED: &[(&str, &str, f64, &str)] = &[
    ("min_latency", "min_latency_seconds", 1e3, "The quickest request since the server's statistics were reset"),
    ("avg_latency", "avg_latency_seconds", 1e3, "The mean request since the server's statistics were reset"),
    ("max_latency", "max_latency_seconds", 1e3, "The slowest request since the server's statistics were reset"),
    ("packets_received", "packets_received_total", 1.0, "Frames from clients"),
    ("packets_sent", "packets_sent_total", 1.0, "Frames to clients"),
    ("num_alive_connections", "connections", 1.0, "Client connections, the monitor's included"),
    ("outstanding_requests", "outstanding_requests", 1.0, "Requests that await their reply"),
    ("znode_count", "nodes", 1.0, "Nodes in the tree"),
    ("watch_count", "watches", 1.0, "Watches on this server"),
    ("ephemerals_count", "ephemerals", 1.0, "Ephemeral nodes"),
    ("approximate_data_size", "data_bytes", 1.0, "The size of paths and data"),
    ("open_file_descriptor_count", "open_files", 1.0, "Open files and sockets"),
    ("max_file_descriptor_count", "max_open_files", 1.0, "The limit on open files"),
    ("synced_followers", "synced_followers", 1.0, "Followers that are level with this leader"),
    ("uptime", "uptime_seconds", 1e3, "How long the server has been up"),
    ("looking_count", "elections_total", 1.0, "Elections that this server entered"),
    ("avg_fsynctime", "avg_fsync_seconds", 1e3, "The mean sync of the log"),
    ("p99_readlatency", "p99_read_seconds", 1e3, "What 99% of recent reads stayed under"),
    ("p99_updatelatency", "p99_write_seconds", 1e3, "What 99% of recent writes stayed under"),
];

struct Points<'a> {
    all: Vec<Point<'a>>,
    group: &'static str,
    subject: Option<(&'static str, &'a str)>,
    detail: Option<(&'static str, &'a str)>,
}

/// What is not known is left out, and never given as zero.
pub fn points(view: &View) -> Vec<Point<'_>> {
    let mut points = Points { all: Vec::new(), group: "monitor", subject: None, detail: None };
    points.put("http_responses_total", view.http.count as f64, "The monitor's answers over HTTP");
    points.put("http_response_seconds_total", view.http.seconds, "The time that they took");
    if view.servers.iter().any(|server| server.round > 0) {
        points.ensemble(view);
    }
    for server in &view.servers {
        if let Some(sample) = points.begin("server", "server", server) {
            points.server(sample, view.lag(server));
        }
    }
    for jobs in &view.jobs {
        points.begin("jobs", "path", jobs).into_iter().for_each(|report| points.jobs(report));
    }
    points.all
}

impl<'a> Points<'a> {
    fn put(&mut self, name: &'static str, value: impl Into<Option<f64>>, help: &'static str) {
        let Points { group, subject, detail, .. } = *self;
        self.all.extend(value.into().map(|value| Point {
            group,
            subject,
            name,
            detail,
            help,
            value,
        }));
    }

    fn ensemble(&mut self, view: &View) {
        self.group = "ensemble";
        let count = |test: fn(Role) -> bool| {
            view.samples().filter(|sample| test(sample.role)).count() as f64
        };
        self.put("servers", view.servers.len() as f64, "Servers that are watched");
        self.put("serving", count(Role::takes_writes), "Servers that take writes");
        self.put("leaders", count(Role::leads), "Servers that say that they lead");
        self.put(
            "elections_total",
            view.elections as f64,
            "Elections seen since the monitor started",
        );
        self.put("sessions", view.sessions(), "Sessions in the ensemble");
    }

    fn begin<T>(
        &mut self,
        group: &'static str,
        label: &'static str,
        watched: &'a Watched<T>,
    ) -> Option<&'a T> {
        (self.group, self.subject, self.detail) =
            (group, Some((label, watched.name.as_str())), None);
        if watched.round > 0 {
            self.put(
                "up",
                f64::from(watched.latest.is_some()),
                "Whether the last collection worked",
            );
            self.put(
                "collector_restarts_total",
                watched.restarts as f64,
                "Collections that failed or hung",
            );
        }
        watched.latest.as_ref()
    }

    fn server(&mut self, sample: &Sample, lag: Option<u32>) {
        self.put(
            "response_seconds",
            sample.took.as_secs_f64(),
            "The monitor's wait for an answer to srvr",
        );
        self.put("lag", lag.map(f64::from), "Transactions behind the leader");
        self.put(
            "epoch",
            sample.zxid.map(|zxid| zxid.epoch().into()),
            "The epoch of the last zxid",
        );
        self.put(
            "epoch_transactions_total",
            sample.zxid.map(|zxid| zxid.counter().into()),
            "Transactions in it",
        );
        for &(key, name, units, help) in REPORTED {
            self.put(name, sample.numbers.get(key).map(|number| number / units), help);
        }
        for (role, name) in Role::ALL {
            self.detail = Some(("role", name));
            self.put("role", f64::from(role == sample.role), "Whether the server has this role");
        }
    }

    fn jobs(&mut self, report: &'a JobReport) {
        self.put(
            "missed_total",
            report.missed as f64,
            "Changes to jobs that were gone before they could be read",
        );
        for (name, state) in &report.states {
            self.detail = Some(("state", name));
            self.put("present", state.present as f64, "Jobs in this state");
            self.put(
                "oldest_seconds",
                state.oldest_seconds,
                "The longest that one of them has been in it",
            );
            self.put("reached_total", state.reached.count as f64, "Jobs seen to enter this state");
            self.put(
                "reached_seconds_total",
                state.reached.seconds,
                "Their time from creation until then",
            );
            self.put(
                "stayed_total",
                state.stayed.count as f64,
                "Jobs seen both to enter this state and to leave it",
            );
            self.put("stayed_seconds_total", state.stayed.seconds, "Their time in it");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_has_lost_its_quorum_is_not_serving() {
        let server = |role: Role| {
            let latest = Some(Sample { role, ..Sample::default() });
            Watched { round: 1, latest, ..Watched::new(role.name()) }
        };
        let servers = [Role::Leader, Role::Follower, Role::ReadOnly].map(server);
        let view = View::of(servers.into(), Vec::new());
        assert_eq!(points(&view).iter().find(|it| it.name == "serving").unwrap().value, 2.0);
    }
}
