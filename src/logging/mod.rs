//! Logs on stderr, for the commands that run until they are stopped.

mod backlog;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::error::Error;
use std::io::{self, IsTerminal};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use backlog::Backlog;

/// How long an exit waits for stderr to take the last lines.
const LAST_LINES: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Logging {
    /// What to log on stderr, such as `debug` or `warn,zoosim_host=debug`
    #[arg(long, value_name = "FILTER", default_value = "info", value_parser = filter)]
    log: String,

    /// Lines of text, or a JSON object on each line
    #[arg(long, value_name = "FORMAT", default_value = "plain", ignore_case = true)]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Plain,
    Json,
}

/// Left to itself, the library takes an unknown word for a module, and hides even the errors of
/// every module that is not named.
fn filter(text: &str) -> Result<String, &'static str> {
    let parts: Vec<_> = text.split(',').map(str::trim).collect();
    let ends_in_level = |part: &&str| {
        let level = part.rsplit_once('=').map_or(*part, |(_, level)| level);
        !level.is_empty() && level.parse::<LevelFilter>().is_ok()
    };
    if !parts.iter().all(ends_in_level) {
        return Err("expected off, error, warn, info, debug or trace, or MODULE=LEVEL");
    }
    Ok(format!("info,{}", parts.join(",")))
}

impl Logging {
    /// Runs `work` with the log on. Errors and panics go the same way, so a stalled stderr cannot
    /// keep a broken process alive.
    pub fn around(self, work: impl FnOnce() -> Result<(), Box<dyn Error>>) -> crate::Exit {
        let (format, backlog) = (self.log_format, Arc::new(Backlog::default()));
        let log = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_new(self.log)?)
            .with_writer(backlog.clone())
            .log_internal_errors(false);
        match format {
            Format::Plain => log.with_ansi(io::stderr().is_terminal()).with_target(false).init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
        let (for_writer, for_panics) = (backlog.clone(), backlog.clone());
        thread::Builder::new().name("stderr".into()).spawn(move || write_out(&for_writer))?;
        panic::set_hook(Box::new(move |panic| {
            let stack = Backtrace::capture();
            let text = match stack.status() {
                BacktraceStatus::Captured => format!("{panic}\n{stack}"),
                _ => panic.to_string(),
            };
            format.complain(&for_panics, &text);
        }));

        let ended = panic::catch_unwind(AssertUnwindSafe(work));
        if let Ok(Err(error)) = &ended {
            format.complain(&backlog, &error.to_string());
        }
        backlog.drain(LAST_LINES);
        let ended = ended.unwrap_or_else(|panic| panic::resume_unwind(panic));
        Ok(ended.map_or(ExitCode::from(2), |()| ExitCode::SUCCESS))
    }
}

impl Format {
    fn complain(self, backlog: &Backlog, text: &str) {
        match self {
            Format::Plain => backlog.push(format!("error: {text}\n").as_bytes()),
            Format::Json => tracing::error!("{text}"),
        }
    }
}

fn write_out(backlog: &Backlog) {
    loop {
        backlog.pass_on(&mut io::stderr(), |count| {
            tracing::error!("{count} lines of the log were dropped, as stderr did not take them");
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_slip_in_a_filter_silences_the_log() {
        let read = |text| filter(text).map(|text| EnvFilter::new(text).to_string());
        assert_eq!(read("WARN").unwrap(), "warn");
        assert_eq!(read(" zoosim_host=debug").unwrap(), "zoosim_host=debug,info");
        for text in ["warning", "", "info,", "zoosim_host", "zoosim_host=verbose"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
