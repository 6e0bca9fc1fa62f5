//! The figures of one load, taken while it is steady.

use std::collections::BTreeMap;
use std::time::Duration;

use zoosim_wire::Zxid;
use zoosim_world::{Ensemble, Metered, Outcome, Reading, Seat};

use crate::journey::{Journey, follow_all};
use crate::profile::{milliseconds, rounded};
use crate::{Latency, Load, PerWrite, Role, Stage};

/// Rounds of writes that pass before the load counts as steady.
const WARM_UP: usize = 2;

/// `None` if the load was never steady.
pub fn load(ensemble: &Ensemble, outcome: &Outcome, in_flight: usize) -> Option<Load> {
    let (journeys, until) = follow_all(outcome.history.as_ref()?, &outcome.readings);
    let from = journeys.get(WARM_UP * in_flight)?.ended();
    let steady = between(&journeys, Journey::ended, from, until);
    let leader = steady.first()?.leader;

    let observers: Vec<_> = ensemble.ids(Seat::Observer).collect();
    let role = |journey: &Journey| match journey.through {
        server if server == journey.leader => Role::Leader,
        server if observers.contains(&server) => Role::Observer,
        _ => Role::Follower,
    };
    let through = [Role::Leader, Role::Follower, Role::Observer].into_iter().filter_map(|wanted| {
        let journeys = steady.iter().filter(|journey| role(journey) == wanted);
        Some((wanted, summarize(journeys.map(Journey::latency))?))
    });
    let stages = Stage::ALL.into_iter().enumerate().filter_map(|(index, stage)| {
        let spans = steady.iter().map(|journey| journey.times[index + 1] - journey.times[index]);
        Some((stage, summarize(spans)?))
    });
    let work = Work::count(between(&outcome.readings, |reading| reading.at, from, until));
    let per_write = |total: u64| rounded(total as f64 / work.proposed.max(1) as f64);
    Some(Load {
        in_flight,
        leader,
        writes: steady.len(),
        per_second: rounded(steady.len() as f64 / (until - from).as_secs_f64()),
        latency: summarize(steady.iter().map(Journey::latency))?,
        through: through.collect(),
        stages: stages.collect(),
        per_write: PerWrite {
            messages: per_write(work.between_servers.0),
            bytes: per_write(work.between_servers.1),
            client_messages: per_write(work.with_clients.0),
            client_bytes: per_write(work.with_clients.1),
            logged_bytes: per_write(work.logged_bytes),
            fsyncs: per_write(work.fsyncs),
        },
        batch_size: rounded(work.batched as f64 / work.batches.max(1) as f64),
    })
}

/// Those of `sorted` that come after `from` and no later than `until`.
fn between<T>(sorted: &[T], at: fn(&T) -> Duration, from: Duration, until: Duration) -> &[T] {
    let later = &sorted[sorted.partition_point(|item| at(item) <= from)..];
    &later[..later.partition_point(|item| at(item) <= until)]
}

fn summarize(spans: impl Iterator<Item = Duration>) -> Option<Latency> {
    let mut spans: Vec<Duration> = spans.collect();
    spans.sort_unstable();
    let mean = spans.iter().sum::<Duration>().checked_div(spans.len() as u32)?;
    let percentile =
        |percent: usize| milliseconds(spans[(spans.len() * percent).div_ceil(100) - 1]);
    Some(Latency { mean_ms: milliseconds(mean), p50_ms: percentile(50), p99_ms: percentile(99) })
}

/// What all servers did together.
#[derive(Default)]
struct Work {
    proposed: u64,
    /// Messages, and their bytes.
    between_servers: (u64, u64),
    with_clients: (u64, u64),
    logged_bytes: u64,
    fsyncs: u64,
    batches: u64,
    batched: u64,
}

impl Work {
    fn count(readings: &[Reading]) -> Work {
        let (mut work, mut logged) = (Work::default(), BTreeMap::<_, Zxid>::new());
        for reading in readings {
            match reading.what {
                Metered::Proposed(_) => work.proposed += 1,
                Metered::Synced => work.fsyncs += 1,
                Metered::Message { between_servers, bytes } => {
                    let sum = match between_servers {
                        true => &mut work.between_servers,
                        false => &mut work.with_clients,
                    };
                    *sum = (sum.0 + 1, sum.1 + u64::from(bytes));
                }
                Metered::Logging { last, bytes } => {
                    work.logged_bytes += u64::from(bytes);
                    let before = logged.insert(reading.server, last);
                    if let Some(before) = before.filter(|before| before.epoch() == last.epoch()) {
                        work.batches += 1;
                        work.batched += last.0.abs_diff(before.0);
                    }
                }
                Metered::Durable(_) | Metered::Committed(_) | Metered::Applied(_) => {}
            }
        }
        work
    }
}
