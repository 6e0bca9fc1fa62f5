//! Makes a failing plan small. It edits the plan and keeps each edit after which the same property
//! breaks. Its effort is counted in simulated events, so its result is the same on every machine.

mod parts;
mod settings;
mod timing;

use zoosim_check::{Property, Violation};
use zoosim_scenarios::ClientPlan;
use zoosim_server::hooks::Bug;
use zoosim_world::{Options, Outcome, Plan};

/// A few seconds of work.
const BUDGET: u64 = 3_000_000;
/// What starting a run costs, in events.
const OVERHEAD: u64 = 300;
/// However large a run is, it gets this many tries.
const LEAST_TRIES: u64 = 60;
/// Early rounds cut a list into no more pieces, so that one long list cannot use up the budget.
const COARSE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub faults: usize,
    /// The requests of all clients.
    pub ops: usize,
}

impl Size {
    pub fn of(plan: &Plan) -> Size {
        let ops = plan.clients.iter().map(ClientPlan::ops).sum();
        Size { faults: plan.faults.len(), ops }
    }
}

/// Takes a plan with its outcome, which is a failure, and returns the smallest such pair it finds.
pub fn shrink(
    (plan, outcome): (Plan, Outcome),
    bug: Option<Bug>,
    cancelled: &dyn Fn() -> bool,
) -> (Plan, Outcome) {
    let options = Options { bug, ..Options::default() };
    let run = |plan: &Plan| zoosim_world::run(plan, &options);
    let budget = BUDGET.max(LEAST_TRIES * outcome.events);
    let mut shrinker = Shrinker { plan, outcome, run: &run, cancelled, budget, other_seeds: 0 };
    shrinker.shrink();
    (shrinker.plan, shrinker.outcome)
}

struct Shrinker<'a> {
    /// The smallest so far.
    plan: Plan,
    outcome: Outcome,
    run: &'a dyn Fn(&Plan) -> Outcome,
    cancelled: &'a dyn Fn() -> bool,
    budget: u64,
    /// An edit shifts the timing of all that follows, which can lose a failure that the edited plan
    /// still has in it. So an edit gets this many more tries, with other random delays.
    other_seeds: u64,
}

impl Shrinker<'_> {
    fn shrink(&mut self) {
        self.cut_tail();
        self.tighten_limits();
        self.drop_parts(COARSE);
        // Fewer moving parts and steadier triggers make the later edits more likely to hold.
        self.simplify_settings();
        self.steady_triggers();
        for (other_seeds, pieces) in
            [(1, COARSE), (0, usize::MAX), (2, usize::MAX), (6, usize::MAX)]
        {
            self.other_seeds = other_seeds;
            self.tighten_limits();
            while self.drop_parts(pieces) {
                self.steady_triggers();
            }
            self.other_seeds = 0;
            self.simplify_settings();
            self.simplify_faults();
            self.simplify_clients();
            self.shorten();
        }
    }

    /// Returns whether the edit changed the plan and was kept.
    fn try_edit(&mut self, edit: impl FnOnce(&mut Plan)) -> bool {
        if self.is_spent() {
            return false;
        }
        let mut plan = self.plan.clone();
        edit(&mut plan);
        if plan == self.plan || plan.validate().is_err() {
            return false;
        }
        for _ in 0..=self.other_seeds {
            let outcome = (self.run)(&plan);
            self.budget = self.budget.saturating_sub(outcome.events + OVERHEAD);
            if outcome.hung {
                self.budget = 0;
            } else if outcome.violation.as_ref().map(kind) == Some(kind(self.violation())) {
                (self.plan, self.outcome) = (plan, outcome);
                return true;
            }
            if self.is_spent() {
                break;
            }
            plan.seed = plan.seed.wrapping_add(1);
        }
        false
    }

    fn is_spent(&self) -> bool {
        self.budget == 0 || (self.cancelled)()
    }

    fn violation(&self) -> &Violation {
        self.outcome.violation.as_ref().expect("only failures are shrunk")
    }
}

/// A panic names its place before its first ": ". One at another place is another failure.
/// So is another invariant of an application, which is named in quotes, or another error.
fn kind(violation: &Violation) -> (Property, Option<String>) {
    let Violation { property, message, .. } = violation;
    let place = message.split_once(": ").map(|(place, _)| place);
    let place = place.and_then(|place| place.split_once("panicked")).map(|(_, place)| place);
    let detail = match (property, place) {
        (Property::A1 | Property::A2, _) => message.split('"').nth(1).map(Into::into),
        (Property::A3, None) => Some(message.replace(|it: char| it.is_ascii_digit(), "")),
        _ => place.map(Into::into),
    };
    (*property, detail)
}
