//! The examples of `docs/recipes.md`. The test runs them in the simulator, and this runs them on
//! any ensemble, under a node that it removes again:
//!
//! `cargo run -p zoosim-test --example recipes -- 127.0.0.1:2181`

use std::time::Duration;

use zoosim_test::Outcome;
use zoosim_test::client::recipes::{
    Barrier, Config, Counter, Election, Lock, Membership, PriorityQueue, Queue, RwLock, multi_once,
};
use zoosim_test::client::{Client, CreateMode, Op};

async fn lock(zk: Client) -> Outcome {
    zk.ensure_path("/stock").await?;

    let lock = Lock::new(&zk, "/locks/stock");
    let guard = lock.lock().await?;
    zk.multi([guard.check(), Op::set("/stock", "41", None)]).await?;

    assert!(lock.try_lock().await?.is_none());
    assert!(zk.timeout(Duration::from_millis(50), lock.lock()).await.is_err());

    let token = guard.token();
    guard.release().await?;
    assert!(lock.lock().await?.token() > token);
    Ok(())
}

async fn rw_lock(zk: Client) -> Outcome {
    let lock = RwLock::new(&zk, "/locks/catalog");
    let readers = (lock.read().await?, lock.read().await?);
    assert!(lock.try_write().await?.is_none());

    drop(readers);
    let _writer = lock.write().await?;
    assert!(lock.try_read().await?.is_none());
    Ok(())
}

async fn election(zk: Client) -> Outcome {
    let election = Election::new(&zk, "/scheduler");
    let mut leaders = election.watch();
    assert_eq!(leaders.recv().await?, None);

    let term = election.campaign("host-a:8080").await?;
    assert_eq!(leaders.recv().await?.unwrap().data, "host-a:8080");

    // Lead until the term is lost, or here for 50 ms at most.
    _ = zk.timeout(Duration::from_millis(50), term.lost()).await;
    term.release().await?;
    assert_eq!(election.leader().await?, None);
    Ok(())
}

async fn barrier(zk: Client) -> Outcome {
    let barrier = Barrier::new(&zk, "/start", 2);
    let other = barrier.clone();
    let partner = zk.spawn(async move { other.wait().await });
    assert_eq!(barrier.wait().await?, partner.await?);
    Ok(())
}

async fn counter(zk: Client) -> Outcome {
    let visits = Counter::new(&zk, "/visits");
    assert_eq!(visits.add(5).await?, 5);
    assert_eq!(visits.add(-2).await?, 3);
    assert_eq!(visits.get().await?, 3);
    Ok(())
}

async fn membership(zk: Client) -> Outcome {
    let group = Membership::new(&zk, "/services/web");
    let place = group.join("web-1", "10.0.0.1:80").await?;
    let mut changes = group.watch();
    assert_eq!(changes.recv().await?["web-1"].data, "10.0.0.1:80");

    drop(place);
    assert!(changes.recv().await?.is_empty());
    Ok(())
}

async fn config(zk: Client) -> Outcome {
    let config = Config::new(&zk, "/settings");
    let mut changes = config.watch();
    let first = changes.recv().await?;

    assert!(config.set("colour=red", first.version).await?.is_some());
    assert!(config.set("colour=blue", first.version).await?.is_none());
    config.update(|old| [old, b" size=9"].concat()).await?;
    assert_eq!(changes.recv().await?.data, "colour=red size=9");
    Ok(())
}

async fn queue(zk: Client) -> Outcome {
    let jobs = Queue::new(&zk, "/jobs");
    jobs.offer("resize").await?;
    jobs.offer_all(&["crop", "upload"]).await?;

    let mut messages = jobs.subscribe();
    messages.recv().await?.requeue().await?;
    let again = messages.recv().await?;
    assert_eq!((&again.data()[..], again.deliveries()), (&b"resize"[..], 2));
    again.ack().await?;

    let next = jobs.take().await?;
    next.ack_with([Op::create("/cropped", "", CreateMode::Persistent)]).await?;
    Ok(())
}

async fn priority_queue(zk: Client) -> Outcome {
    let alerts = PriorityQueue::new(&zk, "/alerts");
    alerts.offer(200, "disk is 80% full").await?;
    alerts.offer(0, "site is down").await?;
    assert_eq!(alerts.take().await?.data(), "site is down");
    Ok(())
}

async fn once(zk: Client) -> Outcome {
    zk.ensure_path("/orders").await?;
    let order = Op::create("/orders/order-", "one anvil", CreateMode::Sequential);
    multi_once(&zk, "/", [order]).await?;
    assert_eq!(zk.children("/orders").await?.0.len(), 1);
    Ok(())
}

async fn tour(zk: &Client) -> Outcome {
    let root = format!("/recipes-{:x}", zk.random());
    zk.ensure_path(&root).await?;
    let inside = || zk.chroot(&root);
    lock(inside()?).await?;
    rw_lock(inside()?).await?;
    election(inside()?).await?;
    barrier(inside()?).await?;
    counter(inside()?).await?;
    membership(inside()?).await?;
    config(inside()?).await?;
    queue(inside()?).await?;
    priority_queue(inside()?).await?;
    once(inside()?).await?;
    Ok(zk.delete_all(&root).await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let hosts = std::env::args().nth(1).ok_or("give the servers, as in 127.0.0.1:2181")?;
    let zk = Client::connect(&hosts).await?;
    // Spawned, as in most programs: the recipes' futures are `Send`.
    tokio::spawn(async move {
        tour(&zk).await?;
        zk.close().await;
        println!("every recipe works");
        Ok(())
    })
    .await?
}

#[test]
fn the_examples_run_in_the_simulator() {
    let application = zoosim_test::Application::<()>::new("tour")
        .actors("reader", 1, async |zk, _| tour(&zk).await)
        .must_finish("reader");
    let out = tempfile::tempdir().unwrap();
    let test = zoosim_test::Test::new(application).scenario("faults.episodes = 0");
    test.out(out.path()).seeds(0..5).run();
}

#[test]
fn the_manual_shows_these_examples() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipes.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let source = include_str!("recipes.rs").replace("\n    ", "\n");
    let blocks: Vec<_> = manual.split("```rust\n").skip(1).collect();
    assert_eq!(blocks.len(), 10);
    for (code, _) in blocks.iter().map(|block| block.split_once("```").unwrap()) {
        assert!(source.contains(code), "this is not among the examples:\n{code}");
    }
}
