//! Fills the gaps between known zxids with suspects, so that the model agrees with every reply.
//!
//! The search runs forward and decides each free zxid as it comes. A hint says what happened there.
//! Without one, it takes the suspect that some node needs soonest, or none. That is nearly always
//! right, so the cost stays close to that of one replay.

mod options;

use foldhash::HashMap;
use zoosim_wire::Zxid;

use super::case::{Case, Choice, Guess};
use super::clues::{Clues, Hint};
use super::suspects::Suspects;
use crate::clients::order::Step;
use crate::clients::replay::Replay;
use crate::model::PathId;

/// How many free zxids back the search looks for the cause of a dead end.
const LOOK_BACK: usize = 2048;
/// How many steps and trials may pass without getting further than before.
const PATIENCE: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// After a dead end, change one earlier choice that concerns the same paths.
    Quick,
    /// Try everything, so that failing is a proof.
    Thorough,
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Solved,
    Exhausted,
    GaveUp,
}

/// A free zxid, and the choices made for it so far. The last is in force.
struct Frame {
    zxid: Zxid,
    step: usize,
    mark: usize,
    tried: Vec<Choice>,
}

pub struct Backtrack<'a, 't, 'h> {
    replay: &'a mut Replay<'t, 'h>,
    steps: &'a [Step<'h>],
    suspects: &'a Suspects,
    clues: &'a Clues<'h>,
    effort: Effort,
    seen_at: &'a [Option<Zxid>],
    used: Vec<bool>,
    frames: Vec<Frame>,
    /// Choices that take their zxid from whoever else wants it.
    pinned: HashMap<Zxid, Choice>,
    /// A choice that the present dead end calls for, should no single change get past it.
    wanted: Option<(Zxid, Choice)>,
    /// The next of `steps`, and the last zxid that is decided.
    cursor: (usize, Zxid),
    work: usize,
}

impl<'a, 't, 'h> Backtrack<'a, 't, 'h> {
    /// `replay` must not have begun.
    pub fn new(case: &'a Case<'_, 'h>, replay: &'a mut Replay<'t, 'h>, effort: Effort) -> Self {
        let Case { answered: steps, suspects, clues, seen_at, .. } = case;
        let (used, frames) = (vec![false; suspects.all.len()], Vec::new());
        Backtrack {
            replay,
            steps,
            suspects,
            clues,
            effort,
            seen_at,
            used,
            frames,
            pinned: HashMap::default(),
            wanted: None,
            cursor: (0, Zxid::ZERO),
            work: 0,
        }
    }

    /// Returns the choices that got furthest, and leaves the model as it found it.
    pub fn run(mut self) -> (End, Guess) {
        let start = self.replay.model.mark();
        let (mut best, mut kept, mut furthest) = (Vec::new(), 0, None);
        let (mut limit, mut changed, mut concerned) = (0, usize::MAX, Vec::new());
        let total = self.most_work();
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
                (concerned, self.wanted) = (paths, None);
            }
            match self.retreat(&concerned, changed, limit) {
                Ok(frame) => (kept, changed) = (kept.min(frame), frame),
                Err(end) => {
                    // Whoever loses that zxid comes to a dead end in turn, and looks for another.
                    let Some((zxid, choice)) = self.wanted.filter(|_| self.work < total) else {
                        break end;
                    };
                    self.pinned.insert(zxid, choice);
                    (kept, furthest) = (kept.min(self.frames.len()), None);
                }
            }
        };
        self.replay.model.undo(start);
        (end, best)
    }

    fn most_work(&self) -> usize {
        (100 * self.steps.len()).min(10 * self.steps.len() + 4 * PATIENCE) + 4 * PATIENCE
    }

    /// Goes on to the end of the history, or to a dead end, and then returns the paths at fault.
    fn advance(&mut self) -> Option<Vec<PathId>> {
        loop {
            let (index, decided) = self.cursor;
            if decided < self.last_free() {
                if self.work > self.most_work() && !self.frames.is_empty() {
                    return Some(Vec::new());
                }
                let zxid = Zxid(decided.0 + 1);
                let pinned = self.pinned.get(&zxid).copied().filter(|&choice| self.is_free(choice));
                let Some(choice) = pinned.or_else(|| self.options(zxid, &[]).first().copied())
                else {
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
        let oldest = self.frames.len().min(changed).saturating_sub(LOOK_BACK);
        while let Some(mut frame) = self.frames.pop() {
            self.work += 1;
            self.replay.model.undo(frame.mark);
            self.cursor = (frame.step, Zxid(frame.zxid.0 - 1));
            let taken = frame.tried[frame.tried.len() - 1];
            if let Choice::Suspect(id) = taken {
                self.used[id] = false;
            }
            let options = match self.effort {
                Effort::Quick if self.frames.len() > changed => continue,
                _ if self.work > limit || self.frames.len() < oldest => return Err(End::GaveUp),
                _ if self.pinned.contains_key(&frame.zxid) => continue,
                Effort::Thorough => self.options(frame.zxid, &[]),
                Effort::Quick => {
                    let mut options = self.options(frame.zxid, concerned);
                    if !self.concerns(taken, concerned) {
                        let needed =
                            options.iter().take_while(|&&option| option != Choice::Nothing);
                        let mut needed = needed.filter(|&&option| self.concerns(option, concerned));
                        self.wanted =
                            self.wanted.or(needed.next().map(|&choice| (frame.zxid, choice)));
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

    fn is_free(&self, choice: Choice) -> bool {
        !matches!(choice, Choice::Suspect(id) if self.used[id])
    }

    fn concerns(&self, choice: Choice, paths: &[PathId]) -> bool {
        let parent = |path| self.replay.model.paths.parent(path);
        paths.iter().any(|&path| match choice {
            Choice::Nothing => false,
            Choice::Reap(reaped) => reaped == path || parent(reaped) == Some(path),
            Choice::Suspect(id) => self.suspects.all[id].reaches(path, &self.replay.model.paths),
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
            Choice::Suspect(id) => (self.suspects.all[id].action())
                .is_some_and(|action| self.replay.run(Step { zxid, action }).is_ok()),
        }
    }
}
