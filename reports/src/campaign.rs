//! A campaign's page.

use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use indicatif::HumanCount;
use zoosim_check::Property;
use zoosim_search::{Failure, Histogram, ServiceTotals, Summary, Totals};
use zoosim_server::hooks::Mark;

use crate::summary::{size, verdict};
use crate::text::{brief, counted, span};
use crate::{Axis, Bars, Block, Plot, Report, Section, Tone, page_beside};

/// Of each kind. The JSON has them all.
const MOST_LISTED: usize = 200;

/// `page` is where `out` is saved, which the links to the failures' own pages start from.
pub fn write_campaign_page(out: &mut impl Write, summary: &Summary, page: &Path) -> io::Result<()> {
    let totals = &summary.totals;
    let mut sections = vec![Section::new("", [tiles(totals)])];
    let kinds = summary.failures_by_kind().into_iter();
    sections.extend(kinds.map(|(property, failures)| kind(property, failures, page)));
    sections.extend(service(&totals.service, totals.ops));
    sections.extend([faults(totals), marks(totals)]);
    if summary.scenarios.len() > 1 {
        let rows = summary.scenarios.iter();
        let rows = rows.map(|it| vec![it.name.clone(), count(it.runs), count(it.failed)]).collect();
        let head = ["scenario", "runs", "failed"].map(Into::into).into();
        sections.push(Section::new("Scenarios", [Block::Table { head, rows }]));
    }

    let title = match &summary.scenarios[..] {
        [only] => format!("Campaign on {}", only.name),
        all => format!("Campaign on {} scenarios", all.len()),
    };
    let outline = [
        summary.bug.and_then(|choice| choice.0).map(|bug| format!("bug {} on", bug.id())),
        summary.seeds.map(|seeds| format!("seeds from {}", seeds.first)),
        summary.shard.map(|shard| format!("shard {shard}")),
        Some(format!("digest {}", totals.digest)),
        Some(summary.build.clone()),
    ];
    let outline = outline.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    let tone = if totals.failed == 0 { Tone::Good } else { Tone::Bad };
    let badge = Some((tone, verdict(summary).trim_end_matches('.').into()));
    Report { title, outline, badge, sections }.write_html(out)
}

fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

fn tiles(totals: &Totals) -> Block {
    let tiles = [
        ("runs", count(totals.runs)),
        ("failed", count(totals.failed)),
        ("simulated", span(Duration::from_micros(totals.sim_micros))),
        ("operations", count(totals.ops)),
        ("elections", count(totals.elections)),
        ("faults", count(totals.faults.values().fold(0, |sum, &it| it.saturating_add(sum)))),
    ];
    Block::Tiles(tiles.map(|(name, value)| (name.into(), value)).into())
}

/// The smallest failure is in the open, and the others are a click away.
fn kind(property: Property, mut failures: Vec<&Failure>, page: &Path) -> Section {
    failures.sort_by_key(|failure| (failure.faults, failure.ops));
    let entry = |failure: &Failure| {
        let found = format!("{} seed {}: {}", failure.scenario, failure.seed, size(failure));
        let mut blocks = vec![Block::Subheading(found), Block::Text(failure.message.clone())];
        blocks
            .extend((!failure.evidence.is_empty()).then(|| Block::Lines(failure.evidence.clone())));
        blocks.push(Block::Command(failure.replay.clone()));
        let link = failure.file.as_deref().and_then(|file| link(page, &page_beside(file)));
        blocks.extend(link.map(|path| Block::Link("Open its timeline".into(), path)));
        blocks
    };
    let (smallest, others) = failures.split_at(1);
    let mut blocks = entry(smallest[0]);
    if !others.is_empty() {
        let mut label = format!("{} more", count(others.len() as u64));
        if others.len() > MOST_LISTED {
            label += &format!(", of which these {MOST_LISTED} are the smallest");
        }
        let listed = others.iter().take(MOST_LISTED).flat_map(|failure| entry(failure));
        blocks.push(Block::Folded(label, listed.collect()));
    }
    let runs = counted(failures.len() as u64, "run");
    Section::new(format!("{property} ({}) broke in {runs}", property.title()), blocks)
}

/// The way from the page at `from` to the file `to`, if there is such a file.
fn link(from: &Path, to: &Path) -> Option<String> {
    let from = path::absolute(from).ok()?.parent()?.canonicalize().ok()?;
    let to = to.canonicalize().ok()?;
    let (up, shared) = from.ancestors().enumerate().find(|(_, it)| to.starts_with(it))?;
    let way: PathBuf = std::iter::repeat_n("..", up).collect();
    Some(way.join(to.strip_prefix(shared).ok()?).to_str()?.into())
}

