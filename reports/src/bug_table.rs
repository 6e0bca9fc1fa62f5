//! How quickly the search finds each known bug, as a Markdown table.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use zoosim_search::{Catch, Hunt};
use zoosim_server::hooks::Bug;

/// Writes each row as soon as it is measured.
pub struct BugTable<W> {
    out: W,
    rows: Vec<Row>,
}

/// Medians over the hunts for one bug. A hunt that found nothing counts with all that it spent.
struct Row {
    seeds: u64,
    cpu: Duration,
    worst_cpu: Duration,
    /// Faults, operations and time, unless no hunt found anything.
    shrunk: Option<(usize, usize, Duration)>,
}

fn median<T: Ord + Default>(values: impl Iterator<Item = T>) -> T {
    let mut values: Vec<T> = values.collect();
    values.sort();
    let middle = values.len() / 2;
    values.into_iter().nth(middle).unwrap_or_default()
}

impl Row {
    fn of_hunt(hunt: &Hunt) -> Row {
        let shrunk = |catch: &Catch| (catch.size.faults, catch.size.ops, catch.shrink_cpu);
        let Hunt { seeds, cpu, .. } = *hunt;
        Row { seeds, cpu, worst_cpu: cpu, shrunk: hunt.catch.as_ref().map(shrunk) }
    }

    fn median(rows: &[Row]) -> Row {
        let shrunk = || rows.iter().filter_map(|row| row.shrunk);
        Row {
            seeds: median(rows.iter().map(|row| row.seeds)),
            cpu: median(rows.iter().map(|row| row.cpu)),
            worst_cpu: rows.iter().map(|row| row.worst_cpu).max().unwrap_or_default(),
            shrunk: shrunk().next().map(|_| {
                let (faults, ops) =
                    (median(shrunk().map(|it| it.0)), median(shrunk().map(|it| it.1)));
                (faults, ops, median(shrunk().map(|it| it.2)))
            }),
        }
    }

    fn cells(&self) -> String {
        let shrunk = self.shrunk.map_or("- | - | -".into(), |(faults, ops, cpu)| {
            format!("{faults} | {ops} | {:.2}", cpu.as_secs_f64())
        });
        let (cpu, worst) = (self.cpu.as_secs_f64(), self.worst_cpu.as_secs_f64());
        format!("{} | {cpu:.2} | {worst:.2} | {shrunk}", self.seeds)
    }
}

impl<W: Write> BugTable<W> {
    pub fn start(mut out: W) -> io::Result<BugTable<W>> {
        writeln!(
            out,
            "| Bug | Breaks | Found | Seeds | CPU s | Worst CPU s | Faults | Operations | Shrink CPU s |"
        )?;
        writeln!(out, "| --- | --- |{}", " ---: |".repeat(7))?;
        Ok(BugTable { out, rows: Vec::new() })
    }

    pub fn add(&mut self, bug: Bug, hunts: &[Hunt]) -> io::Result<()> {
        let catches = || hunts.iter().filter_map(|hunt| hunt.catch.as_ref());
        let broken: BTreeSet<_> = catches().map(|catch| catch.case.found.property).collect();
        let broken = broken.iter().map(|it| it.id()).collect::<Vec<_>>().join(", ");
        let row = Row::median(&hunts.iter().map(Row::of_hunt).collect::<Vec<_>>());
        let found = format!("{}/{}", catches().count(), hunts.len());
        writeln!(self.out, "| {} | {broken} | {found} | {} |", bug.id(), row.cells())?;
        self.rows.push(row);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(
            self.out,
            "| **Median of {}** | | | {} |",
            self.rows.len(),
            Row::median(&self.rows).cells()
        )
    }
}
