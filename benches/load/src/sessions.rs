//! Each client closes its session and opens another, again and again.

use zoosim_client::{Event, State};
use zoosim_wire::{Blob, Request};

use crate::fleet::{Fleet, Tag, response};
use crate::meter::{Measurement, Meter, Pace};
use crate::{Result, check};

pub fn run(fleet: &mut Fleet, pace: Pace) -> Result<Measurement> {
    let mut meter = Meter::new(pace, fleet.len(), fleet.now());
    // For each client in mid-operation: when that began, and the session that it is replacing.
    let mut busy = vec![None; fleet.len()];
    loop {
        let now = fleet.now();
        for (client, busy) in busy.iter_mut().enumerate() {
            if let State::Ended(_) = fleet.session(client).state() {
                fleet.renew(client);
            } else if busy.is_none()
                && let Some(started) = meter.start(client, now)
            {
                *busy = Some((started, fleet.session(client).id()));
                fleet.submit(client, &Request::<Blob>::CloseSession, Tag::default());
            }
        }
        if meter.is_over(now) && busy.iter().all(Option::is_none) {
            return Ok(meter.finish());
        }
        fleet.turn(meter.patience(now), |client, now, event| match event {
            Event::Reply { answer, .. } => response(&answer).map(drop),
            Event::Welcome(welcome) => {
                let (started, old) = busy[client].take().expect("only a busy client connects");
                meter.record(started, now);
                check(welcome.session_id != old, || format!("session {old:#x} was given out twice"))
            }
            _ => Ok(()),
        })?;
    }
}
