//! `zoosim feed`: prints committed changes as JSON Lines.

use std::error::Error;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;
use std::time::Duration;

use futures::FutureExt;
use serde::Serialize;
use zoosim_client::feed::{self, Change, Event, FeedError, Position};
use zoosim_client::{Client, Connector, Zxid};

/// After so many transactions without an event, a line tells how far the reader is.
const QUIET_STRETCH: u32 = 100;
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

#[derive(Serialize)]
struct Line<'a> {
    zxid: i64,
    history: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ms: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    copy: bool,
    events: &'a [Event],
}

struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    /// `None` until the start is known.
    position: Option<Position>,
    /// Where a reader of the lines so far would resume.
    printed: Zxid,
    /// Without --follow: the newest transaction when the command began.
    end: Option<Zxid>,
}

pub fn run(args: Args) -> crate::Exit {
    let Some(hosts) = args.hosts.as_ref().filter(|_| !args.schema) else {
        io::stdout().write_all(feed::SCHEMA.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    let mut connector = Connector::new(hosts).session_timeout(SESSION_TIMEOUT);
    if let Some(login) = args.auth.clone().or_else(|| std::env::var("ZOOSIM_AUTH").ok()) {
        if !login.contains(':') {
            return Err("the login must have the form USER:PASSWORD".into());
        }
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
    let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let printed = args.since.unwrap_or_default().zxid;
    let mut printer = Printer { out, position: args.since, printed, end: None };
    let mut client = connector.clone().connect().await?;
    loop {
        let result = printer.print(args, &client).await;
        printer.out.flush()?;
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

impl Printer {
    async fn print(&mut self, args: &Args, client: &Client) -> Result<(), Box<dyn Error>> {
        let newest = client.newest_position().await?;
        let history = &format!("{:016x}", newest.history);
        let line =
            |zxid: Zxid| Line { zxid: zxid.0, history, time_ms: None, copy: false, events: &[] };
        if !args.follow {
            self.end.get_or_insert(newest.zxid);
        }
        if args.copy && self.position.is_none() {
            let copy = client.copy(&args.path).await?;
            let events: Vec<Event> =
                copy.nodes.into_iter().map(|n| Change::Created(n).into()).collect();
            self.write(&Line { copy: true, events: &events, ..line(copy.position.zxid) })?;
            self.position = Some(copy.position);
            if !args.follow {
                return Ok(());
            }
        }
        let mut feed = client.feed(&args.path, *self.position.get_or_insert(newest))?;
        let limit = if args.follow { WAIT } else { Duration::ZERO };
        loop {
            let transaction = match feed.wait(limit).now_or_never() {
                Some(result) => result?,
                None => {
                    self.out.flush()?;
                    feed.wait(limit).await?
                }
            };
            let reached = self.position.insert(feed.position()).zxid;
            match transaction {
                Some(feed::Transaction { zxid, time_ms, events }) => {
                    self.write(&Line {
                        time_ms: Some(time_ms),
                        events: &events,
                        ..line(Zxid(zxid))
                    })?;
                }
                None if self.passed_over(reached) >= QUIET_STRETCH => self.write(&line(reached))?,
                None => {}
            }
            if self.end.is_some_and(|end| reached >= end) {
                if self.passed_over(reached) >= QUIET_STRETCH {
                    self.write(&line(reached))?;
                }
                return Ok(());
            }
        }
    }

    /// At least so many transactions lie between the last line and `reached`.
    fn passed_over(&self, reached: Zxid) -> u32 {
        let same_epoch = reached.epoch() == self.printed.epoch();
        reached.counter() - if same_epoch { self.printed.counter() } else { 0 }
    }

    fn write(&mut self, line: &Line<'_>) -> io::Result<()> {
        self.printed = Zxid(line.zxid);
        serde_json::to_writer(&mut self.out, line)?;
        self.out.write_all(b"\n")
    }
}
