//! Which choice to try first for a free zxid.

use std::cmp::Reverse;

use zoosim_wire::{Container, Request, Zxid};

use super::{Backtrack, Effort};
use crate::clients::infer::case::Choice;
use crate::clients::infer::clues::{Hint, Place};
use crate::clients::infer::sketch::Outlook;
use crate::clients::infer::suspects::{NEVER, Reach};
use crate::model::{Effect, PathId};

/// How many suspects of one list the quick search looks at, the latest first.
const RECENT: usize = 256;
/// How many of a path's suspects it compares with a choice.
const LIKE: usize = 8;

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

impl Backtrack<'_, '_, '_> {
    /// The choices for a free zxid, the best first. The quick search looks only at those that reach
    /// a hinted or `concerned` path, or else at those that a node may need.
    pub(super) fn options(&mut self, zxid: Zxid, concerned: &[PathId]) -> Vec<Choice> {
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
            self.work += choices.len() / 8;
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
        let unreported = |it: &Effect| {
            self.clues.silence.is_unreported((it.path, it.kind), hints, zxid, &model.paths)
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
            let enables =
                || before != Outlook::CLEAR && self.awaits_version(path, zxid, before.until.0);
            if after > before || after == before && enables() {
                let by = before.until.min((self.last_chance(choice, path, before.until.0), false));
                needed = Some(needed.map_or(by, |other| other.min(by)));
            }
        }
        Some(needed.map_or(Rank::Useless, |by| if harms { Rank::Mixed } else { Rank::Needed(by) }))
    }

    /// Whether a delete between these zxids asks for a higher version of the node. Writes that
    /// nobody saw may have led up to it.
    fn awaits_version(&self, path: PathId, from: Zxid, until: Zxid) -> bool {
        let (suspects, model) = (self.suspects, &self.replay.model);
        let Some(node) = model.node(path) else { return false };
        let near =
            suspects.near(path, &model.paths).flat_map(|list| suspects.by(list, until).take(LIKE));
        near.map(|id| &suspects.all[id]).any(|suspect| {
            let Some(op) = suspect.write() else { return false };
            suspect.before > from
                && matches!(self.replay.traffic.ops[op].request, Request::Delete { path: text, version }
                    if *version > node.version && model.paths.find(text.bytes()) == Some(path))
        })
    }

    /// Until when a need of `path` can be met, by this choice or by a later request of its kind.
    fn last_chance(&self, choice: Choice, path: PathId, until: Zxid) -> Zxid {
        let Choice::Suspect(id) = choice else { return NEVER };
        let (suspects, ops) = (self.suspects, &self.replay.traffic.ops);
        let kind = |id: usize| suspects.all[id].write().map(|op| ops[op].request.opcode());
        let near = suspects
            .near(path, &self.replay.model.paths)
            .flat_map(|list| suspects.by(list, until).take(LIKE));
        let alike = near.filter(|&other| {
            other > id && self.seen_at[other].is_none() && kind(other) == kind(id)
        });
        alike.chain([id]).map(|id| suspects.all[id].before).max().unwrap_or(NEVER)
    }
}
