//! `zoosim check`.

use std::fs::File;
use std::io::{BufReader, Write};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::process::ExitCode;

use zoosim_check::{Entry, History, Verdict};
use zoosim_reports::Timeline;

/// Check a recorded history against the guarantees that clients can see
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim replay swarm --seed 7 --history run.jsonl\n  \
    zoosim check run.jsonl --html run.html\n\n\
    Exit status: 0 all held, 1 a guarantee broke, 2 bad input or no decision.")]
pub struct Args {
    /// A history in JSON Lines
    history: PathBuf,
    /// Ignore the servers' list of transactions, and infer unknown outcomes from what clients saw
    #[arg(long)]
    clients_only: bool,
    /// Print one object with `verdict`, `requests`, `unanswered` and `violation`
    #[arg(long)]
    json: bool,
    /// Also write the history as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: Args) -> crate::Exit {
    let name = args.history.display();
    let file = File::open(&args.history).map_err(|error| format!("{name}: {error}"))?;
    let size = file.metadata()?.len();
    let history = History::read_sized(BufReader::new(file), size);
    // Freeing millions of records one by one would only delay the exit.
    let mut history = ManuallyDrop::new(history.map_err(|error| format!("{name}, {error}"))?);
    history.transactions.take_if(|_| args.clients_only);
    let count = |is: fn(&Entry) -> bool| history.records.iter().filter(|r| is(&r.entry)).count();
    let requests = count(|entry| matches!(entry, Entry::Request(_)));
    let unanswered = requests.saturating_sub(count(|entry| matches!(entry, Entry::Reply(_))));

    let page = args.html.as_deref().map(crate::output::create).transpose()?;
    let verdict = zoosim_check::check(&history);
    if let Some(mut page) = page {
        let mut timeline = Timeline::of_history(name.to_string(), &history, verdict.clone());
        timeline.outline = format!("Requests: {requests}, with {unanswered} unanswered");
        timeline.write_html(&mut page)?;
    }
    let (word, status, violation, text) = match verdict {
        Verdict::Held => {
            let text = format!(
                "All guarantees held over {requests} requests, {unanswered} of them unanswered."
            );
            ("held", 0, None, text)
        }
        Verdict::Broken(violation) => {
            let text = format!("Broken: {violation}");
            ("broken", 1, Some(violation), text)
        }
        Verdict::Undecided(obstacle) => {
            let text = format!(
                "Cannot decide. Nothing is proven broken, but the search found no outcomes for the \
                 unanswered requests that explain everything. Its best guess fails here:\n{obstacle}"
            );
            ("undecided", 2, Some(obstacle), text)
        }
    };
    let mut out = std::io::stdout().lock();
    if args.json {
        let object = serde_json::json!({
            "verdict": word,
            "requests": requests,
            "unanswered": unanswered,
            "violation": violation,
        });
        writeln!(out, "{object:#}")?;
    } else {
        writeln!(out, "{text}")?;
    }
    Ok(ExitCode::from(status))
}
