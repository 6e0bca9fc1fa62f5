//! The servers at the end of a run, side by side, so that their differences stand out.

use std::collections::{BTreeMap, BTreeSet};

use zoosim_check::ServerId;
use zoosim_search::Trial;
use zoosim_server::inspect::NodeContents;
use zoosim_wire::Zxid;
use zoosim_world::{Activity, Happening, Party, Seat, ServerState};

use super::faults::named;
use crate::text::{Table, counted};

/// A longer run of transactions that stand alike on every server gets one row.
const MOST_SPELT_OUT: usize = 3;
/// Starts a row in which servers differ.
const DIFFERS: &str = "≠ ";
const ABSENT: &str = "-";
/// Shown only where servers differ in them.
const SYSTEM_NODES: [&str; 3] = ["/zookeeper", "/zookeeper/config", "/zookeeper/quota"];

/// Their states, then their logs, then their trees. Each comes with a heading.
pub(super) fn tables(trial: &Trial) -> Vec<(&'static str, Table)> {
    let servers = &trial.outcome.servers;
    let all = [
        ("The servers", states(servers, &observers(trial))),
        ("Their logs", logs(servers)),
        ("Their trees", trees(servers)),
    ];
    all.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}

/// By the membership that a server took up last.
fn observers(trial: &Trial) -> Vec<ServerId> {
    let last = trial.outcome.story.iter().rev().find_map(|beat| match &beat.what {
        Happening::Membership { observers, .. } => Some(observers.clone()),
        _ => None,
    });
    last.unwrap_or_else(|| trial.plan.ensemble.ids(Seat::Observer).collect())
}

fn states(servers: &[ServerState], observers: &[ServerId]) -> Table {
    let epochs = |current, accepted| match current == accepted {
        true => format!("{current}"),
        false => format!("{current}, accepted {accepted}"),
    };
    let row = |server: &ServerState| {
        let role = match (server.activity, server.serving) {
            (Activity::Leading, false) => "elected".into(),
            (Activity::Following, false) => "syncing".into(),
            (Activity::Following, true) if observers.contains(&server.id) => "observing".into(),
            (activity, _) => activity.to_string(),
        };
        let on_disk = match (&server.disk, server.durable) {
            (Some(disk), Some(last)) => {
                let epochs = epochs(disk.current_epoch, disk.accepted_epoch);
                format!("{}; epoch {epochs}; log to {last}", disk.standing)
            }
            _ => format!("unreadable: {}", server.unreadable.as_deref().unwrap_or_default()),
        };
        let epochs = epochs(server.current_epoch, server.accepted_epoch);
        let (logged, applied) = (server.logged.to_string(), server.applied.to_string());
        vec![server.id.to_string(), role, epochs, logged, applied, on_disk]
    };
    let head = ["server", "role", "epoch", "log to", "tree at", "after a power cut"];
    Table { head: head.map(Into::into).into(), rows: servers.iter().map(row).collect() }
}

/// How far a transaction has come on a server.
fn standing(server: &ServerState, zxid: Zxid) -> &'static str {
    let contents = &server.contents;
    if zxid <= contents.log_after {
        "in its tree"
    } else if !contents.log.contains_key(&zxid) {
        ABSENT
    } else if zxid <= server.applied {
        "applied"
    } else if server.durable.is_some_and(|durable| zxid <= durable) {
        "durable"
    } else {
        "not durable"
    }
}

fn logs(servers: &[ServerState]) -> Table {
    let all: BTreeMap<_, _> = servers.iter().flat_map(|server| &server.contents.log).collect();
    let standings = |zxid| servers.iter().map(|server| standing(server, zxid)).collect::<Vec<_>>();
    let all: Vec<_> = all.into_iter().map(|(&zxid, text)| (zxid, text, standings(zxid))).collect();
    let mut rows = Vec::new();
    for alike in all.chunk_by(|a, b| a.2 == b.2 && a.0.epoch() == b.0.epoch()) {
        let standings = &alike[0].2;
        let sign = if standings.contains(&ABSENT) { DIFFERS } else { "" };
        let mut row = |zxids: String, text: String| {
            let cells = standings.iter().map(|&cell| cell.to_owned());
            rows.push([sign.to_owned() + &zxids].into_iter().chain(cells).chain([text]).collect());
        };
        let spelt_out = if alike.len() > MOST_SPELT_OUT { 1 } else { alike.len() };
        let (folded, last) = alike.split_at(alike.len() - spelt_out);
        if let [(first, ..), .., (last, ..)] = folded {
            row(format!("{first} to {last}"), counted(folded.len() as u64, "transaction"));
        }
        last.iter().for_each(|(zxid, text, _)| row(zxid.to_string(), text.to_string()));
    }
    let names = servers.iter().map(|server| Party::Server(server.id).to_string());
    Table { head: ["log".into()].into_iter().chain(names).chain(["".into()]).collect(), rows }
}

