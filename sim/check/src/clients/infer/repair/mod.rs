//! Fills the gaps between known zxids with suspects of every kind, by trial and error.
//!
//! The history is played up to a little beyond its first conflict. A few suspects near some
//! conflict are moved at random, and stay so unless the conflicts grow. Those that last gain
//! weight, until they prevail. Each move costs a stretch of the history, so this is slower than
//! `placement`, but it sees what one suspect does to another, as when an expiry takes a node whose
//! create was never answered.

mod script;
mod tree;
mod trial;

use zoosim_wire::{Blob, Container, Zxid};

use super::case::{Case, Guess};
use super::clues::Fact;
use super::dice::Dice;
use super::suspects::Reach;
use crate::clients::Complaint;
use crate::model::{Model, PathId, ROOT};
use script::{Cue, Script};
use tree::Tree;
use trial::{Conflict, SUSPECT_WORK, Trial};

/// How often the whole script may be played for each suspect.
const PLAYS_PER_SUSPECT: usize = 2000;
/// Work is counted in cues played. This much takes a second or two.
const MOST_WORK: usize = 100_000_000;
/// Each has an equal share of the work.
const ATTEMPTS: usize = 8;
/// Choosing a move, and replaying one step on the model, each take as long as so many cues.
const STEP_WORK: usize = 30;
/// How many cues beyond the first conflict count.
const MARGIN: usize = 200;
/// After so many moves without a gain, the conflicts weigh more.
const PATIENCE: usize = 50;
/// How many gaps are open to one suspect, from its sending on.
const MOST_GAPS: usize = 4096;
/// How many suspects are drawn in the hope of one that can be moved.
const DRAWS: usize = 32;

struct Repair<'a, 'h> {
    script: &'a Script<'a, 'h>,
    trial: Trial<'a, 'h>,
    dice: Dice,
    /// By suspect, the gap that it is in.
    positions: Vec<Option<usize>>,
    /// By suspect, the gaps that allow it, once that has been asked.
    domains: Vec<Option<Vec<usize>>>,
    /// The gaps that the present move has changed, each with what it held before.
    changed: Vec<(usize, Vec<usize>)>,
    /// Only the cues before this one count.
    horizon: usize,
    /// The most cues that have passed without a conflict, and the guess that did it.
    furthest: (usize, Guess),
}

/// Ends when the judge takes a guess, or else with its complaint about the guess that got furthest.
/// `model` is as a history begins.
pub fn guess(case: &Case, model: &mut Model) -> Result<(), Box<Complaint>> {
    let script = &Script::new(case, &mut model.paths);
    let count = case.suspects.all.len();
    let whole_play = script.cues.len() + SUSPECT_WORK * count;
    let budget = (PLAYS_PER_SUSPECT * count).saturating_mul(whole_play).min(MOST_WORK);
    let mut repair = Repair {
        script,
        trial: Trial::new(script, Tree::new(model)),
        dice: Dice::default(),
        positions: vec![None; count],
        domains: vec![None; count],
        changed: Vec::new(),
        horizon: 0,
        furthest: (0, Vec::new()),
    };
    let mut latest = None::<Box<Complaint>>;
    for attempt in (1..=ATTEMPTS).filter(|_| !script.gaps.is_empty()) {
        repair.start_over();
        while repair.solve(budget / ATTEMPTS * attempt) {
            let Err(complaint) = case.judge(&repair.choices(), repair.trial.tree.paths) else {
                return Ok(());
            };
            repair.trial.work += STEP_WORK * (case.answered.len() + count);
            repair.shake(&complaint);
            latest = latest.into_iter().chain([complaint]).max_by_key(|it| it.during.end);
        }
    }
    latest.map_or_else(|| case.judge(&repair.furthest.1, repair.trial.tree.paths), Err)
}

impl Repair<'_, '_> {
    /// Whether the whole script plays without a conflict before the work passes `budget`.
    fn solve(&mut self, budget: usize) -> bool {
        let end = self.script.cues.len();
        let (mut cost, mut conflicts, mut stalled) = (0, Vec::new(), 0);
        while self.trial.work < budget {
            if cost == 0 {
                if self.trial.play(end, 0) {
                    return true;
                }
                if self.trial.at > self.furthest.0 {
                    self.furthest = (self.trial.at, self.choices());
                }
                self.horizon = self.horizon.max(self.trial.at + MARGIN).min(end);
                self.trial.play(self.horizon, u64::MAX);
            } else if stalled > PATIENCE {
                self.stress(&conflicts);
                self.trial.play(self.horizon, u64::MAX);
                stalled = 0;
            } else {
                let among = if self.dice.one_in(2) { 1 } else { conflicts.len() };
                let conflict = conflicts[self.dice.below(among)];
                self.stir(conflict);
                stalled += 1;
                if self.changed.is_empty() || !self.trial.play(self.horizon, cost) {
                    self.take_back();
                    continue;
                }
                stalled = if self.trial.cost < cost { 0 } else { stalled };
            }
            self.keep();
            cost = self.trial.cost;
            conflicts.clone_from(&self.trial.conflicts);
        }
        false
    }

