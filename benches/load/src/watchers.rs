//! Every client watches one node. When all do, the first one writes it; each then gets its event,
//! and reads the node with a new watch. An operation is one event, timed from the write.

use std::time::Duration;

use zoosim_client::Event;
use zoosim_wire::{ANY_VERSION, Blob, Container, EventType, Request};

use crate::fleet::{Fleet, Tag, response};
use crate::meter::{Measurement, Meter, Pace};
use crate::{Error, Load, Result, check};

/// An event that takes this long is lost.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(fleet: &mut Fleet, load: Load, path: &str, pace: Pace) -> Result<Measurement> {
    let (path, data) = (Blob::from(path), Blob::from(vec![0; load.value_size]));
    let watch = Request::GetData { path: path.clone(), watch: true };
    let write = Request::SetData { path: path.clone(), data, version: ANY_VERSION };
    fleet.sync()?;
    fleet.each(watch.clone())?;

    let writes_a_second = pace.rate.map(|rate| rate / fleet.len() as f64);
    let mut meter = Meter::new(Pace { rate: writes_a_second, ..pace }, 1, fleet.now());
    let (mut round, mut waiting) = (Tag::default(), 0);
    let (mut events, mut fired) = (vec![0; fleet.len()], Vec::new());
    loop {
        let now = fleet.now();
        fired.drain(..).for_each(|client| fleet.submit(client, &watch, round));
        if waiting > 0 && now > round.started + PATIENCE {
            return Err(Error::Failed(format!("{waiting} watchers have waited for {PATIENCE:?}")));
        } else if waiting == 0 && meter.is_over(now) {
            return Ok(meter.finish());
        } else if waiting == 0
            && let Some(started) = meter.start(0, now)
        {
            (round, waiting) = (Tag { started, expected: round.expected + 1 }, fleet.len() + 1);
            fleet.submit(0, &write, round);
        }
        let version = round.expected;
        fleet.turn(meter.patience(now), |client, now, event| match event {
            Event::Watch(event) => {
                meter.record(round.started, now);
                fired.push(client);
                events[client] += 1;
                let right = event.kind == EventType::NodeDataChanged && event.path == path.raw();
                check(right && events[client] == version, || format!("a stray event: {event}"))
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
