//! The servers of a run, and the settings that they share.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zoosim_server::config::{Address, Config, Limits, Member, Membership, Role, ServerId};

use super::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ensemble {
    /// The one server runs with no `server.N` lines.
    #[serde(skip_serializing_if = "is_default")]
    pub standalone: bool,
    #[serde(with = "humantime_serde")]
    pub tick: Duration,
    /// In ticks.
    pub init_limit: u32,
    /// In ticks.
    pub sync_limit: u32,
    /// How often the leader looks for containers and TTL nodes to remove.
    #[serde(with = "humantime_serde")]
    pub reap_interval: Duration,
    /// How long a server is busy with one batch. What arrives meanwhile makes up the next.
    #[serde(with = "humantime_serde")]
    pub batch_time: Duration,
    /// Added to that for each transaction that it proposes, and for each that it applies.
    #[serde(with = "humantime_serde", skip_serializing_if = "is_default")]
    pub write_time: Duration,
    #[serde(skip_serializing_if = "is_default")]
    pub reconfig: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub read_only_mode: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub enforce_quota: bool,
    pub limits: Limits,
    pub servers: Vec<ServerPlan>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerPlan {
    /// From 1 to 255.
    pub id: ServerId,
    #[serde(skip_serializing_if = "is_default")]
    pub seat: Seat,
    /// For hierarchical quorums. Either all voters have one or none has.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<u64>,
    /// Counts only in a group, and is 1 if left out.
    #[serde(skip_serializing_if = "is_default")]
    pub weight: Option<u64>,
    /// When it is first started.
    #[serde(with = "humantime_serde", skip_serializing_if = "is_default")]
    pub start: Duration,
    /// How much too fast, or if negative too slow, its clocks run, in millionths.
    #[serde(skip_serializing_if = "is_default")]
    pub drift_ppm: i32,
    /// Added to the latency of each of its links.
    #[serde(with = "humantime_serde", skip_serializing_if = "is_default")]
    pub distance: Duration,
}

/// A server's place in the first membership.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Seat {
    #[default]
    Voter,
    Observer,
    /// It runs outside the membership, until a reconfiguration adds it.
    Spare,
}

impl Default for Ensemble {
    fn default() -> Ensemble {
        Ensemble::of_voters(3)
    }
}

impl Ensemble {
    pub(crate) const CLIENT_PORT: u16 = 2181;

    /// Voters numbered from 1, with ZooKeeper's sample settings and logs of 64 KiB.
    pub fn of_voters(count: ServerId) -> Ensemble {
        Ensemble {
            standalone: false,
            tick: Duration::from_secs(2),
            init_limit: 10,
            sync_limit: 5,
            reap_interval: Duration::from_secs(60),
            batch_time: Duration::from_micros(20),
            write_time: Duration::ZERO,
            reconfig: false,
            read_only_mode: false,
            enforce_quota: false,
            limits: Limits { log_size: 64 << 10, ..Limits::default() },
            servers: (1..=count).map(|id| ServerPlan { id, ..ServerPlan::default() }).collect(),
        }
    }

    /// The servers in this seat.
    pub fn ids(&self, seat: Seat) -> impl Iterator<Item = ServerId> {
        self.servers.iter().filter(move |server| server.seat == seat).map(|server| server.id)
    }

    pub fn min_session_timeout(&self) -> Duration {
        2 * self.tick
    }

    pub fn max_session_timeout(&self) -> Duration {
        20 * self.tick
    }

    pub fn first_membership(&self) -> Membership {
        let mut membership = Membership::default();
        for server in &self.servers {
            let role = match server.seat {
                Seat::Voter => Role::Participant,
                Seat::Observer => Role::Observer,
                Seat::Spare => continue,
            };
            membership.members.insert(server.id, member(server.id, role));
            if let Some(group) = server.group {
                membership.groups.entry(group).or_default().push(server.id);
                membership.weights.extend(server.weight.map(|weight| (server.id, weight)));
            }
        }
        membership
    }

    /// The `zoo.cfg` of one server. A spare's names the spare too, so that it knows its ports.
    pub(crate) fn config(&self, id: ServerId) -> Config {
        let mut membership = self.first_membership();
        membership.members.entry(id).or_insert_with(|| member(id, Role::Observer));
        Config {
            id,
            client_address: Some(Ensemble::client_address(id)),
            membership: (!self.standalone).then_some(membership),
            tick: self.tick,
            init_limit: self.init_limit,
            sync_limit: self.sync_limit,
            min_session_timeout: self.min_session_timeout(),
            max_session_timeout: self.max_session_timeout(),
            reap_interval: self.reap_interval,
            reconfig_enabled: self.reconfig,
            read_only_mode: self.read_only_mode,
            extended_types: true,
            enforce_quota: self.enforce_quota,
            super_digest: Some(zoosim_scenarios::SUPER_DIGEST.into()),
            words: vec!["*".into()],
            limits: self.limits.clone(),
            ..Config::default()
        }
    }

    pub(crate) fn ip(id: ServerId) -> Ipv4Addr {
        Ipv4Addr::new(10, 0, 0, id as u8)
    }

    pub(crate) fn client_address(id: ServerId) -> Address {
        address(id, Ensemble::CLIENT_PORT)
    }
}

fn address(id: ServerId, port: u16) -> Address {
    Address { host: Ensemble::ip(id).to_string(), port }
}

fn member(id: ServerId, role: Role) -> Member {
    Member {
        quorum: vec![address(id, 2888)],
        election: vec![address(id, 3888)],
        role,
        client: Some(Ensemble::client_address(id)),
    }
}
