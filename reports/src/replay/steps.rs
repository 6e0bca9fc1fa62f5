//! Puts what servers did on their lanes, and finds the words and the weight of each step.

use std::collections::BTreeMap;
use std::time::Duration;

use zoosim_check::ServerId;
use zoosim_search::Trial;
use zoosim_wire::Zxid;
use zoosim_world::{Beat, Happening, Party, Phase, Seat, WriteStep};

use super::abridge::{Rank, abridge};
use super::faults::strikes;
use crate::Timeline;
use crate::timeline::{Band, Event, Kind, Role};

/// A server as its steps so far have shown it.
#[derive(Default)]
struct Known {
    current: u32,
    logged: Zxid,
    has_been_down: bool,
    /// It has recovered, and has neither joined a leader nor gone down.
    is_free: bool,
    leader: Option<ServerId>,
    is_established: bool,
    /// How its sync began, unless by the usual DIFF.
    unusual_sync: Option<String>,
}

struct Teller {
    servers: BTreeMap<ServerId, Known>,
    observers: Vec<ServerId>,
    /// The words for the membership that was told last.
    membership: String,
}

/// Cites the steps that made the `named` transactions, and the one that broke the guarantee.
pub(super) fn tell(timeline: &mut Timeline, trial: &Trial, named: &[Zxid]) {
    let beats = &trial.outcome.story;
    timeline.faults = strikes(timeline, trial);
    let observers = trial.plan.ensemble.ids(Seat::Observer).collect();
    let mut teller = Teller { servers: BTreeMap::new(), observers, membership: String::new() };
    let culprit = timeline.culprit();
    let mut cited = lives_of(named, beats);
    let broke = timeline.violation().map(|violation| violation.time);
    cited.extend(beats.iter().rposition(|beat| match (culprit, &beat.what) {
        (Some(_), _) => culprit == beat.server.map(|id| (Party::Server(id), beat.at)),
        (None, what) => matches!(what, Happening::Note { .. }) && broke == Some(beat.at),
    }));

    let read_back = Happening::Phase { phase: Phase::ReadBack };
    let ended_well = broke.is_none() && beats.iter().any(|beat| beat.what == read_back);
    let (mut ranks, mut last_fault) = (Vec::new(), None);
    for (index, (beat, is_routine)) in beats.iter().zip(routine(beats)).enumerate() {
        let (lane, (rank, kind, text)) = match (beat.server, &beat.what) {
            (_, Happening::FaultBegan { .. }) => {
                last_fault = Some(beat.at);
                continue;
            }
            (_, Happening::FaultEnded { .. }) => continue,
            (_, Happening::Phase { .. }) if beat.at.is_zero() => continue,
            (_, Happening::Note { client, text }) => {
                (Some(Party::Client(*client)), (Rank::Note, Kind::Note, text.clone()))
            }
            (None, what) => (None, (Rank::Key, Kind::Note, what.to_string())),
            (Some(id), what) => {
                let words = teller.words(id, what, beat.at, is_routine);
                teller.learn(id, what);
                let (lane, from) = (Party::Server(id), beat.at);
                let band = teller.band(id, what);
                timeline.bands.extend(band.map(|(role, label)| Band { lane, from, role, label }));
                (Some(lane), words)
            }
        };
        let mut event = Event::new(lane, beat.at, kind, text);
        if let Some(Known { current, logged, .. }) = beat.server.map(|id| &teller.servers[&id]) {
            event.details = vec![("epoch", current.to_string()), ("log", format!("to {logged}"))];
        }
        (event.cited, event.follows_fault) = (cited.contains(&index), last_fault == Some(beat.at));
        let is_dull = (rank == Rank::Note && beat.at.is_zero())
            || (rank != Rank::Key && ended_well && beat.at > trial.plan.duration);
        ranks.push((timeline.events.len(), if is_dull { Rank::Untold } else { rank }));
        timeline.events.push(event);
    }
    abridge(timeline, ranks);
}

