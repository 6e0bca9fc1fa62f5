//! `zoosim merge`.

use std::path::PathBuf;

use zoosim_search::{Part, merge};

use crate::output::Formats;

/// Join the JSON summaries of shards into that of the whole campaign
#[derive(clap::Args)]
#[command(after_help = "Example:
  zoosim run --seeds 0..1000 --shard 0/2 --json > a.json
  zoosim run --seeds 0..1000 --shard 1/2 --json > b.json
  zoosim merge a.json b.json --html campaign.html")]
pub struct Args {
    /// What `zoosim run --json` printed for each shard, in any order
    #[arg(value_name = "SUMMARY", required = true)]
    summaries: Vec<PathBuf>,
    #[command(flatten)]
    formats: Formats,
}

pub fn run(args: Args) -> crate::Exit {
    let parts = args.summaries.iter().map(|path| Part::load(path)).collect::<Result<_, _>>()?;
    let summary = merge(parts)?;
    args.formats.open()?.finish(&summary, None)
}
