//! Counts jobs by state, and times them by the stamps on their nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zoosim_wire::{Stat, Zxid};

pub const MAX_JOBS: usize = 100_000;
/// Each is a time series. Further states count as [`OTHER`].
const MAX_STATES: usize = 32;
const MAX_STATE_BYTES: usize = 64;

const EMPTY: &str = "empty";
const OTHER: &str = "other";
const REMOVED: &str = "removed";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mean {
    pub count: u64,
    pub seconds: f64,
}

impl Mean {
    pub fn add(&mut self, seconds: f64) {
        self.count += 1;
        self.seconds += seconds;
    }

    fn add_span(&mut self, from_ms: i64, to_ms: i64) {
        self.add(seconds(from_ms, to_ms));
    }
}

/// Stamps come from the clocks of different leaders, so they may run backwards.
fn seconds(from_ms: i64, to_ms: i64) -> f64 {
    to_ms.saturating_sub(from_ms).max(0) as f64 / 1e3
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateReport {
    pub present: u64,
    /// The longest that a job has been in this state now.
    pub oldest_seconds: f64,
    /// From a job's creation to its entering this state.
    pub reached: Mean,
    /// From entering this state to leaving it.
    pub stayed: Mean,
}

#[derive(Clone, Debug, Default)]
pub struct JobReport {
    pub states: BTreeMap<Arc<str>, StateReport>,
    /// Versions of a job that were overwritten before they could be read.
    pub missed: u64,
}

struct Job {
    state: Arc<str>,
    entered_ms: i64,
    created_ms: i64,
    czxid: Zxid,
    version: i32,
}

#[derive(Default)]
pub struct Tally {
    jobs: BTreeMap<String, Job>,
    totals: JobReport,
    /// What the first scan finds happened before our time.
    counting: bool,
}

impl Tally {
    pub fn start_counting(&mut self) {
        self.counting = true;
    }

    /// Whether there was room for the job.
    pub fn saw(&mut self, path: &str, data: &[u8], stat: &Stat) -> bool {
        let before = self.jobs.remove(path).filter(|job| job.czxid == stat.czxid);
        if self.jobs.len() >= MAX_JOBS {
            return false;
        }
        let state = self.known(&state_of(data));
        let steps = stat.version.wrapping_sub(before.as_ref().map_or(-1, |job| job.version));
        let unchanged = before.as_ref().filter(|job| job.state == state);
        let entered_ms = unchanged.map_or(stat.mtime, |job| job.entered_ms);
        if self.counting {
            self.totals.missed += steps.saturating_sub(1).max(0) as u64;
            if unchanged.is_none() {
                self.totals_of(&state).reached.add_span(stat.ctime, stat.mtime);
                // After a missed version, nobody knows when it left.
                if let Some(job) = before.filter(|_| steps == 1) {
                    self.totals_of(&job.state).stayed.add_span(job.entered_ms, stat.mtime);
                }
            }
        }
        let job = Job {
            state,
            entered_ms,
            created_ms: stat.ctime,
            czxid: stat.czxid,
            version: stat.version,
        };
        self.jobs.insert(path.into(), job);
        true
    }

    /// A deletion leaves no stamp, so `now_ms` is by our own clock. Apache ZooKeeper before 3.9
    /// gives -1 for its `zxid`.
    pub fn removed(&mut self, path: &str, zxid: Zxid, now_ms: i64) {
        // A read may already have found the next job of that name.
        let is_next = self.jobs.get(path).is_some_and(|job| zxid > Zxid::ZERO && job.czxid > zxid);
        match (!is_next).then(|| self.jobs.remove(path)).flatten() {
            Some(job) => {
                self.totals_of(&job.state).stayed.add_span(job.entered_ms, now_ms);
                self.totals_of(&REMOVED.into()).reached.add_span(job.created_ms, now_ms);
            }
            None => self.totals.missed += 1,
        }
    }

    /// Forgets the jobs that went while nobody was watching.
    pub fn keep_only(&mut self, paths: &BTreeSet<&str>) {
        let gone = self.jobs.extract_if(.., |path, _| !paths.contains(path.as_str()));
        self.totals.missed += gone.count() as u64;
    }

    pub fn report(&self, now_ms: i64) -> JobReport {
        let mut report = self.totals.clone();
        for job in self.jobs.values() {
            let state = report.states.entry(job.state.clone()).or_default();
            state.present += 1;
            state.oldest_seconds = state.oldest_seconds.max(seconds(job.entered_ms, now_ms));
        }
        report
    }

    fn totals_of(&mut self, state: &Arc<str>) -> &mut StateReport {
        self.totals.states.entry(state.clone()).or_default()
    }

    fn known(&mut self, state: &str) -> Arc<str> {
        let states = &mut self.totals.states;
        let state =
            if states.len() < MAX_STATES || states.contains_key(state) { state } else { OTHER };
        let entry = states.entry(state.into());
        let state = entry.key().clone();
        entry.or_default();
        state
    }
}

/// The first word of the data, or of the `state` or `status` in a JSON object. The rest of a job
/// may be private, and is never published.
fn state_of(data: &[u8]) -> String {
    let Ok(text) = str::from_utf8(data) else { return OTHER.into() };
    let text = text.trim_start_matches('\u{feff}').trim_start();
    if !text.starts_with('{') {
        return first_word(text);
    }
    let object: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    object["state"].as_str().or(object["status"].as_str()).map_or(OTHER.into(), first_word)
}

fn first_word(text: &str) -> String {
    match text.split_whitespace().next().map(str::to_lowercase) {
        None => EMPTY.into(),
        Some(word) if word.len() > MAX_STATE_BYTES || word.contains(char::is_control) => {
            OTHER.into()
        }
        Some(word) => word,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(version: i32, mtime: i64) -> Stat {
        Stat { version, mtime, ctime: 1000, ..Stat::default() }
    }

    #[test]
    fn durations_come_from_the_stamps_that_were_seen() {
        let mut tally = Tally::default();
        tally.saw("/old", b"done long ago", &at(3, 2000));
        tally.start_counting();
        tally.saw("/a", b"ready", &at(0, 1000));
        tally.saw("/a", b"working 10%", &at(1, 1500));
        tally.saw("/a", b"working 90%", &at(2, 3000));
        tally.saw("/a", b"done", &at(3, 4500));
        tally.saw("/a", b"done", &at(3, 4500));
        tally.saw("/b", b"ready", &at(0, 1000));
        tally.saw("/b", b"done", &at(2, 2000));
        tally.removed("/b", Zxid(-1), 6000);

        let JobReport { states, missed } = tally.report(10_000);
        let mean = |count, seconds| Mean { count, seconds };
        assert_eq!((states["ready"].reached, states["ready"].stayed), (mean(2, 0.0), mean(1, 0.5)));
        assert_eq!((states["working"].present, states["working"].stayed), (0, mean(1, 3.0)));
        let done = StateReport {
            present: 2,
            oldest_seconds: 8.0,
            reached: mean(2, 4.5),
            stayed: mean(1, 4.0),
        };
        assert_eq!((&states["done"], states[REMOVED].reached, missed), (&done, mean(1, 5.0), 1));
    }

    #[test]
    fn a_late_deletion_spares_the_next_job_of_that_name() {
        let (mut tally, next) = (Tally::default(), Stat { czxid: Zxid(9), ..at(0, 1000) });
        tally.start_counting();
        tally.saw("/a", b"ready", &next);
        tally.removed("/a", Zxid(8), 2000);
        tally.saw("/a", b"ready", &next);
        let JobReport { states, missed } = tally.report(2000);
        assert_eq!((states.len(), states["ready"].reached.count, missed), (1, 1, 1));
    }

    #[test]
    fn any_data_gives_one_of_few_short_states() {
        let long = "x".repeat(65);
        for (data, state) in [
            ("\u{feff} Done\r\n", "done"),
            (r#"{"id": 1, "status": "failed: why"}"#, "failed:"),
            (r#"{"secret": 1}"#, OTHER),
            (" ", EMPTY),
            ("a\u{1b}b", OTHER),
            (&long, OTHER),
        ] {
            assert_eq!(state_of(data.as_bytes()), state);
        }
        let mut tally = Tally::default();
        (0..100).for_each(|n| _ = tally.saw(&format!("/{n}"), n.to_string().as_bytes(), &at(0, 0)));
        let states = tally.report(0).states;
        assert_eq!(
            (states.len(), states[OTHER].present),
            (MAX_STATES + 1, 100 - MAX_STATES as u64)
        );
    }
}
