//! `zoosim bench`: loads an ensemble, or compares zoosim with Apache ZooKeeper.

use std::error::Error;
use std::io::{Write, stdout};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser as Between};
use serde_json::{Value, json};
use zoosim_load::{
    Comparison, Contender, Load, MAIN_ROWS, MORE_ROWS, Measurement, Pace, Row, Subject,
};

/// Names all of `MORE_ROWS`.
const MORE: &str = "more";

/// Loads any ZooKeeper-compatible ensemble, checks its replies, and reads the writes back.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  zoosim bench --hosts 127.0.0.1:2181 set get\n  \
    zoosim bench --compare '/opt/zookeeper/lib/*'")]
#[command(group = clap::ArgGroup::new("target").required(true).args(["hosts", "compare"]))]
pub struct Args {
    /// What to measure: by default the rows up to memory, and with `more` those after it. Rows that
    /// start, stop or set up servers need --compare
    #[arg(value_name = "ROW", value_parser = PossibleValuesParser::new(MAIN_ROWS.iter().chain(MORE_ROWS).map(|row| row.name).chain([MORE])))]
    rows: Vec<String>,

    /// The servers to load, as host:port,host:port
    #[arg(long, value_delimiter = ',', value_parser = resolve)]
    hosts: Vec<SocketAddr>,

    /// For each row, start Apache servers from these jars on loopback, then as many of ours
    #[arg(long, value_name = "CLASSPATH")]
    compare: Option<String>,

    /// Where --compare keeps the servers' data
    #[arg(long, default_value = ".", conflicts_with = "hosts")]
    dir: PathBuf,

    /// How long to measure each row
    #[arg(long = "for", value_name = "DURATION", default_value = "10s", value_parser = duration)]
    duration: Duration,

    /// How long to load before measuring [default: 2s, or 15s with --compare]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    warm_up: Option<Duration>,

    /// Start this many operations a second, in place of as many as the servers will take
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,

    /// Connections, in place of the row's own number
    #[arg(long, value_parser = Between::<usize>::new().range(1..=100_000))]
    connections: Option<usize>,

    /// Requests in flight on each connection, in place of the row's own number
    #[arg(long, value_parser = Between::<usize>::new().range(1..=100_000))]
    in_flight: Option<usize>,

    /// Bytes in each value, in place of the row's own number
    #[arg(long, value_parser = Between::<usize>::new().range(4..=16 << 20))]
    value_size: Option<usize>,

    /// Print an array with an object for each row
    #[arg(long)]
    json: bool,
}

fn resolve(host: &str) -> std::io::Result<SocketAddr> {
    let found = host.trim().to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    found.ok_or(std::io::ErrorKind::AddrNotAvailable.into())
}

fn duration(text: &str) -> Result<Duration, Box<dyn Error + Send + Sync>> {
    let duration = humantime::parse_duration(text)?;
    if duration.as_secs() > 30 * 86_400 { Err("the most is 30 days".into()) } else { Ok(duration) }
}

pub fn run(args: Args) -> crate::Exit {
    let rows = args.rows()?;
    if args.duration.is_zero() {
        return Err("--for must be above zero".into());
    }
    let warm_up = Duration::from_secs(if args.compare.is_some() { 15 } else { 2 });
    let pace = Pace {
        warm_up: args.warm_up.unwrap_or(warm_up),
        duration: args.duration,
        rate: args.rate.map(f64::from),
    };
    let mut results = Vec::new();
    for row @ Row { name, .. } in rows {
        let measured = match &args.compare {
            Some(classpath) => compare(classpath, row, pace, &args),
            None => {
                row.plain_load().expect("others were refused").run(&args.hosts, pace).map(describe)
            }
        };
        let (cells, mut result) = match measured {
            Err(zoosim_load::Error::Wrong(message)) => {
                eprintln!("wrong answer in row {name}: {message}");
                return Ok(ExitCode::FAILURE);
            }
            other => other.map_err(|error| format!("row {name}: {error}"))?,
        };
        result["row"] = name.into();
        let mut shape = String::new();
        if let Subject::Load(load) = row.subject {
            result["load"] = json!(load);
            shape = format!("{}x{}", load.connections, load.in_flight);
        }
        if !args.json {
            if results.is_empty() {
                let heads = if args.compare.is_some() { COMPARE_HEADS } else { LOAD_HEADS };
                print_line("row", "load", &heads.map(String::from))?;
            }
            print_line(name, &shape, &cells)?;
        }
        results.push(result);
    }
    if args.json {
        writeln!(stdout(), "{:#}", Value::from(results))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn rows(&self) -> Result<Vec<Row>, String> {
        let is_named = |name| self.rows.iter().any(|wanted| wanted == name);
        let main = MAIN_ROWS.iter().map(|&row| (row, self.rows.is_empty()));
        let mut rows = Vec::new();
        for (mut row, implied) in main.chain(MORE_ROWS.iter().map(|&row| (row, is_named(MORE)))) {
            let is_possible = self.compare.is_some() || row.plain_load().is_some();
            if is_named(row.name) && !is_possible {
                return Err(format!("row {} needs --compare", row.name));
            }
            if let Subject::Load(load) = &mut row.subject {
                *load = Load {
                    connections: self.connections.unwrap_or(load.connections),
                    in_flight: self.in_flight.unwrap_or(load.in_flight),
                    value_size: self.value_size.unwrap_or(load.value_size),
                    ..*load
                };
            }
            rows.extend((is_possible && (implied || is_named(row.name))).then_some(row));
        }
        Ok(rows)
    }
}

type Cells = [String; 5];

const LOAD_HEADS: [&str; 5] = ["per second", "p50 ms", "p99 ms", "p99.9 ms", "max ms"];
const COMPARE_HEADS: [&str; 5] = ["zoosim", "p99 ms", "Apache", "p99 ms", "ratio"];

fn describe(measured: Measurement) -> (Cells, Value) {
    let Measurement { per_second, p50_ms, p99_ms, p999_ms, max_ms, .. } = measured;
    let [p50, p99, p999, max] = [p50_ms, p99_ms, p999_ms, max_ms].map(|ms| format!("{ms:.2}"));
    ([format!("{per_second:.0}"), p50, p99, p999, max], json!(measured))
}

fn compare(
    classpath: &str,
    row: Row,
    pace: Pace,
    args: &Args,
) -> zoosim_load::Result<(Cells, Value)> {
    let launcher = crate::tether::launcher()?;
    let measure = |contender: Contender| contender.measure(row, pace, &launcher, &args.dir);
    let apache = measure(Contender::apache(classpath)?)?;
    let zoosim = measure(Contender::Zoosim { program: std::env::current_exe()? })?;
    let ratio = zoosim.ratio_to(&apache);
    let value = |side: &Comparison| format!("{:.0}{}", side.value, side.unit);
    let p99 = |side: &Comparison| side.p99_ms.map(|ms| format!("{ms:.2}")).unwrap_or_default();
    let cells =
        [value(&zoosim), p99(&zoosim), value(&apache), p99(&apache), format!("{ratio:.1}x")];
    Ok((cells, json!({ "zoosim": zoosim, "apache": apache, "ratio": ratio })))
}

fn print_line(name: &str, shape: &str, cells: &Cells) -> std::io::Result<()> {
    let cells: String = cells.iter().map(|cell| format!("{cell:>13}")).collect();
    writeln!(stdout(), "{name:<12}{shape:>8}{cells}")
}
