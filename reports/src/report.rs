//! A page of figures, tables and charts. `web/blocks.js` draws it.

use std::io::{self, Write};

use serde::Serialize;

use crate::page::{self, Assets};

const ASSETS: Assets = Assets { body: "", style: "", modules: &[include_str!("../web/report.js")] };

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub title: String,
    /// A line under the title.
    pub outline: String,
    /// The upshot in a few words, beside the title.
    pub badge: Option<(Tone, String)>,
    pub sections: Vec<Section>,
}

impl Report {
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        page::write(out, &ASSETS, self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

/// A card. Without a heading, its blocks stand on the page itself.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Section {
    pub heading: String,
    pub blocks: Vec<Block>,
}

impl Section {
    pub fn new(heading: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Section {
        Section { heading: heading.into(), blocks: blocks.into_iter().collect() }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "kebab-case")]
pub enum Block {
    Text(String),
    Subheading(String),
    /// Lines in a fixed-width font.
    Lines(Vec<String>),
    /// With a button that copies it.
    Command(String),
    /// Headline figures: each a name and a value.
    Tiles(Vec<(String, String)>),
    /// Columns of numbers are aligned right, and a row that starts with `≠` stands out.
    Table {
        head: Vec<String>,
        rows: Vec<Vec<String>>,
    },
    /// Words in boxes, each with its tone and a tooltip.
    Chips(Vec<(Tone, String, String)>),
    Bars(Bars),
    Plot(Plot),
    /// Side by side, where there is room.
    Columns(Vec<Vec<Block>>),
    /// Shown on a click on the label.
    Folded(String, Vec<Block>),
    /// A label, and a path on this machine, relative to the page.
    Link(String, String),
}

/// Horizontal bars. With several `parts`, they are stacked and have a legend.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Bars {
    pub parts: Vec<String>,
    /// Follows each figure, such as `ms`.
    pub unit: String,
    /// Each a label, and a value for each part.
    pub rows: Vec<(String, Vec<f64>)>,
}

/// Lines through points.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    /// Each a name, and points as `(x, y)`.
    pub series: Vec<(String, Vec<(f64, f64)>)>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Axis {
    pub label: String,
    pub log: bool,
}

impl Axis {
    pub fn linear(label: impl Into<String>) -> Axis {
        Axis { label: label.into(), log: false }
    }

    pub fn log(label: impl Into<String>) -> Axis {
        Axis { label: label.into(), log: true }
    }
}
