//! `zoosim list`.

use std::io::Write;
use std::process::ExitCode;

use zoosim_scenarios::BUILT_IN;
use zoosim_search::Source;
use zoosim_server::hooks::{Bug, Buggify, Mark};

/// List what the simulator has built in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim list bugs --json")]
pub struct Args {
    what: Catalogue,
    /// Print an array of objects with an `id` and a `description`
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Catalogue {
    /// What `zoosim run` takes by name
    Scenarios,
    /// Known mistakes that `--bug` switches on
    Bugs,
    /// Rare paths that a campaign should reach
    Marks,
    /// Legal but unusual choices that a scenario can switch on
    Buggify,
}

pub fn run(args: Args) -> crate::Exit {
    let rows: Vec<(&str, String)> = match args.what {
        Catalogue::Scenarios => {
            let row = |&(id, text)| Source::parse(id, text).map(|it| (id, it.description().into()));
            BUILT_IN.iter().map(row).collect::<Result<_, _>>()?
        }
        Catalogue::Bugs => Bug::ALL.iter().map(|it| (it.id(), it.description().into())).collect(),
        Catalogue::Marks => Mark::ALL.iter().map(|it| (it.id(), it.description().into())).collect(),
        Catalogue::Buggify => {
            Buggify::ALL.iter().map(|it| (it.id(), it.description().into())).collect()
        }
    };
    let mut out = std::io::stdout().lock();
    if args.json {
        let object = |(id, text)| serde_json::json!({ "id": id, "description": text });
        writeln!(out, "{:#}", serde_json::Value::from_iter(rows.into_iter().map(object)))?;
    } else {
        let width = rows.iter().map(|(id, _)| id.len()).max().unwrap_or(0);
        for (id, text) in rows {
            writeln!(out, "{id:width$}  {text}")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
