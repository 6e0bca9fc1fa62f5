//! A profile, for a terminal and as a page. Both show the same tables.

use std::collections::BTreeSet;
use std::io::{self, Write};

use indicatif::HumanCount;
use serde::Serialize;
use zoosim_profile::{Change, Comparison, Latency, Load, Profile, Setup, Stage};

use crate::text::{counted, plain};
use crate::{Axis, Bars, Block, Plot, Report, Section, Tone};

const LEFT_OUT: &str = "Times are simulated. The model gives each server a machine of its own, \
    links with no limit on bandwidth, and an fsync that takes as long for any amount of data.";

/// As JSON, it is a profile that can serve as a baseline in turn.
#[derive(Serialize)]
pub struct ProfileReport<'a> {
    #[serde(flatten)]
    pub profile: &'a Profile,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<&'a Comparison>,
}

struct Table {
    title: String,
    head: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl ProfileReport<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}", plain(self.outline()))?;
        for table in [self.curve(), self.stages("mean", |stage| stage.mean_ms), self.costs()] {
            table.write(out)?;
        }
        let Some(baseline) = self.baseline else { return Ok(()) };
        changes(baseline).write(out)?;
        writeln!(out)?;
        self.findings(baseline).iter().try_for_each(|line| writeln!(out, "{}", plain(line)))
    }

    pub fn page(&self) -> Report {
        let loads = &self.profile.loads;
        let mut sections = vec![Section::new("", [self.tiles()])];
        if let Some(baseline) = self.baseline {
            let (findings, table) = (self.findings(baseline), changes(baseline));
            let title = table.title.clone();
            sections.push(Section::new(title, [table.into(), Block::Lines(findings)]));
        }
        let split = |load: &Load| {
            let means = load.stages.values().map(|stage| stage.mean_ms).collect();
            (format!("{} in flight", HumanCount(load.in_flight as u64)), means)
        };
        let parts = Stage::ALL.map(|stage| stage.to_string()).into();
        let bars = Bars { parts, unit: "ms".into(), rows: loads.iter().map(split).collect() };
        let meanings = Stage::ALL.map(|stage| vec![stage.to_string(), stage.ends_when().into()]);
        let meanings =
            Block::Table { head: vec!["Stage".into(), "Ends when".into()], rows: meanings.into() };
        let p99 = self.stages("p99", |stage| stage.p99_ms);
        let stages = [
            Block::Bars(bars),
            Block::Subheading("Mean ms".into()),
            self.stages("mean", |stage| stage.mean_ms).into(),
            Block::Folded("The 99th percentile of each stage".into(), vec![p99.into()]),
            Block::Folded("What the stages mean".into(), vec![meanings]),
        ];
        let (curve, costs) = (self.curve(), self.costs());
        sections.extend([
            Section::new("Where a write's time goes", stages),
            Section::new(curve.title.clone(), [self.plots(), curve.into()]),
            Section::new(costs.title.clone(), [costs.into()]),
            Section::new("", [Block::Text(LEFT_OUT.into())]),
        ]);
        let badge = self.baseline.map(|baseline| match baseline.regressions().count() {
            0 => (Tone::Good, "No regression".into()),
            count => (Tone::Bad, counted(count as u64, "regression")),
        });
        Report {
            title: "Profile of the write path".into(),
            outline: self.outline(),
            badge,
            sections,
        }
    }

    fn outline(&self) -> String {
        let Profile { scenario, setup, loads, .. } = self.profile;
        let scenario = scenario.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        format!("{scenario}{}. Server {} leads.", describe(setup), loads[0].leader)
    }

    fn tiles(&self) -> Block {
        let loads = &self.profile.loads;
        let busier = |a: &&Load, b: &&Load| a.per_second.total_cmp(&b.per_second);
        let (light, peak) = (&loads[0], loads.iter().max_by(busier).unwrap_or(&loads[0]));
        let ms = |time| format!("{} ms", figure(time));
        Block::Tiles(vec![
            (format!("mean with {} in flight", light.in_flight), ms(light.latency.mean_ms)),
            ("most writes a second".into(), figure(peak.per_second)),
            ("p99 at that load".into(), ms(peak.latency.p99_ms)),
            ("writes in one fsync".into(), figure(peak.batch_size)),
        ])
    }

    fn plots(&self) -> Block {
        let line = |name: &str, point: fn(&Load) -> (f64, f64)| {
            (name.to_owned(), self.profile.loads.iter().map(point).collect())
        };
        let latency = Plot {
            x: Axis::log("writes a second"),
            y: Axis::linear("latency, ms"),
            series: vec![
                line("p50", |load| (load.per_second, load.latency.p50_ms)),
                line("p99", |load| (load.per_second, load.latency.p99_ms)),
            ],
        };
        let throughput = Plot {
            x: Axis::log("writes in flight"),
            y: Axis::log("writes a second"),
            series: vec![line("throughput", |load| (load.in_flight as f64, load.per_second))],
        };
        Block::Columns(vec![vec![Block::Plot(latency)], vec![Block::Plot(throughput)]])
    }

    fn curve(&self) -> Table {
        let loads = self.profile.loads.iter();
        let roles: BTreeSet<_> = loads.flat_map(|load| load.through.keys()).collect();
        let head = ["writes/s", "mean ms", "p50 ms", "p99 ms"].map(String::from).into_iter();
        let head = head.chain(roles.iter().map(|role| format!("via {role}")));
        self.table("Throughput against latency", head, |load| {
            let Latency { mean_ms, p50_ms, p99_ms } = load.latency;
            let through = roles.iter().map(|role| Some(load.through.get(role)?.mean_ms));
            [load.per_second, mean_ms, p50_ms, p99_ms]
                .map(Some)
                .into_iter()
                .chain(through)
                .collect()
        })
    }

    fn stages(&self, name: &str, of: fn(&Latency) -> f64) -> Table {
        let head = Stage::ALL.iter().map(Stage::to_string).chain(["whole write".into()]);
        self.table(&format!("Where a write's time goes ({name} ms)"), head, |load| {
            load.stages.values().chain([&load.latency]).map(|stage| Some(of(stage))).collect()
        })
    }

    fn costs(&self) -> Table {
        let head = [
            "messages",
            "bytes",
            "client messages",
            "client bytes",
            "logged bytes",
            "fsyncs",
            "batch",
        ];
        self.table("The cost of one write, over all servers", head.map(String::from), |load| {
            let each = load.per_write;
            let traffic = [each.messages, each.bytes, each.client_messages, each.client_bytes];
            let disks = [each.logged_bytes, each.fsyncs, load.batch_size];
            traffic.into_iter().chain(disks).map(Some).collect()
        })
    }

    /// A row for each load.
    fn table(
        &self,
        title: &str,
        head: impl IntoIterator<Item = String>,
        figures: impl Fn(&Load) -> Vec<Option<f64>>,
    ) -> Table {
        let row = |load: &Load| {
            let cells = figures(load).into_iter().map(|cell| cell.map(figure).unwrap_or_default());
            (load.in_flight, cells.collect())
        };
        Table::by_load(title.into(), head, self.profile.loads.iter().map(row))
    }

    fn findings(&self, baseline: &Comparison) -> Vec<String> {
        let mut lines = Vec::new();
        if baseline.setup != self.profile.setup {
            lines.push(format!("The baseline has another setup: {}.", describe(&baseline.setup)));
        }
        let tolerance = baseline.tolerance_percent;
        let worst =
            baseline.regressions().max_by(|a, b| a.percent.abs().total_cmp(&b.percent.abs()));
        lines.push(match worst {
            None => format!("No figure is worse by more than {tolerance}%."),
            Some(&Change { in_flight, figure: name, before, after, .. }) => format!(
                "{} of more than {tolerance}%, marked with !. The worst: {name} went from {} to {} \
                 with {in_flight} in flight.",
                counted(baseline.regressions().count() as u64, "regression"),
                figure(before),
                figure(after),
            ),
        });
        lines
    }
}

