//! Overlord against a real ensemble. Run it with no arguments for its commands.

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{FutureExt, try_join};
use zoosim_client::{Client, ErrorCode};
use zoosim_scenarios::overlord::{
    Admin, Command, Control, Entry, Unit, View, run_agent, run_resource, survey, watch,
};

const USAGE: &str = "\
Usage: overlord HOSTS COMMAND

  demo                        Runs two resources, two agents and an admin, and clears up
  add KIND NAME DESCRIPTION   Adds a unit, or describes it anew. KIND is resource or agent
  run KIND NAME               Is the unit's process, until the unit is stopped
  start|stop|remove KIND NAME
  order AGENT RESOURCE TASK   A task that begins with 'fail' ends in an error
  sweep AGENT                 Prints and deletes the agent's finished orders
  status                      Prints every unit
  watch                       Prints every change

Example:
  overlord 127.0.0.1:2181 demo";

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [hosts, words @ ..] if !words.is_empty() => session(hosts, words).await,
        _ => Err(USAGE.into()),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    match error.downcast_ref().and_then(|error: &zoosim_client::Error| error.code()) {
        Some(ErrorCode::NoNode) => eprintln!("there is no such unit: add it first"),
        _ => eprintln!("{error}"),
    }
    ExitCode::from(2)
}

async fn session(hosts: &str, words: &[&str]) -> Fallible {
    let zk = Client::connect(hosts).await?;
    let result = obey(&zk, words).await;
    zk.close().await;
    result
}

async fn obey(zk: &Client, words: &[&str]) -> Fallible {
    let admin = Admin::open(zk).await?;
    let unit = |kind: &str, name: &str| -> Fallible<Unit> {
        Ok(Unit { kind: kind.parse().map_err(|_| USAGE)?, name: name.into() })
    };
    match *words {
        ["demo"] => demo(zk, &admin).await?,
        ["add", kind, name, description] => {
            if !admin.add(&unit(kind, name)?, description).await? {
                admin.describe(&unit(kind, name)?, description).await?;
            }
        }
        ["run", "resource", name] => resource(zk, name).await?,
        ["run", "agent", name] => run_agent(zk, name).await?,
        ["start", kind, name] => admin.control(&unit(kind, name)?, Control::Start).await?,
        ["stop", kind, name] => admin.control(&unit(kind, name)?, Control::Stop).await?,
        ["remove", kind, name] => {
            if !admin.remove(&unit(kind, name)?).await? {
                return Err("it still has a process or commands: stop it, and sweep".into());
            }
        }
        ["order", agent, resource, task] => admin.order(agent, resource, task).await?,
        ["sweep", agent] => admin.sweep(agent).await?.iter().for_each(print_order),
        ["status"] => survey(zk).await?.iter().for_each(|(unit, entry)| print_unit(unit, entry)),
        ["watch"] => return Err(print_changes(zk.clone()).await.into()),
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

async fn resource(zk: &Client, name: &str) -> zoosim_client::Result<()> {
    run_resource(zk, name, async |task| {
        zk.sleep(Duration::from_millis(300)).await;
        if task.starts_with("fail") { Err("a hero got in".into()) } else { Ok(()) }
    })
    .await
}

async fn demo(zk: &Client, admin: &Admin) -> Fallible {
    let units = [
        (Unit::resource("laser"), "on the moon"),
        (Unit::resource("sharks"), "in the moat"),
        (Unit::agent("igor"), "loyal"),
        (Unit::agent("natasha"), "less so"),
    ];
    let orders = [
        ("igor", "laser", "carve initials"),
        ("natasha", "laser", "melt the ice caps"),
        ("igor", "sharks", "fail to eat the spy"),
        ("natasha", "sharks", "circle ominously"),
    ];
    let _watcher = zk.spawn(print_changes(zk.new_session()));
    for (unit, description) in &units {
        admin.add(unit, description).await?;
        admin.control(unit, Control::Start).await?;
    }
    let processes = try_join_all([
        resource(zk, "laser").boxed_local(),
        resource(zk, "sharks").boxed_local(),
        run_agent(zk, "igor").boxed_local(),
        run_agent(zk, "natasha").boxed_local(),
    ]);
    let villain = async {
        for (agent, resource, task) in orders {
            admin.order(agent, resource, task).await?;
        }
        for agent in ["igor", "natasha"] {
            while !admin.commands(&Unit::agent(agent)).await?.iter().all(Command::is_finished) {
                zk.sleep(Duration::from_millis(100)).await;
            }
            admin.sweep(agent).await?.iter().for_each(print_order);
        }
        try_join_all(units.iter().map(|(unit, _)| admin.control(unit, Control::Stop))).await
    };
    try_join!(processes, villain)?;
    try_join_all(units.iter().map(|(unit, _)| admin.remove(unit))).await?;
    Ok(())
}

async fn print_changes(zk: Client) -> zoosim_client::Error {
    let mut last = View::new();
    let print = |view: &View| {
        last.keys()
            .filter(|unit| !view.contains_key(unit))
            .for_each(|it| println!("{it}: removed"));
        let changed = view.iter().filter(|(unit, entry)| last.get(unit) != Some(entry));
        changed.for_each(|(unit, entry)| print_unit(unit, entry));
        last = view.clone();
    };
    watch(&zk, print).await
}

fn print_unit(unit: &Unit, entry: &Entry) {
    let state = match entry.status {
        Some(status) => status.state.to_string(),
        None if entry.is_missing() => "missing".into(),
        None => "down".into(),
    };
    println!("{unit} {:?}: {state} (control: {})", entry.description, entry.control);
}

fn print_order(order: &Command) {
    let Command { task, resource, stage, reason, .. } = order;
    println!("{}", format!("{task:?} on {resource}: {stage} {reason}").trim_end());
}
