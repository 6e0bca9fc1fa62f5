//! The checks on what clients saw.
//!
//! Zxids are the witness: they give the one order of writes, and the place of each read in it. The
//! order is checked against real time, completed from the servers' list of transactions or by
//! inference, and then replayed on the model. Each stage takes about linear time.

mod blame;
mod events;
mod freshness;
mod order;
mod replay;
mod sessions;
mod traffic;
mod watches;

use crate::{History, Verdict, Violation};
use events::{Audit, Complaint};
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
    let steps = match known_steps(traffic) {
        Ok(steps) => steps,
        Err(violation) => return Verdict::Broken(violation),
    };
    replay_all(traffic, &steps)
        .map_or_else(|complaint| Verdict::Broken(complaint.violation), |()| Verdict::Held)
}

/// The part of the order that needs no inference, after all checks that need no model.
fn known_steps<'h>(traffic: &Traffic<'h>) -> Result<Vec<Step<'h>>, Violation> {
    let mut steps = order::answered(traffic)?;
    freshness::check(traffic)?;
    if let Some(transactions) = &traffic.history.transactions {
        steps = order::complete(traffic, steps, transactions)?;
    }
    order::check_owners(traffic, &steps)?;
    sessions::check(traffic, &steps)?;
    replay::check_times(traffic)?;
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
            let paths = step.op().and_then(|op| traffic.ops[op].request.path().cloned());
            Complaint { violation, paths: paths.into_iter().collect(), since: Default::default() }
        })?;
    }
    let audit = |(connection, account): (_, &watches::Account)| {
        Audit { replay: &replay, steps, connection, owed: &account.owed }.check().err()
    };
    let complaints = traffic.connections.iter().zip(&watches.accounts).filter_map(audit);
    complaints.take(8).min_by_key(|complaint| complaint.violation.time).map_or(Ok(()), Err)
}
