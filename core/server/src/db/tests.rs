use bytes::Bytes;
use proptest::prelude::*;
use zoosim_wire::{CreateMode, Malformed, Request, Stat};

use super::*;
use crate::hooks::Bug;
use crate::rig::{Rig, any_write, create, delete, seeded};

type Dump = BTreeMap<Vec<u8>, (Option<Vec<u8>>, Vec<u8>, Stat, Lifetime)>;

/// Every node that can be reached from the root.
fn dump(db: &Database) -> (Zxid, Dump, BTreeMap<i64, Session>) {
    let nodes = db.tree.subtree(db.tree.get(ROOT).unwrap()).map(|node| {
        let (data, acl) = (node.data().map(Into::into), db.tree.acl(node.acl).0.into());
        (db.tree.path(node).to_vec(), (data, acl, node.stat(), node.meta().lifetime))
    });
    (db.zxid, nodes.collect(), db.sessions.clone())
}

fn rest_of_image(db: &mut Database, id: ImageId, slices: &mut Vec<Bytes>) {
    loop {
        let (slice, last) = db.next_slice(id, 100);
        slices.push(slice);
        if last {
            return;
        }
    }
}

fn load(rig: &mut Rig, slices: &[Bytes]) -> Result<Database, Malformed> {
    let mut loader = Loader::new(&mut rig.env);
    slices.iter().try_for_each(|slice| loader.feed(slice))?;
    loader.finish(&mut rig.env)
}

proptest! {
    #![proptest_config(seeded())]

    /// Each write may begin an image, and every image under way then moves on a little.
    #[test]
    fn an_image_taken_amid_writes_is_the_state_at_its_start(
        script in prop::collection::vec((any_write(), prop::bool::weighted(0.2), 1..120usize), 1..60)
    ) {
        let mut rig = Rig::new();
        let mut conn = rig.connect().0;
        let mut images = Vec::new();
        for (write, begins, max_bytes) in script {
            if begins {
                let state = (dump(&rig.db), rig.db.state_digest());
                images.push((Some(rig.db.begin_image()), state, Vec::new()));
            }
            let _ = rig.call(conn, write);
            if rig.closed.contains(&conn) {
                conn = rig.connect().0;
            }
            for (open, _, slices) in &mut images {
                let Some(id) = *open else { continue };
                let (slice, last) = rig.db.next_slice(id, max_bytes);
                slices.push(slice);
                open.take_if(|_| last);
            }
        }
        for (open, state, mut slices) in images {
            open.into_iter().for_each(|id| rest_of_image(&mut rig.db, id, &mut slices));
            let mut db = load(&mut rig, &slices).unwrap();
            prop_assert_eq!((dump(&db), db.state_digest()), state);

            let start = db.zxid;
            for (zxid, body) in rig.log.iter().filter(|(zxid, _)| *zxid > start) {
                let txn = Txn::decode(body).unwrap();
                db.apply_to_sessions(&txn);
                db.apply(&rig.env.hooks, *zxid, &txn, |_| {});
            }
            prop_assert_eq!(dump(&db), dump(&rig.db));
            prop_assert_eq!(db.state_digest(), rig.db.state_digest());
        }
    }

    #[test]
    fn a_damaged_image_never_panics_and_a_short_one_is_refused(
        at in any::<prop::sample::Index>(), byte in any::<u8>()
    ) {
        let mut rig = Rig::new();
        let conn = rig.connect().0;
        rig.call(conn, create("/e", CreateMode::Ephemeral)).unwrap();
        let id = rig.db.begin_image();
        let mut image = rig.db.next_slice(id, usize::MAX).0.to_vec();
        let at = at.index(image.len());
        prop_assert!(load(&mut rig, &[Bytes::copy_from_slice(&image[..at])]).is_err());
        image[at] = byte;
        let _ = load(&mut rig, &[image.into()]);
    }
}

#[test]
fn skipping_a_copy_spoils_the_image() {
    let persistent = |path| create(path, CreateMode::Persistent);
    let cases = [
        (Bug::Zk1046, persistent("/p/new")),
        (Bug::Zk3145, Request::CloseSession),
        (Bug::Zk3127, Request::Multi { ops: vec![persistent("/new"), delete("/p/e")] }),
    ];
    for (bug, write) in cases {
        let is_exact = |bug| {
            let mut rig = Rig::new();
            let conn = rig.connect().0;
            rig.call(conn, persistent("/p")).unwrap();
            rig.call(conn, create("/p/e", CreateMode::Ephemeral)).unwrap();
            let (digest, id, mut slices) =
                (rig.db.state_digest(), rig.db.begin_image(), Vec::new());
            rig.env.hooks.0 = bug;
            rig.call(conn, write.clone()).unwrap();
            rest_of_image(&mut rig.db, id, &mut slices);
            load(&mut rig, &slices).is_ok_and(|db| db.state_digest() == digest)
        };
        assert!(is_exact(None) && !is_exact(Some(bug)), "{bug:?}");
    }
}

#[test]
fn servers_with_different_files_have_the_same_digest() {
    let with = |text: &str| Rig::with(|config| config.membership = Some(text.parse().unwrap())).db;
    let two = "server.1=a:1:2\nserver.2=b:1:2";
    let (a, b) = (with(two), with(&format!("{two}\nserver.3=c:1:2:observer")));
    assert_ne!(a.tree.get(CONFIG).unwrap().data(), b.tree.get(CONFIG).unwrap().data());
    assert_eq!(a.state_digest(), b.state_digest());
}