    fn stress(&mut self, conflicts: &[Conflict]) {
        conflicts.iter().for_each(|conflict| self.trial.weights[conflict.cue] += 1);
        let passed = self.script.gaps.partition_point(|gap| gap.cue <= conflicts[0].cue);
        self.trial.rewind(passed.saturating_sub(1));
    }

    /// Makes moves near what the model objects to, whatever they cost.
    fn shake(&mut self, complaint: &Complaint) {
        let zxid = complaint.during.end;
        let cue = self.script.cues.partition_point(|(place, _)| place.0 <= zxid).saturating_sub(1);
        let known = |text: &Blob| self.trial.tree.paths.find(text.bytes());
        let paths: Vec<PathId> = complaint.paths.iter().filter_map(known).collect();
        self.horizon = self.script.cues.len();
        let any = self.dice.below(self.trial.tree.paths.ids().len());
        let path = self.dice.any(&paths).unwrap_or(if self.dice.one_in(4) { ROOT } else { any });
        let is_there = |id: &usize| self.trial.outcomes[*id].is_some_and(|(at, _)| at == zxid);
        let refused = self.trial.fillings.iter().flatten().copied().find(is_there);
        match refused.filter(|_| self.dice.one_in(2)) {
            Some(id) => _ = self.lift(id),
            None => self.stir(Conflict { cue, path }),
        }
        self.trial.play(self.horizon, u64::MAX);
        self.keep();
    }

    fn choices(&self) -> Guess {
        let placed = self.trial.fillings.iter().flatten();
        let mut guess: Guess = placed.filter_map(|&id| self.trial.outcomes[id]).collect();
        // Beyond where the trial has got, an outcome may be that of an earlier position.
        guess.sort_by_key(|&(zxid, _)| zxid);
        guess
    }

    fn start_over(&mut self) {
        self.trial.rewind(0);
        self.trial.fillings.iter_mut().for_each(Vec::clear);
        self.trial.weights.fill(1);
        self.positions.fill(None);
        self.horizon = 0;
    }

    /// Moves a few suspects, the first near the conflict and each other near the one before.
    fn stir(&mut self, mut conflict: Conflict) {
        loop {
            let Some((id, to)) = (0..DRAWS).find_map(|_| self.draw(conflict)) else { return };
            self.trial.work += STEP_WORK;
            let from = self.lift(id);
            if let Some(other) = to.and_then(|to| self.insert(id, to)) {
                let back = from.filter(|from| self.domain(other).binary_search(from).is_ok());
                let elsewhere = || self.gap_for(other, 0, self.horizon - 1);
                if let Some(to) = back.or_else(elsewhere).filter(|_| !self.dice.one_in(4)) {
                    self.insert(other, to);
                }
            }
            let vacated = from.filter(|&gap| self.trial.fillings[gap].is_empty());
            let vacated = vacated.map(|gap| &self.script.gaps[gap]);
            match vacated.and_then(|gap| Some((gap.cue, gap.hints.first()?.path))) {
                Some((cue, path)) if !self.dice.one_in(4) => conflict = Conflict { cue, path },
                _ if !self.dice.one_in(3) => return,
                _ if self.dice.one_in(2) => {}
                _ => {
                    if let Some(Reach::Node(path)) =
                        self.dice.any(&self.script.suspects.all[id].reach)
                    {
                        conflict.path = path;
                    }
                }
            }
        }
    }

