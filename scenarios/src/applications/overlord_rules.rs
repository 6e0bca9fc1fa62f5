//! Overlord's rules, held against the writes that the servers committed. They are written out
//! here, and take nothing from the application's own code.

use std::collections::{BTreeMap, BTreeSet};

use zoosim_check::History;
use zoosim_wire::{Request, Zxid};

use super::record::{text, writes};

const COMMAND: &[(&str, &str)] = &[
    ("absent", "starting"),
    ("starting", "ready"),
    ("ready", "working"),
    ("working", "done"),
    ("working", "error"),
    ("done", "absent"),
    ("error", "absent"),
];

/// A status also goes with its session, in any state.
const STATUS: &[(&str, &str)] = &[
    ("absent", "starting"),
    ("starting", "standby"),
    ("standby", "ready"),
    ("standby", "stopping"),
    ("ready", "working"),
    ("working", "ready"),
    ("ready", "stopping"),
    ("stopping", "done"),
    ("done", "absent"),
];

/// One node's move from one state to the next.
struct Move<'a> {
    zxid: Zxid,
    /// For a command, without the number that the server added.
    node: &'a str,
    /// The `commands` node, if this is a command.
    line: Option<&'a str>,
    from: &'a str,
    to: &'a str,
    /// The third word of a command.
    task: &'a str,
}

fn moves(history: &History) -> Vec<Move<'_>> {
    let (mut states, mut moves) = (BTreeMap::new(), Vec::new());
    for write in writes(history) {
        let (path, data, is_new) = match write.request {
            Request::Create(create) => (text(&create.path), text(&create.data), true),
            Request::SetData { path, data, .. } => (text(path), text(data), false),
            Request::Delete { path, .. } => (text(path), "absent", false),
            _ => continue,
        };
        let line = path.rsplit_once('/').map(|it| it.0).filter(|dir| dir.ends_with("/commands"));
        if line.is_some() || path.ends_with("/status") {
            let node = path.trim_end_matches(|c: char| c.is_ascii_digit());
            let mut words = data.split_whitespace();
            let (to, task) = (words.next().unwrap_or(""), words.nth(1).unwrap_or(""));
            let from = states.insert(node, to).filter(|_| !is_new).unwrap_or("absent");
            moves.push(Move { zxid: write.zxid, node, line, from, to, task });
        }
    }
    moves
}

fn is_finished(state: &str) -> bool {
    matches!(state, "done" | "error")
}

pub fn legal_transitions(history: &History) -> Result<(), String> {
    for Move { zxid, node, line, from, to, .. } in moves(history) {
        if !if line.is_some() { COMMAND } else { STATUS }.contains(&(from, to)) {
            return Err(format!("{node} went from {from} to {to} at {zxid}"));
        }
    }
    Ok(())
}

/// Only the oldest unfinished command of a line moves on.
pub fn served_in_order(history: &History) -> Result<(), String> {
    let mut lines: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for Move { zxid, node, line, from, to, .. } in moves(history) {
        let Some(waiting) = line.map(|line| lines.entry(line).or_default()) else { continue };
        match waiting.first() {
            _ if from == "absent" => waiting.push(node),
            _ if is_finished(to) && waiting.first() == Some(&node) => _ = waiting.remove(0),
            _ if is_finished(from) || to == "absent" => waiting.retain(|other| *other != node),
            Some(first) if *first != node => {
                return Err(format!("{node} became {to} at {zxid}, ahead of {first}"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Each task has one order and at most one command, each of them is finished once, and only a task
/// that was performed is done.
pub fn finished_once(
    history: &History,
    ordered: &BTreeSet<String>,
    performed: &BTreeSet<String>,
) -> Result<(), String> {
    let mut ends: BTreeMap<(bool, &str), Option<&str>> = BTreeMap::new();
    for Move { zxid, node, line, from, to, task } in moves(history) {
        let Some(is_order) = line.map(|line| line.contains("/agents/")) else { continue };
        if from == "absent" && ends.insert((is_order, task), None).is_some() {
            return Err(format!("{task} was queued again as {node} at {zxid}"));
        }
        if is_finished(to) && ends.insert((is_order, task), Some(to)).flatten().is_some() {
            return Err(format!("{task} was finished again in {node} at {zxid}"));
        }
    }
    if let Some(task) = ordered.iter().find(|task| !ends.contains_key(&(true, task.as_str()))) {
        return Err(format!("the order for {task} was never queued"));
    }
    for ((_, task), end) in &ends {
        match end {
            None => return Err(format!("{task} was never finished")),
            Some("done") if !performed.contains(*task) => {
                return Err(format!("{task} is done, but was never performed"));
            }
            _ if ends.get(&(false, task)).is_some_and(|command| command != end) => {
                return Err(format!("the order for {task} did not end as its command did"));
            }
            _ => {}
        }
    }
    Ok(())
}
