//! The checks on what clients saw.
//!
//! Zxids are the witness: they give the one order of writes, and the place of each read in it. The
//! order is checked against real time, completed from the servers' list of transactions or by
//! inference, and then replayed on the model. Each stage takes about linear time.

mod blame;
mod events;
mod freshness;
mod infer;
mod order;
mod replay;
mod sessions;
mod traffic;
mod watches;

use std::ops::Range;

use zoosim_wire::{Blob, Zxid};

use crate::{History, Verdict, Violation};
use events::Audit;
use order::Step;
use replay::Replay;
pub use traffic::{Class, Connection, Op, Traffic};
use watches::Watches;

/// Holds a history to C1 to C20.
///
/// # Panics
///
/// If a connection has a record before its `Open`. [`History::read`] refuses such a file.
pub fn check(history: &History) -> Verdict {
    Traffic::pair(history).map_or_else(Verdict::Broken, |traffic| check_traffic(&traffic))
}

pub fn check_traffic(traffic: &Traffic) -> Verdict {
    let answered = match order::answered(traffic) {
        Ok(answered) => answered,
        Err(violation) => return Verdict::Broken(violation),
    };
    let Some(transactions) = &traffic.history.transactions else {
        let plain_checks =
            || check_zxids(traffic).and_then(|()| check_sessions(traffic, &answered));
        return infer::check(traffic, &answered, plain_checks);
    };
    let steps =
        check_zxids(traffic).and_then(|()| order::complete(traffic, answered, transactions));
    match steps.and_then(|steps| check_sessions(traffic, &steps).map(|()| steps)) {
        Ok(steps) => verdict(replay_all(traffic, &steps)),
        Err(violation) => Verdict::Broken(violation),
    }
}

/// A violation found by the replay, and what it rests on.
struct Complaint {
    violation: Violation,
    /// Only changes to these paths, within `during`, bear on it. Empty if any change may.
    paths: Vec<Blob>,
    during: Range<Zxid>,
}

fn verdict(replayed: Result<(), Box<Complaint>>) -> Verdict {
    replayed.map_or_else(|complaint| Verdict::Broken(complaint.violation), |()| Verdict::Held)
}

fn check_zxids(traffic: &Traffic) -> Result<(), Violation> {
    replay::check_stats(traffic)?;
    freshness::check(traffic)
}

/// `steps` hold nothing that was inferred.
fn check_sessions(traffic: &Traffic, steps: &[Step]) -> Result<(), Violation> {
    order::check_owners(traffic, steps)?;
    sessions::check(traffic, steps)
}

fn replay_all(traffic: &Traffic, steps: &[Step]) -> Result<(), Box<Complaint>> {
    let (mut replay, mut watches) = (Replay::new(traffic), Watches::new(traffic));
    for &step in steps {
        replay.model.forget();
        let outcome = match replay.run(step) {
            Ok(()) => watches.follow(step, &mut replay.model),
            Err(mismatch) => {
                replay.model.undo(0);
                Err(blame::blame(&replay, steps, step, &mismatch))
            }
        };
        outcome.map_err(|violation| {
            let paths = step.op().map(|op| replay::inputs(traffic.ops[op].request));
            Complaint { violation, paths: paths.unwrap_or_default(), during: Zxid::ZERO..step.zxid }
        })?;
    }
    let audit = |(connection, account): (_, &watches::Account)| {
        Audit { replay: &replay, steps, connection, owed: &account.owed }.check().err()
    };
    let complaints = traffic.connections.iter().zip(&watches.accounts).filter_map(audit);
    complaints.take(8).min_by_key(|complaint| complaint.violation.time).map_or(Ok(()), Err)
}