/// The beats in which each of these transactions was proposed, and was committed.
fn lives_of(zxids: &[Zxid], beats: &[Beat]) -> Vec<usize> {
    let first = |fits: &dyn Fn(&WriteStep) -> bool| {
        beats.iter().position(|beat| matches!(&beat.what, Happening::Write(step) if fits(step)))
    };
    let life = |&named: &Zxid| {
        let proposed =
            first(&|it| matches!(it, WriteStep::Proposed { zxid, .. } if *zxid == named));
        let committed = first(&|it| match *it {
            WriteStep::Committed { last, .. } => last >= named && last.epoch() == named.epoch(),
            WriteStep::Applied { zxid } => zxid == named,
            _ => false,
        });
        [proposed, committed]
    };
    zxids.iter().flat_map(life).flatten().collect()
}

/// For each beat, whether it is not worth telling: it is a step on a way that ended in serving
/// clients, or a snapshot that a newer one replaced before any restart.
fn routine(beats: &[Beat]) -> Vec<bool> {
    let mut ahead = BTreeMap::<_, (bool, bool)>::new();
    let mut routine = vec![false; beats.len()];
    for (beat, is_routine) in beats.iter().zip(&mut routine).rev() {
        let (will_serve, will_snapshot) = ahead.entry(beat.server).or_default();
        *is_routine = *will_serve;
        match beat.what {
            Happening::Serving { read_only: false } => *will_serve = true,
            Happening::Elected { .. } | Happening::SteppedDown { .. } => *will_serve = false,
            Happening::Down { .. } => (*will_serve, *will_snapshot) = (false, false),
            Happening::SnapshotStored { .. } => {
                *is_routine = std::mem::replace(will_snapshot, true)
            }
            _ => {}
        }
    }
    routine
}

impl Teller {
    /// Comes before `learn` has seen the step.
    fn words(
        &mut self,
        id: ServerId,
        what: &Happening,
        at: Duration,
        is_routine: bool,
    ) -> (Rank, Kind, String) {
        use Happening::*;
        self.servers.entry(id).or_default();
        let known = &self.servers[&id];
        let Known { current, logged, .. } = known;
        let leader = known.leader.filter(|&leader| leader != id);
        let step = |rank, text| (rank, Kind::Step, text);
        let unless_routine = if is_routine { Rank::Untold } else { Rank::Detail };
        match (what, leader) {
            (Started, _) if !known.has_been_down && !at.is_zero() => {
                step(Rank::Detail, "starts late".into())
            }
            (Recovered { current, logged: kept, standing, .. }, _) if known.has_been_down => {
                let how = if standing == "intact" { String::new() } else { format!(" {standing}") };
                let back = format!("is back{how}, with epoch {current} and a log to {kept}");
                if kept < logged {
                    (Rank::Key, Kind::Loss, format!("{back}; the rest, to {logged}, is lost"))
                } else {
                    step(Rank::Detail, back)
                }
            }
            (Down { logged, durable }, _) => match durable {
                Some(durable) if durable >= logged => step(Rank::Untold, what.to_string()),
                Some(_) => (Rank::Detail, Kind::Loss, what.to_string()),
                None => (Rank::Key, Kind::Loss, "is down, and its files cannot be read".into()),
            },
            (DiskFailed { .. }, _) => step(Rank::DiskError, what.to_string()),
            (DiskHarmed { .. }, _) => (Rank::Detail, Kind::Loss, format!("on disk, {what}")),
            (Elected { leader }, _) if *leader == id => {
                let longer =
                    self.servers.iter().filter(|(_, it)| it.is_free && it.logged > *logged);
                let won = format!("wins the vote, with epoch {current} and a log to {logged}");
                match longer.max_by_key(|(_, rival)| rival.logged) {
                    Some((rival, Known { current, logged, .. })) => step(
                        Rank::Detail,
                        format!("{won}; server {rival} has epoch {current} and a log to {logged}"),
                    ),
                    None => step(unless_routine, won),
                }
            }
            (Established { .. }, _) => step(Rank::Key, what.to_string()),
            (Serving { read_only: false }, Some(leader)) => {
                let by = known.unusual_sync.as_ref().map(|by| format!(", after a {by}"));
                step(Rank::Detail, format!("follows server {leader}{}", by.unwrap_or_default()))
            }
            (SteppedDown { why }, Some(leader)) => {
                step(Rank::Detail, format!("leaves server {leader}: {why}"))
            }
            (SteppedDown { why }, None) if known.is_established => {
                step(Rank::Key, format!("stops leading: {why}"))
            }
            (EpochsStored { current: new, .. }, _) if new != current => step(
                unless_routine,
                format!("makes {new} its current epoch, with a log to {logged}"),
            ),
            (EpochsStored { accepted, .. }, _) if accepted != current => {
                step(unless_routine, format!("accepts epoch {accepted}"))
            }
            (SyncStarted { by }, Some(leader)) => {
                step(unless_routine, format!("starts to sync with server {leader} by {by}"))
            }
            (Joined { .. } | SnapshotStored { .. }, _) => step(unless_routine, what.to_string()),
            (Truncated { to }, _) if to < logged => {
                (Rank::Key, Kind::Loss, format!("{what}, dropping the rest, to {logged}"))
            }
            (Membership { .. }, _) if self.membership != what.to_string() => {
                self.membership = what.to_string();
                step(Rank::Key, what.to_string())
            }
            (Serving { read_only: true } | SessionExpiring { .. } | Truncated { .. }, _)
            | (SteppedDown { .. }, None) => step(Rank::Detail, what.to_string()),
            (Write(_), _) => (Rank::Untold, Kind::Transaction, what.to_string()),
            _ => step(Rank::Untold, what.to_string()),
        }
    }

