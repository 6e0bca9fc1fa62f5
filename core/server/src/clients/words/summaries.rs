//! The words that describe the server as a whole.

use std::env::consts::{ARCH, OS};
use std::fmt::{self, Display, Write};

use zoosim_wire::Zxid;

use super::{FULL_VERSION, Report};
use crate::clients::Mode;
use crate::config::{Address, Config, Member, Role};

pub fn environment(config: &Config) -> [(&'static str, &str); 4] {
    let member = config.membership.as_ref().and_then(|all| all.members.get(&config.id));
    let address = member.map(|member| &member.quorum[0]).or(config.client_address.as_ref());
    let host = address.map_or("<NA>", |address| &address.host);
    [("zookeeper.version", FULL_VERSION), ("host.name", host), ("os.name", OS), ("os.arch", ARCH)]
}

impl Report<'_> {
    pub fn mode(&self) -> Option<Mode> {
        self.clients.shared.mode
    }

    pub fn uptime_ms(&self) -> u128 {
        self.now.steady.saturating_sub(self.clients.started).as_millis()
    }

    /// As in ZooKeeper, a leader shows its epoch before its first transaction. Monitors count
    /// elections by that.
    pub fn shown_zxid(&self) -> Zxid {
        let epoch = if self.mode() == Some(Mode::Leader) { self.status.epoch } else { 0 };
        self.db.zxid().max(Zxid::new(epoch, 0))
    }

    /// This server's line in the membership.
    pub fn member(&self) -> Option<&Member> {
        self.status.membership.as_ref()?.members.get(&self.config.id)
    }

    pub fn client_address(&self) -> Option<&Address> {
        self.member()
            .and_then(|member| member.client.as_ref())
            .or(self.config.client_address.as_ref())
    }

    /// ZooKeeper counts the root twice.
    pub fn node_count(&self) -> usize {
        self.db.tree().node_count() + 1
    }

    pub fn proposal_sizes(&self) -> [i64; 3] {
        self.status.proposal_sizes.map_or([-1; 3], |sizes| <[_; 3]>::from(sizes).map(|n| n as i64))
    }

    pub(super) fn server(&self, with_clients: bool, out: &mut String) -> fmt::Result {
        let (shared, mode) = (&self.clients.shared, self.mode().expect("it is serving"));
        writeln!(out, "Zookeeper version: {FULL_VERSION}")?;
        if with_clients {
            writeln!(out, "Clients:")?;
            self.connections(false, out)?;
        }
        let (min, mean, max) = shared.traffic.latency();
        writeln!(out, "Latency min/avg/max: {min}/{mean:.4}/{max}")?;
        writeln!(out, "Received: {}\nSent: {}", shared.traffic.received, shared.traffic.sent)?;
        writeln!(out, "Connections: {}", self.clients.conns.count())?;
        writeln!(out, "Outstanding: {}", shared.outstanding)?;
        writeln!(out, "Zxid: {}\nMode: {}", self.shown_zxid(), mode)?;
        writeln!(out, "Node count: {}", self.node_count())?;
        if mode == Mode::Leader {
            let [last, min, max] = self.proposal_sizes();
            writeln!(out, "Proposal sizes last/min/max: {last}/{min}/{max}")?;
        }
        Ok(())
    }

    pub(super) fn configuration(&self, out: &mut String) -> fmt::Result {
        let (config, status) = (self.config, self.status);
        let mut put = |key, value: &dyn Display| writeln!(out, "{key}={value}");
        let port =
            |address: Option<&Address>| address.map_or(-1, |address| i32::from(address.port));
        let member = self.member();
        put("clientPort", &port(self.client_address()))?;
        put("secureClientPort", &port(config.secure_client_address.as_ref()))?;
        put("dataDir", &config.data_dir)?;
        put("dataDirSize", &status.snapshot_bytes)?;
        put("dataLogDir", &config.log_dir)?;
        put("dataLogSize", &status.log_bytes)?;
        put("tickTime", &config.tick.as_millis())?;
        put("maxClientCnxns", &config.limits.max_connections_per_address)?;
        put("minSessionTimeout", &config.min_session_timeout.as_millis())?;
        put("maxSessionTimeout", &config.max_session_timeout.as_millis())?;
        put("clientPortListenBacklog", &config.listen_backlog.unwrap_or(-1))?;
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
