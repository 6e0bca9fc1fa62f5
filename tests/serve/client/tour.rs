//! Every operation of the client, in code that does not know what it runs against.

use std::time::Duration;

use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use zoosim_client::CreateMode::*;
use zoosim_client::ErrorCode::{BadVersion, NoAuth, NoNode, NodeExists, NotEmpty};
use zoosim_client::EventType::*;
use zoosim_client::{
    Acl, Client, CreateOptions, Ending, Error, EventType, Op, OpOutcome, Read, ReadOutcome, Result,
    State, Watch, WatchMode, WatchType, perms,
};

const PAUSE: Duration = Duration::from_millis(50);

pub async fn tour(root: Client) -> Result<()> {
    let at = async |name: &str| {
        let zk = root.chroot("/tour")?.chroot(name)?;
        zk.ensure_path("/").await.map(|()| zk)
    };
    nodes(at("/nodes").await?).await?;
    refusals(at("/refusals").await?).await?;
    pipelines(at("/pipelines").await?).await?;
    multis(at("/multis").await?).await?;
    access(at("/access").await?).await?;
    one_shot_watches(at("/once").await?).await?;
    persistent_watches(at("/lasting").await?).await?;
    moving(at("/moving").await?).await?;
    sessions(at("/sessions").await?).await?;
    reaping(at("/reaping").await?).await?;
    tasks(&root).await;

    assert_eq!(root.get("/tour/nodes/a").await?.0, "two");
    root.delete_all("/tour").await?;
    root.delete_all("/tour").await?;
    assert_eq!(root.exists("/tour").await?, None);
    Ok(())
}

async fn next(watch: &mut Watch) -> Result<(EventType, String)> {
    watch.changed().await.map(|change| (change.kind, change.path))
}

async fn nodes(zk: Client) -> Result<()> {
    let (path, made) = zk.create("/a", "one", Persistent).await?;
    assert_eq!((path.as_str(), zk.last_zxid()), ("/a", made.czxid));
    assert_eq!(zk.get("/a").await?, ("one".into(), made));
    let changed = zk.set("/a", b"two", made.version).await?;
    assert_eq!((changed.version, zk.exists("/a").await?), (1, Some(changed)));

    assert_eq!(zk.create("/a/", "", Sequential).await?.0, "/a/0000000000");
    assert_eq!(zk.create("/a/e-", "", EphemeralSequential).await?.0, "/a/e-0000000001");
    let (_, own) = zk.create("/own", "", Ephemeral).await?;
    assert_eq!(own.ephemeral_owner, zk.session_id());
    assert_eq!(zk.children("/a").await?.0, ["0000000000", "e-0000000001"]);
    assert_eq!(zk.ephemerals("/").await?, ["/a/e-0000000001", "/own"]);
    assert_eq!(zk.ephemerals("/o").await?, ["/own"]);
    assert_eq!(zk.count_descendants("/").await?, 4);
    zk.sync("/").await?;
    zk.delete("/own", 0).await?;
    assert_eq!(zk.exists("/own").await?, None);
    zk.config().await.map(drop)
}

async fn refusals(zk: Client) -> Result<()> {
    zk.ensure_path("/a/b").await?;
    assert_eq!(zk.create("/a", "", Persistent).await, Err(Error::Refused(NodeExists)));
    assert_eq!(zk.get("/missing").await, Err(Error::Refused(NoNode)));
    assert_eq!(zk.set("/a", "", 7).await, Err(Error::Refused(BadVersion)));
    assert_eq!(zk.delete("/a", None).await, Err(Error::Refused(NotEmpty)));
    for path in ["", "a", "/a/", "/a//b", "/.."] {
        assert!(matches!(zk.get(path).await, Err(Error::BadPath(_))), "{path}");
        assert!(matches!(zk.exists_and_watch(path).await, Err(Error::BadPath(_))), "{path}");
    }
    assert!(matches!(zk.set("/a", vec![0; 1 << 20], None).await, Err(Error::TooLarge { .. })));
    assert_eq!(zk.state(), State::Connected);
    Ok(())
}

