//! What actors see of the faults that strike them.

use std::time::Duration;

use zoosim_test::client::{CreateMode, Ending, Error, EventType, State, WatchMode};
use zoosim_test::{Application, Lifecycle, Report};

use crate::{SECOND, calm_run};

type Seen = Vec<Lifecycle>;

fn observed(name: &'static str) -> Application<Seen> {
    Application::<Seen>::new(name).observe(|seen, _, event| seen.push(event))
}

#[track_caller]
fn passes(report: Report) {
    assert!(report.failure().is_none(), "{report}");
}

#[test]
fn a_crashed_actor_starts_again_and_its_old_session_lingers() {
    let application = observed("crash")
        .actors("one", 1, async |zk, actor| {
            let made = zk.create("/mine", "", CreateMode::Ephemeral).await;
            if actor.life() == 0 {
                made?;
                return std::future::pending().await;
            }
            assert!(made.is_err() && zk.now() > 3 * SECOND);
            let (_, mut watch) = zk.exists_and_watch("/mine").await?;
            assert_eq!(watch.changed().await?.kind, EventType::NodeDeleted);
            Ok(())
        })
        .must_finish("one")
        .finally("its lives", |seen| {
            use Lifecycle::*;
            matches!(
                seen[..],
                [Started, Crashed, Started, SessionEnded(_), Finished, SessionEnded(_)]
            )
        });
    passes(calm_run(application, "{ do = 'crash', target = 'actor', at = '3s', for = '10ms' }"));
}

#[test]
fn a_paused_actor_wakes_to_find_time_gone_and_its_session_expired() {
    let application = observed("pause")
        .actors("one", 1, async |zk, _| {
            zk.sleep(4 * SECOND).await;
            assert_eq!((zk.now(), zk.state()), (9 * SECOND, State::Connected));
            assert_eq!(zk.ended().await, Ending::Expired);
            assert_eq!(zk.exists("/").await, Err(Error::SessionExpired));
            let next = zk.new_session();
            next.exists("/").await?;
            assert_ne!(next.session_id(), zk.session_id());
            Ok(())
        })
        .must_finish("one")
        .finally("its life", |seen| {
            use Lifecycle::*;
            matches!(seen[..], [Started, Paused, SessionEnded(_), Resumed, Finished, ..])
        });
    passes(calm_run(application, "{ do = 'pause', target = 'actor', at = '3s', for = '6s' }"));
}

#[test]
fn an_expired_actor_is_told_through_its_states_and_watches() {
    let application = observed("expire")
        .actors("one", 1, async |zk, _| {
            let mut watch = zk.watch("/", WatchMode::Recursive).await?;
            let mut states = zk.states();
            assert_eq!(states.changed().await, Ok(State::Connected));
            assert_eq!(states.changed().await, Ok(State::Connecting));
            assert_eq!(states.changed().await, Err(Error::SessionExpired));
            assert_eq!(watch.changed().await, Err(Error::SessionExpired));
            assert_eq!(watch.changed().await, Err(Error::SessionExpired));
            assert!(zk.now() < 8 * SECOND);
            Ok(())
        })
        .must_finish("one");
    let report = calm_run(application, "{ do = 'expire', target = 'actor', at = '3s' }");
    assert_eq!(report.summary.totals.faults["expire"], 1);
    passes(report);
}

#[test]
fn a_call_waits_for_a_server_for_one_session_timeout() {
    let application = observed("unreachable")
        .actors("one", 1, async |zk, _| {
            assert_eq!(zk.exists("/").await, Err(Error::ConnectionLoss));
            assert_eq!(zk.now(), 2 * SECOND);
            assert_eq!(zk.timeout(SECOND, zk.connected()).await, Err(Error::TimedOut));
            assert!(zk.retry(|| zk.exists("/")).await?.is_some() && zk.now() > 7 * SECOND);
            Ok(())
        })
        .must_finish("one");
    passes(calm_run(application, "{ do = 'partition', target = 'clients', for = '7s' }"));
}

#[test]
fn a_lost_reply_leaves_the_outcome_unknown_and_a_persistent_watch_reports_the_gap() {
    let application = observed("loss")
        .actors("one", 1, async |zk, _| {
            let mut watch = zk.watch("/a", WatchMode::Persistent).await?;
            zk.sleep((4 * SECOND).saturating_sub(zk.now())).await;
            let lost = zk.create("/a", "", CreateMode::Persistent).await.unwrap_err();
            assert!(lost.is_outcome_unknown() && !lost.is_session_over());
            zk.sleep(Duration::from_millis(500)).await;
            zk.delete("/a", None).await?;
            assert_eq!(watch.changed().await, Err(Error::ConnectionLoss));
            while watch.changed().await?.kind != EventType::NodeDeleted {}
            Ok(())
        })
        .must_finish("one");
    let reset = "{ do = 'reset', target = 'actor', at = '4s', on.event = 'proposed' }";
    passes(calm_run(application, reset));
}
