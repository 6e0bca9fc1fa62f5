//! Renders the results of zoosim runs: for a terminal, as JSON, as JUnit XML and as pages.

mod bug_table;
mod campaign;
mod junit;
mod page;
mod profile;
mod progress;
mod replay;
mod report;
mod summary;
pub mod text;
pub mod timeline;

use std::io::{self, Write};

pub use bug_table::BugTable;
pub use campaign::write_campaign_page;
pub use junit::write_junit;
pub use profile::ProfileReport;
pub use progress::{Cost, Progress};
pub use replay::{page_beside, write_failure_page, write_replay, write_replay_json, write_told};
pub use report::{Axis, Bars, Block, Plot, Report, Section, Tone};
pub use summary::{details, work, write_summary};
pub use timeline::Timeline;

pub fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
