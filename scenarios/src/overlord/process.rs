//! What the processes of resources and agents share: a status, a control, and a line of commands.

use std::pin::pin;

use futures::FutureExt;
use futures::future::{self, BoxFuture, Either};
use zoosim_client::{Client, CreateMode, ErrorCode, Op, Result};

use super::command::{in_line, place};
use super::{Command, Control, Stage, State, Unit, commit, unless, word};

pub(super) struct Process {
    zk: Client,
    unit: Unit,
    /// Ends when an admin says stop. `None` after that.
    stop: Option<BoxFuture<'static, Result<()>>>,
    /// The place of the last command that is known to be finished.
    served: Option<u32>,
}

impl Process {
    /// Runs the unit until it is stopped, with `serve` for each command whose turn has come.
    pub async fn run(
        zk: &Client,
        unit: Unit,
        mut serve: impl AsyncFnMut(&mut Process, Command) -> Result<()>,
    ) -> Result<()> {
        unit.validate()?;
        occupy(zk, &unit).await?;
        let stop = until(zk.clone(), unit.clone(), |control| control == Control::Stop);
        let stop = Some(stop.map(|control| control.map(drop)).boxed());
        let mut process = Process { zk: zk.clone(), unit: unit.clone(), stop, served: None };
        process.enter(State::Standby).await?;
        let wish = until(zk.clone(), unit.clone(), |control| control != Control::Standby).await?;
        if wish == Control::Start {
            process.enter(State::Ready).await?;
            while let Some(mut command) = process.next_command().await? {
                process.enter(State::Working).await?;
                if command.stage == Stage::Starting {
                    command = process.advance(&command, Stage::Ready, "", None).await?;
                }
                serve(&mut process, command).await?;
                process.enter(State::Ready).await?;
            }
        }
        process.enter(State::Stopping).await?;
        process.enter(State::Done).await?;
        commit(zk, [Op::delete(&unit.status(), None)]).await
    }

    /// This needs no fencing: a process loses its status only with its session, and then all of
    /// its writes are refused.
    async fn enter(&self, state: State) -> Result<()> {
        commit(&self.zk, [Op::set(&self.unit.status(), state.to_string(), None)]).await
    }

    /// Moves a command on, together with `also`.
    pub async fn advance(
        &self,
        command: &Command,
        stage: Stage,
        reason: &str,
        also: Option<Op>,
    ) -> Result<Command> {
        let (write, next) = command.advanced(stage, reason);
        commit(&self.zk, [write].into_iter().chain(also)).await?;
        Ok(next)
    }

    /// Gives up on `wait` when an admin says stop.
    pub async fn unless_stopped<T>(
        &mut self,
        wait: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let Some(stop) = &mut self.stop else { return Ok(None) };
        let stopped = match future::select(stop, pin!(wait)).await {
            Either::Left((stopped, _)) => stopped,
            Either::Right((result, _)) => return result.map(Some),
        };
        self.stop = None;
        stopped.map(|()| None)
    }

    /// Waits for the oldest command that is not finished.
    async fn next_command(&mut self) -> Result<Option<Command>> {
        let (zk, unit, mut served) = (self.zk.clone(), self.unit.clone(), self.served);
        let next = async {
            loop {
                let (names, _, mut watch) =
                    zk.retry(|| zk.children_and_watch(&unit.commands())).await?;
                for path in in_line(&unit, names) {
                    if place(&path) > served {
                        match Command::read(&zk, &path).await? {
                            Some(command) if !command.is_finished() => return Ok(command),
                            _ => served = place(&path),
                        }
                    }
                }
                watch.changed().await?;
            }
        };
        let command = self.unless_stopped(next).await;
        self.served = served;
        command
    }
}

/// Creates the status, once the unit exists, is not stopped, and has no other process.
async fn occupy(zk: &Client, unit: &Unit) -> Result<()> {
    let status = unit.status();
    loop {
        until(zk.clone(), unit.clone(), |control| control != Control::Stop).await?;
        if let (Some(_), mut watch) = zk.retry(|| zk.exists_and_watch(&status)).await? {
            watch.changed().await?;
            continue;
        }
        let create = Op::create(&status, State::Starting.to_string(), CreateMode::Ephemeral);
        let races = [ErrorCode::NodeExists, ErrorCode::NoNode];
        if unless(&races, commit(zk, [create]).await)?.is_some() {
            return Ok(());
        }
    }
}

/// Waits until the unit exists and has a control that is `wanted`.
async fn until(zk: Client, unit: Unit, wanted: fn(Control) -> bool) -> Result<Control> {
    let path = unit.control();
    loop {
        let (_, mut watch) = zk.retry(|| zk.exists_and_watch(&path)).await?;
        let found = unless(&[ErrorCode::NoNode], zk.retry(|| zk.get(&path)).await)?;
        match found.map(|(data, _)| word(&data).unwrap_or_default()) {
            Some(control) if wanted(control) => return Ok(control),
            _ => _ = watch.changed().await?,
        }
    }
}
