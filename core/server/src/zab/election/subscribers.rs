//! The servers that have dialled our election port, and are kept told of where we stand.

use std::time::Duration;

use zoosim_wire::Framer;

use super::notice::{Knock, NOTICE_LIMIT, Notice};
use crate::env::Env;
use crate::io::{ConnId, Remote};
use crate::replica::Replica;
use crate::zab::link::{GREETING_LIMIT, WAITING_LIMIT, is_welcome};
use crate::zab::message::{Message, Secret};
use crate::zab::pass;

#[derive(Default)]
pub struct Subscribers {
    all: Vec<Subscriber>,
    told: Option<Notice>,
}

struct Subscriber {
    conn: ConnId,
    framer: Framer,
    has_certificate: bool,
    has_knocked: bool,
    awaits_answer: bool,
    until: Duration,
}

impl Subscribers {
    pub fn accept<H>(&mut self, env: &mut Env<H>, conn: ConnId, remote: &Remote) {
        if self.all.len() == WAITING_LIMIT {
            env.net.close(self.all.remove(0).conn);
        }
        self.all.push(Subscriber {
            conn,
            framer: Framer::new(GREETING_LIMIT),
            has_certificate: remote.certificate.is_some(),
            has_knocked: false,
            awaits_answer: false,
            until: patience(env),
        });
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
                (Ok(knock), _) if is_welcome(env, replica, knock.id, 0) => {
                    // We believe whoever answers at an address, so a stranger may not give us one.
                    let is_ours = subscriber.has_certificate
                        || pass::is_valid(&env.config, knock.id, knock.pass);
                    let is_unknown = replica.quorums().member(knock.id).is_none();
                    if is_unknown && !is_ours && !subscriber.has_knocked {
                        tracing::warn!(
                            "passing over server {}: it is no member that we know of, and does \
                             not share a superDigest with us",
                            knock.id
                        );
                    }
                    last = Some(Knock { address: knock.address.filter(|_| is_ours), ..knock });
                }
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
        let gist = |n: &Notice| (n.state, n.round, n.membership, n.sender.standing);
        let is_news = (self.told.as_ref())
            .is_none_or(|told| gist(told) != gist(&notice) || told.vote != notice.vote);
        self.all.retain_mut(|subscriber| {
            let conn = subscriber.conn;
            if subscriber.until <= env.now.steady || env.net.backlog(conn) > NOTICE_LIMIT {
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
