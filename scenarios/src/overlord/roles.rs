//! What a resource and an agent do with a command.
//!
//! All that they know is in the command's node, so a successor goes on where a crashed process
//! left off.

use zoosim_client::{Client, CreateMode, ErrorCode, Op, Result};

use super::process::Process;
use super::{Command, Stage, Unit, unless};

/// Runs a resource until an admin stops it, with `work` for each task. It first waits until the
/// resource exists, is not stopped and has no other process.
///
/// No task is begun twice: one that was under way in a crash ends in an error. After an error, or
/// if this is dropped, close the session, so that a successor can take over.
pub async fn run_resource(
    zk: &Client,
    name: &str,
    mut work: impl AsyncFnMut(&str) -> Result<(), String>,
) -> Result<()> {
    Process::run(zk, Unit::resource(name), async |process, mut command| {
        let mut outcome = Err("the resource went down in the middle of it".into());
        if command.stage == Stage::Ready {
            command = process.advance(&command, Stage::Working, "", None).await?;
            outcome = work(&command.task).await;
        }
        finish(process, &command, outcome).await
    })
    .await
}

/// Runs an agent as [`run_resource`] runs a resource. For each order it queues a command and waits
/// for the end of it. So it has one command at a time, and cannot crowd out other agents.
pub async fn run_agent(zk: &Client, name: &str) -> Result<()> {
    Process::run(zk, Unit::agent(name), async |process, mut order| {
        if order.stage == Stage::Ready {
            order = queue_command(process, &order).await?;
        }
        match process.unless_stopped(outcome_of(zk, &order)).await? {
            Some(outcome) => finish(process, &order, outcome).await,
            None => Ok(()),
        }
    })
    .await
}

/// One transaction does both, so an order that is working has had its one command.
async fn queue_command(process: &Process, order: &Command) -> Result<Command> {
    let data = Command::encode(Stage::Starting, &order.resource, &order.task, "");
    let command = Op::create(&order.command_stem(), data, CreateMode::Sequential);
    let queued = process.advance(order, Stage::Working, "", Some(command)).await;
    match unless(&[ErrorCode::NoNode], queued)? {
        Some(order) => Ok(order),
        None => process.advance(order, Stage::Working, "", None).await,
    }
}

async fn outcome_of(zk: &Client, order: &Command) -> Result<Result<(), String>> {
    let Some(path) = order.find_command(zk).await? else {
        return Ok(Err(format!("there is no resource {}", order.resource)));
    };
    loop {
        let (data, stat, mut watch) = zk.retry(|| zk.get_and_watch(&path)).await?;
        let command = Command::decode(&path, &data, &stat);
        match command.stage {
            Stage::Done => return Ok(Ok(())),
            Stage::Error => return Ok(Err(command.reason)),
            _ => _ = watch.changed().await?,
        }
    }
}

async fn finish(process: &Process, command: &Command, outcome: Result<(), String>) -> Result<()> {
    let stage = if outcome.is_ok() { Stage::Done } else { Stage::Error };
    process.advance(command, stage, &outcome.err().unwrap_or_default(), None).await.map(drop)
}
