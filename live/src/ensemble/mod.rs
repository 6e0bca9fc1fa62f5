//! The server processes, each with its own folder and its own relays to the others.

mod config;
mod peers;
mod server;
mod status;

use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::str::FromStr;
use std::{fs, io};

use zoosim_load::Ports;
use zoosim_world::Ensemble;

use crate::network::Network;
pub use server::Server;
pub use status::{Mode, ask};

const PLACEHOLDER: &str = "{cfg}";

/// How to start a server.
#[derive(Clone, Debug, Default)]
pub enum Launch {
    #[default]
    Ours,
    /// A shell command with `{cfg}` in it.
    Shell(String),
}

impl FromStr for Launch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Launch, Self::Err> {
        match text.contains(PLACEHOLDER) {
            true => Ok(Launch::Shell(text.into())),
            false => Err("expected a command with {cfg} where the path of zoo.cfg goes"),
        }
    }
}

impl Launch {
    fn command(&self, cfg: &Path) -> io::Result<Vec<OsString>> {
        Ok(match self {
            Launch::Ours => vec!["/proc/self/exe".into(), "serve".into(), cfg.into()],
            Launch::Shell(text) => {
                let cfg = cfg.to_string_lossy();
                let cfg = shlex::try_quote(&cfg).map_err(io::Error::other)?;
                vec!["sh".into(), "-c".into(), text.replace(PLACEHOLDER, &cfg).into()]
            }
        })
    }
}

/// Writes each server's files under `root` and opens the relays between them. Starts none.
pub async fn prepare(
    plan: &Ensemble,
    launch: &Launch,
    network: &Rc<Network>,
    root: &Path,
) -> io::Result<Vec<Server>> {
    let mut servers = Vec::new();
    for server in &plan.servers {
        let home = root.join(server.id.to_string());
        let command = launch.command(&home.join("zoo.cfg"))?;
        servers.push(Server::new(
            server.id,
            Ports::claim()?,
            home,
            command,
            config::jvm_flags(plan),
        ));
    }
    let views = peers::connect(&servers, network).await?;
    for (server, view) in servers.iter().zip(views) {
        fs::create_dir_all(server.data())?;
        fs::write(server.data().join("myid"), server.id.to_string())?;
        fs::write(server.home.join("zoo.cfg"), config::zoo_cfg(plan, server, &view))?;
    }
    Ok(servers)
}
