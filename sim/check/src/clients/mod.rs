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
    match known_steps(traffic) {
        Err(violation) => Verdict::Broken(violation),
        Ok(steps) if traffic.history.transactions.is_some() => verdict(replay_all(traffic, &steps)),
        Ok(steps) => infer::check(traffic, &steps),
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

/// The part of the order that needs no inference, after all checks that need no model.
fn known_steps<'h>(traffic: &Traffic<'h>) -> Result<Vec<Step<'h>>, Violation> {
    let mut steps = order::answered(traffic)?;
    replay::check_stats(traffic)?;
    freshness::check(traffic)?;
    if let Some(transactions) = &traffic.history.transactions {
        steps = order::complete(traffic, steps, transactions)?;
    }
    order::check_owners(traffic, &steps)?;
    sessions::check(traffic, &steps)?;

    Ok(steps)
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
