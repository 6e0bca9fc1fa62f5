//! Refuses settings from which some seed would draw a plan that cannot run.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

use zoosim_app::AnyApplication;
use zoosim_scenarios::{ClientPlan, Pick, Ranged};
use zoosim_world::{ApplicationPlan, Ensemble, Fault, FaultKind, Plan, PlanError, Target, Who};

use super::Time;
use super::keys::{self, KeyVisitor};
use super::settings::{EnsembleSpec, FaultsSpec, Key, Settings, USUAL_DURATION};
use crate::source::built_in_application;

type Checked = Result<(), PlanError>;

fn refuse(place: &str, problem: impl ToString) -> PlanError {
    PlanError { place: place.into(), problem: problem.to_string() }
}

fn within<T: Ranged + Debug>(key: &str, pick: &Pick<T>, range: RangeInclusive<T>) -> Checked {
    match pick.written().into_iter().find(|value| !range.contains(value)) {
        Some(value) => {
            let (least, most) = range.into_inner();
            Err(refuse(key, format!("{value:?} is not from {least:?} to {most:?}")))
        }
        None => Ok(()),
    }
}

impl Settings {
    pub(super) fn bind(&mut self, own: Option<&AnyApplication>) -> Checked {
        self.code = match &self.application {
            Some(name) => Some(built_in_application(name).map_err(|it| refuse("application", it))?),
            None => own.cloned(),
        };
        let roles = self.code.iter().flat_map(AnyApplication::roles);
        let most = roles.fold(0, |sum, role| role.count.end().saturating_add(sum));
        if most > ApplicationPlan::MOST_ACTORS {
            let limit = ApplicationPlan::MOST_ACTORS;
            return Err(refuse(
                "application",
                format!("it has {most} actors; the most is {limit}"),
            ));
        }
        Ok(())
    }

    pub(super) fn validate(&self) -> Checked {
        self.ensemble.validate()?;
        self.faults.validate()?;
        within("buggify.switch_on", &self.buggify.switch_on, 0.0..=1.0)?;
        within("buggify.chance", &self.buggify.chance, 0.0..=1.0)?;
        if self.code.is_none() {
            within("workload.clients", &self.workload.clients, 1..=1000)?;
            if self.faults.kinds.get(&FaultKind::Expire).is_some_and(|&weight| weight > 0) {
                return Err(refuse("faults.kinds", "`expire` needs an application's actors"));
            }
        }
        self.workload.validate().map_err(|it| refuse(&format!("workload.{}", it.key()), it))?;

        let mut checker = Checker { ticks: self.ensemble.extreme_ticks()?, verdict: Ok(()) };
        keys::visit(self, &mut checker);
        keys::visit_server(self, &mut checker);
        let FaultsSpec { lasts, slowdown, flap, clock_jump, .. } = &self.faults;
        for (key, pick, kind) in [
            ("faults.lasts", lasts, FaultKind::Crash),
            ("faults.slowdown", slowdown, FaultKind::SlowLink),
            ("faults.flap", flap, FaultKind::Flap),
            ("faults.clock_jump", clock_jump, FaultKind::ClockAhead),
        ] {
            checker.try_times(key, pick, |plan, time| {
                let by = if kind.has_size() { time } else { Duration::ZERO };
                plan.faults.push(Fault { lasts: Some(time), by, ..Fault::new(kind, Who::Any) });
            });
        }
        checker.verdict.clone()?;
        self.validate_script()?;
        self.validate_script_strikes(checker.ticks[1])
    }

    /// A scripted fault that can strike in no run is a mistake that would look like a pass.
    fn validate_script_strikes(&self, longest_tick: Duration) -> Checked {
        let durations = self.duration.iter().flat_map(Pick::written);
        let end = durations.map(|time| time.with_tick(longest_tick)).max();
        let end = end.unwrap_or(USUAL_DURATION);
        for (index, fault) in self.script.iter().enumerate() {
            if fault.at >= end {
                let problem = format!("expected a time within the duration of {end:?}");
                return Err(refuse(&format!("script[{index}].at"), problem));
            }
            for (key, target) in fault.targets() {
                if let Some(lacking) = self.lacks(target) {
                    let place = format!("script[{index}].{key}");
                    return Err(refuse(&place, format!("there is no {lacking}")));
                }
            }
        }
        Ok(())
    }

