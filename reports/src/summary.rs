//! A campaign's summary, for a terminal.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::HumanCount;
use zoosim_search::{Ending, Failure, Seeds, Summary, Totals};

use crate::text::{counted, plain, span, wrapped};
use crate::{Cost, page_beside};

const INDENT: usize = 14;
/// More would bury the rest of the summary. The JSON has them all.
const MOST_LISTED: usize = 8;
const MOST_MARKS_LISTED: usize = 40;

/// `cost` is that of the campaign, if it ran in this process.
pub fn write_summary(
    out: &mut impl Write,
    summary: &Summary,
    cost: Option<Cost>,
) -> io::Result<()> {
    let totals = &summary.totals;
    let mut row = |name: &str, value: String| writeln!(out, "{name:INDENT$}{value}");
    let names = summary.scenarios.iter().map(|scenario| scenario.name.clone());
    row("scenarios", wrapped(names, INDENT))?;
    if let Some(bug) = summary.bug.and_then(|choice| choice.0) {
        row("bug", format!("{}: {}", bug.id(), bug.description()))?;
    }
    if let Some(shard) = summary.shard {
        row("shard", shard.to_string())?;
    }
    row("runs", runs(totals, cost))?;
    row("simulated", work(totals))?;
    let struck = totals.faults.iter().filter(|(_, count)| **count > 0);
    let struck = wrapped(struck.map(|(id, &count)| format!("{id} {}", HumanCount(count))), INDENT);
    row("faults", if struck.is_empty() { "none".into() } else { struck })?;
    let missed: Vec<_> =
        totals.marks.iter().filter(|it| *it.1 == 0).map(|it| it.0.clone()).collect();
    row("marks", format!("{} of {} hit", totals.marks.len() - missed.len(), totals.marks.len()))?;
    if !missed.is_empty() && summary.failures.is_empty() {
        row("never hit", wrapped(some_of(missed, MOST_MARKS_LISTED), INDENT))?;
    }
    if totals.overtaxed > 0 {
        let runs = counted(totals.overtaxed, "run");
        row("safety only", format!("{runs}, where a new membership needed a damaged voter"))?;
    }
    row("digest", totals.digest.to_string())?;

    for failures in summary.failures_by_kind().values() {
        let smallest = failures.iter().min_by_key(|failure| (failure.faults, failure.ops));
        smallest.map_or(Ok(()), |failure| write_group(out, failure, failures))?;
    }
    writeln!(out, "\n{}", verdict(summary))
}

fn runs(totals: &Totals, cost: Option<Cost>) -> String {
    let runs = HumanCount(totals.runs);
    match cost {
        // The time of a failing campaign may be mostly shrinking.
        Some(Cost { wall, cpu }) if totals.failed == 0 && !cpu.is_zero() => {
            let [rate, events] =
                [totals.runs, totals.events].map(|it| it as f64 / cpu.as_secs_f64());
            let (digits, events) = (if rate < 10.0 { 2 } else { 0 }, HumanCount(events as u64));
            format!("{runs} in {}, {rate:.digits$} per CPU-second ({events} events)", span(wall))
        }
        Some(Cost { wall, .. }) => format!("{runs} in {}", span(wall)),
        None => runs.to_string(),
    }
}

pub fn work(totals: &Totals) -> String {
    format!(
        "{}, {}, {} ({})",
        span(Duration::from_micros(totals.sim_micros)),
        counted(totals.elections, "election"),
        counted(totals.ops, "operation"),
        counted(totals.writes, "write"),
    )
}

fn some_of(mut items: Vec<String>, most: usize) -> Vec<String> {
    if items.len() > most {
        let more = format!("and {} more", items.len() - most);
        items.splice(most.., [more]);
    }
    items
}

fn write_group(out: &mut impl Write, shown: &Failure, group: &[&Failure]) -> io::Result<()> {
    writeln!(out, "\n{}", details(shown))?;
    let others = group.iter().filter(|other| **other != shown);
    let others: Vec<_> = others
        .map(|it| match &it.file {
            Some(file) => {
                plain(file.file_name().unwrap_or_default().to_string_lossy().as_ref()).to_string()
            }
            None => format!("{} seed {}", it.scenario, it.seed),
        })
        .collect();
    if !others.is_empty() {
        writeln!(out, "  {:10}{}", "also in", wrapped(some_of(others, MOST_LISTED), 12))?;
    }
    Ok(())
}

/// What broke, with the operations involved.
fn breach(failure: &Failure) -> String {
    let Failure { property, message, evidence, .. } = failure;
    let evidence: String = evidence.iter().map(|line| format!("\n  {}", plain(line))).collect();
    format!("FAILED {property} ({})\n  {}{evidence}", property.title(), plain(message))
}

pub fn details(failure: &Failure) -> String {
    let page = failure.file.as_deref().map(page_beside).filter(|page| page.exists());
    let rows = [
        ("found in", Some(format!("{} seed {}", failure.scenario, failure.seed))),
        ("plan", Some(size(failure))),
        ("file", failure.file.as_ref().map(|file| file.display().to_string())),
        ("page", page.map(|page| page.display().to_string())),
        ("replay", Some(failure.replay.clone())),
    ];
    let rows =
        rows.into_iter().filter_map(|(name, it)| Some(format!("\n  {name:10}{}", plain(it?))));
    format!("{}\n{}", breach(failure), rows.collect::<String>())
}

/// Of its plan.
pub(crate) fn size(failure: &Failure) -> String {
    // An application's operations are in its code, and not in its plan.
    let size = |faults: usize, ops: usize| match failure.original_ops {
        0 => counted(faults as u64, "fault"),
        _ => {
            format!("{} and {}", counted(faults as u64, "fault"), counted(ops as u64, "operation"))
        }
    };
    let (now, was) =
        (size(failure.faults, failure.ops), size(failure.original_faults, failure.original_ops));
    if now == was { now } else { format!("{now}, shrunk from {was}") }
}

pub(crate) fn verdict(summary: &Summary) -> String {
    let Totals { runs, failed, .. } = summary.totals;
    let runs = counted(runs, "run");
    let interrupted = match summary.ended {
        Ending::Interrupt => "Interrupted. ",
        Ending::Time if summary.seeds.is_some_and(|seeds| seeds != Seeds::ENDLESS) => {
            "Time ran out before the seeds did. "
        }
        _ => "",
    };
    match failed {
        0 => format!("{interrupted}Every guarantee held in {runs}."),
        _ => format!("{interrupted}{} of {runs} broke a guarantee.", HumanCount(failed)),
    }
}
