//! Moves that carry a session to another server, or end it.

use std::time::Duration;

use zoosim_wire::Request;

use super::Script;
use super::dice::Choices;
use crate::Action;

const MILLISECOND: Duration = Duration::from_millis(1);

impl Script<'_> {
    pub(super) fn hop(&mut self) {
        let writes = self.dice.pick(&[0, 0, 1, 1, 3]);
        for _ in 0..writes {
            self.send_with(Self::write);
        }
        if writes == 0 {
            self.send_with(Self::look);
        }
        // Either the client has seen the newest state, or it leaves writes behind.
        let wait = self.dice.percent(if writes == 0 { 90 } else { 50 });
        let late = !wait && self.dice.percent(60);
        let linger = if late { self.dice.scaled_time(self.facts.tick) } else { Duration::ZERO };
        let to = Some(self.dice.pick(&self.servers));
        self.push(Action::Hop { to, linger }).wait |= wait;
        if late || self.dice.percent(30) {
            self.send_with(Self::write);
        }
        self.send_with(Self::look);
    }

    pub(super) fn close(&mut self) {
        for _ in 0..self.dice.below(3) {
            self.send_with(Self::ephemeral);
        }
        self.send(Request::CloseSession);
        if self.dice.percent(40) {
            self.send_with(Self::ephemeral);
        }
    }

    pub(super) fn abandon(&mut self) {
        self.send_with(Self::ephemeral);
        self.push(Action::Abandon {}).wait |= self.dice.percent(60);
    }

    /// Mostly the client speaks again just about when its session expires.
    pub(super) fn silence(&mut self) {
        let (timeout, tick) = (self.clients[self.client].timeout, self.facts.tick);
        // Sessions expire on a tick, and on a server that was never down those are round times.
        let ticks = (self.at + timeout).as_nanos() / tick.as_nanos().max(1) + 1;
        let to_tick = (tick * ticks as u32).saturating_sub(self.at);
        let span = match self.dice.below(4) {
            0 => self.dice.time_below(timeout),
            1 => timeout + self.dice.time_below(3 * tick),
            _ => to_tick + self.dice.scaled_time(Duration::from_millis(16)) - MILLISECOND,
        };
        self.send_with(Self::ephemeral);
        self.push(Action::Silence(span)).wait = true;
        self.send_with(Self::ephemeral);
    }
}
