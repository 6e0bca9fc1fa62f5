//! Reads the files that users write, and says where a mistake is.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

/// Holds an unshrunk plan of a million operations.
const LARGEST_FILE: u64 = 256 << 20;
/// Of a line that is quoted in a message.
const QUOTED_CHARS: usize = 160;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(String);

impl InputError {
    pub(crate) fn new(place: impl fmt::Display, problem: impl fmt::Display) -> InputError {
        InputError(format!("{place}: {problem}"))
    }
}

/// The text of a file, without a byte order mark.
pub(crate) fn read(path: &Path) -> Result<String, InputError> {
    let mut text = String::new();
    let size = File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text))
        .map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => {
                InputError::new(path.display(), "it is not UTF-8 text: save it as UTF-8")
            }
            _ => InputError::new(path.display(), error),
        })?;
    if size as u64 > LARGEST_FILE {
        let problem = format!("the file is larger than {} MiB", LARGEST_FILE >> 20);
        return Err(InputError::new(path.display(), problem));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub(crate) fn check_format(name: &str, format: u32, known: u32) -> Result<(), InputError> {
    if format == known {
        return Ok(());
    }
    Err(InputError::new(name, format!("it has format {format}, and this build reads {known}")))
}

/// A sentence to follow "there is no such name", or nothing if no name is near.
pub(crate) fn suggest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let typed: String = typed.chars().take(QUOTED_CHARS).flat_map(char::to_lowercase).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
    let nearest = names.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let near = nearest.filter(|name| likeness(name) > 0.75);
    near.map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

/// What a web page or a word processor puts for a space or a quote.
fn is_lookalike(character: char) -> bool {
    !character.is_ascii() && (character.is_whitespace() || "‘’“”".contains(character))
}

/// TOML text, with the name that messages give it.
#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub name: String,
    pub text: String,
}

impl Document {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        toml::from_str(&self.text).map_err(|error| {
            let mut problem = error.message().trim_end().to_owned();
            if problem.starts_with("unknown ") {
                // Serde quotes the name that it met, and then those that it expected.
                let mut quoted = error.message().split('`').skip(1).step_by(2);
                let hint = suggest(quoted.next().unwrap_or_default(), quoted);
                problem = format!("{problem}.{hint}");
            }
            let offset = error.span().map(|span| span.start);
            let found = offset.and_then(|offset| self.text.get(offset..)?.chars().next());
            if let Some(odd) = found.filter(|&it| is_lookalike(it)) {
                problem = format!("U+{:04X} is not a plain space or quote: {problem}", odd as u32);
            }
            self.error_at(offset, problem)
        })
    }

    /// Blames a key such as `script[2].target`, or as much of it as the text has.
    pub fn error_in(&self, key: &str, problem: impl fmt::Display) -> InputError {
        let root = DeTable::parse(&self.text).map(|table| DeValue::Table(table.into_inner()));
        let (mut value, mut offset) = (root.as_ref().ok(), None);
        for part in key.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
            let inner = value.and_then(|value| match part.parse::<usize>() {
                Ok(index) => value.get(index),
                Err(_) => value.get(part),
            });
            offset = inner.map(|inner| inner.span().start).or(offset);
            value = inner.map(|inner| inner.get_ref());
        }
        self.error_at(offset, format!("{key}: {problem}"))
    }

    fn error_at(&self, offset: Option<usize>, problem: String) -> InputError {
        let Some(before) = offset.and_then(|offset| self.text.get(..offset)) else {
            return InputError::new(&self.name, problem);
        };
        let number = before.matches('\n').count() + 1;
        let line = self.text.lines().nth(number - 1).unwrap_or_default();
        let quoted: String = line.chars().filter(|c| !c.is_control()).take(QUOTED_CHARS).collect();
        let place = format!("{}, line {number}", self.name);
        InputError::new(place, format!("{problem}\n{number:>5} | {quoted}"))
    }
}
