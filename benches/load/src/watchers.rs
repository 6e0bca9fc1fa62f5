//! Every client watches the same nodes. When all do, the first one writes them; each then gets its
//! events, and reads the nodes with new watches. An operation is one event, timed from the writes.

use std::time::Duration;

use zoosim_client::Event;
use zoosim_wire::{ANY_VERSION, Blob, Container, EventType, Request};

use crate::fleet::{Fleet, Tag, response};
use crate::meter::{Measurement, Meter, Pace};
use crate::{Error, Load, Result, check};

/// An event that takes this long is lost.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(fleet: &mut Fleet, load: Load, paths: &[String], pace: Pace) -> Result<Measurement> {
    let data = Blob::from(vec![0; load.value_size]);
    let paths: Vec<_> = paths.iter().map(|path| Blob::from(path.as_str())).collect();
    let watch = |path: &Blob| Request::GetData { path: path.clone(), watch: true };
    let watches: Vec<_> = paths.iter().map(watch).collect();
    fleet.sync()?;
    watches.iter().try_for_each(|watch| fleet.each(watch.clone()))?;

    let events_a_round = fleet.len() * paths.len();
    let writes_a_second = pace.rate.map(|rate| rate / events_a_round as f64);
    let mut meter = Meter::new(Pace { rate: writes_a_second, ..pace }, 1, fleet.now());
    let (mut round, mut waiting) = (Tag::default(), 0);
    let (mut events, mut fired) = (vec![0; fleet.len()], Vec::new());
    loop {
        let now = fleet.now();
        fired
            .drain(..)
            .for_each(|(client, node): (_, usize)| fleet.submit(client, &watches[node], round));
        if waiting > 0 && now > round.started + PATIENCE {
            return Err(Error::Failed(format!("{waiting} watchers have waited for {PATIENCE:?}")));
        } else if waiting == 0 && meter.is_over(now) {
            return Ok(meter.finish());
        } else if waiting == 0
            && let Some(started) = meter.start(0, now)
        {
            round = Tag { started, expected: round.expected + 1 };
            waiting = events_a_round + paths.len();
            for path in paths.iter().cloned() {
                let write = Request::SetData { path, data: data.clone(), version: ANY_VERSION };
                fleet.submit(0, &write, round);
            }
        }
        let version = round.expected;
        fleet.turn(meter.patience(now), |client, now, event| match event {
            Event::Watch(event) => {
                meter.record(round.started, now);
                let (rounds, node) = (events[client] / paths.len(), events[client] % paths.len());
                fired.push((client, node));
                events[client] += 1;
                let right =
                    event.kind == EventType::NodeDataChanged && event.path == paths[node].raw();
                check(right && rounds + 1 == version, || format!("a stray event: {event}"))
            }
            Event::Reply { answer, .. } => {
                waiting -= 1;
                let response = response(&answer)?;
                let found = response.stat().map(|stat| stat.version as usize);
                check(found == Some(version), || format!("expected version {version}: {response}"))
            }
            _ => Ok(()),
        })?;
    }
}
