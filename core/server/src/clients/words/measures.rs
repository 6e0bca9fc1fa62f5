//! Every metric, for `mntr`, the `monitor` command and Prometheus alike.

use std::fmt::{self, Write};

use super::{FULL_VERSION, Report};
use crate::clients::Mode;
use crate::metrics::{Metric, QUANTILES, Timing, Value};

/// A value of `mntr`.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub enum Reading {
    Text(String),
    Whole(i64),
    Mean(f64),
}

fn gauge(count: impl TryInto<i64>) -> Value {
    Value::Gauge(count.try_into().unwrap_or(i64::MAX))
}

impl Report<'_> {
    /// It takes no longer for a large tree, or for many clients.
    #[rustfmt::skip]
    pub fn metrics(&self) -> Vec<Metric> {
        let (shared, tree, status) = (&self.clients.shared, self.db.tree(), self.status);
        let (counters, now) = (self.counters, self.now.steady);
        let (min, mean, max) = shared.traffic.latency();
        let (counter, timed) = (Value::Counter, |timing: &Timing| Value::Summary(timing.summary(now)));
        let mut all = vec![
            ("uptime", gauge(self.uptime_ms()), "Milliseconds since the start"),
            ("avg_latency", Value::Mean(mean), "Mean milliseconds from request to reply"),
            ("min_latency", gauge(min), "Least milliseconds from request to reply"),
            ("max_latency", gauge(max), "Most milliseconds from request to reply"),
            ("packets_received", gauge(shared.traffic.received), "Frames from clients"),
            ("packets_sent", gauge(shared.traffic.sent), "Frames to clients"),
            ("num_alive_connections", gauge(self.clients.conns.count()), "Open client connections"),
            ("outstanding_requests", gauge(shared.outstanding), "Requests that await their reply"),
            ("global_sessions", gauge(self.db.sessions().len()), "Sessions in the ensemble"),
            ("znode_count", gauge(self.node_count()), "Nodes in the tree"),
            ("watch_count", gauge(shared.watches.count()), "Watches on this server"),
            ("ephemerals_count", gauge(tree.ephemeral_count()), "Ephemeral nodes"),
            ("approximate_data_size", gauge(tree.approximate_size()), "Bytes in paths and data"),
            ("bytes_received_count", counter(counters.bytes_received), "Bytes from clients"),
            ("response_bytes", counter(counters.bytes_sent), "Bytes to clients"),
            ("connection_request_count", counter(counters.connections_accepted + counters.connections_rejected), "Client connections that arrived"),
            ("connection_rejected", counter(counters.connections_rejected), "Connections past maxClientCnxns or maxCnxns"),
            ("auth_failed_count", gauge(counters.logins_failed), "Logins that failed"),
            ("commit_count", counter(counters.commits), "Transactions applied, replayed ones included"),
            ("diff_count", counter(counters.diffs_sent), "Learners brought level from the log"),
            ("snap_count", counter(counters.snaps_sent), "Learners brought level by a snapshot"),
            ("snapshot_error_count", counter(counters.snapshots_failed), "Failures in writing or purging snapshots"),
            ("looking_count", counter(counters.elections_begun), "Elections entered"),
            ("readlatency", timed(&shared.reads), "Milliseconds that a read waited in the server"),
            ("updatelatency", timed(&shared.updates), "Milliseconds from a write to its reply"),
            ("fsynctime", timed(&counters.log_sync), "Milliseconds to write and sync a frame of the log"),
            ("snapshottime", timed(&counters.snapshot), "Milliseconds to write a snapshot"),
            ("election_time", timed(&counters.election), "Milliseconds from the start of a vote to its end"),
            ("unavailable_time", timed(&counters.unavailable), "Milliseconds from losing a role to serving writes again"),
        ];
        if let Some(descriptors) = counters.descriptors {
            all.extend([
                ("open_file_descriptor_count", gauge(descriptors.open), "Open files and sockets"),
                ("max_file_descriptor_count", gauge(descriptors.max), "The limit on open files"),
            ]);
        }
        if let Some(membership) = &status.membership {
            all.push(("quorum_size", gauge(membership.voters().count()), "Voters in the ensemble"));
        }
        if self.mode() == Some(Mode::Leader) {
            let [last, min, max] = self.proposal_sizes();
            all.extend([
                ("leader_uptime", gauge(now.saturating_sub(self.clients.serving_since).as_millis()), "Milliseconds as leader"),
                ("learners", gauge(status.learners), "Connected followers and observers"),
                ("synced_followers", gauge(status.synced_followers), "Followers that are level"),
                ("synced_observers", gauge(status.observers.len()), "Observers that are level"),
                ("pending_syncs", gauge(status.pending_syncs), "Syncs that await a quorum"),
                ("last_proposal_size", gauge(last), "Bytes in the last proposal"),
                ("min_proposal_size", gauge(min), "Bytes in the smallest proposal"),
                ("max_proposal_size", gauge(max), "Bytes in the largest proposal"),
            ]);
        }
        all.into_iter().map(|(name, value, help)| Metric { name, help, value }).collect()
    }

    /// As in Apache ZooKeeper, a summary spreads over several keys, and only means have fractions.
    pub fn readings(&self) -> Vec<(String, Reading)> {
        let mut all = vec![("version".into(), Reading::Text(FULL_VERSION.into()))];
        all.extend(
            self.mode().map(|mode| ("server_state".into(), Reading::Text(mode.to_string()))),
        );
        if self.status.membership.is_some() {
            all.push(("peer_state".into(), Reading::Text(self.status.peer_state.into())));
        }
        for Metric { name, value, .. } in self.metrics() {
            match value {
                Value::Gauge(number) => all.push((name.into(), Reading::Whole(number))),
                Value::Counter(count) => all.push((name.into(), Reading::Whole(count as i64))),
                Value::Mean(mean) => all.push((name.into(), Reading::Mean(mean))),
                Value::Summary(summary) => {
                    let (count, sum) = (summary.count as f64, summary.sum);
                    all.push((format!("avg_{name}"), Reading::Mean(sum / count.max(1.0))));
                    let totals =
                        [("min", summary.min), ("max", summary.max), ("cnt", count), ("sum", sum)];
                    let quantiles =
                        QUANTILES.iter().map(|q| q.1).zip(summary.quantiles.unwrap_or_default());
                    for (part, number) in totals.into_iter().chain(quantiles) {
                        all.push((format!("{part}_{name}"), Reading::Whole(number as i64)));
                    }
                }
            }
        }
        all
    }

    pub(super) fn monitor(&self, out: &mut String) -> fmt::Result {
        self.readings().iter().try_for_each(|(key, reading)| match reading {
            Reading::Text(text) => writeln!(out, "zk_{key}\t{text}"),
            Reading::Whole(number) => writeln!(out, "zk_{key}\t{number}"),
            Reading::Mean(mean) => writeln!(out, "zk_{key}\t{mean:.4}"),
        })
    }
}
