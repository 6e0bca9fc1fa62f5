//! The admin server's commands: what the four-letter words say, under Apache ZooKeeper's JSON keys.

mod listings;
mod summaries;

use serde_json::{Value, json};
use strum::{EnumIter, EnumString, IntoEnumIterator, IntoStaticStr};

use super::words::{NOT_SERVING, Report};
use super::{Clients, Status};
use crate::access::Identity;
use crate::config::Config;
use crate::db::Database;
use crate::env::Env;
use crate::io::Remote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumString, IntoStaticStr)]
pub enum Command {
    #[strum(to_string = "configuration", serialize = "conf", serialize = "config")]
    Configuration,
    #[strum(to_string = "connection_stat_reset", serialize = "crst")]
    ConnectionStatReset,
    #[strum(to_string = "connections", serialize = "cons")]
    Connections,
    #[strum(to_string = "dirs")]
    Dirs,
    #[strum(to_string = "dump")]
    Dump,
    #[strum(to_string = "environment", serialize = "env", serialize = "envi")]
    Environment,
    #[strum(to_string = "get_trace_mask", serialize = "gtmk")]
    GetTraceMask,
    #[strum(to_string = "hash")]
    Hash,
    #[strum(to_string = "initial_configuration", serialize = "icfg")]
    InitialConfiguration,
    #[strum(to_string = "is_read_only", serialize = "isro")]
    IsReadOnly,
    #[strum(to_string = "last_snapshot", serialize = "lsnp")]
    LastSnapshot,
    #[strum(to_string = "leader", serialize = "lead")]
    Leader,
    #[strum(to_string = "monitor", serialize = "mntr")]
    Monitor,
    #[strum(to_string = "observer_connection_stat_reset", serialize = "orst")]
    ObserverStatReset,
    #[strum(to_string = "observers", serialize = "obsr")]
    Observers,
    #[strum(to_string = "ruok")]
    Ruok,
    #[strum(to_string = "server_stats", serialize = "srvr")]
    ServerStats,
    #[strum(to_string = "set_trace_mask", serialize = "stmk")]
    SetTraceMask,
    #[strum(to_string = "stat_reset", serialize = "srst")]
    StatReset,
    #[strum(to_string = "stats", serialize = "stat")]
    Stats,
    #[strum(to_string = "system_properties", serialize = "sysp")]
    SystemProperties,
    #[strum(to_string = "voting_view")]
    VotingView,
    #[strum(to_string = "watch_summary", serialize = "wchs")]
    WatchSummary,
    #[strum(to_string = "watches", serialize = "wchc")]
    Watches,
    #[strum(to_string = "watches_by_path", serialize = "wchp")]
    WatchesByPath,
    #[strum(to_string = "zabstate")]
    ZabState,
}

impl Command {
    pub fn names() -> impl Iterator<Item = &'static str> {
        Command::iter().map(Into::into)
    }

    /// Whether its work grows with the number of clients, watches or nodes.
    pub fn is_long(self) -> bool {
        use Command::*;
        matches!(
            self,
            Connections
                | ConnectionStatReset
                | Dump
                | Hash
                | Stats
                | WatchSummary
                | Watches
                | WatchesByPath
        )
    }

    fn needs_service(self) -> bool {
        use Command::*;
        !matches!(
            self,
            Environment | GetTraceMask | Monitor | SetTraceMask | SystemProperties | ZabState
        )
    }
}

pub struct Order {
    pub command: Command,
    /// A digest login: `user:password`.
    pub login: Option<Vec<u8>>,
    /// The argument of `set_trace_mask`.
    pub trace_mask: Option<i64>,
}

/// Makes the JSON object from what was copied, which need not hold up the server's thread.
pub type Answer = Box<dyn FnOnce() -> Value + Send>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{}", NOT_SERVING.trim_end())]
    NotServing,
    #[error("{0}")]
    Unfit(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
}

/// A caller over HTTP has its digest login, if any, and no address.
pub fn identify(login: Option<&[u8]>, config: &Config) -> Result<Identity, Refusal> {
    let mut identity = Identity::new(&Remote::UNKNOWN, config);
    let added = login.map_or(Ok(()), |login| identity.add_digest(login, config));
    added.map(|()| identity).map_err(|_| Refusal::Forbidden("the login is too long"))
}

fn ready(value: Value) -> Answer {
    Box::new(|| value)
}

impl Clients {
    pub fn run_command<H>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        status: &Status,
        order: &Order,
    ) -> Result<Answer, Refusal> {
        if order.command.needs_service() && self.shared.mode.is_none() {
            return Err(Refusal::NotServing);
        }
        let identity = identify(order.login.as_deref(), &env.config)?;
        match order.command {
            Command::StatReset => self.reset_server_stats(),
            Command::ConnectionStatReset => self.reset_connection_stats(),
            Command::SetTraceMask => {
                let missing = Refusal::Unfit("setTraceMask requires long traceMask argument");
                self.trace_mask = order.trace_mask.ok_or(missing)?;
            }
            _ => {}
        }
        let (report, who) = (Report::new(self, env, db, status), identity.who());
        Ok(match order.command {
            // No statistics are kept for observers, so none are left to reset.
            Command::Ruok
            | Command::StatReset
            | Command::ConnectionStatReset
            | Command::ObserverStatReset => ready(json!({})),
            Command::GetTraceMask | Command::SetTraceMask => {
                ready(json!({ "tracemask": self.trace_mask }))
            }
            Command::Configuration => ready(report.settings()),
            Command::Dirs => ready(report.dirs()),
            Command::Environment | Command::SystemProperties => ready(report.properties()),
            Command::Hash => ready(report.digests(who)?),
            Command::InitialConfiguration => ready(report.initial_configuration()),
            Command::IsReadOnly => ready(json!({ "read_only": report.is_read_only() })),
            Command::LastSnapshot => ready(report.last_snapshot()),
            Command::Leader => ready(report.leader()?),
            Command::Monitor => {
                let readings = report.readings();
                Box::new(|| readings.into_iter().map(|(key, value)| (key, json!(value))).collect())
            }
            Command::Observers => ready(report.observers()),
            Command::ServerStats => ready(report.server_stats()),
            Command::VotingView => ready(report.voting_view()),
            Command::ZabState => ready(report.zab_state()),
            Command::Stats => report.connection_list(report.server_stats(), false),
            Command::Connections => report.connection_list(json!({}), true),
            Command::Dump => report.ephemeral_list(who),
            Command::WatchSummary => ready(report.watch_counts()),
            Command::Watches => report.watched_paths(who),
            Command::WatchesByPath => report.watching_sessions(who),
        })
    }
}
