//! Logs on stderr, for the commands that run until they are stopped.

use std::error::Error;
use std::io::IsTerminal;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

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
    /// Runs `work` with the log on. In JSON, what ends it is a line of JSON too.
    pub fn around(self, work: impl FnOnce() -> Result<(), Box<dyn Error>>) -> crate::Exit {
        let log = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_new(self.log)?)
            .with_writer(std::io::stderr)
            .log_internal_errors(false);
        if let Format::Plain = self.log_format {
            log.with_ansi(std::io::stderr().is_terminal()).with_target(false).init();
            return work().map(|()| ExitCode::SUCCESS);
        }
        log.json().flatten_event(true).init();
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        Ok(work().map_or_else(
            |error| {
                tracing::error!("{error}");
                ExitCode::from(2)
            },
            |()| ExitCode::SUCCESS,
        ))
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
