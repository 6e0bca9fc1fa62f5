//! A campaign's progress on stderr: a bar on a terminal, and a line now and then elsewhere.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use indicatif::{ProgressBar, ProgressStyle};
use zoosim_search::{Campaign, Totals, Trial, Watcher};

use crate::summary::work;
use crate::text::{counted, plain};
use crate::{page_beside, write_failure_page};

const SECONDS_PER_LINE: u64 = 5;
const STEPS: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub wall: Duration,
    pub cpu: Duration,
}

pub struct Progress {
    bar: ProgressBar,
    runs: u64,
    time: Option<Duration>,
    started: (Instant, ProcessTime),
    lines: AtomicU64,
}

impl Progress {
    pub fn start(campaign: &Campaign) -> Progress {
        let style = ProgressStyle::with_template("{elapsed_precise} {bar:16} {wide_msg}");
        Progress {
            bar: ProgressBar::new(STEPS).with_style(style.expect("the template is valid")),
            runs: campaign.size(),
            time: campaign.time,
            started: (Instant::now(), ProcessTime::now()),
            lines: AtomicU64::new(0),
        }
    }

    pub fn finish(self) -> Cost {
        self.bar.finish_and_clear();
        Cost { wall: self.started.0.elapsed(), cpu: self.started.1.elapsed() }
    }

    /// A closed stderr is no reason to lose a campaign.
    fn say(&self, line: &str) {
        self.bar.suspend(|| _ = writeln!(io::stderr(), "{line}"));
    }
}

impl Watcher for Progress {
    fn progress(&self, totals: &Totals) {
        let elapsed = self.started.0.elapsed();
        let failed =
            if totals.failed > 0 { format!(" ({} failed)", totals.failed) } else { "".into() };
        let message = format!("{}{failed}: {}", counted(totals.runs, "run"), work(totals));
        if self.bar.is_hidden() {
            let line = elapsed.as_secs() / SECONDS_PER_LINE;
            if self.lines.swap(line, Ordering::Relaxed) < line {
                self.say(&format!("{:>5}s  {message}", elapsed.as_secs()));
            }
            return;
        }
        let by_time = self.time.map_or(0.0, |time| elapsed.div_duration_f64(time));
        let done = by_time.max(totals.runs as f64 / self.runs as f64).min(1.0);
        self.bar.set_position((done * STEPS as f64) as u64);
        self.bar.set_message(message);
    }

    fn warn(&self, warning: &str) {
        self.say(&format!("warning: {}", plain(warning)));
    }

    fn saved(&self, trial: &Trial, file: &Path) {
        if let Err(error) = write_failure_page(trial, file) {
            self.warn(&format!("cannot write {}: {error}", page_beside(file).display()));
        }
    }
}