    /// What no seed has, and it would take for anyone to be `target`.
    fn lacks(&self, target: &Target) -> Option<&'static str> {
        let EnsembleSpec { voters, observers, reconfig, .. } = &self.ensemble;
        let is_fixed = reconfig.as_ref().is_none_or(|pick| !pick.written().contains(&true));
        let always =
            |pick: &Pick<u64>, count| is_fixed && pick.written().iter().all(|&it| it == count);
        match target {
            Target::Role(Who::Actor | Who::Actors) if self.code.is_none() => Some("application"),
            Target::Role(Who::Observer) if always(observers, 0) => Some("observer"),
            Target::Role(Who::Follower | Who::Followers) if always(voters, 1) => Some("follower"),
            _ => None,
        }
    }

    /// A script may name only the servers, clients and actors that every seed has.
    fn validate_script(&self) -> Checked {
        let least = |pick: &Pick<u64>| pick.written().into_iter().min().unwrap_or_default();
        let EnsembleSpec { voters, observers, spares, reconfig, .. } = &self.ensemble;
        let has_spares = reconfig.as_ref().is_some_and(|pick| !pick.written().contains(&false));
        let servers = least(voters) + least(observers) + u64::from(has_spares) * least(spares);
        let clients = self.workload.clients.written().into_iter().min().unwrap_or_default();
        let plan = Plan {
            ensemble: Ensemble::of_voters(servers),
            clients: (1..=clients).map(|id| ClientPlan { id, ..Default::default() }).collect(),
            application: self.code.as_ref().map(with_fewest_actors),
            faults: self.script.clone(),
            ..Plan::default()
        };
        plan.validate().map_err(|it| refuse(&it.place.replacen("faults", "script", 1), it.problem))
    }
}

fn with_fewest_actors(code: &AnyApplication) -> ApplicationPlan {
    let mut plan = ApplicationPlan::of(code);
    for role in code.roles() {
        (0..*role.count.start()).for_each(|_| plan.add_actor(role.name, Duration::ZERO));
    }
    plan
}

impl EnsembleSpec {
    fn validate(&self) -> Checked {
        within("ensemble.voters", &self.voters, 1..=101)?;
        within("ensemble.observers", &self.observers, 0..=100)?;
        within("ensemble.spares", &self.spares, 0..=50)?;
        within("ensemble.groups", &self.groups, 0..=101)?;
        within("ensemble.weight", &self.weight, 0..=1_000_000)?;
        self.drift_ppm.iter().try_for_each(|pick| within("ensemble.drift_ppm", pick, 0..=200_000))
    }

    /// The shortest and the longest.
    fn extreme_ticks(&self) -> Result<[Duration; 2], PlanError> {
        let mut ticks = Vec::new();
        for tick in self.tick.iter().flat_map(Pick::written) {
            let Time::Exactly(tick) = tick else {
                return Err(refuse("ensemble.tick", "the tick cannot be given in ticks"));
            };
            ticks.push(tick);
        }
        let extremes = [ticks.iter().min(), ticks.iter().max()];
        Ok(extremes.map(|tick| tick.copied().unwrap_or(Ensemble::default().tick)))
    }
}

impl FaultsSpec {
    fn validate(&self) -> Checked {
        within("faults.episodes", &self.episodes, 0..=10_000)?;
        within("faults.strikes", &self.strikes, 1..=20)?;
        within("faults.together", &self.together, 1..=5)?;
        within("faults.at_event", &self.at_event, 0.0..=1.0)?;
        within("faults.switch_off", &self.switch_off, 0.0..=1.0)?;
        let heaviest = [
            ("faults.kinds", self.kinds.values().max()),
            ("faults.targets", self.targets.values().max()),
            ("faults.events", self.events.values().max()),
            ("faults.recovery_events", self.recovery_events.values().max()),
        ];
        match heaviest.into_iter().find(|(_, weight)| weight.is_none_or(|&weight| weight == 0)) {
            Some((key, _)) => Err(refuse(key, "expected at least one weight above 0")),
            None => Ok(()),
        }
    }
}

/// Tries each value as written in a plain plan, so the limits are stated in one place: the plan's.
struct Checker {
    ticks: [Duration; 2],
    verdict: Checked,
}

impl Checker {
    fn try_plan(&mut self, key: &str, note: &str, edit: impl FnOnce(&mut Plan)) {
        let mut plan = Plan::default();
        edit(&mut plan);
        if let (Ok(()), Err(error)) = (&self.verdict, plan.validate()) {
            self.verdict = Err(refuse(key, error.problem + note));
        }
    }

    fn try_times(&mut self, key: &str, pick: &Pick<Time>, set: impl Fn(&mut Plan, Duration)) {
        for time in pick.written() {
            for tick in self.ticks {
                // The file may have set only the tick.
                let note = match time {
                    Time::Ticks(count) => format!(" (it is {count} ticks of {tick:?})"),
                    Time::Exactly(_) => String::new(),
                };
                self.try_plan(key, &note, |plan| set(plan, time.with_tick(tick)));
            }
        }
    }
}

impl KeyVisitor for Checker {
    fn value<T: Ranged>(&mut self, name: &str, key: &Key<T>, field: fn(&mut Plan) -> &mut T) {
        for value in key.iter().flat_map(Pick::written) {
            self.try_plan(name, "", |plan| *field(plan) = value);
        }
    }

    fn time(&mut self, name: &str, key: &Key<Time>, field: fn(&mut Plan) -> &mut Duration) {
        key.iter().for_each(|pick| self.try_times(name, pick, |plan, time| *field(plan) = time));
    }
}
