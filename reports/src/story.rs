//! One run, told in the order in which things happened.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use humantime::format_duration;
use serde::Serialize;
use zoosim_check::{Entry, History};
use zoosim_search::{Size, Summary, Trial};
use zoosim_wire::Request;
use zoosim_world::{Beat, FIRST_PROBE, Happening, Party, Plan, Seat, ServerState};

use crate::summary::{breach, work};
use crate::text::{counted, plain};

/// If clients exchanged more than this, the story has only what the failure points to.
const MOST_RECORDS: usize = 120;

/// `trial` ran with its story and history on, and `summary` is of that one run.
/// `stopped` is the time at which it was told to stop, if any.
pub fn write_replay(
    out: &mut impl Write,
    trial: &Trial,
    summary: &Summary,
    stopped: Option<Duration>,
) -> io::Result<()> {
    let bug = trial.bug.map(|bug| format!(", with bug {} on", bug.id())).unwrap_or_default();
    writeln!(out, "{} seed {}{bug}", plain(trial.scenario()), trial.seed)?;
    writeln!(out, "{}\n", outline(&trial.plan))?;
    for (at, line) in lines(trial) {
        writeln!(out, "{:>11.6}s  {}", at.as_secs_f64(), plain(line))?;
    }
    if stopped.is_some() || !summary.failures.is_empty() {
        write_servers(out, &trial.outcome.servers)?;
    }
    writeln!(out, "\n{}; digest {}\n", work(&summary.totals), summary.totals.digest)?;
    match (summary.failures.first(), stopped.filter(|&time| time <= trial.outcome.sim_time)) {
        (Some(failure), _) => writeln!(out, "{}", breach(failure)),
        (None, Some(time)) => writeln!(out, "Nothing had broken by {}.", format_duration(time)),
        (None, None) => writeln!(out, "Every guarantee held."),
    }
}

/// The summary, with the story and the servers as they were at its end.
pub fn write_replay_json(out: &mut impl Write, trial: &Trial, summary: &Summary) -> io::Result<()> {
    #[derive(Serialize)]
    struct Replay<'a> {
        #[serde(flatten)]
        summary: &'a Summary,
        servers: &'a [ServerState],
        story: Vec<&'a Beat>,
    }
    let story = trial.outcome.story.iter().filter(is_told).collect();
    crate::write_json(out, &Replay { summary, servers: &trial.outcome.servers, story })
}

fn is_told(beat: &&Beat) -> bool {
    !matches!(beat.what, Happening::Write(_))
}

fn outline(plan: &Plan) -> String {
    let seats = [(Seat::Voter, "voter"), (Seat::Observer, "observer"), (Seat::Spare, "spare")];
    let servers = seats.map(|(seat, noun)| (plan.ensemble.ids(seat).count(), noun));
    let Size { faults, ops } = Size::of(plan);
    let rest = [(plan.clients.len(), "client"), (ops, "operation"), (faults, "fault")];
    let counts = servers.into_iter().filter(|(count, _)| *count > 0).chain(rest);
    let counts: Vec<_> = counts.map(|(count, noun)| counted(count as u64, noun)).collect();
    let (duration, tick) = (format_duration(plan.duration), format_duration(plan.ensemble.tick));
    format!("{} in {duration}; a tick is {tick}", counts.join(", "))
}

/// Lines that the failure points to are starred.
fn lines(trial: &Trial) -> Vec<(Duration, String)> {
    let outcome = &trial.outcome;
    let told = |beat: &Beat| match beat.server {
        Some(server) => (beat.at, format!("  {} {}", Party::Server(server), beat.what)),
        None => (beat.at, format!("> {}", beat.what)),
    };
    let mut lines: Vec<_> = outcome.story.iter().filter(is_told).map(told).collect();

    let evidence = || outcome.violation.iter().flat_map(|violation| &violation.evidence);
    lines.extend(evidence().map(|evidence| (evidence.time, format!("* {}", evidence.text))));
    if let Some(history) = &outcome.history {
        let mut records = workload_records(history);
        records.retain(|&index| evidence().all(|evidence| evidence.record != Some(index)));
        let described = records.into_iter().map(|index| history.describe(index));
        lines.extend(described.map(|record| (record.time, format!("  {}", record.text))));
    }
    lines.sort_by_key(|&(at, _)| at);
    if let Some(violation) = &outcome.violation {
        let after = lines.partition_point(|&(at, _)| at <= violation.time);
        lines.insert(after, (violation.time, format!("! {} breaks", violation.property)));
    }
    lines
}

/// What the plan's own clients did, less pings and refused connections, if that is little enough.
fn workload_records(history: &History) -> Vec<usize> {
    let (mut connections, mut pings) = (BTreeSet::new(), BTreeSet::new());
    let mut records = Vec::new();
    for (index, record) in history.records.iter().enumerate() {
        let worth_telling = match &record.entry {
            Entry::Open(open) if open.client < FIRST_PROBE => {
                connections.insert(record.connection);
                false
            }
            Entry::Request(sent) if sent.body == Request::Ping => {
                pings.insert(sent.xid);
                false
            }
            Entry::Reply(reply) => !pings.contains(&reply.xid),
            Entry::Open(_) | Entry::Closed(_) => false,
            Entry::Connected(_) | Entry::Request(_) | Entry::Event(_) => true,
        };
        if worth_telling && connections.contains(&record.connection) {
            records.push(index);
        }
    }
    if records.len() <= MOST_RECORDS { records } else { Vec::new() }
}

fn write_servers(out: &mut impl Write, servers: &[ServerState]) -> io::Result<()> {
    writeln!(out)?;
    let mut row = |cells: [&str; 8]| {
        let [id, role, accepted, current, logged, durable, applied, tree] = cells;
        writeln!(
            out,
            "{id:8}{role:12}{accepted:10}{current:9}{logged:13}{durable:13}{applied:13}{tree}"
        )
    };
    row(["server", "role", "accepted", "current", "logged", "durable", "applied", "tree"])?;
    for server in servers {
        row([
            &server.id.to_string(),
            &server.activity.to_string(),
            &server.accepted_epoch.to_string(),
            &server.current_epoch.to_string(),
            &server.logged.to_string(),
            &server.durable.map_or("unreadable".into(), |zxid| zxid.to_string()),
            &server.applied.to_string(),
            &format!("{:016x}", server.state),
        ])?;
    }
    Ok(())
}
