//! The commands that describe the server as a whole.

use serde_json::{Value, json};

use super::Refusal;
use crate::access::Who;
use crate::clients::Mode;
use crate::clients::words::{FULL_VERSION, Report, environment};
use crate::config::{Address, Member};

impl Report<'_> {
    pub(super) fn is_read_only(&self) -> bool {
        self.mode() == Some(Mode::ReadOnly)
    }

    pub(super) fn settings(&self) -> Value {
        let config = self.config;
        json!({
            "client_port": self.client_address().map_or(-1, |address| i32::from(address.port)),
            "data_dir": config.data_dir,
            "data_log_dir": config.log_dir,
            "tick_time": config.tick.as_millis(),
            "max_client_cnxns": config.limits.max_connections_per_address,
            "min_session_timeout": config.min_session_timeout.as_millis(),
            "max_session_timeout": config.max_session_timeout.as_millis(),
            "server_id": config.id,
            "client_port_listen_backlog": -1,
        })
    }

    pub(super) fn dirs(&self) -> Value {
        json!({ "datadir_size": self.status.snapshot_bytes, "logdir_size": self.status.log_bytes })
    }

    pub(super) fn properties(&self) -> Value {
        environment(self.config).into_iter().collect()
    }

    /// The digest covers what ACLs hide, and takes a pass over the whole tree.
    pub(super) fn digests(&self, who: Who<'_>) -> Result<Value, Refusal> {
        if !who.is_super() {
            return Err(Refusal::Forbidden("hash needs the super user's login"));
        }
        let digest = self.db.state_digest() as i64;
        Ok(json!({ "digests": [{ "zxid": self.db.zxid().0, "digest": digest }] }))
    }

    pub(super) fn initial_configuration(&self) -> Value {
        json!({ "initial_configuration": self.config.membership.as_ref().map(ToString::to_string) })
    }

    pub(super) fn last_snapshot(&self) -> Value {
        let zxid = self.status.snapshot.map_or(-1, |zxid| zxid.0);
        let written = self.counters.last_snapshot.filter(|(own, _)| own.0 == zxid);
        json!({ "zxid": format!("{zxid:x}"), "timestamp": written.map_or(-1, |(_, ms)| ms / 1000) })
    }

    pub(super) fn leader(&self) -> Result<Value, Refusal> {
        let membership = self.status.membership.as_ref();
        let membership = membership.ok_or(Refusal::Unfit("server is not initialized"))?;
        let member = self.status.leader.and_then(|id| membership.members.get(&id));
        Ok(json!({
            "is_leader": self.mode() == Some(Mode::Leader),
            "leader_id": self.status.leader.map_or(json!(-1), Value::from),
            "leader_ip": member.map_or("", |member| &member.quorum[0].host),
        }))
    }

    pub(super) fn observers(&self) -> Value {
        let each = self.status.observers.iter().map(|id| json!({ "sid": id }));
        json!({ "synced_observers": each.len(), "observers": each.collect::<Value>() })
    }

    pub(super) fn server_stats(&self) -> Value {
        let shared = &self.clients.shared;
        let (min, mean, max) = shared.traffic.latency();
        let mut stats = json!({
            "version": FULL_VERSION,
            "read_only": self.is_read_only(),
            "node_count": self.node_count(),
            "server_stats": {
                "packets_sent": shared.traffic.sent,
                "packets_received": shared.traffic.received,
                "server_state": self.mode().map(|mode| mode.to_string()),
                "outstanding_requests": shared.outstanding,
                "min_latency": min,
                "avg_latency": mean,
                "max_latency": max,
                "data_dir_size": self.status.snapshot_bytes,
                "log_dir_size": self.status.log_bytes,
                "last_processed_zxid": self.shown_zxid().0,
                "num_alive_client_connections": self.clients.conns.count(),
                "uptime": self.uptime_ms(),
                "auth_failed_count": self.counters.logins_failed,
            },
        });
        if self.mode() == Some(Mode::Leader) {
            let [last, min, max] = self.proposal_sizes();
            stats["proposal_stats"] =
                json!({ "last_buffer_size": last, "min_buffer_size": min, "max_buffer_size": max });
        }
        stats
    }

    pub(super) fn voting_view(&self) -> Value {
        let voters = self.status.membership.iter().flat_map(|membership| {
            membership.voters().map(|id| {
                let Member { quorum, election, client, .. } = &membership.members[&id];
                let view = json!({
                    "server_addresses": texts(quorum),
                    "election_addresses": texts(election),
                    "client_address": client.as_ref().map(Address::to_string).unwrap_or_default(),
                    "learner_type": "participant",
                });
                (id.to_string(), view)
            })
        });
        json!({ "current_config": voters.collect::<Value>() })
    }

    pub(super) fn zab_state(&self) -> Value {
        let Some(membership) = &self.status.membership else {
            return json!({ "voting": false, "zabstate": "" });
        };
        let (zxid, member) = (self.shown_zxid(), self.member());
        let addresses =
            |list: &[Address]| json!({ "all_addresses": texts(list), "one": texts(list).first() });
        json!({
            "myid": self.config.id,
            "is_leader": self.mode() == Some(Mode::Leader),
            "quorum_address": member.map(|member| addresses(&member.quorum)),
            "election_address": member.map(|member| addresses(&member.election)),
            "client_address": self.client_address().map(Address::to_string),
            "voting": membership.is_voter(self.config.id),
            "last_zxid": zxid.to_string(),
            "zab_epoch": zxid.epoch(),
            "zab_counter": zxid.counter(),
            "zabstate": self.status.peer_state.rsplit(' ').next(),
        })
    }
}

fn texts(addresses: &[Address]) -> Vec<String> {
    addresses.iter().map(Address::to_string).collect()
}
