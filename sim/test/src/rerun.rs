//! The environment variables that change what a test runs.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use zoosim_search::Seeds;

pub const SEED: &str = "ZOOSIM_SEED";
pub const SEEDS: &str = "ZOOSIM_SEEDS";
pub const REPLAY: &str = "ZOOSIM_REPLAY";

#[derive(Debug, PartialEq)]
pub enum Rerun {
    Seed(u64),
    Seeds(Seeds),
    File(PathBuf),
}

impl Rerun {
    pub fn from_environment(application: &str) -> Result<Option<Rerun>, String> {
        let variable = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
        let rerun = Rerun::parse(variable)?;
        // Every test in the program sees the variable, and the file is for one of them.
        Ok(rerun.filter(|it| !matches!(it, Rerun::File(file) if is_for_another(file, application))))
    }

    fn parse(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Rerun>, String> {
        let set = [SEED, SEEDS, REPLAY].into_iter().filter_map(|name| {
            Some((name, variable(name)?.trim().to_owned())).filter(|(_, value)| !value.is_empty())
        });
        let (name, value) = match &set.collect::<Vec<_>>()[..] {
            [] => return Ok(None),
            [one] => one.clone(),
            [(a, _), (b, _), ..] => return Err(format!("set either {a} or {b}, not both")),
        };
        let rerun = match name {
            SEED => value.parse().map(Rerun::Seed).map_err(|_| "expected a number".into()),
            SEEDS => value.parse().map(Rerun::Seeds),
            _ => Ok(Rerun::File(value.as_str().into())),
        };
        rerun.map(Some).map_err(|problem| format!("{name}={value}: {problem}"))
    }

    /// The shell command for it, from the test that is running.
    pub fn command(&self) -> String {
        let quote = |text: &str| shlex::try_quote(text).map_or_else(|_| text.into(), String::from);
        let variable = match self {
            Rerun::Seed(seed) => format!("{SEED}={seed}"),
            Rerun::Seeds(seeds) => format!("{SEEDS}={seeds}"),
            Rerun::File(file) => format!("{REPLAY}={}", quote(&file.to_string_lossy())),
        };
        // The test harness names a thread after its test.
        let thread = thread::current();
        let test = thread.name().filter(|&name| name != "main");
        format!(
            "{variable} cargo test{}",
            test.map(|it| format!(" {}", quote(it))).unwrap_or_default()
        )
    }
}

/// False for a file that cannot be read, so that the replay says what is wrong with it.
fn is_for_another(file: &Path, application: &str) -> bool {
    let table = fs::read_to_string(file).ok().and_then(|it| it.parse::<toml::Table>().ok());
    let name = table.as_ref().and_then(|it| it.get("plan")?.get("application")?.get("name"));
    name.and_then(toml::Value::as_str).is_some_and(|it| it != application)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(set: &[(&str, &str)]) -> Result<Option<Rerun>, String> {
        Rerun::parse(|name| set.iter().find(|it| it.0 == name).map(|it| it.1.into()))
    }

    #[test]
    fn one_variable_at_most_says_what_to_run() {
        assert_eq!(parse(&[(SEEDS, "")]), Ok(None));
        assert_eq!(parse(&[(SEED, " 7\r")]), Ok(Some(Rerun::Seed(7))));
        assert_eq!(parse(&[(SEEDS, "7..8")]), Ok(Some(Rerun::Seeds(Seeds::one(7)))));
        assert_eq!(parse(&[(SEED, "x")]).unwrap_err(), "ZOOSIM_SEED=x: expected a number");
        assert!(parse(&[(SEEDS, "7")]).unwrap_err().starts_with("ZOOSIM_SEEDS=7: expected A..B"));
        assert!(parse(&[(SEED, "1"), (REPLAY, "a")]).unwrap_err().ends_with("not both"));
    }
}