async fn pipelines(zk: Client) -> Result<()> {
    // Each write needs the one before it, and they are awaited last to first.
    let writes: Vec<_> = (0..200).map(|version| zk.set("/", "", version)).collect();
    let read = zk.get("/");
    assert_eq!(read.await?.1.version, 200);
    try_join_all(writes.into_iter().rev()).await?;
    drop(zk.set("/", "sent all the same", None));
    assert_eq!(zk.get("/").await?.0, "sent all the same");
    Ok(())
}

async fn multis(zk: Client) -> Result<()> {
    let steps = [
        Op::create("/a", "one", Persistent),
        Op::create("/a/s-", "", Sequential),
        Op::set("/a", "two", 0),
        Op::check("/a", 1),
        Op::create("/box", "", Container),
        Op::delete("/box", None),
    ];
    let outcomes = zk.multi(steps).await?;
    assert!(matches!(&outcomes[1], OpOutcome::Created { path, .. } if path == "/a/s-0000000000"));
    assert!(matches!(outcomes[2..4], [OpOutcome::Set(stat), OpOutcome::Done] if stat.version == 1));

    let failing = zk.multi([Op::set("/a", "three", None), Op::check("/a", 0), Op::check("/", 0)]);
    assert_eq!(failing.await, Err(Error::StepRefused { step: 1, code: BadVersion }));
    let reads = zk.multi_read([Read::get("/a"), Read::get("/b"), Read::children("/a")]).await?;
    assert!(matches!(&reads[0], Ok(ReadOutcome::Data(data, _)) if data == "two"));
    assert_eq!(reads[1], Err(Error::Refused(NoNode)));
    assert_eq!(reads[2], Ok(ReadOutcome::Children(vec!["s-0000000000".into()])));
    Ok(())
}

async fn access(stranger: Client) -> Result<()> {
    let ann = stranger.new_session();
    ann.add_auth("digest", "ann:secret").await?;
    let identities = ann.who_am_i().await?;
    assert!(identities.iter().any(|it| it.scheme == "digest".into() && it.user == "ann".into()));
    let own = CreateOptions::new(Persistent).acl([Acl::new(perms::ALL, "auth", "")]);
    ann.create("/own", "", own).await?;
    stranger.sync("/").await?;
    assert_eq!(stranger.get("/own").await, Err(Error::Refused(NoAuth)));

    // The login outlasts a connection, and a session.
    ann.switch_server();
    let (acl, stat) = ann.get_acl("/own").await?;
    assert_eq!(acl[0].scheme, "digest".into());
    ann.new_session().set_acl("/own", [Acl::anyone(perms::READ)], stat.aversion).await?;
    stranger.sync("/").await?;
    stranger.get("/own").await?;

    assert_eq!(ann.add_auth("no-such-scheme", "").await, Err(Error::AuthFailed));
    assert_eq!(ann.ended().await, Ending::AuthFailed);
    assert_eq!(ann.new_session().who_am_i().await?.len(), identities.len());
    Ok(())
}

async fn one_shot_watches(zk: Client) -> Result<()> {
    assert_eq!(zk.get_and_watch("/a").await.unwrap_err(), Error::Refused(NoNode));
    let (absent, mut coming) = zk.exists_and_watch("/a").await?;
    let (_, _, mut children) = zk.children_and_watch("/").await?;
    zk.create("/a", "", Persistent).await?;
    assert_eq!((absent, next(&mut coming).await?), (None, (NodeCreated, "/a".into())));
    assert_eq!(next(&mut children).await?, (NodeChildrenChanged, "/".into()));
    assert_eq!((coming.next().await, coming.changed().await), (None, Err(Error::WatchSpent)));

    // The change that comes just before a watch is not for it.
    let (early, write, late) =
        (zk.get_and_watch("/a"), zk.set("/a", "", None), zk.get_and_watch("/a"));
    write.await?;
    let (twin, mut late) = (zk.get_and_watch("/a").await?.2, late.await?.2);
    assert_eq!(next(&mut early.await?.2).await?.0, NodeDataChanged);
    drop(twin);
    zk.delete("/a", None).await?;
    assert_eq!(next(&mut late).await?.0, NodeDeleted);

    let watch = zk.get_and_watch("/").await?;
    assert!(zk.has_watch("/", WatchType::Data).await?);
    drop(watch);
    assert!(!zk.has_watch("/", WatchType::Any).await?);
    Ok(())
}

