//! What admins do. They keep no state of their own, so any can take another's place.

use zoosim_client::{Client, CreateMode, ErrorCode, Op, Result};

use super::command::line;
use super::{Command, Control, Kind, Stage, Unit, commit, unless};

/// A call about a unit that does not exist fails with `NoNode`, unless it says otherwise.
#[derive(Clone, Debug)]
pub struct Admin {
    zk: Client,
}

impl Admin {
    pub async fn open(zk: &Client) -> Result<Admin> {
        for kind in Kind::ALL {
            zk.ensure_path(&kind.path()).await?;
        }
        Ok(Admin { zk: zk.clone() })
    }

    /// Returns false if the unit exists already.
    pub async fn add(&self, unit: &Unit, description: &str) -> Result<bool> {
        unit.validate()?;
        let nodes = [
            Op::create(&unit.path(), description, CreateMode::Persistent),
            Op::create(&unit.commands(), "", CreateMode::Persistent),
            Op::create(&unit.control(), Control::Standby.to_string(), CreateMode::Persistent),
        ];
        Ok(unless(&[ErrorCode::NodeExists], commit(&self.zk, nodes).await)?.is_some())
    }

    pub async fn describe(&self, unit: &Unit, description: &str) -> Result<()> {
        commit(&self.zk, [Op::set(&unit.path(), description, None)]).await
    }

    /// Returns false if the unit still has a process or commands.
    pub async fn remove(&self, unit: &Unit) -> Result<bool> {
        let nodes = [unit.commands(), unit.control(), unit.path()];
        let deletes = nodes.map(|node| Op::delete(&node, None));
        Ok(unless(&[ErrorCode::NotEmpty], commit(&self.zk, deletes).await)?.is_some())
    }

    pub async fn control(&self, unit: &Unit, control: Control) -> Result<()> {
        commit(&self.zk, [Op::set(&unit.control(), control.to_string(), None)]).await
    }

    /// Has an agent get a task done by a resource.
    pub async fn order(&self, agent: &str, resource: &str, task: &str) -> Result<()> {
        Unit::resource(resource).validate()?;
        let stem = format!("{}/order-{:x}_", Unit::agent(agent).commands(), self.zk.random());
        let data = Command::encode(Stage::Starting, resource, task, "");
        commit(&self.zk, [Op::create(&stem, data, CreateMode::Sequential)]).await
    }

    /// Oldest first. A unit that does not exist has none.
    pub async fn commands(&self, unit: &Unit) -> Result<Vec<Command>> {
        let mut commands = Vec::new();
        for path in line(&self.zk, unit).await? {
            commands.extend(Command::read(&self.zk, &path).await?);
        }
        Ok(commands)
    }

    /// Deletes an agent's finished orders with their commands, and returns those orders.
    pub async fn sweep(&self, agent: &str) -> Result<Vec<Command>> {
        let mut swept = Vec::new();
        for path in line(&self.zk, &Unit::agent(agent)).await? {
            let Some(order) = Command::read(&self.zk, &path).await? else { continue };
            if !order.is_finished() {
                break;
            }
            let nodes = order.find_command(&self.zk).await?.into_iter().chain([path]);
            let deleted = commit(&self.zk, nodes.map(|node| Op::delete(&node, None))).await;
            // Another admin may have been quicker.
            swept.extend(unless(&[ErrorCode::NoNode], deleted)?.map(|()| order));
        }
        Ok(swept)
    }
}