fn changes(baseline: &Comparison) -> Table {
    let loads = || baseline.changes.chunk_by(|a, b| a.in_flight == b.in_flight);
    let head = loads().take(1).flatten().map(|change| change.figure.into());
    let cell = |change: &Change| {
        format!("{}{:+.1}%", if change.regressed { "! " } else { "" }, change.percent)
    };
    let rows = loads().map(|load| (load[0].in_flight, load.iter().map(cell).collect()));
    Table::by_load(format!("Against the baseline ({})", baseline.build), head, rows)
}

fn describe(setup: &Setup) -> String {
    let mut parts = vec![counted(setup.voters as u64, "voter")];
    parts.extend((setup.observers > 0).then(|| counted(setup.observers as u64, "observer")));
    if setup.regions > 1 {
        parts.push(format!(
            "{} regions {} ms of round trip apart",
            setup.regions, setup.region_rtt_ms
        ));
    }
    parts
        .extend([format!("links of {} ms", setup.link_ms), format!("fsync {} ms", setup.fsync_ms)]);
    parts.extend(setup.slowed.iter().cloned());
    parts.push(format!("values of {}", counted(setup.value_size.into(), "byte")));
    parts.push(format!("up to {}", counted(setup.connections as u64, "connection")));
    parts.join(", ")
}

/// With about three digits that count.
fn figure(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.01 => format!("{value:.4}"),
        ..1.0 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => HumanCount(value.round() as u64).to_string(),
    }
}

impl Table {
    fn by_load(
        title: String,
        head: impl IntoIterator<Item = String>,
        rows: impl Iterator<Item = (usize, Vec<String>)>,
    ) -> Table {
        let row =
            |(in_flight, cells)| [vec![HumanCount(in_flight as u64).to_string()], cells].concat();
        let head = ["in flight".into()].into_iter().chain(head).collect();
        Table { title, head, rows: rows.map(row).collect() }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "\n{}", plain(&self.title))?;
        let lines = || [&self.head].into_iter().chain(&self.rows);
        let width = |column: usize| lines().map(|line| line[column].len()).max().unwrap_or(0) + 3;
        for line in lines() {
            let padded = |(column, cell)| format!("{cell:>0$}", width(column));
            writeln!(
                out,
                "{}",
                line.iter().enumerate().map(padded).collect::<String>().trim_end()
            )?;
        }
        Ok(())
    }
}

impl From<Table> for Block {
    fn from(Table { head, rows, .. }: Table) -> Block {
        Block::Table { head, rows }
    }
}
