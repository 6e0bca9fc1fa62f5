//! Puts settings back to plain values, so that those left in a failure file are the ones that matter.

use std::time::Duration;

use zoosim_scenarios::ClientPlan;
use zoosim_wire::Request;
use zoosim_world::{Fault, FaultKind, Plan, Seat, ServerPlan, Who};

use super::Shrinker;

/// A limit counts as small up to this many times its least useful value.
const WITHIN_REACH: u16 = 500;

type Reset = fn(&mut Plan, &Plan);

macro_rules! resets {
    ($($($field:ident).+),* $(,)?) => {
        &[$(|plan, plain| plan.$($field).+ = plain.$($field).+.clone()),*]
    };
}

/// Each list is tried whole, and then one by one.
const RESETS: &[&[Reset]] = &[
    resets![
        ensemble.limits.max_request,
        ensemble.limits.max_connections_per_address,
        ensemble.limits.max_connections,
        ensemble.limits.outstanding_requests,
        ensemble.limits.client_backlog,
        ensemble.limits.follower_backlog,
        ensemble.limits.recent_bytes,
        ensemble.limits.snap_count,
        ensemble.limits.snap_bytes,
        ensemble.limits.snapshot_slice,
        ensemble.limits.snapshots_kept,
        ensemble.limits.purge,
        ensemble.limits.log_size,
        ensemble.limits.epoch_length,
    ],
    resets![ensemble.reconfig, ensemble.read_only_mode, ensemble.enforce_quota],
    resets![network.fragmentation, network.buffer, ensemble.batch_time],
    resets![network.regions, network.region_rtt, ensemble.write_time],
    resets![network.latency, network.spread, network.jitter, disk.latency, disk.sync_latency],
    &[
        |plan, _| each_server(plan, |server| server.drift_ppm = 0),
        |plan, _| each_server(plan, |server| server.distance = Duration::ZERO),
        |plan, _| each_server(plan, |server| server.start = Duration::ZERO),
        |plan, _| each_server(plan, |server| (server.group, server.weight) = (None, None)),
    ],
];

fn each_server(plan: &mut Plan, edit: fn(&mut ServerPlan)) {
    plan.ensemble.servers.iter_mut().for_each(edit);
}

impl Shrinker<'_> {
    pub(super) fn simplify_settings(&mut self) {
        if !self.try_edit(|plan| plan.buggify.clear()) {
            for point in self.plan.buggify.clone().into_keys() {
                self.try_edit(|plan| _ = plan.buggify.remove(&point));
            }
        }
        let plain = Plan::default();
        for resets in RESETS {
            if !self.try_edit(|plan| resets.iter().for_each(|reset| reset(plan, &plain))) {
                resets.iter().for_each(|reset| _ = self.try_edit(|plan| reset(plan, &plain)));
            }
        }
        // A spare cannot outlast `reconfig`.
        self.try_edit(|plan| {
            let spares: Vec<_> = plan.ensemble.ids(Seat::Spare).collect();
            spares.into_iter().for_each(|id| plan.remove_server(id));
            plan.ensemble.reconfig = false;
        });
    }

    /// It takes much work to reach a limit, and half of it to reach half the limit.
    pub(super) fn tighten_limits(&mut self) {
        macro_rules! halve {
            ($($limit:ident to $least:literal),*) => {$(
                while self.try_edit(|plan| {
                    let limit = &mut plan.ensemble.limits.$limit;
                    if (2..WITHIN_REACH.into()).contains(&(*limit / $least)) {
                        *limit /= 2;
                    }
                }) {}
            )*};
        }
        halve!(epoch_length to 4, snap_count to 1, snap_bytes to 64, recent_bytes to 32);
        halve!(snapshot_slice to 16);
    }

    /// Makes each fault milder, and aims it at fewer servers.
    pub(super) fn simplify_faults(&mut self) {
        let edits: &[fn(&mut Fault)] = &[
            |fault| {
                if matches!(fault.kind, FaultKind::PowerLoss | FaultKind::Wipe) {
                    fault.kind = FaultKind::Crash;
                }
            },
            |fault| narrow(fault, Who::Trigger),
            |fault| narrow(fault, Who::Leader),
            |fault| narrow(fault, Who::Follower),
            |fault| fault.pick = 0,
            |fault| fault.peer = None,
            |fault| fault.on.iter_mut().for_each(|on| on.delay = Duration::ZERO),
            |fault| fault.on.iter_mut().for_each(|on| on.effects = None),
            |fault| fault.on.iter_mut().for_each(|on| on.from = None),
        ];
        for index in 0..self.plan.faults.len() {
            edits.iter().for_each(|edit| _ = self.try_edit(|plan| edit(&mut plan.faults[index])));
        }
    }

    /// Takes logins, padding and the steps of multis out of what is left of the workload.
    pub(super) fn simplify_clients(&mut self) {
        let edits: &[fn(&mut ClientPlan)] = &[
            |client| client.logins.clear(),
            |client| client.read_only = false,
            |client| client.steps.iter_mut().for_each(|step| step.pad = 0),
            |client| client.steps.iter_mut().for_each(|step| step.wait = false),
        ];
        for edit in edits {
            self.try_edit(|plan| plan.clients.iter_mut().for_each(edit));
        }
        for client in 0..self.plan.clients.len() {
            for step in 0..self.plan.clients[client].steps.len() {
                let mut index = 0;
                while multi(&mut self.plan, client, step).is_some_and(|it| it.len() > index.max(1))
                {
                    let edit =
                        |plan: &mut Plan| _ = multi(plan, client, step).map(|it| it.remove(index));
                    index += usize::from(!self.try_edit(edit));
                }
            }
        }
    }
}

fn multi(plan: &mut Plan, client: usize, step: usize) -> Option<&mut Vec<Request>> {
    match plan.clients[client].steps[step].action.request_mut()? {
        Request::Multi { ops } | Request::MultiRead { ops } => Some(ops),
        _ => None,
    }
}

fn narrow(fault: &mut Fault, to: Who) {
    let crowds = [Who::All, Who::Others, Who::Followers, Who::Minority, Who::LeaderSide];
    if crowds.into_iter().any(|crowd| fault.target == crowd.into()) {
        fault.target = to.into();
    }
}
