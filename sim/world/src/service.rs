//! How well clients were served: for how long a leader stood, and how soon they got replies.

use std::time::Duration;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use zoosim_check::{Entry, Record};
use zoosim_wire::xid;

use crate::clock::{Nanos, nanos};
use crate::story::Activity;
use crate::world::World;

/// Of the requests other than pings.
#[derive(Debug, Default)]
pub struct Service {
    pub reads: Latencies,
    /// Refused ones too.
    pub writes: Latencies,
    pub successful_writes: u64,
    pub unanswered: u64,
    /// The part of `Plan::duration`, from 0 to 1, in which some leader served clients.
    pub availability: f64,
}

/// Counts in buckets, of which there are four to each doubling.
#[derive(Debug)]
pub struct Latencies([u64; 160]);

impl Default for Latencies {
    fn default() -> Latencies {
        Latencies([0; _])
    }
}

impl Latencies {
    fn add(&mut self, latency: Duration) {
        let micros = (nanos(latency) / 1000).clamp(4, 1 << 40);
        let shift = micros.ilog2() - 2;
        self.0[(4 * u64::from(shift) + (micros >> shift & 3)) as usize] += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// For each bucket in use, the microseconds that its latencies are below, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let used = (0u64..).zip(self.0).filter(|&(_, count)| count > 0);
        used.map(|(index, count)| ((5 + index % 4) << (index / 4), count))
    }
}

impl Service {
    pub fn of(records: &[Record], availability: f64) -> Service {
        let mut service = Service { availability, ..Service::default() };
        let mut waiting = HashMap::with_hasher(FixedState::default());
        for Record { time, connection, entry } in records {
            match entry {
                Entry::Request(sent) if sent.xid != xid::PING => {
                    service.unanswered += 1;
                    waiting.insert((*connection, sent.xid), (*time, sent.body.is_write()));
                }
                Entry::Reply(reply) if reply.xid != xid::PING => {
                    // Logins share an xid, so a second reply may find no request.
                    let (sent, is_write) =
                        waiting.remove(&(*connection, reply.xid)).unwrap_or((*time, false));
                    let succeeded =
                        reply.result.as_ref().is_ok_and(|body| body.failed_step().is_none());
                    service.unanswered = service.unanswered.saturating_sub(1);
                    service.successful_writes += u64::from(is_write && succeeded);
                    let latencies = if is_write { &mut service.writes } else { &mut service.reads };
                    latencies.add(time.saturating_sub(sent));
                }
                _ => {}
            }
        }
        service
    }
}

/// Adds up the time in which some leader serves.
#[derive(Default)]
pub struct Uptime {
    total: Nanos,
    since: Option<Nanos>,
}

impl World {
    /// To be called whenever a server may have begun or ceased to serve.
    pub fn note_uptime(&mut self) {
        let now = self.agenda.now().min(nanos(self.plan.duration));
        let mut states = self.servers.iter().map(|server| &server.state);
        let is_led = states.any(|state| state.serving && state.activity == Activity::Leading);
        self.uptime.total += self.uptime.since.map_or(0, |since| now - since);
        self.uptime.since = is_led.then_some(now);
    }

    pub fn availability(&mut self) -> f64 {
        self.note_uptime();
        self.uptime.total as f64 / self.agenda.now().min(nanos(self.plan.duration)).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_is_below_its_bucket_by_at_most_a_fifth() {
        for micros in (4..5000).chain([1 << 30, (1 << 40) - 1]) {
            let mut latencies = Latencies::default();
            latencies.add(Duration::from_micros(micros));
            let (bound, _) = latencies.buckets().next().unwrap();
            assert!(micros < bound && 4 * bound <= 5 * micros, "{micros} in {bound}");
        }
    }
}
