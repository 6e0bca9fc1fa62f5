//! Flame graphs of real servers. Each samples its own stacks, and `draw` joins what they found.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pprof::flamegraph::{self, Options, TextTruncateDirection};
use zoosim_load::{Ensemble, Kind, Load, Pace};
use zoosim_profile::Setup;

/// Samples a second. A prime, so as not to keep step with any timer.
const FREQUENCY: i32 = 997;
/// A sample taken inside the unwinder could deadlock it.
const NOT_SAMPLED: [&str; 3] = ["libgcc", "libunwind", "vdso"];
const STACKS: &str = "stacks";
const SETTINGS: &str = "tickTime=2000\ninitLimit=30\nsyncLimit=5\nmaxClientCnxns=0\n\
    admin.enableServer=false\n";
const USUAL_IN_FLIGHT: usize = 1024;

type Outcome = Result<(), Box<dyn Error>>;

/// Does `work`, and then writes each stack that was seen as `thread;outer;inner count`.
pub fn sample(mut out: impl Write, work: impl FnOnce() -> io::Result<()>) -> Outcome {
    let sampler = pprof::ProfilerGuardBuilder::default().frequency(FREQUENCY);
    let sampler = sampler.blocklist(&NOT_SAMPLED).build()?;
    work()?;
    let mut stacks = BTreeMap::<String, isize>::new();
    for (stack, count) in sampler.report().build()?.data {
        let names = stack.frames.iter().flatten().rev().map(|symbol| readable(&symbol.name()));
        // All that lies below our own code only starts a thread or runs a task.
        let names =
            names.skip_while(|name| !name.starts_with("zoosim_") || name.ends_with("::serve"));
        let thread = format!("thread {}", stack.thread_name);
        let line: Vec<String> = [thread].into_iter().chain(names).collect();
        *stacks.entry(line.join(";")).or_default() += count;
    }
    stacks.iter().try_for_each(|(stack, count)| writeln!(out, "{stack} {count}"))?;
    Ok(out.flush()?)
}

/// Turns `<a::B<T> as c::D>::e::{{closure}}` into `a::B::e`.
fn readable(symbol: &str) -> String {
    let (mut name, mut hidden) = (String::new(), 0);
    let symbol = symbol.replace("->", "");

    for (index, c) in symbol.char_indices() {
        match c {
            '<' if hidden == 0 && name.is_empty() => {}
            '<' => hidden += 1,
            '>' => hidden = 0.max(hidden - 1),
            ' ' if hidden == 0 && symbol[index..].starts_with(" as ") => hidden = 1,
            _ if hidden > 0 => {}
            // It would end the frame.
            ';' => name.push(','),
            _ => name.push(c),
        }
    }
    let parts = name.split("::").filter(|part| !part.is_empty() && !part.starts_with('{'));
    parts.collect::<Vec<_>>().join("::")
}

/// Starts the setup's voters on loopback, and loads them with writes for `duration`.
pub fn draw(
    setup: &Setup,
    in_flight: Option<usize>,
    duration: Duration,
    mut out: impl Write,
) -> Outcome {
    let mut command = crate::tether::launcher()?;
    command.push(std::env::current_exe()?.into());
    command.extend(["serve", "--sample-stacks", STACKS].map(OsString::from));
    let mut ensemble = Ensemble::new(command, setup.voters, SETTINGS, &std::env::temp_dir())?;
    ensemble.start_all()?;
    let leader = ensemble.leader()?;

    let hosts = ensemble.servers().map(|after| ensemble.host((leader + 1 + after) % setup.voters));
    let in_flight = in_flight.unwrap_or(USUAL_IN_FLIGHT);
    let connections = setup.connections.min(in_flight);
    let (in_flight, value_size) = (in_flight / connections, setup.value_size.max(4).into());
    let load = Load { kind: Kind::Set, connections, in_flight, value_size, nodes: 1, depth: 0 };
    let pace = Pace { warm_up: Duration::ZERO, duration, rate: None };
    let measured = load.run(&hosts.collect::<Vec<_>>(), pace)?;

    let mut lines = Vec::new();
    for server in ensemble.servers() {
        let role = if server == leader { "leader" } else { "followers" };
        let stacks = stop(&mut ensemble, server)?;
        lines.extend(stacks.lines().map(|stack| format!("{role};{stack}")));
    }
    let mut options = Options::default();
    options.title = "Processor time of zoosim's servers".into();
    options.subtitle = Some(format!(
        "{} on loopback, setData from {connections} connections × {in_flight} in flight: {:.0} a second",
        setup.voters, measured.per_second
    ));
    options.text_truncate_direction = TextTruncateDirection::Left;
    options.hash = true;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut out)?;
    Ok(out.flush()?)
}

/// Asks a server to shut down, and gives the stacks that it then writes.
fn stop(ensemble: &mut Ensemble, server: usize) -> Result<String, Box<dyn Error>> {
    let process = ensemble.process(server).expect("every server was started");
    kill(Pid::from_raw(process.id() as i32), Signal::SIGTERM)?;
    let status = process.wait()?;
    if !status.success() {
        let output = ensemble.output(server);
        return Err(format!("server {} ended ({status}):\n{output}", server + 1).into());
    }
    Ok(fs::read_to_string(ensemble.home(server).join(STACKS))?)
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn names_lose_their_generics_and_closures() {
        for (symbol, name) in [
            ("a::Server<H>::poll::{{closure}}", "a::Server::poll"),
            ("<a::B<fn() -> [u8; 4]> as c::D<E>>::e", "a::B::e"),
            ("a::b::<impl a::Clients>::apply", "a::b::apply"),
            ("<a::B>::c::<d::E>::{closure#0}", "a::B::c"),
            ("fdatasync", "fdatasync"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
