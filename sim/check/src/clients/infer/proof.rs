//! Contradictions that hold whatever became of the unknown outcomes. They need no search, so they
//! are found anywhere in a history of any size.

use std::cmp::Reverse;

use foldhash::HashSet;
use zoosim_wire::{Blob, Container, EventType, Request, Response, Stat, Zxid};

use super::case::Case;
use super::clues::{Clue, Clues, Fact, Hint};
use super::sketch::Sketch;
use super::suspects::{Suspect, Suspects, steps_of, value};
use crate::Property::*;
use crate::clients::order::{self, Action, Step};
use crate::clients::replay::{parts, subject};
use crate::clients::traffic::Traffic;
use crate::model::{PathId, Paths};
use crate::{Entry, Violation};

pub fn check(case: &Case, paths: &Paths) -> Result<(), Violation> {
    let Case { traffic, answered, suspects, clues, .. } = case;
    let prover = Prover { traffic, answered, suspects, clues, paths };
    for (&zxid, hints) in &clues.hints {
        hints.iter().try_for_each(|hint| prover.check_hint(zxid, hint))?;
    }
    for (path, timeline) in clues.timelines() {
        prover.check_timeline(path, timeline)?;
        prover.check_versions(path, timeline)?;
        prover.check_presence(path, timeline)?;
        prover.check_listings(path)?;
    }
    (0..answered.len()).try_for_each(|index| prover.check_value(index))
}

/// The unanswered writes of a session keep their order, as far as reads give their zxids away.
pub fn check_session_order(case: &Case) -> Result<(), Violation> {
    let step = |(suspect, zxid): (&Suspect, &Option<Zxid>)| {
        Some(Step { zxid: (*zxid)?, action: suspect.action()? })
    };
    let seen = case.suspects.all.iter().zip(&case.seen_at).filter_map(step);
    order::check_owners(case.traffic, &order::merge(&[], seen.collect()))
}

struct Prover<'a> {
    traffic: &'a Traffic<'a>,
    answered: &'a [Step<'a>],
    suspects: &'a Suspects,
    clues: &'a Clues<'a>,
    paths: &'a Paths,
}

