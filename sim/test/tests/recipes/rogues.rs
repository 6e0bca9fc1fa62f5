//! Broken variants of the recipes, each beside the real actors of its scenario.

use futures::future::pending;
use zoosim_scenarios::applications::barrier::{BARRIER, PARTIES, barrier};
use zoosim_scenarios::applications::locks::{self, LOCK, Mode, RESOURCE};
use zoosim_scenarios::applications::membership::{GROUP, membership, roll};
use zoosim_scenarios::applications::queues::{self, FINISHED, QUEUE, number_of};
use zoosim_scenarios::applications::updates::{SUM, config, counter, sum_in};
use zoosim_test::client::recipes::{
    Barrier, Config, Counter, Election, Lock, Membership, PriorityQueue, Queue, RwLock, Versioned,
};
use zoosim_test::client::{CreateMode, Op};

use crate::{caught, nap};

#[test]
fn a_writer_that_only_takes_a_read_lock() {
    caught(locks::rw_lock(), "exclude each other", async |zk, actor| {
        loop {
            let guard = RwLock::new(&zk, LOCK).read().await?;
            actor.update(|it| it.granted(actor.id(), zk.session_id(), Mode::Sole, guard.token()));
            nap(&zk, 100).await;
            actor.update(|it| it.releasing(zk.session_id()));
        }
    });
}

#[test]
fn a_token_that_is_used_again() {
    caught(locks::lock(), "fencing tokens grow", async |zk, actor| {
        let token = Lock::new(&zk, LOCK).lock().await?.token();
        nap(&zk, 2000).await;
        let _guard = Lock::new(&zk, LOCK).lock().await?;
        actor.update(|it| it.granted(actor.id(), zk.session_id(), Mode::Sole, token));
        Ok(())
    });
}

#[test]
fn a_past_leader_that_writes_unfenced() {
    caught(locks::leader_election(), "in token order", async |zk, _| {
        let token = Election::new(&zk, LOCK).campaign("").await?.token();
        nap(&zk, 3000).await;
        zk.set(RESOURCE, format!("{} Sole", token.0), None).await?;
        Ok(())
    });
}

#[test]
fn a_lock_that_is_never_released() {
    caught(locks::lock(), "\"grants\" is stuck", async |zk, _| {
        std::mem::forget(Lock::new(&zk, LOCK).lock().await?);
        pending().await
    });
}

#[test]
fn waiters_that_all_watch_the_whole_line() {
    caught(locks::lock(), "no herd", async |zk, _| {
        let other = zk.new_session();
        for session in [&zk, &other] {
            drop(Lock::new(session, LOCK).try_lock().await?);
        }
        let _watches = (zk.children_and_watch(LOCK).await?, other.children_and_watch(LOCK).await?);
        pending().await
    });
}

#[test]
fn observers_that_fall_behind_or_go_back() {
    caught(locks::leader_election(), "observers agree", async |zk, actor| {
        let leader = Election::new(&zk, LOCK).leader().await?;
        actor.update(|it| it.saw(actor.id(), leader));
        Ok(())
    });
    caught(locks::leader_election(), "never go back", async |zk, actor| {
        let (mut leaders, mut cached) = (Election::new(&zk, LOCK).watch(), None);
        loop {
            let leader = leaders.recv().await?;
            cached = cached.or(leader.clone());
            actor.update(|it| [leader, cached.clone()].map(|seen| it.saw(actor.id(), seen)));
        }
    });
}

#[test]
fn barriers_with_the_wrong_count() {
    caught(barrier(), "before all have come", async |zk, actor| {
        loop {
            zk.connected().await?;
            actor.update(|it| it.arriving(zk.session_id()));
            let round = Barrier::new(&zk, BARRIER, 1).wait().await?;
            actor.update(|it| it.passed(actor.id(), zk.session_id(), round));
        }
    });
    caught(barrier(), "no more through", async |zk, actor| {
        let round = Barrier::new(&zk, BARRIER, PARTIES).wait().await?;
        let gatecrashers = || 1..=PARTIES as i64 + 1;
        actor.update(|it| {
            gatecrashers().for_each(|session| it.arriving(session));
            gatecrashers().for_each(|session| it.passed(actor.id(), session, round));
        });
        Ok(())
    });
}

