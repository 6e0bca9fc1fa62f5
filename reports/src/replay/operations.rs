//! Picks the clients' operations that belong in a story.

use zoosim_check::Property::{A1, A2, A3};
use zoosim_check::{Entry, History};
use zoosim_wire::{Blob, Zxid};
use zoosim_world::{FIRST_PROBE, Party};

use crate::Timeline;
use crate::timeline::{Event, Kind};

const MOST_TOLD: usize = 8;

/// Tells all of them if they are few. Otherwise it tells the last writes to the paths in the
/// evidence, and those that got one of the `named` zxids.
pub(super) fn tell(timeline: &mut Timeline, history: &History, named: &[Zxid]) {
    let violation = timeline.violation();
    let evidence: Vec<_> =
        violation.iter().flat_map(|it| &it.evidence).filter_map(|it| it.record).collect();
    let is_evidence = |event: &Event| event.records.iter().any(|it| evidence.contains(it));
    let of_evidence = timeline.events.iter().filter(|event| is_evidence(event));
    let paths: Vec<_> = of_evidence.filter_map(|event| path(history, event)).collect();

    let is_work = |event: &&Event| {
        matches!(event.lane, Some(Party::Client(..FIRST_PROBE)))
            && event.kind != Kind::Session
            && violation.is_none_or(|violation| event.at <= violation.time)
    };
    let mut told: Vec<_> = timeline.events.iter().filter(is_work).collect();
    // An application's invariant points to no operation, so the last ones are the best guess.
    let is_applications = violation.is_some_and(|it| matches!(it.property, A1 | A2 | A3));
    if is_applications {
        told.retain(|event| !matches!(event.kind, Kind::Read | Kind::Watch));
    } else if told.len() > MOST_TOLD {
        told.retain(|event| {
            let entries = event.records.iter().map(|&index| &history.records[index].entry);
            match entries.collect::<Vec<_>>()[..] {
                [Entry::Request(sent), ..] if !sent.body.is_write() => false,
                [_, Entry::Reply(reply)] if named.contains(&reply.zxid) => true,
                _ => {
                    matches!(event.kind, Kind::Write | Kind::Unanswered)
                        && path(history, event).is_some_and(|path| paths.contains(&path))
                }
            }
        });
    }
    told.retain(|event| !is_evidence(event));
    let line = |event: &&Event| timeline.line(event);
    let lines: Vec<_> = told[told.len().saturating_sub(MOST_TOLD)..].iter().map(line).collect();
    timeline.story.extend(lines);
}

fn path<'a>(history: &'a History, event: &Event) -> Option<&'a Blob> {
    match &history.records[*event.records.first()?].entry {
        Entry::Request(sent) => sent.body.path(),
        Entry::Event(event) => Some(&event.path),
        _ => None,
    }
}
