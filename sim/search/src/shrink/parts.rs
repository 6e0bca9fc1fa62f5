//! Drops faults, clients, steps and servers.

use std::ops::Range;

use zoosim_world::Plan;

use super::Shrinker;

impl Shrinker<'_> {
    /// Drops what never happened or came too late to matter, which seldom changes the run.
    pub(super) fn cut_tail(&mut self) {
        let (struck, failed_at) = (self.outcome.struck.clone(), self.violation().time);
        let drop_idle_faults = |plan: &mut Plan| {
            let mut struck = struck.iter();
            plan.faults
                .retain(|_| struck.next().is_none_or(|at| at.is_some_and(|at| at <= failed_at)));
        };
        self.try_edit(drop_idle_faults);
        self.try_edit(|plan| {
            plan.clients.iter_mut().for_each(|client| client.steps.retain(|it| it.at <= failed_at));
        });
        let ends = failed_at + self.plan.ensemble.tick / 10;
        self.try_edit(|plan| plan.duration = plan.duration.min(super::timing::round_up(ends)));
    }

    /// Returns whether anything went.
    pub(super) fn drop_parts(&mut self, pieces: usize) -> bool {
        let size = |plan: &Plan| {
            let clients = plan.clients.len() + plan.actors().len();
            [plan.faults.len(), count_steps(plan), clients, plan.ensemble.servers.len()]
        };
        let before = size(&self.plan);
        self.drop_runs(pieces, |plan| plan.faults.len(), |plan, run| _ = plan.faults.drain(run));
        self.drop_runs(
            pieces,
            |plan| plan.clients.len(),
            |plan, run| run.rev().for_each(|index| plan.remove_client(index)),
        );
        self.drop_runs(
            pieces,
            |plan| plan.actors().len(),
            |plan, run| run.rev().for_each(|index| plan.remove_actor(index)),
        );
        self.cut_tail();
        self.drop_servers();
        self.drop_runs(pieces, count_steps, drop_steps);
        size(&self.plan) != before
    }

    /// Tries to drop all of a list, then each half, each quarter and so on up to `pieces`.
    fn drop_runs(
        &mut self,
        pieces: usize,
        count: fn(&Plan) -> usize,
        remove: fn(&mut Plan, Range<usize>),
    ) {
        let mut length = count(&self.plan);
        while length > 0 && count(&self.plan) / length <= pieces && !self.is_spent() {
            let mut end = count(&self.plan);
            while end > 0 {
                let start = end.saturating_sub(length);
                self.try_edit(|plan| remove(plan, start..end));
                end = start;
            }
            length = if length == 1 { 0 } else { length.min(count(&self.plan)).div_ceil(2) };
        }
    }

    fn drop_servers(&mut self) {
        let ids: Vec<_> = self.plan.ensemble.servers.iter().map(|server| server.id).collect();
        // Two at a time first: with one fewer voter, a quorum often stays the same size.
        for gone in ids.windows(2).rev().chain(ids.windows(1).rev()) {
            let present = |id| self.plan.ensemble.servers.iter().any(|server| server.id == id);
            if gone.iter().copied().all(present) {
                self.try_edit(|plan| gone.iter().for_each(|&id| plan.remove_server(id)));
            }
        }
    }
}

fn count_steps(plan: &Plan) -> usize {
    plan.clients.iter().map(|client| client.steps.len()).sum()
}

/// `run` counts the steps of all clients in the order of their times.
fn drop_steps(plan: &mut Plan, run: Range<usize>) {
    let mut steps = Vec::new();
    for (client, plan) in plan.clients.iter().enumerate() {
        steps.extend(plan.steps.iter().enumerate().map(|(index, step)| (step.at, client, index)));
    }
    steps.sort_unstable();
    let mut gone: Vec<_> = steps[run].iter().map(|&(_, client, index)| (client, index)).collect();
    gone.sort_unstable();
    for (client, plan) in plan.clients.iter_mut().enumerate() {
        let mut indexes = 0..;
        plan.steps.retain(|_| {
            indexes.next().is_some_and(|it| gone.binary_search(&(client, it)).is_err())
        });
    }
}