impl Prover<'_> {
    /// A node exists from its `czxid` up to each `Stat` that gives that.
    fn check_presence(&self, path: PathId, timeline: &[Clue]) -> Result<(), Violation> {
        let mut absent = None::<&Clue>;
        for clue in timeline {
            match (clue.fact, absent) {
                (Fact::Exists(false), _) => absent = Some(clue),
                (Fact::Stat(stat), Some(absent)) if stat.czxid <= absent.place.0 => {
                    return Err(self.missed(path, absent, (stat.czxid, clue)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// So it is in each listing of its parent between the two.
    fn check_listings(&self, parent: PathId) -> Result<(), Violation> {
        if self.clues.listings(parent).is_empty() {
            return Ok(());
        }
        let mut lives = Vec::<(Zxid, PathId, &Clue)>::new();
        for child in self.paths.children(parent) {
            for clue in self.clues.about(child) {
                let Fact::Stat(stat) = clue.fact else { continue };
                lives.pop_if(|life| (life.0, life.1) == (stat.czxid, child));
                lives.push((stat.czxid, child, clue));
            }
        }
        lives.sort_unstable_by_key(|&(born, child, _)| Reverse((born, child)));
        let (mut alive, mut names) = (Vec::new(), HashSet::default());
        for &(place, record, listing) in self.clues.listings(parent) {
            alive.extend(std::iter::from_fn(|| lives.pop_if(|life| life.0 <= place.0)));
            alive.retain(|(.., seen)| place <= seen.place);
            names.clear();
            names.extend(listing.iter().flatten());
            let left_out =
                alive.iter().find(|(_, child, _)| !names.contains(self.paths.name(*child)));
            if let Some(&(born, child, seen)) = left_out {
                let clue = &Clue { place, record, fact: Fact::Exists(false) };
                return Err(self.missed(child, clue, (born, seen)));
            }
        }
        Ok(())
    }

    fn missed(&self, path: PathId, absent: &Clue, (born, seen): (Zxid, &Clue)) -> Violation {
        let message = format!(
            "{} was not there at {}, though it was created at {born} and still there at {}.",
            Blob::from(self.paths.text(path)),
            absent.place.0,
            seen.place.0
        );
        let property = if absent.place.1 { C4 } else { C1 };
        self.traffic.violation(property, message, [absent.record, seen.record])
    }

    /// A read that names an answered write as its node's last change returns what that wrote.
    fn check_value(&self, index: usize) -> Result<(), Violation> {
        let (ops, earlier) = (&self.traffic.ops, &self.answered[..index]);
        let Action::Read { op } = self.answered[index].action else { return Ok(()) };
        let (Request::GetData { path, .. }, Some(Response::Data { data, stat })) =
            (ops[op].request, ops[op].response())
        else {
            return Ok(());
        };
        let Some(&Step { zxid, action: Action::Write { op: write, refused } }) =
            earlier.get(earlier.partition_point(|step| step.zxid < stat.mzxid))
        else {
            return Ok(());
        };
        let (write, is_system) = (&ops[write], path.bytes().starts_with(b"/zookeeper"));
        let Some((_, reply)) = write.reply.filter(|_| zxid == stat.mzxid && !is_system) else {
            return Ok(());
        };
        let mut on_path =
            parts(write.request, &reply.result).filter(|&it| subject(it) == Some(path));
        let wrote_it = on_path.any(|(request, _)| value(request) == Some(data));
        // The empty path is another name for the root.
        if wrote_it && refused.is_none() || path.bytes().len() <= 1 {
            return Ok(());
        }
        let message = format!(
            "{} returned a value that it says was written at {zxid}, and was not.",
            ops[op].request
        );
        Err(self.traffic.violation(C4, message, write.records().chain(ops[op].records())))
    }

    /// In one life of a node each known write raises the version, and nothing does that leaves
    /// `mzxid` as it was.
    fn check_versions(&self, path: PathId, timeline: &[Clue]) -> Result<(), Violation> {
        let (mut last, mut sets) = (None::<(&Stat, &Clue)>, 0);
        for clue in timeline {
            match clue.fact {
                Fact::Set => sets += 1,
                Fact::Created | Fact::Deleted => last = None,
                Fact::Stat(stat) => {
                    let before =
                        last.replace((stat, clue)).filter(|(old, _)| old.czxid == stat.czxid);
                    let sets = std::mem::take(&mut sets);
                    let Some((old, since)) = before else { continue };
                    let grown = stat.version.wrapping_sub(old.version);
                    let is_untouched = stat.mzxid < since.place.0;
                    if grown < sets || is_untouched && grown != 0 {
                        let message = format!(
                            "{} has version {} at {}, though it had {} at {} and {sets} known writes \
                             came between.",
                            Blob::from(self.paths.text(path)),
                            stat.version,
                            clue.place.0,
                            old.version,
                            since.place.0,
                        );
                        let property = if clue.place.1 { C4 } else { C1 };
                        return Err(self.traffic.violation(
                            property,
                            message,
                            [since.record, clue.record],
                        ));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A change that no reply accounts for needs a suspect.
    fn check_hint(&self, zxid: Zxid, hint: &Hint) -> Result<(), Violation> {
        let writes = |step: &Request| value(step) == hint.data;
        let could = |id: usize| match self.suspects.all[id].write() {
            _ if self.suspects.all[id].before <= zxid => false,
            Some(op) => {
                hint.data.is_none() || steps_of(self.traffic.ops[op].request).iter().any(writes)
            }
            None => matches!(hint.kind, EventType::NodeDeleted | EventType::NodeChildrenChanged),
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
