//! One run, simulated or real, as plain data: what its story and its page are made from.

mod html;
mod operations;
mod promise;
mod story;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use zoosim_check::{History, Verdict, Violation};
pub use zoosim_world::{Channel, Message, Party};

use crate::{Section, Tone};

/// Start with [`Timeline::of_history`], and add what else is known. Times count from the start of
/// the run, and no list needs to be in order.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub title: String,
    /// A line under the title.
    pub outline: String,
    /// Shows this run again.
    pub command: Option<String>,
    pub verdict: Verdict,
    /// Stands in for the verdict's badge, in a run whose requests were not checked.
    pub badge: Option<(Tone, String)>,
    /// For lanes that have a better name than `client 3`.
    pub names: BTreeMap<Party, String>,
    pub bands: Vec<Band>,
    pub faults: Vec<Strike>,
    pub events: Vec<Event>,
    pub messages: Vec<Message>,
    /// The story, apart from the faults and the evidence, which it always has.
    pub story: Vec<Line>,
    /// Shown under the lanes.
    pub sections: Vec<Section>,
}

/// A lane is in this role from `from` until its next band begins.
#[derive(Clone, Debug)]
pub struct Band {
    pub lane: Party,
    pub from: Duration,
    pub role: Role,
    /// Such as `leads epoch 3`.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Down,
    Recovering,
    Looking,
    /// Elected, or following one who is, but not yet serving.
    Syncing,
    Following,
    Leading,
    /// A client has a session at a server.
    Connected,
    /// Draws nothing.
    Unknown,
}

/// A fault that struck.
#[derive(Clone, Debug)]
pub struct Strike {
    /// Such as `crash`.
    pub kind: String,
    /// Such as `crash strikes server 2`.
    pub text: String,
    pub lanes: Vec<Party>,
    pub from: Duration,
    /// None if it had not ended when the run did.
    pub until: Option<Duration>,
}

/// A moment, or with `until` an interval.
#[derive(Clone, Debug)]
pub struct Event {
    /// None if it is about the whole run.
    pub lane: Option<Party>,
    pub at: Duration,
    pub until: Option<Duration>,
    pub kind: Kind,
    /// Goes on from the lane's name.
    pub text: String,
    /// Names and values, shown on a click.
    pub details: Vec<(&'static str, String)>,
    /// Its places in `History::records`, by which evidence points to it.
    pub records: Vec<usize>,
    /// It is evidence, beside that which the violation lists.
    pub cited: bool,
    /// It came in the same instant as a fault, and after it.
    pub follows_fault: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Read,
    Write,
    /// An operation that got an error.
    Refused,
    /// An operation whose connection ended first.
    Unanswered,
    Watch,
    Session,
    /// A server's step on its way to a role, or from it.
    Step,
    /// A server proposes, logs, acknowledges, commits or applies.
    Transaction,
    /// Something that a server logged or stored is gone.
    Loss,
    Note,
}

/// A line of the story.
#[derive(Clone, Debug)]
pub struct Line {
    pub at: Duration,
    /// Where the page points to.
    pub lane: Option<Party>,
    /// With its subject, such as `server 2 leads epoch 3`.
    pub text: String,
    /// As in [`Event`].
    pub follows_fault: bool,
}

impl Line {
    pub fn new(lane: Option<Party>, at: Duration, text: String) -> Line {
        Line { at, lane, text, follows_fault: false }
    }
}

impl Event {
    pub fn new(lane: Option<Party>, at: Duration, kind: Kind, text: impl Into<String>) -> Event {
        let (text, details, records) = (text.into(), Vec::new(), Vec::new());
        Event {
            lane,
            at,
            until: None,
            kind,
            text,
            details,
            records,
            cited: false,
            follows_fault: false,
        }
    }
}

impl Timeline {
    /// A lane for each client, with its sessions, operations and watch events.
    pub fn of_history(title: impl Into<String>, history: &History, verdict: Verdict) -> Timeline {
        let (events, bands) = operations::of(history);
        Timeline {
            title: title.into(),
            outline: String::new(),
            command: None,
            verdict,
            badge: None,
            names: BTreeMap::new(),
            bands,
            faults: Vec::new(),
            events,
            messages: Vec::new(),
            story: Vec::new(),
            sections: Vec::new(),
        }
    }

    /// Puts a note both on the lane and in the story. `text` goes on from the lane's name.
    pub fn note(&mut self, lane: Option<Party>, at: Duration, text: &str) {
        let event = Event::new(lane, at, Kind::Note, text);
        self.story.push(self.line(&event));
        self.events.push(event);
    }

    fn name(&self, lane: Party) -> String {
        self.names.get(&lane).cloned().unwrap_or_else(|| lane.to_string())
    }

    pub(crate) fn sentence(&self, event: &Event) -> String {
        let subject = event.lane.map(|lane| self.name(lane) + " ").unwrap_or_default();
        subject + &event.text
    }

    pub(crate) fn violation(&self) -> Option<&Violation> {
        match &self.verdict {
            Verdict::Held => None,
            Verdict::Broken(violation) | Verdict::Undecided(violation) => Some(violation),
        }
    }
}
