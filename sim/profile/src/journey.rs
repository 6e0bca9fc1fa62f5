//! Follows each write from its client, through the leader, and back.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use zoosim_check::{Entry, History};
use zoosim_server::config::ServerId;
use zoosim_wire::{Request, Zxid};
use zoosim_world::{Metered, Reading};

pub struct Journey {
    /// The client's server.
    pub through: ServerId,
    pub leader: ServerId,
    /// When it was sent, and then the end of each stage.
    pub times: [Duration; 7],
}

impl Journey {
    pub fn ended(&self) -> Duration {
        self.times[6]
    }

    pub fn latency(&self) -> Duration {
        self.ended() - self.times[0]
    }
}

/// When a server got to each zxid in one step of the protocol.
#[derive(Default)]
struct Progress(Vec<(Zxid, Duration)>);

impl Progress {
    fn note(&mut self, zxid: Zxid, at: Duration) {
        if self.0.last().is_none_or(|&(last, _)| last < zxid) {
            self.0.push((zxid, at));
        }
    }

    fn reached(&self, zxid: Zxid) -> Option<Duration> {
        Some(self.0.get(self.0.partition_point(|&(passed, _)| passed < zxid))?.1)
    }
}

#[derive(Default)]
struct Steps {
    proposed: Progress,
    logging: Progress,
    durable: Progress,
    committed: Progress,
    applied: Progress,
}

#[derive(Default)]
struct Servers {
    steps: BTreeMap<ServerId, Steps>,
    /// By epoch.
    leaders: BTreeMap<u32, ServerId>,
}

impl Servers {
    fn note(&mut self, &Reading { at, server, what }: &Reading) {
        let steps = self.steps.entry(server).or_default();
        match what {
            Metered::Proposed(zxid) => {
                self.leaders.insert(zxid.epoch(), server);
                steps.proposed.note(zxid, at);
            }
            Metered::Logging { last, .. } => steps.logging.note(last, at),
            Metered::Durable(zxid) => steps.durable.note(zxid, at),
            Metered::Committed(zxid) => steps.committed.note(zxid, at),
            Metered::Applied(zxid) => steps.applied.note(zxid, at),
            Metered::Message { .. } | Metered::Synced => {}
        }
    }

    fn follow(&self, zxid: Zxid, through: ServerId, ends: [Duration; 2]) -> Option<Journey> {
        let leader = *self.leaders.get(&zxid.epoch())?;
        let (steps, [sent, replied]) = (&self.steps[&leader], ends);
        let (proposed, committed) = (steps.proposed.reached(zxid)?, steps.committed.reached(zxid)?);
        // Followers may make a quorum before the leader's own disk is done.
        let [logging, durable] = [&steps.logging, &steps.durable]
            .map(|step| step.reached(zxid).map_or(committed, |at| at.min(committed)));
        let applied = self.steps.get(&through)?.applied.reached(zxid)?;
        let times = [sent, proposed, logging, durable, committed, applied, replied];
        times.is_sorted().then_some(Journey { through, leader, times })
    }
}

/// The journeys in the order of their ends, and when the first client had no more to send.
pub fn follow_all(history: &History, readings: &[Reading]) -> (Vec<Journey>, Duration) {
    let mut servers = Servers::default();
    readings.iter().for_each(|reading| servers.note(reading));
    let (mut opens, mut waiting) = (HashMap::default(), HashMap::default());
    let (mut journeys, mut last_sent) = (Vec::new(), BTreeMap::new());
    for record in &history.records {
        match &record.entry {
            Entry::Open(open) => drop(opens.insert(record.connection, open)),
            Entry::Request(sent) if matches!(sent.body, Request::SetData { .. }) => {
                let client = opens[&record.connection].client;
                if client < zoosim_world::FIRST_PROBE {
                    waiting.insert((record.connection, sent.xid), record.time);
                    last_sent.insert(client, record.time);
                }
            }
            Entry::Reply(reply) if reply.result.is_ok() => {
                let Some(sent) = waiting.remove(&(record.connection, reply.xid)) else { continue };
                let through = opens[&record.connection].server;
                journeys.extend(servers.follow(reply.zxid, through, [sent, record.time]));
            }
            _ => {}
        }
    }
    (journeys, last_sent.into_values().min().unwrap_or_default())
}
