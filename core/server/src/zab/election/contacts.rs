//! The servers whose notices we follow while we seek a leader.

use std::collections::BTreeMap;
use std::time::Duration;

use zoosim_wire::Framer;

use super::notice::{Knock, NOTICE_LIMIT, Notice};
use crate::config::{Address, ServerId};
use crate::env::Env;
use crate::io::{ConnId, Port};
use crate::replica::Replica;
use crate::zab::link::{WAITING_LIMIT, is_welcome};
use crate::zab::message::Secret;
use crate::zab::{Quorums, pass};

#[derive(Default)]
pub struct Contacts {
    all: BTreeMap<ServerId, Contact>,
}

struct Contact {
    addresses: Vec<Address>,
    dials: usize,
    line: Option<Line>,
    /// When to dial, or to knock again.
    due: Duration,
    pause: Duration,
}

struct Line {
    conn: ConnId,
    framer: Framer,
    heard: Duration,
    notice: Option<Notice>,
}

impl Contacts {
    pub fn add_voters<H>(&mut self, env: &Env<H>, quorums: &Quorums) {
        for membership in quorums.each() {
            for id in membership.voters() {
                self.add(env, id, &membership.members[&id].election);
            }
        }
    }

    fn add<H>(&mut self, env: &Env<H>, id: ServerId, addresses: &[Address]) {
        if id == env.config.id || addresses.is_empty() || self.all.len() == WAITING_LIMIT {
            return;
        }
        let (due, pause) = (env.now.steady, first_pause(env));
        let new = || Contact { addresses: Vec::new(), dials: 0, line: None, due, pause };
        let known = &mut self.all.entry(id).or_insert_with(new).addresses;
        for address in addresses {
            if !known.contains(address) && known.len() < WAITING_LIMIT {
                known.push(address.clone());
            }
        }
    }

    /// A server that knocks is up, so it is dialled at once.
    pub fn knocked<H>(&mut self, env: &Env<H>, knock: Knock) {
        if env.config.reconfig_enabled && !self.all.contains_key(&knock.id) {
            self.add(env, knock.id, knock.address.as_slice());
        }
        if let Some(contact) = self.all.get_mut(&knock.id).filter(|c| c.line.is_none()) {
            contact.due = env.now.steady;
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.all.values().filter_map(|contact| contact.line.as_ref()?.notice.as_ref())
    }

    pub fn notice(&self, id: ServerId) -> Option<&Notice> {
        self.all.get(&id)?.line.as_ref()?.notice.as_ref()
    }

    /// Whether the last try to reach this server failed.
    pub fn is_down(&self, id: ServerId) -> bool {
        self.all.get(&id).is_some_and(|contact| contact.dials > 0 && contact.line.is_none())
    }

    pub fn receive<H>(&mut self, env: &mut Env<H>, replica: &Replica, conn: ConnId, bytes: &[u8]) {
        let Some((id, line)) = self.line(conn) else { return };
        let mut frames = line.framer.feed(bytes);
        loop {
            match frames.next_frame().map(|frame| frame.map(Notice::read)) {
                Ok(None) => return,
                Ok(Some(Ok(notice)))
                    if notice.sender.id == id
                        && is_welcome(env, replica, id, notice.sender.ensemble) =>
                {
                    (line.notice, line.heard) = (Some(notice), env.now.steady);
                }
                _ => break,
            }
        }
        drop(frames);
        env.net.close(conn);
        self.closed(conn);
    }

    fn line(&mut self, conn: ConnId) -> Option<(ServerId, &mut Line)> {
        let mut lines = self.all.iter_mut().filter_map(|(&id, c)| Some((id, c.line.as_mut()?)));
        lines.find(|(_, line)| line.conn == conn)
    }

    pub fn closed(&mut self, conn: ConnId) {
        for contact in self.all.values_mut() {
            contact.line.take_if(|line| line.conn == conn);
        }
    }

    /// Dials and knocks where that is due, each time after a longer pause, up to a tick.
    pub fn poll<H>(&mut self, env: &mut Env<H>, knock: impl Fn(Option<Secret>) -> Knock) {
        let now = env.now.steady;
        for (&id, contact) in self.all.iter_mut().filter(|(_, contact)| contact.due <= now) {
            let silent = |line: &mut Line| now - line.heard >= env.config.sync_timeout();
            if let Some(line) = contact.line.take_if(silent) {
                env.net.close(line.conn);
            }
            let line = contact.line.get_or_insert_with(|| {
                let address = &contact.addresses[contact.dials % contact.addresses.len()];
                contact.dials += 1;
                let conn = env.net.dial(Port::Election, id, address);
                Line { conn, framer: Framer::new(NOTICE_LIMIT), heard: now, notice: None }
            });
            knock(pass::to(&env.config, id)).write(env.net.out(line.conn));
            // A line that works brings news by itself; knocking only shows that it still works.
            let longest = env.config.tick.min(env.config.sync_timeout() / 2);
            contact.pause =
                if line.notice.is_some() { longest } else { longest.min(2 * contact.pause) };
            contact.due = now + contact.pause;
        }
    }

    pub fn hang_up<H>(&mut self, env: &mut Env<H>) {
        for line in std::mem::take(&mut self.all).into_values().filter_map(|contact| contact.line) {
            env.net.close(line.conn);
        }
    }

    pub fn deadline(&self) -> Duration {
        self.all.values().map(|contact| contact.due).min().unwrap_or(Duration::MAX)
    }
}

fn first_pause<H>(env: &Env<H>) -> Duration {
    env.config.tick / 16
}