#[test]
fn a_counter_that_retries_after_a_lost_reply() {
    caught(counter(), "took effect again", async |zk, actor| {
        let amount = actor.update(|it| it.begin());
        Counter::new(&zk, SUM).get().await?;
        loop {
            let (data, stat) = zk.get(SUM).await?;
            let write = zk.set(SUM, (sum_in(&data) + amount).to_string(), stat.version);
            nap(&zk, 1).await;
            zk.switch_server();
            if write.await.is_ok() || !actor.running() {
                return Ok(());
            }
        }
    });
}

#[test]
fn an_update_that_ignores_the_version() {
    caught(config(), "no update is lost", async |zk, actor| {
        let amount = actor.update(|it| it.begin());
        let old = Config::new(&zk, SUM).get().await?;
        nap(&zk, 2000).await;
        zk.set(SUM, (sum_in(&old.data) + amount).to_string(), None).await?;
        Ok(())
    });
}

#[test]
fn an_update_that_is_reported_but_not_made() {
    caught(counter(), "but returned", async |_, actor| {
        let amount = actor.update(|it| it.begin());
        actor.update(|it| it.finished(amount, Some(0)));
        Ok(())
    });
}

#[test]
fn a_read_from_a_cache() {
    caught(counter(), "reads never go back", async |zk, actor| {
        let cached = Counter::new(&zk, SUM).get().await?;
        nap(&zk, 2000).await;
        actor.update(|it| it.read(actor.id(), it.floor(), cached));
        Ok(())
    });
}

#[test]
fn config_watchers_that_stop_or_mix_versions() {
    caught(config(), "converge", async |zk, actor| {
        let first = Config::new(&zk, SUM).watch().recv().await?;
        actor.update(|it| it.saw(actor.id(), &first));
        Ok(())
    });
    caught(config(), "only versions that existed", async |zk, actor| {
        let mut values = Config::new(&zk, SUM).watch();
        let data = values.recv().await?.data;
        loop {
            let version = values.recv().await?.version;
            actor.update(|it| it.saw(actor.id(), &Versioned { data: data.clone(), version }));
        }
    });
}

#[test]
fn members_from_a_cache() {
    caught(membership(), "a listing has all", async |zk, actor| {
        loop {
            let cached = roll(Membership::new(&zk, GROUP).members().await?);
            nap(&zk, 500).await;
            actor.update(|it| it.listed(actor.id(), &it.before(), &cached));
        }
    });
    caught(membership(), "exactly the live members", async |zk, actor| {
        let first = Membership::new(&zk, GROUP).watch().recv().await?;
        actor.update(|it| it.saw(actor.id(), roll(first)));
        Ok(())
    });
}

#[test]
fn a_consumer_that_acknowledges_before_it_works() {
    caught(queues::queue(), "was never finished", async |zk, actor| {
        let message = Queue::new(&zk, QUEUE).take().await?;
        actor.update(|it| {
            it.given(zk.session_id(), 0, number_of(&message), message.deliveries());
            it.letting_go(zk.session_id(), number_of(&message));
        });
        Ok(message.ack().await?)
    });
}

#[test]
fn a_consumer_that_finishes_outside_its_acknowledgement() {
    caught(queues::queue(), "finished again", async |zk, _| {
        let message = Queue::new(&zk, QUEUE).take().await?;
        zk.ensure_path(FINISHED).await?;
        zk.multi([Op::set(FINISHED, message.data(), None)]).await?;
        Ok(())
    });
}

#[test]
fn a_consumer_that_works_on_without_its_claim() {
    caught(queues::queue(), "one live holder", async |zk, actor| {
        let message = Queue::new(&zk, QUEUE).take().await?;
        actor.update(|it| it.given(zk.session_id(), 0, number_of(&message), message.deliveries()));
        drop(message);
        pending().await
    });
}

#[test]
fn a_producer_that_gets_the_priority_backwards() {
    caught(queues::priority_queue(), "overtakes", async |zk, actor| {
        for _ in 0..40 {
            let number = actor.update(|it| it.offering(0));
            PriorityQueue::new(&zk, QUEUE).offer(255, number.to_string()).await?;
            actor.update(|it| it.offered(number));
        }
        Ok(())
    });
}

#[test]
fn a_queue_that_leaves_a_node_behind() {
    caught(queues::queue(), "nodes are left", async |zk, _| {
        zk.ensure_path(QUEUE).await?;
        zk.create(&format!("{QUEUE}/receipt"), "", CreateMode::Persistent).await?;
        Ok(())
    });
}
