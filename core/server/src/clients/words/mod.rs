//! Four-letter words: sent in place of a handshake, and answered in plain text.

mod listings;
mod measures;
mod summaries;

use std::fmt::{self, Write};
use std::sync::Arc;

pub(super) use listings::{abbreviation, grouped};
pub(super) use summaries::environment;
use zoosim_wire::Zxid;

use super::conn::Close;
use super::traffic::Traffic;
use super::{Clients, Mode};
use crate::config::{Config, Membership, ServerId};
use crate::db::Database;
use crate::env::Env;
use crate::hooks::Hooks;
use crate::io::{ConnId, Now};
use crate::metrics::Counters;
use crate::net::Net;

/// Clients judge by its first numbers what they may ask for.
pub const VERSION: &str = concat!("3.9.5-zoosim-", env!("CARGO_PKG_VERSION"));
/// Tools expect a date. A real one would make no two builds alike.
pub(super) const FULL_VERSION: &str =
    concat!("3.9.5-zoosim-", env!("CARGO_PKG_VERSION"), ", built on 1970-01-01 00:00 UTC");
pub(super) const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests\n";
/// ZooKeeper's. The mask can be set and read, and has no effect.
pub(super) const DEFAULT_TRACE_MASK: i64 = 306;

/// What the words report of replication and storage.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// These four count only on a leader.
    pub learners: usize,
    pub synced_followers: usize,
    pub observers: Vec<ServerId>,
    pub pending_syncs: usize,
    /// The last, least and greatest, once this leader has proposed anything.
    pub proposal_sizes: Option<(usize, usize, usize)>,
    pub snapshot_bytes: u64,
    pub log_bytes: u64,
    /// The newest on disk.
    pub snapshot: Option<Zxid>,
    pub leader: Option<ServerId>,
    /// That of the last leader that it served under.
    pub epoch: u32,
    /// Such as `following - broadcast`.
    pub peer_state: &'static str,
    /// The one in force. `None` on a standalone server.
    pub membership: Option<Arc<Membership>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Word {
    Conf,
    Cons,
    Crst,
    Dirs,
    Dump,
    Envi,
    Gtmk,
    Hash,
    Isro,
    Mntr,
    Ruok,
    Srst,
    Srvr,
    Stat,
    Stmk(i64),
    Wchc,
    Wchp,
    Wchs,
}

impl Word {
    /// Whether a connection's first bytes name a word.
    pub fn starts(first: &[u8]) -> bool {
        Word::named(first).is_some()
    }

    /// The word, once its argument has come too.
    pub fn parse(first: &[u8]) -> Option<Word> {
        match Word::named(first)? {
            Word::Stmk(_) => Some(Word::Stmk(i64::from_be_bytes(*first[4..].first_chunk()?))),
            word => Some(word),
        }
    }

    fn named(first: &[u8]) -> Option<Word> {
        str::from_utf8(first.get(..4)?).ok()?.parse().ok()
    }

    fn is_allowed(self, config: &Config) -> bool {
        let name: &str = self.into();
        // Start-up scripts rely on `srvr`, and clients look for a writable server with `isro`.
        self == Word::Srvr
            || self == Word::Isro && config.read_only_mode
            || config.words.iter().any(|listed| listed == name || listed == "*")
    }
}

/// All that the words and the admin server's commands are answered from.
pub struct Report<'a> {
    pub(super) clients: &'a Clients,
    pub(super) config: &'a Config,
    pub(super) counters: &'a Counters,
    pub(super) net: &'a Net,
    pub(super) now: Now,
    pub(super) db: &'a Database,
    pub(super) status: &'a Status,
}

impl Clients {
    pub(super) fn answer_word<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        id: ConnId,
        word: Word,
        status: &Status,
    ) {
        let mut text = String::new();
        self.run_word(env, db, word, status, &mut text).expect("writing to memory");
        env.net.out(id).extend_from_slice(text.as_bytes());
        self.close(env, id, Close("its four-letter word is answered"));
    }

    pub(super) fn reset_server_stats(&mut self) {
        self.shared.traffic = Traffic::default();
    }

    pub(super) fn reset_connection_stats(&mut self) {
        for conn in self.conns.iter_mut() {
            (conn.traffic, conn.last_reply) = (Traffic::default(), None);
        }
    }

    fn run_word<H>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        word: Word,
        status: &Status,
        out: &mut String,
    ) -> fmt::Result {
        if !word.is_allowed(&env.config) {
            let name: &str = word.into();
            return writeln!(out, "{name} is not executed because it is not in the whitelist.");
        }
        match (word, self.shared.mode) {
            (Word::Ruok, _) => write!(out, "imok"),
            (Word::Isro, None) => write!(out, "null"),
            (Word::Isro, Some(Mode::ReadOnly)) => write!(out, "ro"),
            (Word::Isro, Some(_)) => write!(out, "rw"),
            (Word::Envi, _) => {
                writeln!(out, "Environment:")?;
                environment(&env.config)
                    .iter()
                    .try_for_each(|(key, value)| writeln!(out, "{key}={value}"))
            }
            (Word::Gtmk, _) => write!(out, "{}", self.trace_mask),
            (Word::Stmk(mask), _) => {
                self.trace_mask = mask;
                write!(out, "{mask}")
            }
            (_, None) => write!(out, "{NOT_SERVING}"),
            (Word::Srst, _) => {
                self.reset_server_stats();
                writeln!(out, "Server stats reset.")
            }
            (Word::Crst, _) => {
                self.reset_connection_stats();
                writeln!(out, "Connection stats reset.")
            }
            (_, Some(_)) => Report::new(self, env, db, status).write(word, out),
        }
    }
}

impl<'a> Report<'a> {
    pub fn new<H>(
        clients: &'a Clients,
        env: &'a Env<H>,
        db: &'a Database,
        status: &'a Status,
    ) -> Self {
        let Env { config, counters, net, now, .. } = env;
        Report { clients, config, counters, net, now: *now, db, status }
    }

    fn write(&self, word: Word, out: &mut String) -> fmt::Result {
        match word {
            Word::Srvr | Word::Stat => self.server(word == Word::Stat, out),
            Word::Mntr => self.monitor(out),
            Word::Conf => self.configuration(out),
            Word::Dirs => {
                let Status { snapshot_bytes, log_bytes, .. } = self.status;
                writeln!(out, "datadir_size: {snapshot_bytes}\nlogdir_size: {log_bytes}")
            }
            Word::Hash => {
                writeln!(out, "{:#x}: {}", self.db.zxid().0, self.db.state_digest() as i64)
            }
            Word::Cons => self.connections(true, out),
            Word::Dump => self.dump(out),
            Word::Wchs => self.watch_summary(out),
            Word::Wchc => self.watches_by_session(out),
            Word::Wchp => self.watches_by_path(out),
            _ => unreachable!("{word:?} needs no report"),
        }
    }
}
