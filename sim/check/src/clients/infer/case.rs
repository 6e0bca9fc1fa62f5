//! What every search starts from, and the judge of its guesses. The searches may err as they like:
//! a history holds only if the judge takes a guess.

use foldhash::HashMap;
use zoosim_wire::{Blob, Container, Zxid};

use super::clues::Clues;
use super::suspects::{self, Suspects, steps_of, value};
use crate::clients::order::{self, Action, Step};
use crate::clients::traffic::Traffic;
use crate::clients::{Complaint, replay_all};
use crate::model::{Model, PathId, Paths};

pub struct Case<'a, 'h> {
    pub traffic: &'a Traffic<'h>,
    /// The requests that got a reply, in order.
    pub answered: &'a [Step<'h>],
    pub suspects: Suspects,
    pub clues: Clues<'h>,
    /// By suspect, its zxid, if a read has returned a value that no other suspect writes.
    pub seen_at: Vec<Option<Zxid>>,
}

/// What happened at a zxid that no reply accounts for.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// Nothing that matters, from here to the next hint or reply.
    Nothing,
    Suspect(usize),
    Reap(PathId),
}

/// Choices by zxid, in order.
pub type Guess = Vec<(Zxid, Choice)>;

impl<'a, 'h> Case<'a, 'h> {
    /// `None` if nothing can have happened unseen.
    pub fn open(
        traffic: &'a Traffic<'h>,
        answered: &'a [Step<'h>],
        paths: &mut Paths,
    ) -> Option<Self> {
        let guarded = suspects::guarded(traffic, paths);
        let suspects = Suspects::list(traffic, answered, &guarded, paths);
        if suspects.all.is_empty() && !traffic.history.settings.reconfig_enabled {
            return None;
        }
        let clues = Clues::gather(traffic, answered, guarded, paths);
        let seen_at = seen_at(traffic, &suspects, &clues);
        Some(Case { traffic, answered, suspects, clues, seen_at })
    }

    /// Replays the answered requests together with the guess, as if servers had listed it.
    pub fn judge(&self, guess: &[(Zxid, Choice)], paths: &Paths) -> Result<(), Box<Complaint>> {
        let text = |&(_, choice): &(Zxid, Choice)| match choice {
            Choice::Reap(path) => paths.text(path),
            _ => Vec::new(),
        };
        let texts: Vec<Vec<u8>> = guess.iter().map(text).collect();
        let mut is_possible = self.sieve();
        let guessed = guess.iter().zip(&texts).filter_map(|(&(zxid, choice), path)| {
            let action = match choice {
                Choice::Nothing => None,
                Choice::Suspect(id) => self.suspects.all[id].action(),
                Choice::Reap(_) => Some(Action::Reap { path }),
            };
            action.filter(|_| is_possible(zxid, choice)).map(|action| Step { zxid, action })
        });
        let steps = order::merge(self.answered, guessed.collect());
        replay_all(self.traffic, &steps)
    }

    /// Tests the choices of a guess in turn for what the replay takes on trust: that each has a
    /// zxid to itself, and that a suspect happens once, within its bounds.
    fn sieve(&self) -> impl FnMut(Zxid, Choice) -> bool {
        let writes = self.answered.iter().filter(|step| !step.is_read());
        let mut taken = writes.map(|step| step.zxid).peekable();
        let (mut last, mut used) = (Zxid::ZERO, vec![false; self.suspects.all.len()]);
        move |zxid, choice| {
            while taken.next_if(|&other| other < zxid).is_some() {}
            let is_free = last < zxid && taken.peek() != Some(&zxid);
            last = last.max(zxid);
            let Choice::Suspect(id) = choice else { return is_free };
            let suspect = &self.suspects.all[id];
            is_free
                && (suspect.after < zxid && zxid < suspect.before)
                && !std::mem::replace(&mut used[id], true)
        }
    }

    /// Whether no other guess can do better, as no suspect reaches what the complaint rests on.
    pub fn is_certain(&self, complaint: &Complaint, model: &mut Model) -> bool {
        let Complaint { paths: involved, during, .. } = complaint;
        let is_beyond_doubt = |text: &Blob| {
            let path = model.paths.id(text.bytes());
            path != model.config
                && !self.suspects.cast_doubt(path, during.start, during.end, &model.paths)
        };
        !involved.is_empty() && involved.iter().all(is_beyond_doubt)
    }
}

fn seen_at(traffic: &Traffic, suspects: &Suspects, clues: &Clues) -> Vec<Option<Zxid>> {
    let mut sole_writers = HashMap::<&Blob, Option<usize>>::default();
    for (id, suspect) in suspects.all.iter().enumerate() {
        let steps = suspect.write().map_or(&[][..], |op| steps_of(traffic.ops[op].request));
        for data in steps.iter().filter_map(value) {
            sole_writers.entry(data).or_insert(Some(id)).take_if(|other| *other != id);
        }
    }
    let mut seen_at = vec![None; suspects.all.len()];
    for (&zxid, hints) in &clues.hints {
        for id in hints.iter().filter_map(|hint| *sole_writers.get(hint.data?)?) {
            seen_at[id].get_or_insert(zxid);
        }
    }
    seen_at
}
