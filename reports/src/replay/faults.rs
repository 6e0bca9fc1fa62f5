//! The faults that had an effect, each with its interval and in words.

use std::time::Duration;

use zoosim_search::Trial;
use zoosim_world::{Fault, FaultKind, Happening, Party};

use crate::Timeline;
use crate::text::brief;
use crate::timeline::Strike;

pub(super) fn strikes(timeline: &Timeline, trial: &Trial) -> Vec<Strike> {
    let outcome = &trial.outcome;
    let mut ends = vec![None; trial.plan.faults.len()];
    let mut strikes = Vec::new();
    let names = |parties: &[Party]| {
        let own: Option<Vec<_>> =
            parties.iter().map(|it| timeline.names.get(it).cloned()).collect();
        own.map_or_else(|| named(parties), |own| own.join(", "))
    };
    for beat in outcome.story.iter().rev() {
        match &beat.what {
            Happening::FaultEnded { fault, .. } => ends[*fault] = Some(beat.at),
            Happening::FaultBegan { fault, kind, targets, peers }
                if outcome.struck[*fault].is_some() =>
            {
                let until = if kind.is_instant() { Some(beat.at) } else { ends[*fault] };
                let lasted = until.map(|until| until - beat.at).filter(|it| !it.is_zero());
                let text =
                    words(&trial.plan.faults[*fault], &names(targets), &names(peers), lasted);
                let (kind, lanes) = (kind.to_string(), targets.clone());
                strikes.push(Strike { kind, text, lanes, from: beat.at, until });
            }
            _ => {}
        }
    }
    strikes.reverse();
    strikes
}

fn words(fault: &Fault, these: &str, those: &str, lasted: Option<Duration>) -> String {
    let kind = fault.kind;
    let mut text = match kind {
        FaultKind::OneWayOut => format!("{kind} holds what goes from {these} to {those}"),
        FaultKind::OneWayIn => format!("{kind} holds what goes from {those} to {these}"),
        FaultKind::Bridge => format!("{kind} splits {those} in two halves, which reach {these}"),
        _ if those.is_empty() => format!("{kind} strikes {these}"),
        _ => format!("{kind} strikes between {these} and {those}"),
    };
    if !fault.by.is_zero() {
        let word = if kind == FaultKind::Flap { "every" } else { "by" };
        text += &format!(", {word} {}", brief(fault.by));
    }
    text.extend(lasted.map(|lasted| format!(", for {}", brief(lasted))));
    text
}

/// Such as `servers 1, 2 and client 5`.
pub(super) fn named(parties: &[Party]) -> String {
    let (mut servers, mut clients) = (Vec::new(), Vec::new());
    for party in parties {
        match party {
            Party::Server(id) => servers.push(id.to_string()),
            Party::Client(id) => clients.push(id.to_string()),
        }
    }
    let kinds = [("server", servers), ("client", clients)].into_iter();
    let phrases = kinds.filter(|(_, ids)| !ids.is_empty()).map(|(noun, ids)| {
        format!("{noun}{} {}", if ids.len() > 1 { "s" } else { "" }, ids.join(", "))
    });
    phrases.collect::<Vec<_>>().join(" and ")
}
