//! Fills the gaps between known zxids with suspects, so that the model agrees with every reply.
//!
//! The search runs forward and decides each free zxid as it comes. A hint says what happened there.
//! Without one, it takes the suspect that some node needs soonest, or none. That is nearly always
//! right, so the cost stays close to that of one replay.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use zoosim_wire::{Blob, Container, Request, Zxid};

use super::clues::{Clues, Hint, Place};
use super::sketch::Outlook;
use super::suspects::{NEVER, Reach, Suspects, steps_of};
use crate::clients::order::{Action, Step};
use crate::clients::replay::Replay;
use crate::model::{Effect, PathId};

/// How many suspects of one list the quick search looks at, the latest first.
const RECENT: usize = 256;
/// How many steps and trials may pass without getting further than before.
const PATIENCE: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// After a dead end, change one earlier choice that concerns the same paths. Each attempt
    /// but the first shuffles choices that are about as good.
    Quick { attempt: usize },
    /// Try everything, so that failing is a proof.
    Thorough,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// Nothing that matters happened, from here to the next hint or reply.
    Nothing,
    Suspect(usize),
    Reap(PathId),
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Solved,
    Exhausted,
    GaveUp,
}

/// Better choices sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// It does what the hints say, and leaves its nodes with this outlook at worst.
    Hinted {
        unlikely: bool,
        outlook: Reverse<Outlook>,
    },
    /// A node needs it by then, and none suffers.
    Needed(Place),
    Nothing,
    Mixed,
    Useless,
}

/// A free zxid, and the choices made for it so far. The last is in force.
struct Frame {
    zxid: Zxid,
    step: usize,
    mark: usize,
    tried: Vec<Choice>,
}

pub struct Search<'a, 't, 'h> {
    replay: &'a mut Replay<'t, 'h>,
    steps: &'a [Step<'h>],
    suspects: &'a Suspects,
    clues: &'a Clues<'h>,
    effort: Effort,
    /// Where a value that only this suspect writes was seen to be written.
    seen_at: Vec<Option<Zxid>>,
    used: Vec<bool>,
    frames: Vec<Frame>,
    /// The next of `steps`, and the last zxid that is decided.
    cursor: (usize, Zxid),
    work: usize,
}

