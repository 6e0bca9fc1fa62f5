//! The story of a timeline: its own lines, with the faults and the evidence among them.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use zoosim_check::{Evidence, Verdict};

use super::promise::promise;
use super::{Event, Line, Party, Timeline};
use crate::text::plain;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Weight {
    Plain,
    /// About the whole run.
    Phase,
    Fault,
    Evidence,
    Breach,
}

pub(super) struct Told {
    pub weight: Weight,
    pub line: Line,
    /// For a fault its place in `Timeline::faults`, and for evidence in `Timeline::events`.
    pub source: Option<usize>,
}

impl Timeline {
    /// A line for each thing that matters, each after its time and a sign: `>` for a fault or a
    /// phase, `*` for evidence and `!` for the moment at which a guarantee broke.
    pub fn write_story(&self, out: &mut impl Write) -> io::Result<()> {
        self.told().into_iter().try_for_each(|Told { weight, line, .. }| {
            let sign = match weight {
                Weight::Plain => ' ',
                Weight::Phase | Weight::Fault => '>',
                Weight::Evidence => '*',
                Weight::Breach => '!',
            };
            writeln!(out, "{:>11.6}s  {sign} {}", line.at.as_secs_f64(), plain(line.text))
        })
    }

    /// What broke, with expected against observed.
    pub fn write_verdict(&self, out: &mut impl Write) -> io::Result<()> {
        let (word, violation) = match &self.verdict {
            Verdict::Held => return writeln!(out, "Every guarantee held."),
            Verdict::Broken(violation) => ("FAILED", violation),
            Verdict::Undecided(violation) => ("UNDECIDED", violation),
        };
        let property = violation.property;
        writeln!(out, "{word} {property} ({})", property.title())?;
        writeln!(out, "  expected  {}", promise(property))?;
        writeln!(out, "  observed  {}", plain(&violation.message))
    }

    /// Makes every event a line of the story.
    pub fn tell_everything(&mut self) {
        let untold = self.events.iter().filter(|event| !event.cited);
        self.story = untold.map(|event| self.line(event)).collect();
    }

    pub(crate) fn line(&self, event: &Event) -> Line {
        let Event { at, lane, follows_fault, .. } = *event;
        Line { at, lane, text: self.sentence(event), follows_fault }
    }

    /// The server that the violation blames by name, and when.
    pub(crate) fn culprit(&self) -> Option<(Party, Duration)> {
        let violation = self.violation()?;
        let id = violation.message.strip_prefix("Server ")?.split(' ').next()?.parse().ok()?;
        Some((Party::Server(id), violation.time))
    }

    pub(super) fn told(&self) -> Vec<Told> {
        let mut all = Vec::new();
        let mut tell = |weight, line, source| all.push(Told { weight, line, source });
        // Faults that came after both the violation and the story explain nothing.
        let broke = self.violation().map_or(Duration::MAX, |violation| violation.time);
        let end = self.story.iter().map(|line| line.at).fold(broke, Duration::max);
        for (index, fault) in self.faults.iter().enumerate().filter(|(_, it)| it.from <= end) {
            let line = Line::new(fault.lanes.first().copied(), fault.from, fault.text.clone());
            tell(Weight::Fault, line, Some(index));
        }
        for line in &self.story {
            tell(line.lane.map_or(Weight::Phase, |_| Weight::Plain), line.clone(), None);
        }
        for (index, event) in self.events.iter().enumerate().filter(|(_, event)| event.cited) {
            tell(Weight::Evidence, self.line(event), Some(index));
        }
        let mut last_lane = None;
        for Evidence { time, record, text } in self.violation().iter().flat_map(|it| &it.evidence) {
            let has = |record| self.events.iter().position(|it| it.records.contains(&record));
            let source = record.and_then(has);
            let lane = source.and_then(|index| self.events[index].lane);
            last_lane = lane.or(last_lane);
            // The checker knows a client only by its number.
            let renamed = lane.and_then(|lane| {
                Some(format!("{} {}", self.name(lane), text.strip_prefix(&format!("{lane} "))?))
            });
            let line = Line::new(lane, *time, renamed.unwrap_or_else(|| text.clone()));
            tell(Weight::Evidence, line, source);
        }
        if let Some(violation) = self.violation() {
            let lane = self.culprit().map(|(lane, _)| lane).or(last_lane);
            let is_proven = matches!(self.verdict, Verdict::Broken(_));
            let verb = if is_proven { "breaks" } else { "may break" };
            let text = format!("{} {verb}", violation.property);
            tell(Weight::Breach, Line::new(lane, violation.time, text), None);
        }
        // In one instant, a server's step may set off a fault, which may cause further steps.
        all.sort_by_key(|Told { weight, line, .. }| match weight {
            Weight::Breach => (line.at, 3),
            Weight::Fault => (line.at, 1),
            _ if line.follows_fault || matches!(line.lane, Some(Party::Client(_))) => (line.at, 2),
            _ => (line.at, 0),
        });
        all
    }
}
