//! The words that list connections, sessions and watches.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Write};

use zoosim_wire::OpCode;

use super::Report;
use crate::clients::conn::{Conn, LastReply};

impl Report<'_> {
    pub(super) fn connections(&self, with_sessions: bool, out: &mut String) -> fmt::Result {
        for conn in self.clients.conns.iter() {
            let (reading, queued) = (u8::from(!conn.stalled), conn.queue.len());
            let (received, sent) = (conn.traffic.received, conn.traffic.sent);
            write!(
                out,
                " /{}[{reading}](queued={queued},recved={received},sent={sent}",
                conn.address
            )?;
            if with_sessions && conn.session != 0 {
                session_details(conn, out)?;
            }
            writeln!(out, ")")?;
        }
        writeln!(out)
    }

    pub(super) fn dump(&self, out: &mut String) -> fmt::Result {
        let sessions = self.db.sessions();
        writeln!(out, "SessionTracker dump:\nGlobal Sessions({}):", sessions.len())?;
        for (&id, session) in sessions {
            writeln!(out, "{}\t{}ms", SessionId(id), session.timeout_ms)?;
        }
        let tree = self.db.tree();
        let owned: Vec<_> = tree.ephemerals().map(|(id, node)| (id, tree.path(node))).collect();
        let owned = grouped(owned.iter().map(|(id, path)| (SessionId(*id), Path(path))));
        writeln!(out, "ephemeral nodes dump:\nSessions with Ephemerals ({}):", owned.len())?;
        list(&owned, ":", out)?;
        writeln!(out, "Connections dump:\nConnections ({}):", self.clients.conns.count())?;
        for conn in self.clients.conns.iter() {
            writeln!(out, "\tip: /{} sessionId: {}", conn.address, SessionId(conn.session))?;
        }
        Ok(())
    }

    pub(super) fn watch_summary(&self, out: &mut String) -> fmt::Result {
        let (connections, paths, total) = self.clients.shared.watches.listed_counts();
        writeln!(out, "{connections} connections watching {paths} paths\nTotal watches:{total}")
    }

    pub(super) fn watches_by_session(&self, out: &mut String) -> fmt::Result {
        list(&grouped(self.watches().map(|(id, path)| (SessionId(id), Path(path)))), "", out)?;
        writeln!(out)
    }

    pub(super) fn watches_by_path(&self, out: &mut String) -> fmt::Result {
        list(&grouped(self.watches().map(|(id, path)| (Path(path), SessionId(id)))), "", out)?;
        writeln!(out)
    }

    /// Each with its session.
    pub fn watches(&self) -> impl Iterator<Item = (i64, &[u8])> {
        let listed = self.clients.shared.watches.listed();
        listed.filter_map(|(id, path)| Some((self.clients.conns.get(id)?.session, path)))
    }
}

fn session_details(conn: &Conn, out: &mut String) -> fmt::Result {
    let operation = conn.last_reply.map_or("SESS", |last| abbreviation(last.opcode));
    let (session, opened, timeout) =
        (SessionId(conn.session), conn.opened_wall_ms, conn.timeout_ms);
    write!(out, ",sid={session},lop={operation},est={opened},to={timeout}")?;
    let (xid, zxid, answered) = match conn.last_reply {
        Some(LastReply { xid, zxid, wall_ms, .. }) => (xid.max(0), zxid.0, wall_ms),
        None => (0, -1, conn.opened_wall_ms),
    };
    write!(out, ",lcxid={xid:#x},lzxid={zxid:#x},lresp={answered}")?;
    let (last, (min, mean, max)) = (conn.traffic.last.as_millis(), conn.traffic.latency());
    write!(out, ",llat={last},minlat={min},avglat={mean:.0},maxlat={max}")
}

pub fn abbreviation(opcode: OpCode) -> &'static str {
    use OpCode::*;
    match opcode {
        Create | Create2 | CreateContainer | CreateTtl => "CREA",
        Delete => "DELE",
        Exists => "EXIS",
        GetData => "GETD",
        SetData => "SETD",
        GetAcl => "GETA",
        SetAcl => "SETA",
        GetChildren | GetChildren2 => "GETC",
        GetAllChildrenNumber => "GETACN",
        Sync => "SYNC",
        Ping => "PING",
        Check => "CHEC",
        Multi => "MULT",
        MultiRead => "MLTR",
        Reconfig => "RECO",
        CheckWatches => "CHKW",
        RemoveWatches => "REMW",
        SetWatches | SetWatches2 => "SETW",
        AddWatch => "ADDW",
        CloseSession => "CLOS",
        WhoAmI => "WHOAMI",
        Feed => "FEED",
        Auth | Sasl | GetEphemerals => "NA",
    }
}

pub fn grouped<K: Ord, V: Ord>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, BTreeSet<V>> {
    let mut groups = BTreeMap::<K, BTreeSet<V>>::new();
    pairs.for_each(|(key, value)| _ = groups.entry(key).or_default().insert(value));
    groups
}

fn list(
    groups: &BTreeMap<impl Display, BTreeSet<impl Display>>,
    after_key: &str,
    out: &mut String,
) -> fmt::Result {
    for (key, values) in groups {
        writeln!(out, "{key}{after_key}")?;
        values.iter().try_for_each(|value| writeln!(out, "\t{value}"))?;
    }
    Ok(())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SessionId(i64);

impl Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A watch's path may hold anything, and must not pass for lines of output.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Path<'a>(&'a [u8]);

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self.0).chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}
