//! Scenario files: what each seed may pick.

pub(crate) mod keys;
pub(crate) mod settings;
mod time;
mod validate;

use toml::{Table, Value};
use zoosim_app::AnyApplication;
use zoosim_scenarios::{ACTORS, BUILT_IN};

use crate::InputError;
use crate::input::{self, Document};
use settings::Settings;
pub(crate) use time::Time;

const MOST_VARIANTS: usize = 100;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub description: String,
    /// With their weights. A seed picks one, and then the values within it.
    pub(crate) variants: Vec<(Settings, u32)>,
}

/// One variant, with all that it inherits.
#[derive(Clone)]
struct Layered {
    table: Table,
    weight: u32,
    /// Its place among the file's own variants, and what it sets there.
    own: Option<(usize, Table)>,
}

impl Scenario {
    pub const FORMAT: u32 = 1;

    /// With an application of the `caller`'s, the scenario runs that one unless it names another.
    pub(crate) fn parse(
        document: &Document,
        caller: Option<&AnyApplication>,
    ) -> Result<Scenario, InputError> {
        // Layering loses the lines, so the file is first read as it stands.
        let file: Settings = document.parse()?;
        check_layout(&file, document)?;
        let has_actors = caller.is_some() || file.application.is_some();
        let mut variants = Vec::new();
        for Layered { table, weight, own } in layer(document, has_actors.then_some(ACTORS.0))? {
            let mut settings: Settings =
                table.try_into().map_err(|error| InputError::new(&document.name, error))?;
            settings.bind(caller).and_then(|()| settings.validate()).map_err(
                |error| match own {
                    Some((index, own)) if sets(&own, &error.place) => document
                        .error_in(&format!("variant[{index}].{}", error.place), error.problem),
                    _ => document.error_in(&error.place, error.problem),
                },
            )?;
            variants.push((settings, weight));
        }
        Ok(Scenario { description: file.description, variants })
    }
}

fn check_layout(file: &Settings, document: &Document) -> Result<(), InputError> {
    if document.text.trim().is_empty() {
        return Err(InputError::new(&document.name, "the file is empty"));
    }
    if file.weight.is_some() {
        return Err(document.error_in("weight", "only a variant has a weight"));
    }
    if file.variant.len() > MOST_VARIANTS {
        return Err(document.error_in("variant", format!("at most {MOST_VARIANTS} are allowed")));
    }
    for (index, variant) in file.variant.iter().enumerate() {
        let problem = match variant {
            Settings { weight: Some(0), .. } => "expected a weight above 0",
            Settings { base: Some(_), .. } => "a variant has no base of its own",
            _ if !variant.variant.is_empty() => "a variant has no variants of its own",
            _ => continue,
        };
        return Err(document.error_in(&format!("variant[{index}]"), problem));
    }
    Ok(())
}

/// Lays the file over each variant of its base, and each of the file's variants over that.
fn layer(document: &Document, usual_base: Option<&str>) -> Result<Vec<Layered>, InputError> {
    let mut file: Table = document.parse()?;
    let mut bases = match file.get("base").and_then(Value::as_str).or(usual_base) {
        Some(name) => layer(&built_in(name).map_err(|it| document.error_in("base", it))?, None)?,
        None => vec![Layered { table: Table::new(), weight: 1, own: None }],
    };
    let variants = file.remove("variant").and_then(|it| it.try_into::<Vec<Table>>().ok());
    for base in &mut bases {
        overlay(&mut base.table, &file);
        base.own = None;
    }
    let Some(variants) = variants.filter(|variants| !variants.is_empty()) else { return Ok(bases) };
    let mut layered = Vec::new();
    for (index, variant) in variants.iter().enumerate() {
        let weight = variant.get("weight").and_then(Value::as_integer).unwrap_or(1) as u32;
        for base in &bases {
            let mut table = base.table.clone();
            overlay(&mut table, variant);
            let own = Some((index, variant.clone()));
            layered.push(Layered { table, weight: base.weight.saturating_mul(weight), own });
        }
    }
    Ok(layered)
}

fn built_in(name: &str) -> Result<Document, String> {
    match BUILT_IN.iter().chain([&ACTORS]).find(|(id, _)| id.eq_ignore_ascii_case(name.trim())) {
        Some(&(name, text)) => Ok(Document { name: name.into(), text: text.into() }),
        None => {
            let hint = input::suggest(name, BUILT_IN.iter().map(|(id, _)| *id));
            Err(format!(
                "expected a built-in scenario, as `zoosim list scenarios` names them.{hint}"
            ))
        }
    }
}

/// Tables such as `[faults]` are joined key by key. A key's value is replaced whole.
fn overlay(under: &mut Table, over: &Table) {
    for (key, value) in over {
        match (under.get_mut(key), value) {
            (Some(Value::Table(under)), Value::Table(over)) => under.extend(over.clone()),
            _ => _ = under.insert(key.clone(), value.clone()),
        }
    }
}

/// Whether `table` replaces the key at `place`.
fn sets(table: &Table, place: &str) -> bool {
    let mut parts = place.split(['.', '[']);
    match (parts.next().and_then(|name| table.get(name)), parts.next()) {
        (Some(Value::Table(inner)), Some(key)) => inner.contains_key(key),
        (value, _) => value.is_some(),
    }
}
