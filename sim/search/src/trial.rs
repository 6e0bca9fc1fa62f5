//! One run, from a seed or a failure file to its verdict.

use std::borrow::Cow;
use std::path::Path;

use zoosim_server::hooks::Bug;
use zoosim_world::{Options, Outcome, Plan};

use crate::shrink::shrink;
use crate::{BugChoice, Case, Content, Digest, Failure, Found, Size, Source};

pub struct Trial<'a> {
    pub source: &'a Source,
    /// For a failure file, the seed that it was found with.
    pub seed: u64,
    pub bug: Option<Bug>,
    pub plan: Cow<'a, Plan>,
    pub outcome: Outcome,
    original: Size,
}

impl<'a> Trial<'a> {
    /// A failure file ignores `seed`. `options.bug` is ignored, for `choice` or the file's bug.
    pub fn run(source: &'a Source, seed: u64, choice: Option<BugChoice>, options: Options) -> Self {
        let (plan, seed, bug, original) = match &source.content {
            Content::Scenario(scenario) => {
                let plan = scenario.plan(seed);
                let size = Size::of(&plan);
                (Cow::Owned(plan), seed, None, size)
            }
            Content::Case(case) => {
                let Found { seed, bug, original_faults: faults, original_ops: ops, .. } =
                    case.found;
                (Cow::Borrowed(&case.plan), seed, bug, Size { faults, ops })
            }
        };
        let bug = choice.map_or(bug, |choice| choice.0);
        let outcome = zoosim_world::run(&plan, &Options { bug, ..options });
        Trial { source, seed, bug, plan, outcome, original }
    }

    /// The same plan and bug once more, for what other `options` record of it.
    pub fn again(&self, options: Options) -> Trial<'_> {
        let outcome = zoosim_world::run(&self.plan, &Options { bug: self.bug, ..options });
        Trial { plan: Cow::Borrowed(&self.plan), outcome, ..*self }
    }

    /// Replaces a failing plan with a smaller one that breaks the same property.
    pub fn shrink(&mut self, cancelled: &dyn Fn() -> bool) {
        if self.outcome.violation.is_some() && !self.outcome.hung {
            let start = (self.plan.clone().into_owned(), std::mem::take(&mut self.outcome));
            let (plan, outcome) = shrink(start, self.bug, cancelled);
            (self.plan, self.outcome) = (Cow::Owned(plan), outcome);
        }
    }

    fn saved(&self) -> Option<&Case> {
        match &self.source.content {
            Content::Scenario(_) => None,
            Content::Case(case) => Some(case),
        }
    }

    /// For a failure file, the one that it was found in.
    pub fn scenario(&self) -> String {
        self.saved().map_or(&self.source.name, |case| &case.found.scenario).clone()
    }

    /// Says so if a failure file's run has changed since it was saved.
    pub fn mismatch(&self) -> Option<String> {
        let case = self.saved().filter(|case| case.found.bug == self.bug)?;
        Some(format!("{}: {}", self.source.name, case.mismatch(&self.outcome)?))
    }

    /// The failure file of this run, if it failed.
    pub fn case(&self, build: &str) -> Option<Case> {
        let violation = self.outcome.violation.as_ref()?;
        let found = Found {
            build: build.into(),
            scenario: self.scenario(),
            seed: self.seed,
            bug: self.bug,
            property: violation.property,
            message: violation.message.clone(),
            digest: Digest(self.outcome.digest),
            original_faults: self.original.faults,
            original_ops: self.original.ops,
        };
        Some(Case::new(found, self.plan.clone().into_owned()))
    }

    /// A shell command that shows this run again. `file` is where its case has been saved.
    pub fn replay_command(&self, file: Option<&Path>) -> String {
        let mut replay = vec!["zoosim".to_owned(), "replay".into()];
        match file {
            Some(file) => replay.push(file.display().to_string()),
            None => {
                replay.push(self.source.name.clone());
                if self.source.is_scenario() {
                    replay.extend(["--seed".into(), self.seed.to_string()]);
                }
                if self.bug != self.saved().and_then(|case| case.found.bug) {
                    replay.extend(["--bug".into(), BugChoice(self.bug).id().into()]);
                }
            }
        }
        shlex::try_join(replay.iter().map(String::as_str))
            .expect("a path that was opened has no NUL")
    }

    /// The entry of a summary, if the run failed. `file` is where its case has been saved.
    pub fn failure(&self, file: Option<&Path>) -> Option<Failure> {
        let violation = self.outcome.violation.as_ref()?;
        let own_file = self.saved().map(|_| Path::new(&self.source.name));
        let size = Size::of(&self.plan);
        Some(Failure {
            scenario: self.scenario(),
            seed: self.seed,
            property: violation.property,
            message: violation.message.clone(),
            evidence: violation.evidence.iter().map(ToString::to_string).collect(),
            file: file.or(own_file).map(Path::to_owned),
            replay: self.replay_command(file),
            faults: size.faults,
            ops: size.ops,
            original_faults: self.original.faults,
            original_ops: self.original.ops,
        })
    }
}
