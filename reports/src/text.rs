//! Numbers and words for people.

use std::fmt::Display;
use std::time::Duration;

use indicatif::HumanCount;

/// Of a line, where a list is broken.
const WIDTH: usize = 100;

/// Such as `1 run` or `1,200 runs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// In the largest unit of which there are two.
pub fn span(time: Duration) -> String {
    let seconds = time.as_secs_f64();
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds >= 2.0 * size).unwrap_or((1.0, "s"));
    format!("{:.1} {unit}", seconds / size)
}

/// Paths and data from a run must not steer the terminal, or start a line of their own.
pub fn plain(text: impl Display) -> String {
    let mut plain = String::new();
    for c in text.to_string().chars() {
        if c.is_control() {
            plain.extend(c.escape_default());
        } else {
            plain.push(c);
        }
    }
    plain
}

/// Joins with commas, and breaks lines between items. Each line starts at column `indent`.
pub fn wrapped(items: impl IntoIterator<Item = String>, indent: usize) -> String {
    let (mut text, mut column) = (String::new(), indent);
    for item in items.into_iter().map(plain) {
        if column > indent && column + item.len() >= WIDTH {
            text += &format!(",\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            text += ", ";
        }
        column += item.len() + 2;
        text += &item;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(plain("/é\u{1b}[2J\n"), r"/é\u{1b}[2J\n");
    }
}