async fn persistent_watches(zk: Client) -> Result<()> {
    let mut tree = zk.watch("/", WatchMode::Recursive).await?;
    let mut node = zk.watch("/a", WatchMode::Persistent).await?;
    zk.ensure_path("/a/b").await?;
    zk.set("/a/b", "", None).await?;
    zk.set("/a", "", None).await?;
    let in_the_tree = [
        (NodeCreated, "/a"),
        (NodeCreated, "/a/b"),
        (NodeDataChanged, "/a/b"),
        (NodeDataChanged, "/a"),
    ];
    for (kind, path) in in_the_tree {
        assert_eq!(next(&mut tree).await?, (kind, path.into()));
    }
    for kind in [NodeCreated, NodeChildrenChanged, NodeDataChanged] {
        assert_eq!(next(&mut node).await?, (kind, "/a".into()));
    }
    Ok(())
}

async fn moving(zk: Client) -> Result<()> {
    let (mut states, session) = (zk.states(), zk.session_id());
    let mut lasting = zk.watch("/a", WatchMode::Persistent).await?;
    let (_, mut once) = zk.exists_and_watch("/a").await?;
    zk.switch_server();
    zk.create("/a", "", Persistent).await?;
    for state in [State::Connected, State::Connecting, State::Connected] {
        assert_eq!(states.changed().await?, state);
    }
    assert_eq!((zk.session_id(), next(&mut once).await?.0), (session, NodeCreated));
    assert_eq!(lasting.changed().await, Err(Error::ConnectionLoss));
    assert_eq!(next(&mut lasting).await?.0, NodeCreated);

    // The request that would remove it is lost.
    drop(lasting);
    zk.switch_server();
    assert!(!zk.has_watch("/a", WatchType::Any).await?);
    Ok(())
}

async fn sessions(zk: Client) -> Result<()> {
    let (closed, dropped) = (zk.new_session(), zk.new_session());
    closed.create("/closed", "", Ephemeral).await?;
    dropped.create("/dropped", "", Ephemeral).await?;
    zk.sync("/").await?;
    let mut watches = try_join_all(["/closed", "/dropped"].map(|it| zk.get_and_watch(it))).await?;
    let (_, mut orphan) = closed.exists_and_watch("/never").await?;

    let last = closed.exists("/closed");
    assert_eq!(closed.close().await, Ending::Closed);
    assert!(last.await?.is_some());
    assert_eq!(closed.get("/").await, Err(Error::Closed));
    assert_eq!(orphan.changed().await, Err(Error::Closed));
    drop(dropped);
    for (_, _, watch) in &mut watches {
        assert_eq!(next(watch).await?.0, NodeDeleted);
    }
    Ok(())
}

async fn reaping(zk: Client) -> Result<()> {
    zk.create("/box", "", Container).await?;
    zk.create("/box/a", "", Persistent).await?;
    zk.delete("/box/a", None).await?;
    let brief = CreateOptions::new(TtlSequential).ttl(PAUSE);
    assert_eq!(zk.create("/ttl-", "", brief).await?.0, "/ttl-0000000001");
    loop {
        let (left, _, mut watch) = zk.children_and_watch("/").await?;
        if left.is_empty() {
            return Ok(());
        }
        watch.changed().await?;
    }
}

async fn tasks(zk: &Client) {
    let start = zk.now();
    assert_eq!(zk.timeout(PAUSE, zk.sleep(Duration::MAX)).await, Err(Error::TimedOut));
    assert!(zk.now() >= start + PAUSE);
    let spawn = |_| {
        let own = zk.clone();
        zk.spawn(async move { (own.next_id(), own.random_below(10)) })
    };
    let results = join_all((0..2).map(spawn)).await;
    assert!(results[0].0 != results[1].0 && results.iter().all(|it| it.1 < 10));

    let (held, released) = futures::channel::oneshot::channel::<()>();
    drop(zk.spawn(async move { (std::future::pending::<()>().await, held) }));
    assert!(released.await.is_err(), "a dropped task is cancelled");
}
