//! From a plan to its outcome.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use foldhash::fast::FixedState;
use hashbrown::HashSet;
use madsim::runtime::Runtime;
use zoosim_check::{Entry, Property, Record, Violation};
use zoosim_server::hooks::Mark;
use zoosim_wire::xid;

use crate::director::Director;
use crate::outcome::{Options, Outcome};
use crate::plan::{FaultKind, Plan};
use crate::sandbox::{self, Pulse};
use crate::server::Machine;
use crate::story::ServerState;
use crate::world::{CURRENT, Cut, World, needs_a_quorum};

/// Simulates and checks a plan that has passed [`Plan::validate`]. The same plan and bug always
/// give the same outcome. Logs go to the global tracing subscriber, if there is one.
pub fn run(plan: &Plan, options: &Options) -> Outcome {
    let (copy, options) = (plan.clone(), options.clone());
    sandbox::isolate(move |pulse| {
        let world = Runtime::new().block_on(simulate(copy, options, pulse.clone()));
        pulse.beat(Pulse::TRUSTED);
        conclude(world)
    })
    .unwrap_or_else(|stuck_at| {
        let sim_time = Duration::from_nanos(stuck_at);
        let message = "A node hangs: it took its turn and never gave it back.";
        Outcome {
            violation: Some(Violation::new(Property::Panic, sim_time, message)),
            hung: true,
            sim_time,
            faults: vec![0; FaultKind::ALL.len()],
            struck: vec![None; plan.faults.len()],
            marks: vec![0; Mark::ALL.len()],
            ..Outcome::default()
        }
    })
}

async fn simulate(plan: Plan, options: Options, pulse: Pulse) -> World {
    let director = Director(Rc::new(RefCell::new(World::new(plan, options, pulse))));
    CURRENT.set(Some(director.0.clone()));
    _ = director.direct().await;
    // madsim drops a killed task the next time that it runs, and leaks one that never does.
    director.0.borrow_mut().executor.kill_all();
    madsim::time::sleep(Duration::ZERO).await;
    CURRENT.set(None);
    Rc::into_inner(director.0).expect("every task is gone").into_inner()
}

fn conclude(world: World) -> Outcome {
    let (sim_time, struck) = (world.now(), world.struck());
    let mut faults = vec![0; FaultKind::ALL.len()];
    for (fault, began) in world.plan.faults.iter().zip(&struck) {
        faults[fault.kind as usize] += u64::from(began.is_some());
    }
    let (ops, writes) = count_replies(world.checker.records());
    let portrait = |machine: &Machine| ServerState {
        durable: machine.audit().ok().map(|audit| audit.last),
        ..machine.state.clone()
    };
    let servers = world.servers.iter().filter(|_| world.options.story).map(portrait).collect();

    let overtaxed = world.overtaxed;
    let verdict = sandbox::catch(|| match world.cut {
        Some(Cut::Broken(violation)) => (world.checker.into_history(), Some(violation)),
        Some(Cut::Halted) | None => {
            let (history, found) = world.checker.finish(sim_time);
            (history, found.filter(|violation| !(overtaxed && needs_a_quorum(violation))))
        }
    });
    let (history, violation) =
        verdict.map(|(history, found)| (Some(history), found)).unwrap_or_else(|panic| {
            (None, Some(Violation::new(Property::Panic, sim_time, format!("The checker {panic}."))))
        });
    Outcome {
        violation,
        overtaxed,
        hung: false,
        ops,
        writes,
        elections: world.elections,
        sim_time,
        events: world.events,
        faults,
        struck,
        marks: world.marks,
        digest: world.digest.value(),
        history: history.filter(|_| world.options.history),
        story: world.story,
        servers,
    }
}

/// The replies to requests other than pings, and the successful writes among them.
fn count_replies(records: &[Record]) -> (u64, u64) {
    let mut open_writes = HashSet::with_hasher(FixedState::default());
    let (mut ops, mut writes) = (0, 0);
    for record in records {
        match &record.entry {
            Entry::Request(sent) if sent.body.is_write() => {
                open_writes.insert((record.connection, sent.xid));
            }
            Entry::Reply(reply) if reply.xid != xid::PING => {
                let succeeded =
                    reply.result.as_ref().is_ok_and(|body| body.failed_step().is_none());
                ops += 1;
                writes +=
                    u64::from(open_writes.remove(&(record.connection, reply.xid)) && succeeded);
            }
            _ => {}
        }
    }
    (ops, writes)
}
