//! Prints the JSON summary of a campaign: `summary A..B SCENARIO...`.
//!
//! It builds in half the time of the `zoosim` command, so CI compares build profiles through it.

use std::error::Error;
use std::sync::atomic::AtomicBool;

use zoosim_search::{Campaign, Source};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let seeds = arguments.next().ok_or("usage: summary A..B SCENARIO...")?.parse()?;
    let sources = arguments.map(|name| Source::open(&name)).collect::<Result<_, _>>()?;
    let campaign = Campaign::new(sources, seeds, "example");
    campaign.check()?;
    let summary = campaign.run(&AtomicBool::new(false), &());
    println!("{}", serde_json::to_string(&summary)?);
    Ok(())
}
