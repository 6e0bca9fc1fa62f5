//! A timeline as the data of its page. `web/run/model.js` reads it.
//!
//! Times are nanoseconds, lanes are places in a list, and the many small records are arrays.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use zoosim_check::Verdict;

use super::promise::promise;
use super::story::{Told, Weight};
use super::{Band, Channel, Event, Kind, Message, Party, Role, Strike, Timeline};
use crate::page::{self, Assets};
use crate::{Report, Tone};

const ASSETS: Assets = Assets {
    body: include_str!("../../web/run/body.html"),
    style: include_str!("../../web/run/run.css"),
    modules: &[
        include_str!("../../web/run/model.js"),
        include_str!("../../web/run/view.js"),
        include_str!("../../web/run/brush.js"),
        include_str!("../../web/run/lanes.js"),
        include_str!("../../web/run/arrows.js"),
        include_str!("../../web/run/scene.js"),
        include_str!("../../web/run/panels.js"),
        include_str!("../../web/run/gestures.js"),
        include_str!("../../web/run/main.js"),
    ],
};

type Lane = usize;
type Nanos = u128;

#[derive(Serialize)]
struct Data<'a> {
    report: Report,
    command: Option<&'a str>,
    breach: Option<Breach<'a>>,
    /// Each a name, and whether it is a server's.
    lanes: Vec<(String, bool)>,
    bands: Vec<(Lane, Nanos, Role, &'a str)>,
    faults: Vec<PackedFault<'a>>,
    events: Vec<PackedEvent<'a>>,
    /// Many events have the same, so they name them by their places here.
    details: Vec<&'a (&'static str, String)>,
    messages: Vec<PackedMessage<'a>>,
    story: Vec<PackedLine>,
}

type PackedFault<'a> = (Vec<Lane>, Nanos, Option<Nanos>, &'a str, &'a str);
type PackedMessage<'a> = (Lane, Lane, Nanos, Option<Nanos>, Channel, &'a str);
type PackedLine = (Option<Lane>, Nanos, Weight, String, Option<usize>);
type PackedEvent<'a> = (Option<Lane>, Nanos, Option<Nanos>, Kind, &'a str, Vec<usize>);

#[derive(Serialize)]
struct Breach<'a> {
    expected: String,
    observed: &'a str,
}

impl Timeline {
    /// One page that needs no other file.
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        let lanes = self.lanes();
        let lane = |party: &Party| lanes.partition_point(|other| other < party);
        let nanos = |time: &Option<Duration>| time.map(|time| time.as_nanos());
        let (mut details, mut places) = (Vec::new(), BTreeMap::new());
        let mut place = |detail| {
            *places.entry(detail).or_insert_with(|| {
                details.push(detail);
                details.len() - 1
            })
        };
        let events = self.events.iter().map(
            |Event { lane: party, at, until, kind, text, details, .. }| {
                let details = details.iter().map(&mut place).collect();
                (
                    party.as_ref().map(lane),
                    at.as_nanos(),
                    nanos(until),
                    *kind,
                    text.as_str(),
                    details,
                )
            },
        );
        let events = events.collect();
        let bands = self.bands.iter().map(|Band { lane: party, from, role, label }| {
            (lane(party), from.as_nanos(), *role, label.as_str())
        });
        let faults = self.faults.iter().map(|Strike { kind, text, lanes, from, until }| {
            let lanes = lanes.iter().map(lane).collect();
            (lanes, from.as_nanos(), nanos(until), kind.as_str(), text.as_str())
        });
        let messages =
            self.messages.iter().map(|Message { from, to, sent, arrived, channel, text }| {
                (lane(from), lane(to), sent.as_nanos(), nanos(arrived), *channel, text.as_str())
            });
        let story = self.told().into_iter().map(|Told { weight, line, source }| {
            (line.lane.as_ref().map(lane), line.at.as_nanos(), weight, line.text, source)
        });
        let data = Data {
            report: Report {
                title: self.title.clone(),
                outline: self.outline.clone(),
                badge: self.badge.clone().or_else(|| Some(self.badge())),
                sections: self.sections.clone(),
            },
            command: self.command.as_deref(),
            breach: (self.violation())
                .map(|it| Breach { expected: promise(it.property), observed: &it.message }),
            lanes: lanes
                .iter()
                .map(|&it| (self.name(it), matches!(it, Party::Server(_))))
                .collect(),
            bands: bands.collect(),
            faults: faults.collect(),
            events,
            details,
            messages: messages.collect(),
            story: story.collect(),
        };
        page::write(out, &ASSETS, &data)
    }

    /// Everyone who appears, in order.
    fn lanes(&self) -> Vec<Party> {
        let mut all = BTreeSet::new();
        all.extend(self.bands.iter().map(|band| band.lane));
        all.extend(self.faults.iter().flat_map(|fault| &fault.lanes));
        all.extend(self.events.iter().filter_map(|event| event.lane));
        all.extend(self.messages.iter().flat_map(|message| [message.from, message.to]));
        all.extend(self.story.iter().filter_map(|line| line.lane));
        all.extend(self.culprit().map(|(lane, _)| lane));
        all.into_iter().collect()
    }

    fn badge(&self) -> (Tone, String) {
        match &self.verdict {
            Verdict::Held => (Tone::Good, "No guarantee broke".into()),
            Verdict::Broken(it) => {
                (Tone::Bad, format!("{} broke: {}", it.property, it.property.title()))
            }
            Verdict::Undecided(it) => (Tone::Warning, format!("Undecided on {}", it.property)),
        }
    }
}
