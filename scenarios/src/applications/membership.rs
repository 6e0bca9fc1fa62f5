//! `membership`: members come, go and crash, while others list and watch the group.

use std::collections::{BTreeMap, BTreeSet};

use zoosim_app::{Actor, ActorId, Application, Lifecycle, Outcome};
use zoosim_client::recipes::{Guard, Members, Membership};
use zoosim_client::{Client, Result, Zxid};

use super::record::no_herd;
use super::routine::{Finding, dawdle, harried, one_in, rounds, shaken};

pub const GROUP: &str = "/app/group";

/// The token of each member, by name.
pub type Roll = BTreeMap<String, Zxid>;

#[derive(Debug, Default)]
pub struct Ledger {
    /// By token: each member that has joined, has a live session and has not begun to leave.
    present: BTreeMap<Zxid, (String, i64)>,
    /// The session of each member that ever joined, by token.
    sessions: BTreeMap<Zxid, i64>,
    ended: BTreeSet<i64>,
    /// Each member that is known to have gone, with how many went before it.
    gone: BTreeMap<Zxid, usize>,
    views: BTreeMap<ActorId, Roll>,
    /// The members that have joined for the last time.
    staying: BTreeSet<ActorId>,
    started: BTreeSet<ActorId>,
    wrong: Finding,
}

/// The ledger when a listing began.
pub struct Before {
    present: Vec<Zxid>,
    gone: usize,
}

impl Ledger {
    pub fn before(&self) -> Before {
        Before { present: self.present.keys().copied().collect(), gone: self.gone.len() }
    }

    pub fn listed(&mut self, actor: ActorId, before: &Before, roll: &Roll) {
        // A newer member of the same name hides an older one.
        let mut stayed = before.present.iter().filter_map(|it| self.present.get_key_value(it));
        let missing = stayed.find(|(token, (name, _))| roll.get(name) < Some(token));
        self.wrong.report(missing.map(|(_, (name, _))| format!("{actor} does not see {name}")));
        let had_gone = |token| self.gone.get(token).is_some_and(|order| *order < before.gone);
        let ghost = roll.iter().find(|(_, token)| had_gone(token));
        self.wrong.report(ghost.map(|(name, _)| format!("{actor} sees {name}, which had gone")));
    }

    pub fn saw(&mut self, watcher: ActorId, roll: Roll) {
        self.views.insert(watcher, roll);
    }

    fn joined(&mut self, actor: ActorId, session: i64, token: Zxid) {
        self.sessions.insert(token, session);
        if !self.ended.contains(&session) {
            self.present.insert(token, (actor.to_string(), session));
        }
    }

    fn left(&mut self, token: Zxid) {
        let order = self.gone.len();
        self.present.remove(&token);
        self.gone.entry(token).or_insert(order);
    }

    fn observe(&mut self, actor: ActorId, event: Lifecycle) {
        match event {
            Lifecycle::Started => _ = self.started.insert(actor),
            Lifecycle::Crashed => {
                self.views.remove(&actor);
                self.staying.remove(&actor);
            }
            Lifecycle::SessionEnded(session) => {
                self.ended.insert(session);
                let own = self.sessions.extract_if(.., |_, owner| *owner == session);
                own.collect::<Vec<_>>().into_iter().for_each(|(token, _)| self.left(token));
            }
            _ => {}
        }
    }

    fn views_converge(&self) -> Result<(), String> {
        let truth: Roll = self.present.iter().map(|(at, (name, _))| (name.clone(), *at)).collect();
        for actor in &self.started {
            let view = self.views.get(actor);
            if actor.role == "member" && !self.staying.contains(actor) {
                return Err(format!("{actor} has not come to rest"));
            }
            if (actor.role == "watcher" || view.is_some()) && view != Some(&truth) {
                return Err(format!("{actor} sees {view:?}, not {truth:?}"));
            }
        }
        Ok(())
    }
}

pub fn roll(members: Members) -> Roll {
    members.into_iter().map(|(name, member)| (name, member.token)).collect()
}

pub fn membership() -> Application<Ledger> {
    Application::<Ledger>::new("membership")
        .actors("member", 2..=5, member)
        .actors("watcher", 1..=3, async |zk, actor| {
            let mut changes = Membership::new(&zk, GROUP).watch();
            loop {
                let members = changes.recv().await?;
                if members.iter().any(|(name, member)| member.data != address(name)) {
                    return Err(format!("a member has another's data: {members:?}").into());
                }
                actor.update(|ledger| ledger.saw(actor.id(), roll(members)));
            }
        })
        .observe(Ledger::observe)
        .always("a listing has all who stayed and none who had gone", |it| it.wrong.verdict())
        .progress("departures", |ledger| ledger.gone.len() as u64)
        .eventually("all watchers see exactly the live members", Ledger::views_converge)
        .review("no herd", |_, history| no_herd(history, GROUP, 0))
}

fn address(name: &str) -> String {
    format!("{name}.example:80")
}

async fn member(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let (group, name) = (Membership::new(&zk, GROUP), actor.id().to_string());
    let join = async || -> Result<Guard> {
        let place = group.join(&name, address(&name)).await?;
        actor.note(format_args!("has joined at {}", place.token()));
        actor.update(|ledger| ledger.joined(actor.id(), zk.session_id(), place.token()));
        Ok(place)
    };
    rounds(&zk, &actor, async || {
        let Some(place) = harried(&zk, join()).await? else { return Ok(()) };
        let (token, before) = (place.token(), actor.read(Ledger::before));
        let members = shaken(&zk, group.members()).await.map(roll);
        if let Ok(roll) = &members {
            actor.update(|ledger| ledger.listed(actor.id(), &before, roll));
            dawdle(&zk).await;
        }
        actor.note("leaves");
        actor.update(|ledger| ledger.present.remove(&token));
        members?;
        if one_in(&zk, 2) && harried(&zk, place.release()).await?.is_some() {
            actor.update(|ledger| ledger.left(token));
        }
        Ok(())
    })
    .await?;
    // Every other member stays, so that the views have something to agree on.
    let _place = if actor.id().index.is_multiple_of(2) { Some(join().await?) } else { None };
    actor.update(|ledger| ledger.staying.insert(actor.id()));
    Err(zoosim_client::Error::from(zk.ended().await).into())
}
