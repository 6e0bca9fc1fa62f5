//! Plays the script on the tree with suspects in its gaps, and adds up the conflicts.

use zoosim_wire::Zxid;

use super::script::{Cue, Deed, Gap, Script};
use super::tree::Tree;
use crate::clients::infer::case::Choice;
use crate::clients::infer::clues::Hint;
use crate::clients::infer::suspects::Reach;
use crate::model::PathId;

/// A cue that does not agree with the tree's node at this path.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub cue: usize,
    pub path: PathId,
}

/// How things stood as a gap was reached.
#[derive(Clone, Copy, Default)]
struct Mark {
    tree: usize,
    conflicts: usize,
    cost: u64,
}

pub struct Trial<'a, 'h> {
    pub script: &'a Script<'a, 'h>,
    pub tree: Tree<'a, 'h>,
    /// The suspects in each gap, in order. Whoever changes one must `rewind` to it.
    pub fillings: Vec<Vec<usize>>,
    /// By suspect, what it came to when it was last played, if anything.
    pub outcomes: Vec<Option<(Zxid, Choice)>>,
    /// By cue, what a conflict there costs.
    pub weights: Vec<u64>,
    pub conflicts: Vec<Conflict>,
    pub cost: u64,
    /// The next cue.
    pub at: usize,
    /// About how many cues have been played in all.
    pub work: usize,
    marks: Vec<Mark>,
}

/// Playing a suspect takes as long as so many cues.
pub const SUSPECT_WORK: usize = 4;
/// A count in a damaged history may be off by any amount.
const FURTHEST: u64 = 1 << 16;

impl<'a, 'h> Trial<'a, 'h> {
    pub fn new(script: &'a Script<'a, 'h>, tree: Tree<'a, 'h>) -> Self {
        Trial {
            script,
            tree,
            fillings: vec![Vec::new(); script.gaps.len()],
            outcomes: vec![None; script.deeds.len()],
            weights: vec![1; script.cues.len()],
            conflicts: Vec::new(),
            cost: 0,
            at: 0,
            work: 0,
            marks: vec![Mark::default(); script.gaps.len()],
        }
    }

    pub fn rewind(&mut self, gap: usize) {
        let (cue, Mark { tree, conflicts, cost }) = (self.script.gaps[gap].cue, self.marks[gap]);
        if cue < self.at {
            self.tree.undo(tree);
            self.conflicts.truncate(conflicts);
            (self.at, self.cost) = (cue, cost);
        }
    }

    /// Goes on to the cue `end`, unless the cost passes `limit` first. Returns whether it did not.
    pub fn play(&mut self, end: usize, limit: u64) -> bool {
        let script = self.script;
        while self.at < end && self.cost <= limit {
            let ((zxid, _), ref cue) = script.cues[self.at];
            match *cue {
                Cue::Clue(path, fact) => {
                    let distance = self.tree.see(path, fact, zxid);
                    self.charge(path, distance);
                }
                Cue::Born(path, kind) => {
                    let distance = self.tree.see_born(path, kind, zxid);
                    self.charge(path, distance);
                }
                Cue::Listing(parent, ref children, family) => {
                    let wrong = self.tree.see_listing(parent, children, family);
                    if !wrong.is_empty() {
                        self.work += self.tree.paths.children(parent).count();
                    }
                    wrong.into_iter().for_each(|child| self.charge(child, 1));
                }
                Cue::Close(session, ref hints) => {
                    self.tree.effects.clear();
                    self.tree.end_session(session, zxid);
                    self.hold_to_silence(hints, zxid);
                    self.hold_to(hints);
                }
                Cue::Gap(gap) => self.fill(gap),
            }
            (self.at, self.work) = (self.at + 1, self.work + 1);
        }
        self.cost <= limit
    }

    fn fill(&mut self, gap: usize) {
        let (tree, conflicts) = (self.tree.mark(), self.conflicts.len());
        self.marks[gap] = Mark { tree, conflicts, cost: self.cost };
        let (Gap { zxids, hints, .. }, mut taken) = (&self.script.gaps[gap], Zxid::ZERO);
        self.tree.effects.clear();
        for index in 0..self.fillings[gap].len() {
            let id = self.fillings[gap][index];
            let suspect = &self.script.suspects.all[id];
            let zxid = Zxid(taken.max(suspect.after).0.saturating_add(1)).max(*zxids.start());
            let has_room = zxids.contains(&zxid) && zxid < suspect.before;
            let choice = has_room.then(|| self.perform(id, zxid, hints)).flatten();
            self.outcomes[id] = choice.map(|choice| (zxid, choice));
            taken = choice.map_or(taken, |_| zxid);
        }
        self.hold_to(hints);
    }

    /// `None` if the suspect would change nothing. Then the tree is as it was.
    fn perform(&mut self, id: usize, zxid: Zxid, hints: &[Hint]) -> Option<Choice> {
        let mark = self.tree.mark();
        self.tree.effects.clear();
        self.work += SUSPECT_WORK;
        let is_done = match self.script.deeds[id].as_ref()? {
            Deed::Write(session, edits) => {
                !self.tree.has_ended(*session)
                    && edits.iter().all(|&edit| self.tree.edit(edit, zxid).is_some())
            }
            Deed::End(session) => {
                self.tree.end_session(*session, zxid);
                self.hold_to_silence(hints, zxid);
                !self.tree.effects.is_empty()
            }
            Deed::Reap(reach) => {
                let path = self.prey(*reach, self.script.suspects.all[id].after, hints)?;
                self.tree.remove(path, zxid);
                self.hold_to_silence(hints, zxid);
                return Some(Choice::Reap(path));
            }
        };
        if !is_done {
            self.tree.undo(mark);
            self.tree.effects.clear();
        }
        is_done.then_some(Choice::Suspect(id))
    }

    /// The node for the reaper. Of sequential ones it is the hinted one, or the first since `after`.
    fn prey(&mut self, reach: Reach, after: Zxid, hints: &[Hint]) -> Option<PathId> {
        let tree = &self.tree;
        match reach {
            Reach::Node(path) => tree.reapable(path).map(|_| path),
            Reach::ChildOf(parent) => {
                let ranked = tree.paths.children(parent).filter_map(|path| {
                    self.work += 1;
                    let born = tree.reapable(path).filter(|&born| born > after)?;
                    Some((hints.iter().all(|hint| hint.path != path), born, path))
                });
                ranked.min().map(|(.., path)| path)
            }
        }
    }

    /// The latest transaction must have done all that the hints say.
    fn hold_to(&mut self, hints: &[Hint]) {
        for hint in hints {
            let is_done = (self.tree.effects.iter()).any(|&(path, kind, data)| {
                (path, kind) == (hint.path, hint.kind) && hint.fits_data(data)
            });
            self.charge(hint.path, (!is_done).into());
        }
    }

    /// Nor may it have done more where a watch was silent.
    fn hold_to_silence(&mut self, hints: &[Hint], zxid: Zxid) {
        for index in 0..self.tree.effects.len() {
            let (path, kind, _) = self.tree.effects[index];
            let silence = &self.script.clues.silence;
            let is_unreported = silence.is_unreported((path, kind), hints, zxid, self.tree.paths);
            self.charge(path, is_unreported.into());
            self.work += SUSPECT_WORK;
        }
    }

    fn charge(&mut self, path: PathId, distance: u64) {
        if distance > 0 {
            self.cost += distance.min(FURTHEST) * self.weights[self.at];
            self.conflicts.push(Conflict { cue: self.at, path });
        }
    }
}
