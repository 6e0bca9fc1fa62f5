//! Lengths of time in a scenario.

use std::cmp::Ordering;
use std::time::Duration;

use serde::de::{self, Unexpected};
use serde::{Deserialize, Deserializer};
use zoosim_scenarios::{Dice, Pick};

/// Written `"250ms"`, or `"2.5 ticks"` to keep its meaning whatever tick a seed picks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Time {
    Exactly(Duration),
    Ticks(f64),
}

impl Time {
    pub fn with_tick(self, tick: Duration) -> Duration {
        match self {
            Time::Exactly(time) => time,
            Time::Ticks(ticks) => Duration::from_nanos((tick.as_nanos() as f64 * ticks) as u64),
        }
    }

    pub fn draw(pick: &Pick<Time>, tick: Duration, dice: &mut impl Dice) -> Duration {
        pick.draw_as(|time| time.with_tick(tick), dice)
    }
}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Time) -> Option<Ordering> {
        match (self, other) {
            (Time::Exactly(a), Time::Exactly(b)) => a.partial_cmp(b),
            (Time::Ticks(a), Time::Ticks(b)) => a.partial_cmp(b),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        deserializer.deserialize_str(TimeVisitor)
    }
}

struct TimeVisitor;

impl de::Visitor<'_> for TimeVisitor {
    type Value = Time;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(r#"a time such as "250ms", "30s" or "2.5 ticks""#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
        let text = text.trim();
        let time = match text.strip_suffix("ticks").or(text.strip_suffix("tick")) {
            Some(count) => count.trim().parse().ok().filter(|&count| count >= 0.0).map(Time::Ticks),
            None => humantime::parse_duration(text).ok().map(Time::Exactly),
        };
        time.ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}
