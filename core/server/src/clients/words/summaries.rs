//! The words that describe the server as a whole.

use std::env::consts::{ARCH, OS};
use std::fmt::{self, Display, Write};

use super::{BUILT_ON, Report, VERSION};
use crate::clients::Mode;
use crate::config::{Address, Config, Role};

pub fn environment(config: &Config, out: &mut String) -> fmt::Result {
    let member = config.membership.as_ref().and_then(|all| all.members.get(&config.id));
    let address = member.map(|member| &member.quorum[0]).or(config.client_address.as_ref());
    writeln!(out, "Environment:\nzookeeper.version={VERSION}, built on {BUILT_ON}")?;
    writeln!(out, "host.name={}", address.map_or("<NA>", |address| &address.host))?;
    writeln!(out, "os.name={OS}\nos.arch={ARCH}")
}

impl Report<'_> {
    /// ZooKeeper counts the root twice.
    fn node_count(&self) -> usize {
        self.db.tree().node_count() + 1
    }

    fn proposal_sizes(&self) -> [i64; 3] {
        self.status.proposal_sizes.map_or([-1; 3], |sizes| <[_; 3]>::from(sizes).map(|n| n as i64))
    }

    pub(super) fn server(&self, with_clients: bool, out: &mut String) -> fmt::Result {
        let shared = &self.clients.shared;
        writeln!(out, "Zookeeper version: {VERSION}, built on {BUILT_ON}")?;
        if with_clients {
            writeln!(out, "Clients:")?;
            self.connections(false, out)?;
        }
        let (min, mean, max) = shared.traffic.latency();
        writeln!(out, "Latency min/avg/max: {min}/{mean:.4}/{max}")?;
        writeln!(out, "Received: {}\nSent: {}", shared.traffic.received, shared.traffic.sent)?;
        writeln!(out, "Connections: {}", self.clients.conns.count())?;
        writeln!(out, "Outstanding: {}", shared.outstanding)?;
        writeln!(out, "Zxid: {}\nMode: {}", self.db.zxid(), self.mode)?;
        writeln!(out, "Node count: {}", self.node_count())?;
        if self.mode == Mode::Leader {
            let [last, min, max] = self.proposal_sizes();
            writeln!(out, "Proposal sizes last/min/max: {last}/{min}/{max}")?;
        }
        Ok(())
    }

    pub(super) fn metrics(&self, out: &mut String) -> fmt::Result {
        let (shared, tree, status) = (&self.clients.shared, self.db.tree(), self.status);
        let mut put = |key, value: &dyn Display| writeln!(out, "zk_{key}\t{value}");
        let (min, mean, max) = shared.traffic.latency();
        put("version", &format_args!("{VERSION}, built on {BUILT_ON}"))?;
        put("server_state", &self.mode)?;
        put("uptime", &self.now.steady.saturating_sub(self.clients.started).as_millis())?;
        put("avg_latency", &format_args!("{mean:.4}"))?;
        put("min_latency", &min)?;
        put("max_latency", &max)?;
        put("packets_received", &shared.traffic.received)?;
        put("packets_sent", &shared.traffic.sent)?;
        put("num_alive_connections", &self.clients.conns.count())?;
        put("outstanding_requests", &shared.outstanding)?;
        put("global_sessions", &self.db.sessions().len())?;
        put("znode_count", &self.node_count())?;
        put("watch_count", &shared.watches.count())?;
        put("ephemerals_count", &tree.ephemeral_count())?;
        put("approximate_data_size", &tree.approximate_size())?;
        if let Some(membership) = &status.membership {
            put("peer_state", &status.peer_state)?;
            put("quorum_size", &membership.voters().count())?;
        }
        if self.mode == Mode::Leader {
            let [last, min, max] = self.proposal_sizes();
            put("learners", &status.learners)?;
            put("synced_followers", &status.synced_followers)?;
            put("synced_observers", &status.synced_observers)?;
            put("pending_syncs", &status.pending_syncs)?;
            put("last_proposal_size", &last)?;
            put("min_proposal_size", &min)?;
            put("max_proposal_size", &max)?;
        }
        Ok(())
    }

    pub(super) fn configuration(&self, out: &mut String) -> fmt::Result {
        let (config, status) = (self.config, self.status);
        let mut put = |key, value: &dyn Display| writeln!(out, "{key}={value}");
        let port =
            |address: Option<&Address>| address.map_or(-1, |address| i32::from(address.port));
        let member = status.membership.as_ref().and_then(|all| all.members.get(&config.id));
        let client = member.and_then(|member| member.client.as_ref());
        put("clientPort", &port(client.or(config.client_address.as_ref())))?;
        put("secureClientPort", &port(config.secure_client_address.as_ref()))?;
        put("dataDir", &config.data_dir)?;
        put("dataDirSize", &status.snapshot_bytes)?;
        put("dataLogDir", &config.log_dir)?;
        put("dataLogSize", &status.log_bytes)?;
        put("tickTime", &config.tick.as_millis())?;
        put("maxClientCnxns", &config.limits.max_connections_per_address)?;
        put("minSessionTimeout", &config.min_session_timeout.as_millis())?;
        put("maxSessionTimeout", &config.max_session_timeout.as_millis())?;
        put("clientPortListenBacklog", &-1)?;
        put("serverId", &config.id)?;
        let Some(membership) = &status.membership else { return Ok(()) };
        put("initLimit", &config.init_limit)?;
        put("syncLimit", &config.sync_limit)?;
        put("electionAlg", &3)?;
        put("electionPort", &port(member.map(|member| &member.election[0])))?;
        put("quorumPort", &port(member.map(|member| &member.quorum[0])))?;
        put("peerType", &u8::from(member.is_none_or(|member| member.role == Role::Observer)))?;
        write!(out, "membership: \n{membership}")
    }
}
