//! What every command's help must hold.

use clap::{CommandFactory, Parser};

use crate::Command;

fn check_examples(command: &clap::Command, call: &str) {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let help = help.replace("\\\n", " ");
    let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  zoosim")).collect();
    assert!(examples.iter().any(|line| line.contains(call)), "`{call} --help` has no example");
    for line in examples {
        let words = shlex::split(line).unwrap_or_else(|| panic!("a shell cannot read: {line}"));
        let own = words.into_iter().take_while(|word| !word.starts_with(['>', '|', '&']));
        Command::try_parse_from(own).map_err(|error| format!("{line}\n{error}")).unwrap();
    }
    for inner in command.get_subcommands() {
        check_examples(inner, &format!("{call} {}", inner.get_name()));
    }
}

#[test]
fn every_command_has_an_example_and_every_example_parses() {
    Command::command().debug_assert();
    check_examples(&Command::command(), "zoosim");
}
