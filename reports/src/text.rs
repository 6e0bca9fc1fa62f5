//! Numbers and words for people.

use std::fmt::Display;
use std::io::{self, Write};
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

/// To three digits, such as `4.92 s` or `217 ms`.
pub fn brief(time: Duration) -> String {
    let seconds = time.as_secs_f64();
    let units = [(1.0, "s"), (1e-3, "ms")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1e-6, "µs"));
    let value = seconds / size;
    let scale = [100.0, 10.0].into_iter().find(|scale| value * scale < 1000.0).unwrap_or(1.0);
    format!("{} {unit}", (value * scale).round() / scale)
}

pub struct Table {
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// In columns, with at most `most` rows.
pub fn write_table(out: &mut impl Write, table: &Table, most: usize) -> io::Result<()> {
    let rows = [&table.head].into_iter().chain(table.rows.iter().take(most));
    let rows: Vec<Vec<_>> = rows.map(|row| row.iter().map(plain).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..table.head.len()).filter_map(width).collect();
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    match table.rows.len().saturating_sub(most) {
        0 => Ok(()),
        more => writeln!(out, "and {more} more, which --html and --json show"),
    }
}

/// Paths and data from a run must not steer the terminal, start a line of their own, or turn the
/// direction of writing.
pub fn plain(text: impl Display) -> String {
    let mut plain = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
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
        assert_eq!(plain("/é\u{1b}[2J\n\u{202e}"), r"/é\u{1b}[2J\n\u{202e}");
    }
}
