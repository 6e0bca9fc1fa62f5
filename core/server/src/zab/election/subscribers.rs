//! The servers that have dialled our election port, and are kept told of where we stand.

use std::time::Duration;

use zoosim_wire::Framer;

use super::notice::{Knock, Notice};
use crate::env::Env;
use crate::io::ConnId;
use crate::replica::Replica;
use crate::zab::link::{GREETING_LIMIT, WAITING_LIMIT, is_welcome};
use crate::zab::message::{Message, Secret};

#[derive(Default)]
pub struct Subscribers {
    all: Vec<Subscriber>,
    told: Option<Notice>,
}

struct Subscriber {
    conn: ConnId,
    framer: Framer,
    has_knocked: bool,
    awaits_answer: bool,
    until: Duration,
}

impl Subscribers {
    pub fn accept<H>(&mut self, env: &mut Env<H>, conn: ConnId) {
        if self.all.len() == WAITING_LIMIT {
            env.net.close(self.all.remove(0).conn);
        }
        let (framer, until) = (Framer::new(GREETING_LIMIT), patience(env));
        self.all.push(Subscriber { conn, framer, has_knocked: false, awaits_answer: false, until });
    }

    pub fn holds(&self, conn: ConnId) -> bool {
        self.all.iter().any(|subscriber| subscriber.conn == conn)
    }

    /// Gives the last knock in these bytes, and passes on the secret of each challenge.
    pub fn receive<H>(
        &mut self,
        env: &mut Env<H>,
        replica: &Replica,
        conn: ConnId,
        bytes: &[u8],
        mut challenged: impl FnMut(&mut Env<H>, Secret),
    ) -> Option<Knock> {
        let subscriber = self.all.iter_mut().find(|subscriber| subscriber.conn == conn)?;
        let (mut frames, mut last) = (subscriber.framer.feed(bytes), None);
        loop {
            let frame = match frames.next_frame() {
                Ok(None) => return last,
                Ok(Some(frame)) => frame,
                Err(_) => break,
            };
            match (Knock::read(frame), Message::read(frame)) {
                (Ok(knock), _) if is_welcome(env, replica, knock.id, 0) => last = Some(knock),
                (_, Ok(Message::Challenge(secret))) => {
                    challenged(env, secret);
                    continue;
                }
                _ => break,
            }
            (subscriber.has_knocked, subscriber.awaits_answer) = (true, true);
            subscriber.until = patience(env);
        }
        drop(frames);
        env.net.close(conn);
        self.closed(conn);
        None
    }

    pub fn closed(&mut self, conn: ConnId) {
        self.all.retain(|subscriber| subscriber.conn != conn);
    }

    pub fn poll<H>(&mut self, env: &mut Env<H>, notice: impl FnOnce(&Env<H>) -> Notice) {
        if self.all.is_empty() {
            return;
        }
        let notice = notice(env);
        // A log that grows is no news to those who seek a leader.
        let is_news = self.told.as_ref().is_none_or(|told| {
            (told.state, told.round, &told.vote, told.membership, told.sender.standing)
                != (
                    notice.state,
                    notice.round,
                    &notice.vote,
                    notice.membership,
                    notice.sender.standing,
                )
        });
        self.all.retain_mut(|subscriber| {
            let conn = subscriber.conn;
            if subscriber.until <= env.now.steady
                || env.net.backlog(conn) > super::notice::NOTICE_LIMIT
            {
                env.net.close(conn);
                return false;
            }
            if std::mem::take(&mut subscriber.awaits_answer) || (is_news && subscriber.has_knocked)
            {
                notice.write(env.net.out(conn));
            }
            true
        });
        self.told = Some(notice);
    }

    pub fn deadline(&self) -> Duration {
        self.all.iter().map(|subscriber| subscriber.until).min().unwrap_or(Duration::MAX)
    }
}

/// A subscriber knocks at least once a tick.
fn patience<H>(env: &Env<H>) -> Duration {
    env.now.steady + env.config.tick + env.config.sync_timeout()
}
