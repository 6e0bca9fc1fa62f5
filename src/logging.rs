//! Logs on stderr, for the commands that run until they are stopped.

use std::error::Error;
use std::io::IsTerminal;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
pub struct Logging {
    /// What to log on stderr, such as `debug` or `warn,zoosim_host=debug`
    #[arg(long, value_name = "FILTER", default_value = "info")]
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
