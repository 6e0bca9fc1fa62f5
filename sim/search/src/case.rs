//! Failure files: a plan, and what came of it.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use zoosim_app::AnyApplication;
use zoosim_check::Property;
use zoosim_server::hooks::Bug;
use zoosim_world::{Outcome, Plan};

use crate::input::Document;
use crate::source::built_in_application;
use crate::{Digest, InputError};

/// It holds the plan itself, so it keeps its meaning when the making of plans changes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub found: Found,
    pub plan: Plan,
    format: u32,
}

/// Where a plan came from, and how it failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Found {
    pub build: String,
    pub scenario: String,
    pub seed: u64,
    pub bug: Option<Bug>,
    pub property: Property,
    pub message: String,
    pub digest: Digest,
    /// The size of the seed's plan, before shrinking.
    pub original_faults: usize,
    pub original_ops: usize,
}

impl Case {
    pub const FORMAT: u32 = 1;

    pub fn new(found: Found, plan: Plan) -> Case {
        Case { found, plan, format: Case::FORMAT }
    }

    pub(crate) fn parse(
        document: &Document,
        own: Option<&AnyApplication>,
    ) -> Result<Case, InputError> {
        let mut case: Case = document.parse()?;
        if let Some(application) = &mut case.plan.application {
            let code = match own.filter(|own| own.name() == application.name) {
                _ if !application.own => built_in_application(&application.name),
                Some(own) => Ok(own.clone()),
                None => Err("this application is a test's own, and replays in that test: \
                             run `ZOOSIM_REPLAY=FILE cargo test`"
                    .into()),
            };
            application.code =
                Some(code.map_err(|it| document.error_in("plan.application.name", it))?);
        }
        case.plan
            .validate()
            .map_err(|error| document.error_in(&format!("plan.{}", error.place), error.problem))?;
        Ok(case)
    }

    /// Says how `outcome`, of a run with the file's own bug, differs from the saved run.
    pub fn mismatch(&self, outcome: &Outcome) -> Option<String> {
        let Found { build, property, digest, .. } = &self.found;
        let broken = outcome.violation.as_ref().map(|violation| violation.property);
        let now = match broken {
            Some(broken) if broken != *property => format!("it breaks {broken}, not {property}"),
            Some(_) if Digest(outcome.digest) == *digest => return None,
            Some(_) => format!("it still breaks {property}"),
            None => format!("it no longer breaks {property}"),
        };
        Some(format!(
            "this run no longer matches the one that {build} saved (digest {}, was {digest}): {now}",
            Digest(outcome.digest)
        ))
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        fs::write(path, self.to_toml().map_err(io::Error::other)?)
    }

    pub fn to_toml(&self) -> Result<String, toml::ser::Error> {
        let (format, found) = (self.format, toml::to_string(&self.found)?);
        let plan = plan_to_toml(&self.plan)?;
        Ok(format!(
            "# `zoosim replay` shows this failure again.\nformat = {format}\n\n[found]\n{found}\n{plan}"
        ))
    }
}

/// The `[plan]` table of a failure file.
pub fn plan_to_toml(plan: &Plan) -> Result<String, toml::ser::Error> {
    let mut text = "[plan]\n".to_owned();
    write_table(&mut text, "plan", &Table::try_from(plan)?);
    Ok(text)
}

/// Puts each fault, step and server on a line of its own, where the library's layout would give
/// each several sections.
fn write_table(text: &mut String, path: &str, table: &Table) {
    let (mut lists, mut tables) = (String::new(), String::new());
    for (key, value) in table {
        let path = format!("{path}.{key}");
        match value {
            Value::Table(inner) => {
                tables += &format!("\n[{path}]\n");
                write_table(&mut tables, &path, inner);
            }
            Value::Array(clients) if path == "plan.clients" => {
                for client in clients.iter().filter_map(Value::as_table) {
                    lists += &format!("\n[[{path}]]\n");
                    write_table(&mut lists, &path, client);
                }
            }
            Value::Array(items) if items.iter().any(Value::is_table) => {
                let lines: String = items.iter().map(|item| format!("  {item},\n")).collect();
                *text += &format!("{key} = [\n{lines}]\n");
            }
            _ => *text += &format!("{key} = {value}\n"),
        }
    }
    text.extend([lists, tables]);
}
