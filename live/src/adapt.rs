//! Fits a simulator's plan to real processes.

use std::collections::BTreeSet;
use std::time::Duration;

use zoosim_scenarios::{Action, ClientPlan, RACE_NODE};
use zoosim_wire::{Acl, AclList, Container, Request, perms};
use zoosim_world::{FaultKind, Plan, Seat};

/// In ticks. A simulated server needs no time to think, and a real one does.
const LEAST_INIT_LIMIT: u32 = 20;
const LEAST_SYNC_LIMIT: u32 = 4;

/// Scales all times so that a tick lasts `tick`, and returns the names of what had to be left out.
pub fn fit(plan: &mut Plan, tick: Duration) -> BTreeSet<String> {
    scale(plan, tick.div_duration_f64(plan.ensemble.tick));
    plan.ensemble.tick = tick;
    plan.ensemble.init_limit = plan.ensemble.init_limit.max(LEAST_INIT_LIMIT);
    plan.ensemble.sync_limit = plan.ensemble.sync_limit.max(LEAST_SYNC_LIMIT);

    let impossible = plan.faults.extract_if(.., |fault| real_kind(fault.kind).is_none());
    let mut left_out: BTreeSet<String> = impossible.map(|fault| fault.kind.to_string()).collect();
    for fault in &mut plan.faults {
        fault.kind = real_kind(fault.kind).unwrap_or(fault.kind);
    }
    // Each server knows the others by addresses of its own, which one membership cannot say.
    if std::mem::take(&mut plan.ensemble.reconfig) {
        left_out.insert("reconfig".into());
        for spare in plan.ensemble.ids(Seat::Spare).collect::<Vec<_>>() {
            plan.remove_server(spare);
        }
        drop_requests(&mut plan.clients, |request| matches!(request, Request::Reconfig { .. }));
    }
    left_out
}

fn real_kind(kind: FaultKind) -> Option<FaultKind> {
    use FaultKind::*;
    match kind {
        PowerLoss => Some(Crash),
        HalfOpen => Some(Reset),
        Crash | Stop | Pause => Some(kind),
        _ => kind.is_network().then_some(kind),
    }
}

fn scale(plan: &mut Plan, factor: f64) {
    let scale = |time: &mut Duration| *time = time.mul_f64(factor);
    scale(&mut plan.duration);
    scale(&mut plan.ensemble.reap_interval);
    for fault in &mut plan.faults {
        [&mut fault.at, &mut fault.by].into_iter().chain(&mut fault.lasts).for_each(scale);
    }
    for client in &mut plan.clients {
        scale(&mut client.timeout);
        for step in &mut client.steps {
            scale(&mut step.at);
            match &mut step.action {
                Action::Hop { linger: time, .. } | Action::Silence(time) => scale(time),
                Action::Send(Request::Create(create)) if create.ttl > 0 => {
                    create.ttl = (create.ttl as f64 * factor).ceil() as i64;
                }
                _ => {}
            }
        }
    }
}

/// Ends the work and the faults at `end`.
pub fn cut(plan: &mut Plan, end: Duration) {
    if end < plan.duration {
        plan.duration = end;
        plan.faults.retain(|fault| fault.at < end);
        plan.clients.iter_mut().for_each(|client| client.steps.retain(|step| step.at < end));
    }
}

/// Apache checks a write against the old ACL while a setACL is under way. So that this known flaw
/// does not end every run, each setACL leaves all but reading open, except where a workload aims
/// at the flaw. Returns whether that changed anything.
pub fn spare_acl_race(clients: &mut [ClientPlan]) -> bool {
    let mut changed = false;
    let steps = clients.iter_mut().flat_map(|client| &mut client.steps);
    for request in steps.filter_map(|step| step.action.request_mut()) {
        if let Request::SetAcl { path, acl, .. } = request
            && path.bytes() != RACE_NODE.as_bytes()
            && !acl.is_open()
        {
            *acl = AclList::new(acl.blobs().chain([Acl::anyone(perms::ALL & !perms::READ)]));
            changed = true;
        }
    }
    // A check is the one part of a write that needs the right to read.
    let is_check = |step: &Request| matches!(step, Request::Check { .. });
    drop_requests(clients, |request| {
        changed && matches!(request, Request::Multi { ops } if ops.iter().any(is_check))
    });
    changed
}

fn drop_requests(clients: &mut [ClientPlan], unwanted: impl Fn(&Request) -> bool) {
    for client in clients {
        client.steps.retain(|step| !step.action.request().is_some_and(&unwanted));
    }
}
