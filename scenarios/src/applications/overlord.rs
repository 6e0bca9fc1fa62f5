//! `overlord`: the worked example, with admins who do things at random.

use std::collections::{BTreeMap, BTreeSet};

use zoosim_app::{Actor, ActorId, Application, Lifecycle, Outcome};
use zoosim_client::{Client, ErrorCode};

use super::overlord_rules as rules;
use super::routine::{Finding, before, dawdle, one_in, rounds, settle_backlog, shaken};
use crate::overlord::{Admin, Control, Kind, Unit, View, run_agent, run_resource, survey, watch};

#[derive(Debug, Default)]
pub struct Ledger {
    /// The tasks so far are 1 up to this.
    tasks: u64,
    /// The tasks whose orders are known to be queued.
    ordered: BTreeSet<String>,
    performed: BTreeSet<String>,
    views: BTreeMap<ActorId, View>,
    ended: BTreeSet<i64>,
    repeated: Finding,
}

impl Ledger {
    pub fn performing(&mut self, task: &str) {
        let again = !self.performed.insert(task.into());
        self.repeated.report(again.then(|| format!("{task} is performed again")));
    }

    pub fn ordered(&mut self, task: &str) {
        self.ordered.insert(task.into());
    }

    pub fn saw(&mut self, admin: ActorId, view: &View) {
        self.views.insert(admin, view.clone());
    }

    fn observe(&mut self, actor: ActorId, event: Lifecycle) {
        match event {
            Lifecycle::Crashed => _ = self.views.remove(&actor),
            Lifecycle::SessionEnded(session) => _ = self.ended.insert(session),
            _ => {}
        }
    }

    fn crashes_are_noticed(&self) -> Result<(), String> {
        for (admin, view) in &self.views {
            for (unit, entry) in view {
                if entry.status.is_some_and(|status| self.ended.contains(&status.session)) {
                    return Err(format!("{admin} believes that a dead process runs {unit}"));
                }
            }
        }
        Ok(())
    }
}

pub fn overlord() -> Application<Ledger> {
    Application::<Ledger>::new("overlord")
        .actors("resource", 1..=3, resource)
        .actors("agent", 1..=3, async |zk, actor| {
            loop {
                shaken(&zk, run_agent(&zk, &actor.id().to_string())).await?;
            }
        })
        .actors("admin", 1..=3, admin)
        .must_finish("admin")
        .actors("monitor", 1..=2, async |zk, actor| {
            let seen = |view: &View| actor.update(|ledger| ledger.saw(actor.id(), view));
            Err(watch(&zk, seen).await.into())
        })
        .actors("doomed", 1, doomed)
        .must_finish("doomed")
        .observe(Ledger::observe)
        .always("no task is performed twice", |ledger| ledger.repeated.verdict())
        .progress("tasks performed", |ledger| ledger.performed.len() as u64)
        .eventually("a crash is noticed", Ledger::crashes_are_noticed)
        .audit("all work ends and the admins' views converge", at_rest)
        .review("only legal transitions occur", |_, history| rules::legal_transitions(history))
        .review("no one cuts in line", |_, history| rules::served_in_order(history))
        .review("no command is lost or finished twice", |ledger, history| {
            rules::finished_once(history, &ledger.ordered, &ledger.performed)
        })
}

async fn resource(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let work = async |task: &str| {
        actor.note(format_args!("performs {task}"));
        actor.update(|ledger| ledger.performing(task));
        dawdle(&zk).await;
        if one_in(&zk, 6) { Err("a hero got in".into()) } else { Ok(()) }
    };
    loop {
        shaken(&zk, run_resource(&zk, &actor.id().to_string(), work)).await?;
    }
}

/// A resource that dies for good in the end, without a word.
async fn doomed(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let (admin, unit) = (Admin::open(&zk).await?, Unit::resource("doomed"));
    admin.add(&unit, "will not last").await?;
    admin.control(&unit, Control::Start).await?;
    let serve = run_resource(&zk, &unit.name, async |_| Ok(()));
    Ok(before(actor.winding_down(), serve).await.unwrap_or(Ok(()))?)
}

async fn admin(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let admin = Admin::open(&zk).await?;
    let cast = |kind, role| {
        (0..actor.count(role)).map(move |index| Unit { kind, name: format!("{role}-{index}") })
    };
    let resources: Vec<_> = cast(Kind::Resource, "resource").collect();
    let agents: Vec<_> = cast(Kind::Agent, "agent").collect();
    let pick = |units: &[Unit]| units[zk.random_below(units.len() as u64) as usize].clone();
    let start = async |unit: &Unit| {
        admin.add(unit, "new").await?;
        admin.control(unit, Control::Start).await
    };
    let act = async || {
        let (agent, resource) = (pick(&agents), pick(&resources));
        let either = if one_in(&zk, 2) { &agent } else { &resource };
        match zk.random_below(12) {
            0 => admin.describe(either, &format!("mark {}", zk.random_below(100))).await,
            1 => admin.control(either, Control::Stop).await,
            2 => {
                admin.control(either, Control::Stop).await?;
                admin.sweep(&agent.name).await?;
                dawdle(&zk).await;
                admin.remove(either).await.map(drop)
            }
            3 => admin.sweep(&agent.name).await.map(drop),
            4..8 => start(&agent).await.and(start(&resource).await),
            _ => {
                let task = actor.update(|ledger| {
                    ledger.tasks += 1;
                    format!("task-{}", ledger.tasks)
                });
                admin.order(&agent.name, &resource.name, &task).await?;
                actor.note(format_args!("has ordered {agent} to do {task} on {resource}"));
                actor.update(|ledger| ledger.ordered(&task));
                Ok(())
            }
        }
    };
    // Another admin may have removed the unit.
    let forgiving = |result: zoosim_client::Result<()>| match result {
        Err(error) if error.code() == Some(ErrorCode::NoNode) => Ok(()),
        result => result,
    };
    rounds(&zk, &actor, async || Ok(forgiving(shaken(&zk, act()).await)?)).await?;
    for unit in agents.iter().chain(&resources) {
        forgiving(start(unit).await)?;
    }
    Ok(())
}

async fn at_rest(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let admin = Admin::open(&zk).await?;
    let done = || actor.read(|ledger| ledger.performed.len());
    settle_backlog(&zk, done, async || {
        let truth = survey(&zk).await?;
        for agent in truth.keys().filter(|unit| unit.kind == Kind::Agent) {
            admin.sweep(&agent.name).await?;
        }
        for (unit, entry) in &truth {
            let left = admin.commands(unit).await?;
            if !left.is_empty() || entry.is_missing() != (unit.name == "doomed") {
                return Ok(Some(format!("{unit} is {entry:?}, and has {left:?}")));
            }
        }
        let views: Vec<_> = actor.read(|ledger| ledger.views.values().cloned().collect());
        let agree = views.len() >= actor.count("monitor") && views.iter().all(|it| *it == truth);
        Ok((!agree).then(|| format!("admins see {views:?}, not {truth:?}")))
    })
    .await
}
