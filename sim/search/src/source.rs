//! What a campaign is given to run: scenarios and failure files.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use zoosim_app::AnyApplication;
use zoosim_scenarios::{BUILT_IN, applications};

use crate::input::{self, Document};
use crate::{Case, InputError, Scenario};

#[derive(Clone, Debug)]
pub struct Source {
    /// As the user would type it.
    pub name: String,
    pub checksum: u32,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scenario(Scenario),
    Case(Box<Case>),
}

impl Source {
    /// Opens a built-in scenario by its name, or else a file.
    pub fn open(name: &str) -> Result<Source, InputError> {
        if let Some((name, text)) = BUILT_IN.iter().find(|(id, _)| id.eq_ignore_ascii_case(name)) {
            return Source::parse(name, text);
        }
        let path = Path::new(name);
        if !path.exists() && path.extension().is_none() {
            let hint = input::suggest(name, BUILT_IN.iter().map(|(id, _)| *id));
            let problem = format!(
                "this is neither a file nor a built-in scenario; \
                 `zoosim list scenarios` names those.{hint}"
            );
            return Err(InputError::new(name, problem));
        }
        Source::parse(name, &input::read(path)?)
    }

    /// Like [`Source::open`], but a directory stands for the `.toml` files in it.
    pub fn open_all(name: &str) -> Result<Vec<Source>, InputError> {
        if !Path::new(name).is_dir() || BUILT_IN.iter().any(|(id, _)| *id == name) {
            return Ok(vec![Source::open(name)?]);
        }
        let mut paths = fs::read_dir(name)
            .and_then(|entries| {
                entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>()
            })
            .map_err(|error| InputError::new(name, error))?;
        paths.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")));
        paths.sort();
        if paths.is_empty() {
            return Err(InputError::new(name, "there is no .toml file in this directory"));
        }
        paths.iter().map(|path| Source::open(&path.to_string_lossy())).collect()
    }

    pub fn parse(name: &str, text: &str) -> Result<Source, InputError> {
        Source::parse_for(None, name, text)
    }

    /// Opens a scenario or failure file for an application that is not built in.
    pub fn open_for(own: &AnyApplication, path: &Path) -> Result<Source, InputError> {
        Source::parse_for(Some(own), &path.to_string_lossy(), &input::read(path)?)
    }

    /// `own` is an application that is not built in. A scenario runs it without naming it.
    pub fn parse_for(
        own: Option<&AnyApplication>,
        name: &str,
        text: &str,
    ) -> Result<Source, InputError> {
        #[derive(Deserialize)]
        struct Head {
            format: Option<u32>,
            found: Option<IgnoredAny>,
            plan: Option<IgnoredAny>,
        }
        let document = Document { name: name.into(), text: text.into() };
        let head: Head = document.parse()?;
        let check_format = |known| input::check_format(name, head.format.unwrap_or(known), known);
        let content = if head.found.is_some() || head.plan.is_some() {
            check_format(Case::FORMAT)?;
            Content::Case(Box::new(Case::parse(&document, own)?))
        } else {
            check_format(Scenario::FORMAT)?;
            Content::Scenario(Scenario::parse(&document, own)?)
        };
        // Of the values, so that line ends and comments do not count.
        let checksum = crc32fast::hash(format!("{content:?}").as_bytes());
        Ok(Source { name: name.into(), checksum, content })
    }

    pub fn is_scenario(&self) -> bool {
        matches!(self.content, Content::Scenario(_))
    }

    pub fn description(&self) -> &str {
        match &self.content {
            Content::Scenario(scenario) => &scenario.description,
            Content::Case(case) => &case.found.message,
        }
    }

    /// What the files of its failures are named after.
    pub fn stem(&self) -> String {
        Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy().into()
    }
}

pub(crate) fn built_in_application(name: &str) -> Result<AnyApplication, String> {
    let known = applications();
    let found = known.iter().find(|it| it.name().eq_ignore_ascii_case(name.trim()));
    found.cloned().ok_or_else(|| {
        let hint = input::suggest(name, known.iter().map(AnyApplication::name));
        format!("there is no application {name:?} among the built-in ones.{hint}")
    })
}
