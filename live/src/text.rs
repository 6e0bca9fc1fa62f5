//! A report, for a terminal.

use std::io::{self, Write};

use zoosim_reports::text::{counted, plain, wrapped};
use zoosim_reports::{details, work};
use zoosim_search::{Ending, Totals};

use crate::Report;

const INDENT: usize = 14;

pub fn outline(totals: &Totals) -> String {
    format!("{}, {}", work(totals), counted(totals.faults.values().sum(), "fault"))
}

impl Report {
    pub(crate) fn introduction(&self) -> String {
        let promises = self.promises.map_or("", |promises| promises.in_words());
        let version = self.version();
        let is_older =
            ["3.4.", "3.5.", "3.6.", "3.7.", "3.8."].iter().any(|it| version.starts_with(it));
        let caveat = if is_older {
            " The model is that of 3.9, so differences may raise alarms."
        } else {
            ""
        };
        format!("The servers are version {version}. They are held to {promises}.{caveat}")
    }

    fn version(&self) -> String {
        plain(self.server.as_deref().unwrap_or("unknown"))
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let totals = &self.summary.totals;
        let list = |items: Vec<String>| (!items.is_empty()).then(|| wrapped(items, INDENT));
        let struck = totals.faults.iter().filter(|(_, count)| **count > 0);
        let struck = list(struck.map(|(id, count)| format!("{id} {count}")).collect());
        // A failure names its own files.
        let shown = self.rounds.last().filter(|last| last.history.is_none() || totals.failed == 0);
        let undecided = self.rounds.iter().filter(|round| round.verdict == "undecided");
        let undecided = list(undecided.map(|round| format!("seed {}", round.seed)).collect());
        let rows = [
            ("server", Some(self.version())),
            ("held to", self.promises.map(|promises| promises.in_words().into())),
            ("ran", Some(work(totals))),
            ("faults", struck.or(Some("none".into()))),
            ("left out", list(self.left_out.iter().cloned().collect())),
            ("undecided", undecided),
            ("history", shown.and_then(|it| it.history.as_ref()).map(|it| plain(it.display()))),
            ("page", shown.map(|it| plain(it.page.display()))),
        ];
        for (name, value) in rows {
            value.map_or(Ok(()), |value| writeln!(out, "{name:INDENT$}{value}"))?;
        }
        for failure in &self.summary.failures {
            writeln!(out, "\n{}", details(failure))?;
        }
        let interrupted =
            if self.summary.ended == Ending::Interrupt { "Interrupted. " } else { "" };
        writeln!(out, "\n{}", (interrupted.to_owned() + &self.verdict()).trim_end())
    }

    fn verdict(&self) -> String {
        let Totals { runs, failed, .. } = self.summary.totals;
        let rounds = counted(runs, "round");
        match (self.status, self.undecided) {
            (Some(status), _) => format!("The program exited with {status}."),
            _ if failed > 0 => format!("{failed} of {rounds} broke a guarantee."),
            // Nothing was checked.
            _ if self.promises.is_none() => String::new(),
            (_, 0) => format!("Every guarantee held in {rounds}."),
            (_, undecided) => format!(
                "Nothing was proven broken in {rounds}, but the checker could not decide {undecided}."
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use zoosim_search::{Campaign, Seeds, Source};

    use crate::report::RoundFiles;
    use crate::{Promises, Report};

    #[test]
    fn an_undecided_round_is_named_and_never_said_to_have_held() {
        let campaign = Campaign::new(vec![Source::open("live").unwrap()], Seeds::one(7), "test");
        let round = |(seed, verdict)| RoundFiles { seed, verdict, history: None, page: "p".into() };
        let report = Report {
            summary: campaign.empty_summary(),
            server: None,
            promises: Some(Promises::Zoosim),
            left_out: Default::default(),
            undecided: 1,
            rounds: [(7, "undecided"), (8, "held")].map(round).into(),
            status: None,
        };
        let mut text = Vec::new();
        report.write_text(&mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert!(text.contains("undecided     seed 7\n"), "{text}");
        assert!(text.contains("could not decide 1") && !text.contains("held in"), "{text}");
    }
}
