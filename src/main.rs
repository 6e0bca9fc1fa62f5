//! The `zoosim` command. Each subcommand is a module with an `Args` and a `run`.

mod bench;
#[cfg(feature = "sim")]
mod check;
mod completions;
mod export;
mod feed;
#[cfg(feature = "sim")]
mod flame;
#[cfg(feature = "sim")]
mod hunt;
#[cfg(feature = "sim")]
mod list;
#[cfg(feature = "sim")]
mod live;
mod logging;
mod man;
#[cfg(feature = "sim")]
mod merge;
mod monitor;
#[cfg(feature = "sim")]
mod output;
#[cfg(feature = "sim")]
mod profile;
#[cfg(feature = "sim")]
mod replay;
#[cfg(feature = "sim")]
mod run;
mod serve;
#[cfg(test)]
mod tests;
mod tether;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `Ok` holds 0 if all held and 1 if a guarantee broke. `Err` is bad usage or input, and exits with 2.
type Exit = Result<ExitCode, Box<dyn std::error::Error>>;

/// A ZooKeeper-compatible server, and a deterministic testbed that runs it.
#[derive(Parser)]
#[command(name = "zoosim", version = env!("ZOOSIM_VERSION"))]
#[command(after_help = "Example:\n  zoosim serve\n\n\
    Exit status: 0 all held, 1 a guarantee broke, 2 bad usage or input.")]
enum Command {
    #[cfg(feature = "sim")]
    Run(run::Args),
    #[cfg(feature = "sim")]
    Replay(replay::Args),
    #[cfg(feature = "sim")]
    List(list::Args),
    #[cfg(feature = "sim")]
    Check(check::Args),
    #[cfg(feature = "sim")]
    Merge(merge::Args),
    #[cfg(feature = "sim")]
    Hunt(hunt::Args),
    #[cfg(feature = "sim")]
    Profile(profile::Args),
    #[cfg(feature = "sim")]
    Live(live::Args),
    #[cfg(feature = "sim")]
    #[command(hide = true)]
    Keep(live::KeepArgs),
    #[command(hide = true)]
    Tether(tether::Args),
    Serve(serve::Args),
    Export(export::Args),
    Bench(bench::Args),
    Feed(feed::Args),
    Monitor(monitor::Args),
    Completions(completions::Args),
    Man(man::Args),
}

/// The digest login that `--auth` gives, or else `$ZOOSIM_AUTH`.
fn login(flag: Option<String>) -> Result<Option<String>, &'static str> {
    match flag.or_else(|| std::env::var("ZOOSIM_AUTH").ok()) {
        Some(login) if !login.contains(':') => Err("the login must have the form USER:PASSWORD"),
        login => Ok(login),
    }
}

fn main() -> ExitCode {
    let exit: Exit = match Command::parse() {
        #[cfg(feature = "sim")]
        Command::Run(args) => run::run(args),
        #[cfg(feature = "sim")]
        Command::Replay(args) => replay::run(args),
        #[cfg(feature = "sim")]
        Command::List(args) => list::run(args),
        #[cfg(feature = "sim")]
        Command::Check(args) => check::run(args),
        #[cfg(feature = "sim")]
        Command::Merge(args) => merge::run(args),
        #[cfg(feature = "sim")]
        Command::Hunt(args) => hunt::run(args),
        #[cfg(feature = "sim")]
        Command::Profile(args) => profile::run(args),
        #[cfg(feature = "sim")]
        Command::Live(args) => live::run(args),
        #[cfg(feature = "sim")]
        Command::Keep(args) => live::keep(args),
        Command::Tether(args) => tether::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Export(args) => export::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Feed(args) => feed::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Man(args) => man::run(args),
        Command::Monitor(args) => monitor::run(args),
    };
    exit.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
