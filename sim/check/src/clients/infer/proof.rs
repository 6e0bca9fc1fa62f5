//! Contradictions that hold whatever became of the unknown outcomes. They need no search, so they
//! are found anywhere in a history of any size.

use zoosim_wire::{Blob, EventType, Request, Zxid};

use super::clues::{Clue, Clues, Fact, Hint};
use super::sketch::Sketch;
use super::suspects::{Suspects, steps_of};
use crate::Property::*;
use crate::clients::order::Action;
use crate::clients::traffic::Traffic;
use crate::model::{PathId, Paths};
use crate::{Entry, Violation};

pub struct Prover<'a> {
    pub traffic: &'a Traffic<'a>,
    pub suspects: &'a Suspects,
    pub clues: &'a Clues<'a>,
    pub paths: &'a Paths,
}

impl Prover<'_> {
    pub fn check(&self) -> Result<(), Violation> {
        for (&zxid, hints) in &self.clues.hints {
            hints.iter().try_for_each(|hint| self.check_hint(zxid, hint))?;
        }
        self.clues.timelines().try_for_each(|(path, timeline)| self.check_timeline(path, timeline))
    }

    /// A change that no reply accounts for needs a suspect.
    fn check_hint(&self, zxid: Zxid, hint: &Hint) -> Result<(), Violation> {
        let writes = |step: &Request| match step {
            Request::SetData { data, .. } => Some(data) == hint.data,
            Request::Create(create) => Some(&create.data) == hint.data,
            _ => false,
        };
        let could = |id: usize| match self.suspects.all[id].action {
            _ if self.suspects.all[id].before <= zxid => false,
            Some(Action::Write { op, .. }) => {
                hint.data.is_none() || steps_of(self.traffic.ops[op].request).iter().any(writes)
            }
            _ => matches!(hint.kind, EventType::NodeDeleted | EventType::NodeChildrenChanged),
        };
        let mut lists = self.suspects.near(hint.path, self.paths);
        if lists.any(|list| self.suspects.by(list, zxid).any(could)) {
            return Ok(());
        }
        let is_event = matches!(self.traffic.history.records[hint.record].entry, Entry::Event(_));
        let message = format!(
            "A client saw a change to {} at {zxid} that no write can have made there.",
            Blob::from(self.paths.text(hint.path))
        );
        Err(self.traffic.violation(if is_event { C17 } else { C4 }, message, [hint.record]))
    }

    /// Between two sightings of a node, only known writes and suspects can change it.
    fn check_timeline(&self, path: PathId, timeline: &[Clue]) -> Result<(), Violation> {
        let (mut known, mut newest) = (None::<(Sketch, &Clue)>, None::<(Zxid, &Clue)>);
        let name = || Blob::from(self.paths.text(path));
        for clue in timeline {
            let (zxid, is_read) = clue.place;
            let mzxid = match clue.fact {
                Fact::Stat(stat) => Some(stat.mzxid),
                Fact::Created | Fact::Set => Some(zxid),
                _ => None,
            };
            if let (Some(mzxid), Some((had, earlier))) = (mzxid, newest)
                && mzxid < had
            {
                let message = format!("At {zxid}, {} has lost the change made at {had}.", name());
                return Err(self.traffic.violation(C9, message, [earlier.record, clue.record]));
            }
            newest = mzxid.map(|mzxid| (mzxid, clue)).or(newest);

            if let Some((_, since)) = known.take_if(|(sketch, _)| sketch.follow(clue) > 0)
                && !self.suspects.cast_doubt(path, Zxid(since.place.0.0 - 1), zxid, self.paths)
            {
                let message = format!(
                    "What {} was at {zxid} does not follow from what it was at {} and the writes \
                     between.",
                    name(),
                    since.place.0
                );
                let property = if is_read { C4 } else { C1 };
                return Err(self.traffic.violation(property, message, [since.record, clue.record]));
            }
            match clue.fact {
                Fact::Stat(stat) => known = Some((Sketch(Some(stat.into())), clue)),
                Fact::Exists(false) | Fact::Deleted => known = Some((Sketch(None), clue)),
                _ => {}
            }
        }
        Ok(())
    }
}
