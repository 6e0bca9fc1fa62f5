//! A timeline as the data of its page.

use std::io::{self, Write};

use super::Timeline;
use crate::{Block, Report, Section};

impl Timeline {
    /// One page that needs no other file.
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        let story = self.lines().into_iter().map(|(_, line)| line.text).collect();
        let mut sections = vec![Section::new("Story", [Block::Lines(story)])];
        sections.extend(self.sections.iter().cloned());
        let (title, outline) = (self.title.clone(), self.outline.clone());
        Report { title, outline, badge: None, sections }.write_html(out)
    }
}
