//! All that is known of the ensemble at one time.

use std::time::SystemTime;

use crate::Settings;
use crate::collect::{JobReport, Mean, Sample};

#[derive(Clone, Debug)]
pub struct View {
    pub at: SystemTime,
    pub servers: Vec<Watched<Sample>>,
    pub jobs: Vec<Watched<JobReport>>,
    /// An index into `servers`.
    pub leader: Option<usize>,
    /// Those seen since the monitor started.
    pub elections: u64,
    /// The monitor's own answers over HTTP.
    pub http: Mean,
}

/// What one collector has told.
#[derive(Clone, Debug)]
pub struct Watched<T> {
    pub name: String,
    /// The round that it last reported in, or 0.
    pub round: u64,
    /// `None` after a failure.
    pub latest: Option<T>,
    pub restarts: u64,
}

impl<T> Watched<T> {
    pub fn new(name: impl ToString) -> Self {
        Watched { name: name.to_string(), round: 0, latest: None, restarts: 0 }
    }
}

impl View {
    pub fn new(settings: &Settings) -> View {
        View::of(
            settings.hosts.iter().map(Watched::new).collect(),
            settings.jobs.iter().map(Watched::new).collect(),
        )
    }

    pub fn of(servers: Vec<Watched<Sample>>, jobs: Vec<Watched<JobReport>>) -> View {
        View {
            at: SystemTime::now(),
            servers,
            jobs,
            leader: None,
            elections: 0,
            http: Mean::default(),
        }
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.servers.iter().filter_map(|server| server.latest.as_ref())
    }

    /// The transactions that the leader had applied and this server had not, in the same round.
    /// Across epochs, only those of the leader's epoch can be counted.
    pub fn lag(&self, server: &Watched<Sample>) -> Option<u32> {
        let leader =
            Some(&self.servers[self.leader?]).filter(|leader| leader.round == server.round)?;
        let (ahead, behind) = (leader.latest.as_ref()?.zxid?, server.latest.as_ref()?.zxid?);
        Some(match behind {
            _ if behind >= ahead => 0,
            _ if behind.epoch() == ahead.epoch() => ahead.counter() - behind.counter(),
            _ => ahead.counter(),
        })
    }

    /// Every server knows them all, but only `mntr` tells.
    pub fn sessions(&self) -> Option<f64> {
        let leader = self.leader.and_then(|leader| self.servers[leader].latest.as_ref());
        leader
            .into_iter()
            .chain(self.samples())
            .find_map(|s| s.numbers.get("global_sessions").copied())
    }
}