impl<'a, 't, 'h> Search<'a, 't, 'h> {
    pub fn new(
        replay: &'a mut Replay<'t, 'h>,
        steps: &'a [Step<'h>],
        suspects: &'a Suspects,
        clues: &'a Clues<'h>,
        effort: Effort,
    ) -> Self {
        let hints = clues
            .hints
            .iter()
            .flat_map(|(&zxid, hints)| hints.iter().map(move |hint| (hint.data, zxid)));
        let values: HashMap<&Blob, Zxid> = hints
            .filter_map(|(data, zxid)| Some((data.filter(|data| !data.bytes().is_empty())?, zxid)))
            .collect();
        let seen_at = |action| {
            let Some(Action::Write { op, .. }) = action else { return None };
            steps_of(replay.traffic.ops[op].request).iter().find_map(|step| match step {
                Request::SetData { data, .. } => values.get(data).copied(),
                Request::Create(create) => values.get(&create.data).copied(),
                _ => None,
            })
        };
        let seen_at = suspects.all.iter().map(|suspect| seen_at(suspect.action)).collect();
        let (used, frames) = (vec![false; suspects.all.len()], Vec::new());
        Search {
            replay,
            steps,
            suspects,
            clues,
            effort,
            seen_at,
            used,
            frames,
            cursor: (0, Zxid::ZERO),
            work: 0,
        }
    }

    /// Returns the choices that got furthest, and leaves the model as it found it.
    pub fn run(mut self) -> (End, Vec<(Zxid, Choice)>) {
        let start = self.replay.model.mark();
        let (mut best, mut kept, mut furthest) = (Vec::new(), 0, None);
        let (mut limit, mut changed, mut concerned) = (0, usize::MAX, Vec::new());
        let total = 100 * self.steps.len() + 4 * PATIENCE;
        let end = loop {
            let stuck = self.advance();
            if stuck.is_none() || Some(self.cursor) > furthest {
                best.truncate(kept);
                best.extend(
                    self.frames[kept..].iter().filter_map(|f| Some((f.zxid, *f.tried.last()?))),
                );
                (kept, furthest) = (best.len(), Some(self.cursor));
                (limit, changed) =
                    (total.min(self.work + PATIENCE.max(self.steps.len())), usize::MAX);
                let Some(paths) = stuck else { break End::Solved };
                concerned = paths;
            }
            match self.retreat(&concerned, changed, limit) {
                Ok(frame) => (kept, changed) = (kept.min(frame), frame),
                Err(end) => break end,
            }
        };
        self.replay.model.undo(start);
        (end, best)
    }

    /// Goes on to the end of the history, or to a dead end, and then returns the paths at fault.
    fn advance(&mut self) -> Option<Vec<PathId>> {
        loop {
            let (index, decided) = self.cursor;
            if decided < self.last_free() {
                let zxid = Zxid(decided.0 + 1);
                let Some(&choice) = self.options(zxid, &[]).first() else {
                    return Some(self.hints(zxid).iter().map(|hint| hint.path).collect());
                };
                let mark = self.replay.model.mark();
                self.frames.push(Frame { zxid, step: index, mark, tried: vec![choice] });
                self.take(zxid, choice);
                continue;
            }
            let step = *self.steps.get(index)?;
            self.work += 1;
            if self.replay.run(step).is_err() {
                return Some(super::paths_of(self.replay, step));
            }
            self.cursor = (index + 1, step.zxid);
        }
    }

    /// The end of the gap before the next step. After the last step, only events tell of changes.
    fn last_free(&self) -> Zxid {
        match self.steps.get(self.cursor.0) {
            Some(step) if step.is_read() => step.zxid,
            Some(step) => Zxid(step.zxid.0.saturating_sub(1)),
            None => self.clues.hints.keys().next_back().copied().unwrap_or_default(),
        }
    }

    /// Makes another choice at the latest frame that has one, and returns that frame. The quick
    /// search has `changed` a frame already, and leaves those after it alone.
    fn retreat(
        &mut self,
        concerned: &[PathId],
        changed: usize,
        limit: usize,
    ) -> Result<usize, End> {
        while let Some(mut frame) = self.frames.pop() {
            if self.work > limit {
                return Err(End::GaveUp);
            }
            self.work += 1;
            self.replay.model.undo(frame.mark);
            self.cursor.0 = frame.step;
            let taken = frame.tried[frame.tried.len() - 1];
            if let Choice::Suspect(id) = taken {
                self.used[id] = false;
            }
            let options = match self.effort {
                Effort::Thorough => self.options(frame.zxid, &[]),
                Effort::Quick { .. } if self.frames.len() > changed => continue,
                Effort::Quick { .. } => {
                    let mut options = self.options(frame.zxid, concerned);
                    if !self.concerns(taken, concerned) {
                        options.retain(|&option| self.concerns(option, concerned));
                    }
                    options
                }
            };
            if let Some(choice) = options.into_iter().find(|option| !frame.tried.contains(option)) {
                self.take(frame.zxid, choice);
                frame.tried.push(choice);
                self.frames.push(frame);
                return Ok(self.frames.len() - 1);
            }
        }
        Err(End::Exhausted)
    }

    fn concerns(&self, choice: Choice, paths: &[PathId]) -> bool {
        let parent = |path| self.replay.model.paths.parent(path);
        paths.iter().any(|&path| match choice {
            Choice::Nothing => false,
            Choice::Reap(reaped) => reaped == path || parent(reaped) == Some(path),
            Choice::Suspect(id) => {
                let reaches = |reach| self.suspects.all[id].reach.binary_search(&reach).is_ok();
                reaches(Reach::Node(path)) || parent(path).map(Reach::ChildOf).is_some_and(reaches)
            }
        })
    }

    fn hints(&self, zxid: Zxid) -> &'a [Hint<'h>] {
        self.clues.hints.get(&zxid).map_or(&[], Vec::as_slice)
    }

    fn take(&mut self, zxid: Zxid, choice: Choice) {
        self.cursor.1 = zxid;
        self.apply(zxid, choice);
        match choice {
            Choice::Suspect(id) => self.used[id] = true,
            Choice::Reap(_) => {}
            Choice::Nothing => {
                let hinted =
                    self.clues.hints.range(zxid..).next().map(|(next, _)| Zxid(next.0 - 1));
                self.cursor.1 = hinted.into_iter().fold(self.last_free(), Zxid::min);
            }
        }
    }

    /// Whether the choice can be made here.
    fn apply(&mut self, zxid: Zxid, choice: Choice) -> bool {
        match choice {
            Choice::Nothing => true,
            Choice::Reap(path) => self.replay.model.reap(zxid, path),
            Choice::Suspect(id) => (self.suspects.all[id].action)
                .is_some_and(|action| self.replay.run(Step { zxid, action }).is_ok()),
        }
    }

    /// The choices for a free zxid, the best first. The quick search looks only at those that reach
    /// a hinted or `concerned` path, or else at those that a node may need.
    fn options(&mut self, zxid: Zxid, concerned: &[PathId]) -> Vec<Choice> {
        let (hints, suspects, model) = (self.hints(zxid), self.suspects, &self.replay.model);
        let thorough = self.effort == Effort::Thorough;
        let count = if thorough { usize::MAX } else { RECENT };
        let focus = hints.first().map_or(concerned, |hint| std::slice::from_ref(&hint.path));
        let lists: Vec<&[usize]> = match focus {
            [] => vec![&suspects.writes, &suspects.expiries],
            _ => focus.iter().flat_map(|&path| suspects.near(path, &model.paths)).collect(),
        };
        let open = |&id: &usize| !self.used[id] && zxid < suspects.all[id].before;
        let mut choices: Vec<Choice> = (lists.into_iter())
            .flat_map(|list| suspects.by(list, zxid).take(count).filter(open).map(Choice::Suspect))
            .collect();
        let reapable = |&&path: &&PathId| model.node(path).is_some_and(|node| node.is_reapable());
        let mortals = focus.iter().chain(model.mortals.iter().rev().take(count));
        choices.extend(mortals.filter(reapable).map(|&path| Choice::Reap(path)));
        if focus.is_empty() && !thorough {
            choices.retain(|&choice| self.may_be_needed(zxid, choice));
        }

        let mut ranked: Vec<(Rank, Choice)> = choices
            .into_iter()
            .filter_map(|choice| Some((self.rank(zxid, choice, hints)?, choice)))
            .collect();
        // Of two that are as good, the older has less time left.
        ranked.reverse();
        ranked.extend(hints.is_empty().then_some((Rank::Nothing, Choice::Nothing)));
        ranked.sort_by_key(|(rank, _)| *rank);
        if let Effort::Quick { attempt: attempt @ 1.. } = self.effort {
            let plausible = ranked.partition_point(|(rank, _)| *rank < Rank::Useless).max(1);
            let roll = FixedState::default().hash_one((attempt, zxid)) as usize;
            if roll.is_multiple_of(3) && !ranked.is_empty() {
                ranked[..=roll / 3 % plausible].rotate_right(1);
            }
        }
        ranked.into_iter().map(|(_, choice)| choice).collect()
    }

    fn outlook(&self, path: PathId, zxid: Zxid) -> Outlook {
        Outlook::of(path, zxid, &self.replay.model, self.clues)
    }

    fn may_be_needed(&self, zxid: Zxid, choice: Choice) -> bool {
        let Choice::Suspect(id) = choice else { return true };
        self.seen_at[id].is_none()
            && self.suspects.all[id].reach.iter().any(|reach| match *reach {
                Reach::Node(path) => self.outlook(path, zxid) != Outlook::CLEAR,
                Reach::ChildOf(_) => false,
            })
    }

    /// Tries a choice out. `None` if it would change nothing, or not what the hints say.
    fn rank(&mut self, zxid: Zxid, choice: Choice, hints: &[Hint]) -> Option<Rank> {
        self.work += 1;
        let mark = self.replay.model.mark();
        let fits = self.apply(zxid, choice)
            && hints
                .iter()
                .all(|hint| self.replay.model.effects.iter().any(|effect| hint.fits(effect)));
        let model = &self.replay.model;
        let unreported = |effect: &Effect| {
            !hints.iter().any(|hint| hint.fits(effect))
                && self.clues.silence.is_broken_by(effect, zxid, &model.paths)
        };
        let noisy = fits && model.effects.iter().any(unreported);
        let changed = model.changed_since(mark).filter(|_| fits);
        let after: Vec<(PathId, Outlook)> =
            changed.map(|path| (path, self.outlook(path, zxid))).collect();
        self.replay.model.undo(mark);

        let worst = after.iter().map(|(_, outlook)| *outlook).min()?;
        let seen_at = if let Choice::Suspect(id) = choice { self.seen_at[id] } else { None };
        let unlikely = noisy || seen_at.is_some_and(|seen_at| seen_at != zxid);
        if !hints.is_empty() {
            return Some(Rank::Hinted { unlikely, outlook: Reverse(worst) });
        }
        let (mut needed, mut harms) = (None::<Place>, unlikely);
        for (path, after) in after {
            let before = self.outlook(path, zxid);
            harms |= after < before;
            if after > before {
                let by = before.until.min((self.last_chance(choice, path, before.until.0), false));
                needed = Some(needed.map_or(by, |other| other.min(by)));
            }
        }
        Some(needed.map_or(Rank::Useless, |by| if harms { Rank::Mixed } else { Rank::Needed(by) }))
    }

    /// Until when a need of `path` can be met, by this choice or by a later request of its kind.
    fn last_chance(&self, choice: Choice, path: PathId, until: Zxid) -> Zxid {
        let Choice::Suspect(id) = choice else { return NEVER };
        let (suspects, ops) = (self.suspects, &self.replay.traffic.ops);
        let kind = |id: usize| match suspects.all[id].action {
            Some(Action::Write { op, .. }) => Some(ops[op].request.opcode()),
            _ => None,
        };
        let near = suspects
            .near(path, &self.replay.model.paths)
            .flat_map(|list| suspects.by(list, until).take(8));
        let alike = near.filter(|&other| {
            other > id && self.seen_at[other].is_none() && kind(other) == kind(id)
        });
        alike.chain([id]).map(|id| suspects.all[id].before).max().unwrap_or(NEVER)
    }
}
