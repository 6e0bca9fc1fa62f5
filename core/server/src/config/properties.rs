//! Keys and values from `zoo.cfg` and from JVM flags. Each reader takes the keys that it knows,
//! and what is left over is judged in the end.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use java_properties::{LineContent, PropertiesIter};

use super::error::{ConfigError, ensure, fail};
use super::foreign_keys::{self, Verdict};

/// One setting, and where it was written. It has no `Debug`, as the value may be a secret.
pub(super) struct Entry {
    pub key: String,
    pub value: String,
    place: String,
    /// A JVM flag that is not addressed to ZooKeeper.
    for_the_jvm: bool,
}

impl Entry {
    pub fn blame(&self, error: ConfigError) -> ConfigError {
        error.at(self.key.escape_debug()).at(&self.place)
    }
}

#[derive(Default)]
pub struct Properties {
    entries: BTreeMap<String, Entry>,
    /// Every key that a reader asked for.
    known: Vec<String>,
    warnings: Vec<String>,
}

impl Properties {
    /// Takes in the `-Dkey=value` words of a JVM command line.
    pub fn add_jvm_flags(&mut self, place: &str, flags: &str) {
        let unquoted = flags.split_whitespace().map(|word| match word.chars().next() {
            Some(quote @ ('"' | '\'')) => word.trim_matches(quote),
            _ => word,
        });
        for flag in unquoted.filter_map(|flag| flag.strip_prefix("-D")) {
            let (key, value) = flag.split_once('=').unwrap_or((flag, ""));
            self.add(key, value, place.into(), !key.starts_with("zookeeper."));
        }
    }

    /// Takes in a Java properties file. The last value of a key wins.
    pub fn add_file(&mut self, name: &str, bytes: &[u8]) -> Result<(), ConfigError> {
        for (line, key, value) in pairs(&decode(bytes)).map_err(|error| error.at(name))? {
            self.add(&key, &value, format!("{name}:{line}"), false);
        }
        Ok(())
    }

    fn add(&mut self, key: &str, value: &str, place: String, for_the_jvm: bool) {
        let entry =
            Entry { key: key.trim().into(), value: value.trim().into(), place, for_the_jvm };
        self.entries.insert(fold(key), entry);
    }

    /// Takes a key and parses its value. An empty value is as good as none.
    pub fn take<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.known.push(key.into());
        let entry = self.entries.remove(&fold(key)).filter(|entry| !entry.value.is_empty());
        entry.map(|entry| parse(&entry.value).map_err(|error| entry.blame(error))).transpose()
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.take(key, |value| Ok(value.into())).ok()?
    }

    pub fn flag(&mut self, key: &str, default: bool) -> Result<bool, ConfigError> {
        Ok(self.choice(key, &[("true", true), ("false", false)])?.unwrap_or(default))
    }

    pub fn choice<T: Copy>(
        &mut self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, ConfigError> {
        self.take(key, |value| {
            let Some(found) = choices.iter().find(|c| c.0.eq_ignore_ascii_case(value)) else {
                let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
                fail!("expected {}, but found {value:?}", names.join(" or "))
            };
            Ok(found.1)
        })
    }

    /// A decimal number, or a hexadecimal one after `0x`.
    pub fn number<T: TryFrom<i64> + PartialOrd + Display>(
        &mut self,
        key: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, ConfigError> {
        self.take(key, |value| {
            let hex = value.strip_prefix("0x").or(value.strip_prefix("0X"));
            let number = hex.map_or_else(|| value.parse(), |hex| i64::from_str_radix(hex, 16));
            match number.ok().and_then(|number| T::try_from(number).ok()) {
                Some(number) if range.contains(&number) => Ok(number),
                _ => {
                    let (low, high) = range.into_inner();
                    fail!("expected a whole number from {low} to {high}, but found {value:?}")
                }
            }
        })
    }

    /// Takes the entries whose key, in lower case, is `wanted`.
    pub(super) fn take_all(&mut self, wanted: impl Fn(&str) -> bool) -> Vec<(String, Entry)> {
        self.entries.extract_if(.., |key, _| wanted(key)).collect()
    }

    /// Tells of a value that is accepted, but is unlikely to do what was meant.
    pub(super) fn warn(&mut self, key: &str, message: impl Display) {
        self.warnings.push(format!("{key}: {message}"));
    }

    /// Judges the keys that nobody took. Gives a warning for each that deserves one, or an error
    /// if one asks for a protection that this server would not give.
    pub fn finish(mut self) -> Result<Vec<String>, ConfigError> {
        let mut warnings = std::mem::take(&mut self.warnings);
        for (key, entry) in &self.entries {
            let blame = |message: &str| entry.blame(ConfigError(message.into()));
            match foreign_keys::judge(key, &entry.value) {
                Verdict::Harmless => {}
                Verdict::Differs(how) => warnings.push(blame(how).0),
                Verdict::Refused(why) => return Err(blame(why)),
                Verdict::Unknown if entry.for_the_jvm && !foreign_keys::guards_access(key) => {}
                Verdict::Unknown => {
                    let hint = format!("the nearest known one is {}", self.nearest(key));
                    if foreign_keys::guards_access(key) {
                        return Err(blame(&format!("unknown security setting; {hint}")));
                    }
                    warnings.push(blame(&format!("unknown key, ignored; {hint}")).0);
                }
            }
        }
        Ok(warnings)
    }

    fn nearest(&self, key: &str) -> &str {
        let key: String = key.chars().take(64).collect();
        let known =
            self.known.iter().map(String::as_str).chain(foreign_keys::names().map(|n| n as _));
        known.min_by_key(|known| strsim::osa_distance(&key, &fold(known))).unwrap_or_default()
    }
}

/// Keys match in any letter case, with or without the prefix that they have as JVM flags.
pub(super) fn fold(key: &str) -> String {
    let key = key.trim().to_ascii_lowercase();
    key.strip_prefix("zookeeper.").unwrap_or(&key).into()
}

/// The text of a properties file, with `\n` ending every line. Without a byte order mark it is
/// Latin-1, as Java has it.
pub(super) fn decode(bytes: &[u8]) -> String {
    encoding_rs::WINDOWS_1252.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n") + "\n"
}

/// Each key and value, with the number of the line on which it starts.
pub(super) fn pairs(text: &str) -> Result<Vec<(usize, String, String)>, ConfigError> {
    let lines: Vec<_> = text.lines().collect();
    let mut pairs = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        match line.map(|line| (line.line_number(), line.consume_content())) {
            Ok((number, LineContent::KVPair(key, value))) => pairs.push((number, key, value)),
            Ok((_, LineContent::Comment(_))) => {}
            Err(error) => {
                // The library reads escapes in comments too, where Java does not.
                let line = error.line_number().and_then(|number| lines.get(number - 1));
                ensure!(line.is_some_and(|l| l.trim_start().starts_with(['#', '!'])), "{error}");
            }
        }
    }
    Ok(pairs)
}
