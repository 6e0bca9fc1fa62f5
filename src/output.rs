//! What the commands that end in a summary have in common.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use zoosim_reports::{Cost, write_campaign_page, write_json, write_junit, write_summary};
use zoosim_search::{Ending, Summary};

/// Names this program in summaries and failure files.
pub const BUILD: &str = concat!("zoosim ", env!("ZOOSIM_VERSION"));
/// What shells report for Ctrl-C.
pub const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Formats {
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    /// Also write the summary as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write the summary as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// The places for a summary, opened before the work so that a bad path wastes none of it.
pub struct Output {
    json: bool,
    junit: Option<BufWriter<File>>,
    page: Option<(PathBuf, BufWriter<File>)>,
}

impl Formats {
    pub fn open(&self) -> Result<Output, String> {
        let junit = self.junit.as_deref().map(create).transpose()?;
        let page = self.html.clone().zip(self.html.as_deref().map(create).transpose()?);
        Ok(Output { json: self.json, junit, page })
    }
}

impl Output {
    /// Writes the page there, unless another place was asked for.
    pub fn default_page(&mut self, path: PathBuf) -> Result<(), String> {
        if self.page.is_none() {
            self.page = Some(create(&path).map(|file| (path, file))?);
        }
        Ok(())
    }

    pub fn finish(self, summary: &Summary, cost: Option<Cost>) -> crate::Exit {
        if let Some(mut junit) = self.junit {
            write_junit(&mut junit, summary)?;
            junit.flush()?;
        }
        if let Some((path, mut page)) = self.page {
            write_campaign_page(&mut page, summary, &path)?;
        }
        let mut out = io::stdout().lock();
        if self.json {
            write_json(&mut out, summary)?;
        } else {
            write_summary(&mut out, summary, cost)?;
        }
        Ok(status(summary))
    }
}

/// Set by the first SIGINT or SIGTERM, which asks for the summary so far. After that, any of
/// `insistent` ends the process.
pub fn interrupt(insistent: &[i32]) -> io::Result<Arc<AtomicBool>> {
    let interrupt = Arc::default();
    for &signal in insistent {
        flag::register_conditional_shutdown(signal, INTERRUPTED.into(), Arc::clone(&interrupt))?;
    }
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, Arc::clone(&interrupt))?;
    }
    Ok(interrupt)
}

pub fn status(summary: &Summary) -> ExitCode {
    match summary.totals.failed {
        0 if summary.ended == Ending::Interrupt => INTERRUPTED.into(),
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// Makes the file's directory too.
pub fn create(path: &Path) -> Result<BufWriter<File>, String> {
    let directory = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let file = directory.and_then(|()| File::create(path));
    file.map(BufWriter::new).map_err(|error| format!("cannot write {}: {error}", path.display()))
}