    /// A suspect near the conflict, and a gap to put it in, or none to take it out.
    fn draw(&mut self, Conflict { cue, path }: Conflict) -> Option<(usize, Option<usize>)> {
        let Script { cues, gaps, suspects, clues, .. } = self.script;
        let (place, paths) = (cues[cue].0, &*self.trial.tree.paths);
        self.trial.work += 4;
        let skipped = self.dice.below(2);
        let list = suspects.near(path, paths).take(1 + skipped).last()?;
        let sent = &list[..list.partition_point(|&id| suspects.all[id].after < place.0)];
        let id = self.dice.late(sent)?;
        if let Cue::Gap(gap) = cues[cue].1
            && !gaps[gap].hints.is_empty()
            && self.positions[id] != Some(gap)
            && self.domain(id).binary_search(&gap).is_ok()
        {
            return (self.positions[id].is_none() || self.dice.one_in(2))
                .then_some((id, Some(gap)));
        }
        // Most mistakes were made since the node was last seen whole.
        let timeline = clues.about(path);
        let earlier = &timeline[..timeline.partition_point(|clue| clue.place < place)];
        let whole = earlier.iter().rev().take(64).find(|clue| matches!(clue.fact, Fact::Stat(_)));
        let since = whole.filter(|_| !self.dice.one_in(8)).map_or(Zxid::ZERO, |clue| clue.place.0);
        let first = gaps.partition_point(|gap| *gap.zxids.end() <= since);
        match self.positions[id].filter(|&gap| gap >= first) {
            Some(_) if self.dice.one_in(2) => Some((id, None)),
            Some(_) => Some((id, Some(self.gap_for(id, 0, self.horizon - 1)?))),
            None => Some((id, Some(self.gap_for(id, first, cue)?))),
        }
    }

    /// One that allows the suspect, from the gap `first` through the cue `last`.
    fn gap_for(&mut self, id: usize, first: usize, last: usize) -> Option<usize> {
        let (gaps, roll) = (&self.script.gaps, self.dice.below(3));
        self.domain(id);
        let domain = self.domains[id].as_deref()?;
        let domain = &domain[domain.partition_point(|&gap| gap < first)..];
        let domain = &domain[..domain.partition_point(|&gap| gaps[gap].cue <= last)];
        match roll {
            0 => self.dice.late(domain),
            1 => self.dice.any(domain),
            _ => self.dice.any(&domain[..domain.len().min(3)]),
        }
    }

    fn domain(&mut self, id: usize) -> &[usize] {
        let (script, trial) = (self.script, &mut self.trial);
        self.domains[id].get_or_insert_with(|| {
            let suspect = &script.suspects.all[id];
            let first = script.gaps.partition_point(|gap| *gap.zxids.end() <= suspect.after);
            let end = script.gaps.partition_point(|gap| *gap.zxids.start() < suspect.before);
            let window = first..end.min(first + MOST_GAPS);
            trial.work += 8 * window.len();
            window.filter(|&gap| script.allows(id, gap, trial.tree.paths)).collect()
        })
    }

    /// Returns the suspect that had to make room, if any.
    fn insert(&mut self, id: usize, gap: usize) -> Option<usize> {
        let (zxids, filling) = (&self.script.gaps[gap].zxids, &self.trial.fillings[gap]);
        let is_full = filling.len() as u64 > zxids.end().0.abs_diff(zxids.start().0);
        let ousted = self.dice.any(filling).filter(|_| is_full);
        ousted.inspect(|&other| _ = self.lift(other));
        let index = self.dice.below(self.trial.fillings[gap].len() + 1);
        self.filling_mut(gap).insert(index, id);
        self.positions[id] = Some(gap);
        ousted
    }

    /// Takes a suspect out, and returns the gap that it was in.
    fn lift(&mut self, id: usize) -> Option<usize> {
        let gap = self.positions[id].take()?;
        self.filling_mut(gap).retain(|&other| other != id);
        Some(gap)
    }

    fn filling_mut(&mut self, gap: usize) -> &mut Vec<usize> {
        self.trial.rewind(gap);
        if self.changed.iter().all(|(other, _)| *other != gap) {
            self.changed.push((gap, self.trial.fillings[gap].clone()));
        }
        &mut self.trial.fillings[gap]
    }

    fn take_back(&mut self) {
        for &(gap, _) in &self.changed {
            self.trial.fillings[gap].iter().for_each(|&id| self.positions[id] = None);
        }
        for (gap, before) in self.changed.drain(..) {
            before.iter().for_each(|&id| self.positions[id] = Some(gap));
            self.trial.fillings[gap] = before;
            self.trial.rewind(gap);
        }
    }

    /// Makes the move final, once it has been played. Suspects that it left without effect go.
    fn keep(&mut self) {
        let Some(first) = self.changed.drain(..).map(|(gap, _)| gap).min() else { return };
        let end = self.script.gaps.partition_point(|gap| gap.cue < self.horizon);
        let Trial { fillings, outcomes, .. } = &mut self.trial;
        for filling in &mut fillings[first..end] {
            filling
                .extract_if(.., |id| outcomes[*id].is_none())
                .for_each(|id| self.positions[id] = None);
        }
    }
}
