//! The last errors and warnings, for the log and the status page.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

const KEPT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Warning,
    Error,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub level: Level,
    pub source: String,
    pub text: String,
    /// When it last happened.
    pub at: SystemTime,
    pub times: u64,
}

#[derive(Clone)]
pub struct Journal {
    /// The newest first.
    entries: Arc<Mutex<VecDeque<Entry>>>,
    /// What comes again within this time is the same trouble, so that it cannot crowd out the rest.
    same_within: Duration,
}

impl Journal {
    pub fn new(same_within: Duration) -> Journal {
        Journal { entries: Arc::default(), same_within }
    }

    pub fn add(&self, level: Level, source: &str, text: &str) {
        let mut entries = self.lock();
        let is_same = |entry: &Entry| {
            (&*entry.source, &*entry.text) == (source, text)
                && entry.at.elapsed().is_ok_and(|age| age <= self.same_within)
        };
        let earlier = entries.iter().position(is_same).and_then(|index| entries.remove(index));
        match (&earlier, level) {
            (Some(_), _) => {}
            (None, Level::Warning) => tracing::warn!("{source}: {text}"),
            (None, Level::Error) => tracing::error!("{source}: {text}"),
        }
        let times = earlier.map_or(1, |entry| entry.times + 1);
        entries.push_front(Entry {
            level,
            source: source.into(),
            text: text.into(),
            at: SystemTime::now(),
            times,
        });
        entries.truncate(KEPT);
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.lock().iter().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.entries.lock().expect("nothing panics under the lock")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_last_ten_and_counts_repeats() {
        let journal = Journal::new(Duration::MAX);
        (0..12).chain([5, 5]).for_each(|n| journal.add(Level::Error, "a", &n.to_string()));
        let kept: Vec<_> =
            journal.entries().into_iter().map(|e| format!("{}x{}", e.text, e.times)).collect();
        assert_eq!(kept.join(" "), "5x3 11x1 10x1 9x1 8x1 7x1 6x1 4x1 3x1 2x1");
    }
}
