//! What a server holds whatever its role: the tree, the log behind it, and the clients it serves.

use std::sync::Arc;

use zoosim_wire::Zxid;

use crate::batch::Batch;
use crate::clients::Clients;
use crate::config::Membership;
use crate::db::Database;
use crate::env::Env;
use crate::feed::Feed;
use crate::history::History;
use crate::hooks::{Bug, Event, Hooks};
use crate::store::Store;
use crate::zab::Quorums;

pub struct Replica {
    pub db: Database,
    pub history: History,
    pub store: Store,
    pub clients: Clients,
    pub feed: Feed,
    /// From `zoo.cfg`. A standalone server is an ensemble of one.
    configured: Arc<Membership>,
    reconfigurable: bool,
}

impl Replica {
    pub fn new<H: Hooks>(env: &mut Env<H>) -> Replica {
        let configured = env.config.membership.clone();
        Replica {
            reconfigurable: env.config.reconfig_enabled && configured.is_some(),
            configured: Arc::new(configured.unwrap_or_else(|| Membership::alone(env.config.id))),
            db: Database::new(env),
            history: History::default(),
            store: Store::default(),
            clients: Clients::new(env),
            feed: Feed::default(),
        }
    }

    /// The last membership known to be committed.
    pub fn membership(&self) -> &Arc<Membership> {
        self.db.membership().filter(|_| self.reconfigurable).unwrap_or(&self.configured)
    }

    pub fn quorums(&self) -> Quorums {
        let logged = if self.reconfigurable { self.history.memberships() } else { &[] };
        match logged {
            [] => Quorums { active: self.membership().clone(), pending: None },
            [last] => Quorums { active: self.membership().clone(), pending: Some(last.clone()) },
            // Changes run one at a time, so the one before the last has committed.
            [.., active, last] => Quorums { active: active.clone(), pending: Some(last.clone()) },
        }
    }

    pub fn append(&mut self, batch: Batch) {
        self.store.append(batch.clone(), self.history.committed());
        self.history.append(batch);
    }

    pub fn truncate<H: Hooks>(&mut self, env: &Env<H>, to: Zxid) {
        self.history.truncate(to);
        if !env.hooks.bug(Bug::Zk1489) {
            self.store.truncate(to, self.history.committed());
        }
    }

    /// Applies the logged entries up to `zxid`.
    pub fn commit<H: Hooks>(&mut self, env: &mut Env<H>, zxid: Zxid) {
        while let Some(batch) = self.apply_next(env, zxid) {
            self.history.remember(batch, env.config.limits.recent_bytes);
        }
    }

    pub fn apply_next<H: Hooks>(&mut self, env: &mut Env<H>, zxid: Zxid) -> Option<Batch> {
        let batch = self.history.commit_next(zxid)?;
        let (mut count, mut version) = (0, self.membership().version);
        for record in batch.records() {
            self.feed.note(&self.db, record);
            self.clients.apply(env, &mut self.db, record);
            let (zxid, body) = (record.zxid, record.body);
            env.hooks.observe(|| Event::Applied { zxid, body, state: self.db.state_digest() });
            if H::OBSERVED && version != self.membership().version {
                version = self.membership().version;
                env.hooks.observe(|| Event::MembershipActive(self.membership()));
            }
            count += 1;
        }
        env.counters.commits += count;
        self.store.count(count, batch.bytes().len());
        Some(batch)
    }

    /// Logs how far we have applied, which otherwise waits for the next entries.
    pub fn record_commit(&mut self) {
        if self.history.committed() > Zxid::ZERO {
            self.store.mark(self.history.committed());
        }
    }

    /// Replaces the tree with one from a snapshot.
    pub fn load<H: Hooks>(&mut self, env: &Env<H>, db: Database) {
        env.hooks.observe(|| Event::Loaded { zxid: db.zxid(), state: db.state_digest() });
        self.history = History::starting_at(db.zxid());
        self.db = db;
        self.feed.reset();
        env.hooks.observe(|| Event::MembershipActive(self.membership()));
    }

    pub fn forget_all<H: Hooks>(&mut self, env: &mut Env<H>) {
        let empty = Database::new(env);
        self.load(env, empty);
    }
}
