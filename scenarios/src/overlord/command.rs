//! An admin's order to an agent, or an agent's command to a resource.

use strum::{Display, EnumString};
use zoosim_client::{Client, ErrorCode, Op, Result, Stat, Zxid};

use super::{Unit, unless, word};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// It waits in line.
    Starting,
    /// Its turn has come.
    Ready,
    Working,
    Done,
    Error,
}

/// Its node holds `STAGE RESOURCE TASK`, and for an error the reason on a second line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub path: String,
    pub stage: Stage,
    pub resource: String,
    pub task: String,
    /// Empty unless the stage is `Error`.
    pub reason: String,
    version: i32,
    created: Zxid,
}

impl Command {
    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Done | Stage::Error)
    }

    pub(super) fn encode(stage: Stage, resource: &str, task: &str, reason: &str) -> String {
        let task = task.replace('\n', " ");
        format!("{stage} {resource} {task}\n{reason}").trim_end().into()
    }

    /// A node that makes no sense counts as failed, so that it holds nobody up.
    pub(super) fn decode(path: &str, data: &[u8], stat: &Stat) -> Command {
        let text = String::from_utf8_lossy(data);
        let (line, reason) = text.split_once('\n').unwrap_or((&text, ""));
        let mut words = line.trim_end_matches('\r').splitn(3, ' ');
        let [stage, resource, task] = [(); 3].map(|()| words.next().unwrap_or(""));
        let (stage, reason) = match Unit::resource(resource).validate() {
            Ok(()) => (word(stage.as_bytes()).unwrap_or(Stage::Error), reason),
            Err(_) => (Stage::Error, "it names no resource"),
        };
        Command {
            path: path.into(),
            stage,
            resource: resource.into(),
            task: task.into(),
            reason: reason.into(),
            version: stat.version,
            created: stat.czxid,
        }
    }

    pub(super) async fn read(zk: &Client, path: &str) -> Result<Option<Command>> {
        let found = unless(&[ErrorCode::NoNode], zk.retry(|| zk.get(path)).await)?;
        Ok(found.map(|(data, stat)| Command::decode(path, &data, &stat)))
    }

    /// The write that moves it on, and what it is afterwards.
    pub(super) fn advanced(&self, stage: Stage, reason: &str) -> (Op, Command) {
        let data = Command::encode(stage, &self.resource, &self.task, reason);
        let next =
            Command { stage, reason: reason.into(), version: self.version + 1, ..self.clone() };
        (Op::set(&self.path, data, self.version), next)
    }

    /// The path of this order's command, but for its number. By this a restarted agent finds it.
    pub(super) fn command_stem(&self) -> String {
        format!("{}/for-{:x}_", Unit::resource(&self.resource).commands(), self.created.0)
    }

    /// The path of this order's command, if it has one.
    pub(super) async fn find_command(&self, zk: &Client) -> Result<Option<String>> {
        let (stem, resource) = (self.command_stem(), Unit::resource(&self.resource));
        if resource.validate().is_err() {
            return Ok(None);
        }
        Ok(line(zk, &resource).await?.into_iter().find(|path| path.starts_with(&stem)))
    }
}

/// The paths of a unit's commands, oldest first.
pub(super) async fn line(zk: &Client, unit: &Unit) -> Result<Vec<String>> {
    let listing = zk.retry(|| zk.children(&unit.commands())).await;
    Ok(in_line(unit, unless(&[ErrorCode::NoNode], listing)?.unwrap_or_default().0))
}

pub(super) fn in_line(unit: &Unit, mut names: Vec<String>) -> Vec<String> {
    names.sort_by_key(|name| place(name));
    names.iter().map(|name| format!("{}/{name}", unit.commands())).collect()
}

/// The number that the server gave a command.
pub(super) fn place(path: &str) -> Option<u32> {
    path.rsplit_once('_')?.1.parse().ok()
}