/// None for the summary of a release that did not measure it.
fn service(service: &ServiceTotals, answered: u64) -> Option<Section> {
    let availability = &service.availability_percent;
    let (median, worst) = (availability.quantile(0.5)?, availability.quantile(0.0)?);
    let all = (answered as f64 + service.unanswered as f64).max(1.0);
    let upshot = format!(
        "While faults struck, a leader served for {median}% of the time in the median run, and \
         for {worst}% in the worst. {:.2}% of the requests got no reply. Latencies are in \
         simulated time, and rounded up by at most a quarter.",
        100.0 * service.unanswered as f64 / all
    );
    let milliseconds = |name: &str, histogram| (name.to_owned(), curve(histogram, 1e-3));
    let by_run = || Axis::linear("runs, %");
    let availability = Plot {
        x: by_run(),
        y: Axis::linear("time with a leader, %"),
        series: vec![("availability".into(), curve(availability, 1.0))],
    };
    let latency = Plot {
        x: by_run(),
        y: Axis::log("latency of a run's writes, ms"),
        series: vec![
            milliseconds("median", &service.run_p50_micros),
            milliseconds("99th percentile", &service.run_p99_micros),
        ],
    };
    let row = |name: &str, histogram: &Histogram| {
        let at = |share| histogram.quantile(share).map(|it| brief(Duration::from_micros(it)));
        let cells = [0.5, 0.9, 0.99, 0.999, 1.0].map(|share| at(share).unwrap_or_default());
        [name.to_owned()].into_iter().chain(cells).collect()
    };
    let table = Block::Table {
        head: ["all runs", "median", "90%", "99%", "99.9%", "longest"].map(Into::into).into(),
        rows: vec![row("reads", &service.read_micros), row("writes", &service.write_micros)],
    };
    let column = |heading: &str, plot| vec![Block::Subheading(heading.into()), Block::Plot(plot)];
    let plots = Block::Columns(vec![
        column("Availability, worst run first", availability),
        column("Latency, fastest run first", latency),
    ]);
    Some(Section::new("Availability and latency", [Block::Text(upshot), plots, table]))
}

/// Each value, times `scale`, as a stair as wide as its share of the counts.
fn curve(histogram: &Histogram, scale: f64) -> Vec<(f64, f64)> {
    let mut before = 0.0;
    let stair = |(value, share): (u64, f64)| {
        [std::mem::replace(&mut before, share), share].map(|it| (100.0 * it, value as f64 * scale))
    };
    histogram.shares().flat_map(stair).collect()
}

fn faults(totals: &Totals) -> Section {
    let (mut struck, idle): (Vec<_>, Vec<_>) = totals.faults.iter().partition(|it| *it.1 > 0);
    struck.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let rows: Vec<_> =
        struck.iter().map(|&(id, &count)| (id.clone(), vec![count as f64])).collect();
    let mut blocks = vec![Block::Bars(Bars { rows, ..Bars::default() })];
    if !idle.is_empty() {
        let chips = idle.into_iter().map(|(id, _)| (Tone::Plain, id.clone(), String::new()));
        blocks.extend([Block::Subheading("Never struck".into()), Block::Chips(chips.collect())]);
    }
    Section::new("Faults that struck", blocks)
}

fn marks(totals: &Totals) -> Section {
    let (hit, missed): (Vec<_>, Vec<_>) = totals.marks.iter().partition(|it| *it.1 > 0);
    let heading = format!("Coverage marks: {} of {} hit", hit.len(), totals.marks.len());
    let mut blocks = Vec::new();
    for (name, tone, marks) in [("Missed", Tone::Warning, missed), ("Hit", Tone::Good, hit)] {
        let chip = |&(id, &hits): &(&String, &u64)| {
            let text = if hits == 0 { id.clone() } else { format!("{id} {}", count(hits)) };
            let mark = Mark::ALL.iter().find(|mark| mark.id() == id);
            (tone, text, mark.map(|mark| mark.description().into()).unwrap_or_default())
        };
        if !marks.is_empty() {
            blocks.push(Block::Subheading(name.into()));
            blocks.push(Block::Chips(marks.iter().map(chip).collect()));
        }
    }
    Section::new(heading, blocks)
}
