//! The shell of every page: one file that holds its style, its script and its data.

use std::io::{self, Write};

use serde::Serialize;

const SHELL: &str = include_str!("../web/page.html");
const STYLES: [&str; 2] = [include_str!("../web/page.css"), include_str!("../web/blocks.css")];
const MODULES: [&str; 3] = [
    include_str!("../web/dom.js"),
    include_str!("../web/charts.js"),
    include_str!("../web/blocks.js"),
];

/// What one kind of page adds to the shell.
pub(crate) struct Assets {
    pub body: &'static str,
    pub style: &'static str,
    /// Each after those that it imports.
    pub modules: &'static [&'static str],
}

/// `data` is the only part that comes from a run, and the scripts show it only as text.
pub(crate) fn write(
    out: &mut impl Write,
    assets: &Assets,
    data: &impl Serialize,
) -> io::Result<()> {
    let script: String = MODULES.iter().chain(assets.modules).flat_map(|it| inlined(it)).collect();
    let shell = SHELL
        .replace("<!-- style -->", &format!("<style>\n{}{}</style>", STYLES.concat(), assets.style))
        .replace("<!-- body -->", assets.body)
        .replace("<!-- script -->", &format!("<script type=\"module\">\n{script}</script>"));
    let (before, after) =
        shell.split_once("<!-- data -->").expect("the shell has a place for data");
    // Without a `<`, nothing in the data can end its element.
    let data = serde_json::to_string(data)?.replace('<', r"\u003c");
    write!(out, "{before}<script id=\"data\" type=\"application/json\">{data}</script>{after}")?;
    out.flush()
}

/// The modules of a page share one scope, so their imports and exports go.
fn inlined(module: &str) -> impl Iterator<Item = &str> {
    let lines = module.split_inclusive('\n').filter(|line| !line.starts_with("import "));
    lines.map(|line| line.strip_prefix("export ").unwrap_or(line))
}
