//! Takes time out of a plan.

use std::time::Duration;

use zoosim_world::Plan;

use super::Shrinker;

const MILLI: Duration = Duration::from_millis(1);

pub fn round_up(time: Duration) -> Duration {
    round_down(time + MILLI, MILLI)
}

fn round_down(time: Duration, unit: Duration) -> Duration {
    time - Duration::from_nanos((time.as_nanos() % unit.as_nanos()) as u64)
}

impl Shrinker<'_> {
    /// A fault at the 17th write holds on to the 16 before it. Let it wait for the first write after
    /// some time instead, and as long before as will do, so that small shifts do not make it miss.
    pub(super) fn steady_triggers(&mut self) {
        for index in 0..self.plan.faults.len() {
            let Some(on) = self.plan.faults[index].on.clone().filter(|on| on.nth > 1) else {
                continue;
            };
            let Some(&Some(struck)) = self.outcome.struck.get(index) else { continue };
            let (armed, came) = (self.plan.faults[index].at, struck.saturating_sub(on.delay));
            let margins = [100_000, 10_000, 1000, 100].map(Duration::from_micros);
            let times = margins.map(|it| round_down(came.saturating_sub(it), it).max(armed));
            let retimed = [armed].into_iter().chain(times).map(|at| (at, 1));
            let earlier = [on.nth / 2, on.nth - 1].map(|nth| (armed, nth));
            retimed.chain(earlier).any(|(at, nth)| {
                self.try_edit(|plan| {
                    // The faults of one strike stay together.
                    let twins = plan.faults.iter_mut().filter(|it| it.at == armed);
                    for fault in twins.filter(|fault| fault.on.as_ref() == Some(&on)) {
                        fault.at = at;
                        fault.on.iter_mut().for_each(|on| on.nth = nth);
                    }
                })
            });
        }
    }

    /// Closes the gaps in which nothing is planned, the last one first.
    pub(super) fn shorten(&mut self) {
        let tick = self.plan.ensemble.tick;
        for gap in moments(&self.plan).windows(2).rev() {
            let (length, end) = (gap[1] - gap[0], gap[1]);
            let cuts = [length.saturating_sub(tick / 2), length / 2];
            // Whole ticks leave the phase of heartbeats as it was.
            let mut cuts =
                cuts.into_iter().map(|cut| round_down(cut, tick)).filter(|it| !it.is_zero());
            cuts.any(|cut| self.try_edit(|plan| advance(plan, end, cut)));
        }
        self.cut_tail();
    }
}

/// Every time at which the plan has something begin or end, sorted.
fn moments(plan: &Plan) -> Vec<Duration> {
    let steps = plan.clients.iter().flat_map(|client| &client.steps).map(|step| step.at);
    let faults = plan.faults.iter().flat_map(|it| [it.at, it.at + it.lasts.unwrap_or_default()]);
    let starts = plan.ensemble.servers.iter().map(|server| server.start);
    let mut times: Vec<_> = steps.chain(faults).chain(starts).collect();
    times.retain(|&time| time < plan.duration);
    times.extend([Duration::ZERO, plan.duration]);
    times.sort_unstable();
    times.dedup();
    times
}

/// Moves all that comes at `from` or later forward by `cut`, which must fit in the gap before it.
fn advance(plan: &mut Plan, from: Duration, cut: Duration) {
    let moved = |time: Duration| if time >= from { time - cut } else { time };
    for fault in &mut plan.faults {
        fault.lasts = fault.lasts.map(|lasts| moved(fault.at + lasts) - moved(fault.at));
        fault.at = moved(fault.at);
    }
    let steps = plan.clients.iter_mut().flat_map(|client| &mut client.steps);
    steps.for_each(|step| step.at = moved(step.at));
    plan.ensemble.servers.iter_mut().for_each(|server| server.start = moved(server.start));
    plan.duration = moved(plan.duration);
}
