//! Cuts the steps of a run down to a story that fits on a screen.

use std::time::Duration;

use zoosim_world::Party;

use super::faults::named;
use crate::Timeline;
use crate::text::counted;
use crate::timeline::{Event, Line};

/// Of each rank. The last ones are kept, as they are nearest to a failure.
const MOST_LINES: usize = 16;
/// Retries make many, and they say much the same.
const MOST_DISK_ERRORS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rank {
    /// Who led, and what was lost.
    Key,
    Detail,
    /// Of an actor.
    Note,
    DiskError,
    Untold,
}

/// `ranks` has places in `Timeline::events`, in the order of time.
pub(super) fn abridge(timeline: &mut Timeline, ranks: Vec<(usize, Rank)>) {
    let end = timeline.violation().map_or(Duration::MAX, |violation| violation.time);
    let ranked = ranks.into_iter().map(|(index, rank)| (rank, &timeline.events[index]));
    let told: Vec<_> =
        ranked.filter(|(rank, it)| *rank != Rank::Untold && !it.cited && it.at <= end).collect();
    let groups: Vec<_> = told.chunk_by(|(_, a), (_, b)| is_alike(a, b)).collect();

    let (mut lines, mut left_out) = (Vec::new(), Vec::new());
    let mut rooms = [MOST_LINES; Rank::Untold as usize];
    rooms[Rank::DiskError as usize] = MOST_DISK_ERRORS;
    for group in groups.into_iter().rev() {
        let room = &mut rooms[group[0].0 as usize];
        match room.checked_sub(1) {
            Some(less) => {
                *room = less;
                lines.push(line(timeline, group));
            }
            None => left_out.push(group[0].1.at),
        }
    }
    if let Some(&at) = left_out.first() {
        let text = format!("({} up to here are left out)", counted(left_out.len() as u64, "step"));
        lines.push(Line::new(None, at, text));
    }
    timeline.story.extend(lines.into_iter().rev());
}

fn is_alike(a: &Event, b: &Event) -> bool {
    let is_server = |event: &Event| matches!(event.lane, Some(Party::Server(_)));
    a.text == b.text && is_server(a) && is_server(b)
}

/// Servers that did the same thing, one after the other, share a line.
fn line(timeline: &Timeline, group: &[(Rank, &Event)]) -> Line {
    let first = group[0].1;
    let mut lanes: Vec<_> = group.iter().filter_map(|(_, event)| event.lane).collect();
    lanes.sort();
    lanes.dedup();
    let mut text = match first.text.split_once(' ') {
        Some((verb, rest)) if lanes.len() > 1 => {
            let verb = if verb == "is" { "are" } else { verb.strip_suffix('s').unwrap_or(verb) };
            format!("{} {verb} {}", named(&lanes), rest.replace("its ", "their "))
        }
        _ => timeline.sentence(first),
    };
    if group.len() > lanes.len().max(1) {
        text += &format!(" ({} times)", group.len());
    }
    Line { text, ..timeline.line(first) }
}