/// Servers with equal trees share a column. The rows in which columns differ come first.
fn trees(servers: &[ServerState]) -> Table {
    let mut columns: Vec<(&ServerState, Vec<Party>)> = Vec::new();
    for server in servers.iter().filter(|server| !server.contents.nodes.is_empty()) {
        let is_equal = |other: &ServerState| {
            let (ours, theirs) = (&server.contents, &other.contents);
            (server.applied, &ours.nodes, &ours.sessions)
                == (other.applied, &theirs.nodes, &theirs.sessions)
        };
        match columns.iter_mut().find(|(other, _)| is_equal(other)) {
            Some((_, parties)) => parties.push(Party::Server(server.id)),
            None => columns.push((server, vec![Party::Server(server.id)])),
        }
    }
    let contents = || columns.iter().map(|(server, _)| &server.contents);
    let paths: BTreeSet<_> = contents().flat_map(|it| it.nodes.keys()).collect();
    let sessions: BTreeSet<_> = contents().flat_map(|it| &it.sessions).collect();
    let nodes = paths.into_iter().map(|path| {
        let nodes: Vec<_> = contents().map(|it| it.nodes.get(path)).collect();
        (path.clone(), cells(&nodes))
    });
    let sessions = sessions.into_iter().map(|id| {
        let cells = contents().map(|it| if it.sessions.contains(id) { "open" } else { ABSENT });
        (format!("session {id:#x}"), cells.map(String::from).collect())
    });
    let (differing, equal): (Vec<_>, Vec<_>) =
        nodes.chain(sessions).partition(|(_, cells)| cells.iter().any(|cell| *cell != cells[0]));
    let differing = differing.into_iter().map(|(name, cells)| (DIFFERS.to_owned() + &name, cells));
    let equal = equal.into_iter().filter(|(name, _)| !SYSTEM_NODES.contains(&name.as_str()));
    let rows = differing.chain(equal).map(|(name, cells)| [vec![name], cells].concat());
    let names = columns.iter().map(|(server, all)| format!("{} at {}", named(all), server.applied));
    Table { head: ["tree".into()].into_iter().chain(names).collect(), rows: rows.collect() }
}

/// One node in each column: its data and version, and whatever else is not the same in all.
fn cells(nodes: &[Option<&NodeContents>]) -> Vec<String> {
    let all: Vec<_> = nodes.iter().map(|node| node.map(fields)).collect();
    let cell = |ours: &[(bool, String); 10]| {
        let differs = |index: usize| all.iter().flatten().any(|it| it[index] != ours[index]);
        let shown = ours.iter().enumerate().filter(|(index, it)| it.0 || differs(*index));
        shown.map(|(_, field)| field.1.as_str()).collect::<Vec<_>>().join(", ")
    };
    all.iter().map(|fields| fields.as_ref().map_or(ABSENT.into(), cell)).collect()
}

/// Each with whether it is always worth showing.
fn fields(NodeContents { data, acl, stat }: &NodeContents) -> [(bool, String); 10] {
    [
        (true, data.clone()),
        (true, format!("version {}", stat.version)),
        (stat.ephemeral_owner != 0, format!("owner {:#x}", stat.ephemeral_owner)),
        (acl != "open", format!("ACL {acl}")),
        (false, format!("aversion {}", stat.aversion)),
        (false, format!("cversion {}", stat.cversion)),
        (false, format!("czxid {}", stat.czxid)),
        (false, format!("mzxid {}", stat.mzxid)),
        (false, format!("pzxid {}", stat.pzxid)),
        (false, format!("mtime {}", stat.mtime)),
    ]
}
