//! The known bugs of a follower that take more than a condition. Each does nothing unless a testbed
//! has switched it on, so a reader of the protocol can pass over their calls.

use zoosim_wire::Zxid;

use crate::env::Env;
use crate::history::History;
use crate::hooks::{Bug, Hooks};
use crate::replica::Replica;
use crate::store::Epochs;

pub fn store_epoch_before_history<H: Hooks>(env: &Env<H>, replica: &mut Replica) {
    if env.hooks.bug(Bug::Zk4643) || env.hooks.bug(Bug::Zk4646) {
        let epochs = replica.store.epochs();
        replica.store.store_epochs(Epochs { current: epochs.accepted, ..epochs });
    }
}

/// What a sync commits is left out of the history that later DIFFs come from.
pub fn apply_without_remembering<H: Hooks>(env: &mut Env<H>, replica: &mut Replica, zxid: Zxid) {
    while env.hooks.bug(Bug::Zk4925) && replica.apply_next(env, zxid).is_some() {}
}

pub fn commit_without_applying<H: Hooks>(env: &Env<H>, replica: &mut Replica, zxid: Zxid) {
    while env.hooks.bug(Bug::Zk3104) && replica.history.commit_next(zxid).is_some() {}
}

/// The proposals of the sync were acknowledged from memory.
pub fn log_only_now<H: Hooks>(env: &Env<H>, Replica { history, store, .. }: &mut Replica) {
    if env.hooks.bug(Bug::Zk3911) {
        history.after(store.durable()).for_each(|late| store.append(late, Zxid::ZERO));
    }
}

pub fn misjudge_own_history<H: Hooks>(env: &Env<H>, replica: &mut Replica, diff_target: Zxid) {
    if env.hooks.bug(Bug::Zk2355) && diff_target > replica.history.last() {
        replica.history = History::starting_at(diff_target);
    }
    if env.hooks.bug(Bug::Zk4712) {
        replica.history.truncate(replica.store.durable());
    }
}
