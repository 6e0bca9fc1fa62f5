//! The story of a timeline: its own lines, with the faults and the evidence among them.

use std::io::{self, Write};

use serde::Serialize;
use zoosim_check::Verdict;

use super::{Line, Timeline};
use crate::text::plain;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Weight {
    Plain,
    Fault,
    Evidence,
    Breach,
}

impl Timeline {
    /// A line for each thing that matters, each after its time and a sign: `>` for a fault, `*` for
    /// evidence and `!` for the moment at which a guarantee broke.
    pub fn write_story(&self, out: &mut impl Write) -> io::Result<()> {
        self.lines().into_iter().try_for_each(|(weight, Line { at, text, .. })| {
            let sign = match weight {
                Weight::Plain => ' ',
                Weight::Fault => '>',
                Weight::Evidence => '*',
                Weight::Breach => '!',
            };
            writeln!(out, "{:>11.6}s  {sign} {}", at.as_secs_f64(), plain(text))
        })
    }

    pub(super) fn lines(&self) -> Vec<(Weight, Line)> {
        let mut lines = Vec::new();
        for fault in &self.faults {
            let (at, lane) = (fault.from, fault.lanes.first().copied());
            lines.push((Weight::Fault, Line { at, lane, text: fault.text.clone() }));
        }
        lines.extend(self.story.iter().map(|line| (Weight::Plain, line.clone())));
        if let Verdict::Broken(violation) = &self.verdict {
            let text = format!("{} breaks", violation.property);
            lines.push((Weight::Breach, Line { at: violation.time, lane: None, text }));
        }
        for evidence in self.violation().iter().flat_map(|it| &it.evidence) {
            let line = Line { at: evidence.time, lane: None, text: evidence.text.clone() };
            lines.push((Weight::Evidence, line));
        }
        lines.sort_by_key(|(weight, line)| (line.at, *weight == Weight::Breach));
        lines
    }
}
