//! Each way in which an application can fail a run.

use futures::channel::mpsc;
use futures::{StreamExt, future};
use zoosim_test::Property::{self, *};
use zoosim_test::client::{Client, CreateMode, Error};
use zoosim_test::{Actor, Application, Outcome};

use crate::{SECOND, calm_run};

fn idle() -> Application<u64> {
    Application::new("idle").actors("idler", 1, async |_zk, _| future::pending().await)
}

fn doing(
    main: impl AsyncFn(Client, Actor<u64>) -> Outcome + Send + Sync + 'static,
) -> Application<u64> {
    Application::new("doing").actors("doer", 1, main)
}

#[track_caller]
fn fails(application: Application<u64>, property: Property, message: &str) {
    let report = calm_run(application, "");
    let failure = report.failure().expect("a failure");
    assert!(failure.property == property && failure.message.contains(message), "{report}");
}

#[test]
fn an_invariant_is_checked_after_each_change() {
    let blinks = doing(async |_, actor| {
        actor.update(|count| *count = 1);
        actor.update(|count| *count = 0);
        Ok(())
    });
    let zero = |count: &u64| if *count == 0 { Ok(()) } else { Err(format!("it is {count}")) };
    fails(blinks.always("zero", zero), A1, "\"zero\" does not hold: it is 1.");
}

#[test]
fn what_is_owed_after_healing_is_claimed() {
    fails(idle().progress("count", |count| *count), A2, "\"count\" is stuck at 0");
    fails(idle().eventually("one", |count| *count == 1), A2, "\"one\" has not come to hold");
    fails(idle().must_finish("idler"), A2, "Actor idler-0 has not finished");
    fails(idle().finally("one", |count| *count == 1), A1, "\"one\" does not hold at the end");
    let audited = idle().audit("tree", async |zk, _| Ok(zk.get("/missing").await.map(drop)?));
    fails(audited, A1, "The audit \"tree\" failed: the server refused the request: NoNode.");
    fails(idle().review("silence", |_, history| history.records.is_empty()), A1, "\"silence\"");
}

#[test]
fn a_panic_or_an_error_fails_the_run() {
    fails(doing(async |_, _| panic!("oh no")), A3, "Actor doer-0 panicked at sim/test/tests");
    fails(doing(async |_, _| Err("oh no".into())), A3, "Actor doer-0 failed: oh no.");
    let in_a_task = doing(async |zk, _| {
        zk.spawn(async { panic!("in a task") }).detach();
        future::pending().await
    });
    fails(in_a_task, A3, "in a task");
    fails(idle().finally("odd", |count| 1 / count == 1), A3, "An invariant or observer panicked");
    let nested = doing(async |_, actor| actor.update(|_| actor.read(|_| Ok(()))));
    fails(nested, A3, "is used inside another");
}

#[test]
fn a_loop_that_never_waits_fails_the_run() {
    let spins = doing(async |zk, _| {
        zk.close().await;
        while zk.exists("/").await == Err(Error::Closed) {}
        Ok(())
    });
    fails(spins, A3, "Actor doer-0 spins");
}

#[test]
fn an_actor_that_gives_up_on_its_session_is_started_again() {
    let application = doing(async |zk, actor| {
        zk.create("/life-", "", CreateMode::Sequential).await?;
        if actor.life() < 2 { Err(Error::ConnectionLoss.into()) } else { Ok(()) }
    });
    let counted = application.must_finish("doer").audit("three lives", async |zk, _| {
        zk.sync("/").await?;
        assert_eq!(zk.children("/").await?.0.len(), 3 + 1);
        Ok(())
    });
    let report = calm_run(counted, "");
    assert!(report.failure().is_none(), "{report}");
}

#[test]
fn actors_can_wake_each_other_through_the_state() {
    type Pipe = (mpsc::UnboundedSender<()>, Option<mpsc::UnboundedReceiver<()>>);
    let pipe = || {
        let (sender, receiver) = mpsc::unbounded();
        (sender, Some(receiver))
    };
    let application = Application::<Pipe>::with_state("pipe", pipe)
        .actors("receiver", 1, async |zk, actor| {
            actor.update(|pipe| pipe.1.take()).unwrap().next().await;
            assert_eq!(zk.now(), 5 * SECOND);
            Ok(())
        })
        .actors("sender", 1, async |zk, actor| {
            zk.sleep(5 * SECOND).await;
            Ok(actor.read(|pipe| pipe.0.unbounded_send(()))?)
        })
        .must_finish("receiver");
    let report = calm_run(application, "");
    assert!(report.failure().is_none(), "{report}");
}
