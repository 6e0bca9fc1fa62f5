//! `zoosim feed`: prints committed changes as JSON Lines.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use zoosim_client::feed::{self, FeedError, Lines, Position, Start};
use zoosim_client::{Client, Connector};

const WAIT: Duration = Duration::from_secs(1);
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

/// Prints committed changes as JSON Lines, one transaction a line.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  zoosim feed --hosts 127.0.0.1:2181 --since 0\n  \
    zoosim feed --hosts 127.0.0.1:2181 --copy --follow /app\n\n\
    To resume, give the `zxid` of the last whole line to --since.")]
#[command(group = clap::ArgGroup::new("start").required(true).multiple(false))]
pub struct Args {
    /// Only changes to this node and its descendants
    #[arg(default_value = "/")]
    path: String,

    /// The servers, as host:port,host:port, perhaps with a chroot after them
    #[arg(long, required_unless_present = "schema")]
    hosts: Option<String>,

    /// Start after this zxid, in decimal or 0x hex; 0 is the beginning. With ZXID@HISTORY, another
    /// ensemble refuses it
    #[arg(long, value_name = "ZXID", group = "start")]
    since: Option<Position>,

    /// Start with a line that holds a consistent copy of the subtree
    #[arg(long, group = "start")]
    copy: bool,

    /// Start after the newest transaction
    #[arg(long, group = "start", requires = "follow")]
    now: bool,

    /// Wait for more changes, in place of ending at the newest
    #[arg(long)]
    follow: bool,

    /// Log in with the digest scheme. ZOOSIM_AUTH does the same, unseen by other users
    #[arg(long, value_name = "USER:PASSWORD")]
    auth: Option<String>,

    /// Print the protobuf schema of the events, and nothing else
    #[arg(long, group = "start")]
    schema: bool,
}

pub fn run(args: Args) -> crate::Exit {
    let Some(hosts) = args.hosts.as_ref().filter(|_| !args.schema) else {
        io::stdout().write_all(feed::SCHEMA.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    let mut connector = Connector::new(hosts).session_timeout(SESSION_TIMEOUT);
    if let Some(login) = crate::login(args.auth.clone())? {
        connector = connector.auth("digest", login);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match runtime.block_on(print_all(&args, connector)) {
        Err(error)
            if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Outlives its sessions.
async fn print_all(args: &Args, connector: Connector) -> Result<(), Box<dyn Error>> {
    let start = args.since.map_or(if args.copy { Start::Copy } else { Start::Now }, Start::Since);
    let mut lines = Lines::new(&args.path, start, args.follow);
    let mut client = connector.clone().connect().await?;
    loop {
        let result = print(&mut lines, &client).await;
        match result.as_ref().err().and_then(|error| error.downcast_ref()) {
            Some(FeedError::Client(
                lost
                @ (zoosim_client::Error::ConnectionLoss | zoosim_client::Error::SessionExpired),
            )) => {
                let is_expired = lost.is_session_over();
                eprintln!(
                    "{}; connecting again",
                    if is_expired { "the session expired" } else { "no server answers" }
                );
            }
            _ => {
                // A session that cannot be closed expires.
                _ = client.timeout(WAIT, client.close()).await;
                return result;
            }
        }
        client = match args.follow {
            true => connector.clone().start()?,
            false => connector.clone().connect().await?,
        };
    }
}

async fn print(lines: &mut Lines, client: &Client) -> Result<(), Box<dyn Error>> {
    let mut out = Vec::new();
    loop {
        out.clear();
        let more = lines.read(client, &mut out).await;
        io::stdout().write_all(&out)?;
        if !more? {
            return Ok(());
        }
    }
}
