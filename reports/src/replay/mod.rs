//! One simulated run: as a story for a terminal, as JSON, and as a timeline for its page.

mod abridge;
mod faults;
mod operations;
mod servers;
mod steps;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use humantime::format_duration;
use serde::Serialize;
use zoosim_check::{History, Property, Verdict};
use zoosim_search::{Size, Summary, Trial};
use zoosim_world::{Beat, FIRST_PROBE, Happening, Options, Party, Plan, Seat, ServerState};

use crate::summary::work;
use crate::text::{counted, plain, write_table};
use crate::{Block, Section, Timeline};

/// A terminal shows no more rows of the log or of the tree.
const MOST_ROWS: usize = 40;

impl Timeline {
    /// `trial` ran with its story and history on, and for arrows with its messages too.
    pub fn of_trial(trial: &Trial) -> Timeline {
        let (outcome, no_history) = (&trial.outcome, History::default());
        let history = outcome.history.as_ref().unwrap_or(&no_history);
        let bug = trial.bug.map(|bug| format!(", with bug {} on", bug.id())).unwrap_or_default();
        let title = format!("{} seed {}{bug}", trial.scenario(), trial.seed);
        let verdict = outcome.violation.clone().map_or(Verdict::Held, Verdict::Broken);
        let mut timeline = Timeline::of_history(title, history, verdict);
        timeline.outline = outline(&trial.plan);
        timeline.command = Some(trial.replay_command(None));
        timeline.messages = outcome.messages.clone();
        let cast = trial.plan.application.iter().flat_map(|application| application.cast());
        timeline.names.extend(cast.map(|(id, actor)| {
            let name = if id < FIRST_PROBE {
                actor.to_string()
            } else {
                format!("audit ({})", actor.role)
            };
            (Party::Client(id), name)
        }));
        let senders = timeline.messages.iter().map(|message| message.from);
        for lane in timeline.events.iter().filter_map(|event| event.lane).chain(senders) {
            if let Party::Client(id @ FIRST_PROBE..) = lane {
                timeline.names.entry(lane).or_insert_with(|| format!("probe {id}"));
            }
        }
        if timeline.violation().is_some_and(|violation| violation.time < trial.plan.duration) {
            timeline.drop_probes();
        }
        let named = timeline.violation().map(|it| zxids_in(&it.message)).unwrap_or_default();
        operations::tell(&mut timeline, history, &named);
        steps::tell(&mut timeline, trial, &named);

        let tables = servers::tables(trial).into_iter();
        timeline.sections.extend(tables.map(|(heading, table)| {
            let (head, rows) = (table.head, table.rows);
            let heading = format!("{heading} at {:.3} s", outcome.sim_time.as_secs_f64());
            Section::new(heading, [Block::Table { head, rows }])
        }));
        timeline
    }

    /// They come after the faults, so they have no part in what broke during those.
    fn drop_probes(&mut self) {
        let stays = |lane| !matches!(lane, Party::Client(FIRST_PROBE..));
        self.events.retain(|event| event.lane.is_none_or(stays));
        self.bands.retain(|band| stays(band.lane));
        self.messages.retain(|message| stays(message.from) && stays(message.to));
    }
}

/// Where the page of a failure file is.
pub fn page_beside(file: &Path) -> PathBuf {
    file.with_extension("html")
}

/// Runs a failure again with all that its page shows, and writes that beside its `file`.
pub fn write_failure_page(trial: &Trial, file: &Path) -> io::Result<PathBuf> {
    let all = Options { history: true, story: true, messages: true, ..Options::default() };
    let mut timeline = match trial.outcome.hung {
        true => Timeline::of_trial(trial),
        false => Timeline::of_trial(&trial.again(all)),
    };
    timeline.command = Some(trial.replay_command(Some(file)));
    let page = page_beside(file);
    timeline.write_html(&mut BufWriter::new(File::create(&page)?))?;
    Ok(page)
}

/// `trial` ran with its story and history on, and `summary` is of that one run.
/// `stopped` is the time at which it was told to stop, if any.
pub fn write_replay(
    out: &mut impl Write,
    trial: &Trial,
    summary: &Summary,
    stopped: Option<Duration>,
) -> io::Result<()> {
    write_told(out, &Timeline::of_trial(trial), trial, summary, stopped)
}

/// As [`write_replay`], for one who has the trial's timeline already.
pub fn write_told(
    out: &mut impl Write,
    timeline: &Timeline,
    trial: &Trial,
    summary: &Summary,
    stopped: Option<Duration>,
) -> io::Result<()> {
    writeln!(out, "{}\n{}\n", plain(&timeline.title), timeline.outline)?;
    timeline.write_story(out)?;
    let shown = match timeline.violation() {
        _ if stopped.is_some() => usize::MAX,
        // Its message has only digests, so the trees are the evidence.
        Some(violation) if violation.property == Property::I11 => usize::MAX,
        // What clients saw is checked only at the end, when the servers have long moved on.
        Some(violation) if violation.time == trial.outcome.sim_time => 1,
        _ => 0,
    };
    for (_, table) in servers::tables(trial).into_iter().take(shown) {
        writeln!(out)?;
        write_table(out, &table, MOST_ROWS)?;
    }
    writeln!(out, "\n{}; digest {}\n", work(&summary.totals), summary.totals.digest)?;
    match stopped.filter(|&time| time <= trial.outcome.sim_time) {
        Some(time) if timeline.violation().is_none() => {
            writeln!(out, "Nothing had broken by {}.", format_duration(time))
        }
        _ => timeline.write_verdict(out),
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
    let beats = trial.outcome.story.iter();
    let story = beats.filter(|beat| !matches!(beat.what, Happening::Write(_))).collect();
    crate::write_json(out, &Replay { summary, servers: &trial.outcome.servers, story })
}

fn outline(plan: &Plan) -> String {
    let seats = [(Seat::Voter, "voter"), (Seat::Observer, "observer"), (Seat::Spare, "spare")];
    let servers = seats.map(|(seat, noun)| (plan.ensemble.ids(seat).count(), noun));
    let Size { faults, ops } = Size::of(plan);
    let work = [(plan.actors().len(), "actor"), (plan.clients.len(), "client"), (ops, "operation")];
    let present = servers.into_iter().chain(work).filter(|(count, _)| *count > 0);
    let counts = present.chain([(faults, "fault")]);
    let counts: Vec<_> = counts.map(|(count, noun)| counted(count as u64, noun)).collect();
    let (duration, tick) = (format_duration(plan.duration), format_duration(plan.ensemble.tick));
    format!("{} in {duration}; a tick is {tick}", counts.join(", "))
}

/// The transactions that a checker's message names. A session's id looks just like one.
fn zxids_in(message: &str) -> Vec<zoosim_wire::Zxid> {
    let words: Vec<_> = message.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let numbers = words.windows(2).filter(|pair| !pair[0].eq_ignore_ascii_case("session"));
    let numbers =
        numbers.filter_map(|pair| i64::from_str_radix(pair[1].strip_prefix("0x")?, 16).ok());
    numbers.filter(|&number| number > 0).map(zoosim_wire::Zxid).collect()
}

#[cfg(test)]
mod tests {
    use zoosim_wire::Zxid;

    #[test]
    fn a_session_is_not_taken_for_a_transaction() {
        let message = "It came at 0x103, after 0x0, though session 0x101 had ended at 0x102.";
        assert_eq!(super::zxids_in(message), [Zxid(0x103), Zxid(0x102)]);
    }
}