    fn learn(&mut self, id: ServerId, what: &Happening) {
        use Happening::*;
        let known = self.servers.entry(id).or_default();
        match *what {
            Recovered { current, logged, .. } => {
                (known.current, known.logged, known.is_free) = (current, logged, true);
            }
            Down { .. } | SteppedDown { .. } | Looking => {
                known.is_free = !matches!(what, Down { .. });
                known.has_been_down |= !known.is_free;
                (known.leader, known.is_established) = (None, false);
            }
            Elected { leader } => (known.leader, known.unusual_sync) = (Some(leader), None),
            Established { .. } => known.is_established = true,
            Serving { read_only: false } => known.is_free = false,
            EpochsStored { current, .. } => known.current = current,
            SyncStarted { ref by } if by != "DIFF" => known.unusual_sync = Some(by.clone()),
            Truncated { to: last } | Write(WriteStep::Logging { last }) => known.logged = last,
            Joined { last, .. } => known.logged = known.logged.max(last),
            Membership { ref observers, .. } => self.observers.clone_from(observers),
            _ => {}
        }
    }

    /// Comes after `learn` has seen the step.
    fn band(&self, id: ServerId, what: &Happening) -> Option<(Role, String)> {
        use Happening::*;
        let Known { current, leader, .. } = self.servers[&id];
        Some(match *what {
            Started => (Role::Recovering, "recovering".into()),
            Down { .. } => (Role::Down, "down".into()),
            Recovered { .. } | SteppedDown { .. } => (Role::Looking, "looking".into()),
            Serving { read_only: true } => (Role::Looking, "looking, read-only".into()),
            Elected { leader } if leader == id => (Role::Syncing, "elected".into()),
            Elected { leader } => (Role::Syncing, format!("syncs with {leader}")),
            Established { epoch, .. } => (Role::Leading, format!("leads epoch {epoch}")),
            Serving { read_only: false } => {
                let verb = if self.observers.contains(&id) { "observes" } else { "follows" };
                let leader = leader.filter(|&leader| leader != id)?;
                (Role::Following, format!("{verb} {leader} in epoch {current}"))
            }
            _ => return None,
        })
    }
}
