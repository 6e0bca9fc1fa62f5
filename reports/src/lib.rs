//! Renders the results of zoosim runs: for a terminal, as JSON and as JUnit XML.

mod bug_table;
mod junit;
mod progress;
mod story;
mod summary;
mod text;

use std::io::{self, Write};

pub use bug_table::BugTable;
pub use junit::write_junit;
pub use progress::{Cost, Progress};
pub use story::{write_replay, write_replay_json};
pub use summary::write_summary;

pub fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
