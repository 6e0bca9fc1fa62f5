//! `fixtures/` holds what real servers wrote before a `kill -9`, and in `served.txt` one session
//! with its password and every node as a client saw it. `.ci/migration/run` makes them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use zoosim_server::config::Membership;
use zoosim_server::transfer::{Acl, CONFIG, Item, Lifetime, Meta};
use zoosim_wire::{AclList, Container, Put, Reader, Zxid, path};

use crate::compression::Compression;
use crate::tree::{Acls, Tree};
use crate::txn::{Op, Txn, write_acl};
use crate::{Name, Options, Refusal, State, log, snapshot};

const RELEASES: [&str; 4] = ["3.5.9", "3.6.2", "3.8.0", "3.9.5"];
const OPTIONS: Options<'_> = Options { membership: None, check_digest: true };

type Files = BTreeMap<Name, Vec<u8>>;

fn fixture(release: &str) -> (Files, String) {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(release);
    let files = fs::read_dir(dir.join("version-2")).unwrap().map(|entry| {
        let entry = entry.unwrap();
        (Name::parse(entry.file_name().to_str().unwrap()).unwrap(), fs::read(entry.path()).unwrap())
    });
    (files.collect(), fs::read_to_string(dir.join("served.txt")).unwrap())
}

fn load_with(files: &Files, options: Options<'_>) -> Result<State, Refusal> {
    let names: Vec<_> = files.keys().copied().collect();
    State::load(&names, &|name| Ok(files[&name].clone()), options)
}

fn load(files: &Files) -> Result<State, Refusal> {
    load_with(files, OPTIONS)
}

#[track_caller]
fn assert_refused(files: &Files, words: &str) {
    let refusal = load(files).map(|state| state.position).unwrap_err().0;
    assert!(refusal.contains(words), "{refusal}");
}

fn logs(files: &Files) -> Vec<Name> {
    files.keys().copied().filter(|name| name.is_log()).collect()
}

fn snapshots(files: &Files) -> Vec<Name> {
    files.keys().copied().filter(|name| matches!(name, Name::Snapshot(..))).collect()
}

/// Without its padding, and with only the first snapshot, so that every log is needed.
fn all_in_logs(release: &str) -> Files {
    let mut files = fixture(release).0;
    files.retain(|name, _| name.is_log() || name.zxid() == Some(Zxid::ZERO));
    for (_, bytes) in files.iter_mut().filter(|(name, _)| name.is_log()) {
        while bytes.pop_if(|byte| *byte == 0).is_some() {}
    }
    files
}

/// The node's line in `served.txt`.
fn as_served(state: &State, path: &[u8]) -> String {
    let node = state.tree.get(path).unwrap();
    let is_child = |other: &&[u8]| *other != path && path::split(other).unwrap().0 == path;
    let children = state.tree.nodes().map(|(other, _)| other).filter(is_child).count() as i64;
    let Meta { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created, lifetime } =
        node.meta;
    let owner = if let Lifetime::Ephemeral { session } = lifetime { session } else { 0 };
    let versions = [version.into(), 2 * i64::from(created) - children, aversion.into()];
    let stat = [&[czxid.0, mzxid.0, pzxid.0, ctime, mtime], &versions[..], &[owner, children]];
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let data = node.data.as_ref().map_or("null".into(), |data| format!("'{}'", text(data)));
    let mut line = format!("{} {:?} {data}", text(path), stat.concat());
    let mut acl = Vec::new();
    write_acl(Acl(node.acl.as_ref().unwrap()), &mut acl);
    let list: AclList<_> = AclList::read(&mut Reader::new(&acl), &|raw| raw).unwrap();
    for entry in list.iter() {
        line +=
            &format!(" {}:{}:{}", entry.perms, text(entry.scheme.bytes()), text(entry.id.bytes()));
    }
    line
}

#[test]
fn each_release_loads_as_it_served_from_any_of_its_snapshots() {
    for release in RELEASES {
        let (mut files, served) = fixture(release);
        let (session, nodes) = served.split_once('\n').unwrap();
        let state = load(&files).unwrap();
        let found: Vec<_> = state.tree.nodes().map(|(path, _)| as_served(&state, path)).collect();
        assert_eq!(found, nodes.lines().collect::<Vec<_>>(), "{release}");
        assert!(state.image().any(|item| matches!(item, Item::Session { id, session: it }
            if session == format!("{id} {:032x}", u128::from_be_bytes(it.password)))));
        let lifetime = |path: &[u8]| state.tree.get(path).unwrap().meta.lifetime;
        assert_eq!(lifetime(b"/container"), Lifetime::Container);
        assert_eq!(lifetime(b"/ttl"), Lifetime::Ttl { ms: 86_400_000 });

        assert!(snapshots(&files).len() > 1);
        for name in snapshots(&files).into_iter().rev() {
            let bytes = files.get_mut(&name).unwrap();
            bytes.truncate(bytes.len() / 2);
            assert_eq!(load(&files).unwrap().tree, state.tree, "{release} without {name}");
        }
    }
}

#[test]
fn a_torn_last_entry_is_left_out() {
    let mut files = all_in_logs("3.9.5");
    let (name, last) = (*logs(&files).last().unwrap(), load(&files).unwrap().position.last);
    let whole = files[&name].clone();
    for cut in 1..50 {
        let mut torn = whole[..whole.len() - cut].to_vec();
        torn.resize(torn.len() + cut % 2 * 999, 0);
        files.insert(name, torn);
        assert_eq!(load(&files).unwrap().position.last, Zxid(last.0 - 1));
    }
}

#[test]
fn no_flipped_bit_in_a_log_goes_unnoticed() {
    let ops = vec![Op::SetData { path: b"/B", data: Some(b"B\0\0"), version: 1 }];
    let mut bytes = log::start();
    let header = bytes.len();
    (1..4).for_each(|n| {
        log::append(&mut bytes, &Txn { zxid: Zxid(n), ops: ops.clone(), ..Txn::default() })
    });
    let end = bytes.len();
    bytes.resize(end + 999, 0);
    assert_eq!(log::read(&bytes, |_| true), Ok(log::Ending::Whole));
    for bit in (0..64).chain(header * 8..end * 8) {
        let mut rotten = bytes.clone();
        rotten[bit / 8] ^= 1 << (bit % 8);
        assert!(log::read(&rotten, |_| true).is_err(), "byte {}", bit / 8);
    }
}

#[test]
fn a_missing_log_is_refused() {
    let mut files = all_in_logs("3.5.9");
    files.remove(&logs(&files)[1]);
    assert_refused(&files, "are missing");

    let mut files = fixture("3.8.0").0;
    let newest = *snapshots(&files).last().unwrap();
    files.get_mut(&newest).unwrap().clear();
    files.retain(|name, _| !name.is_log() || name.zxid() == Some(Zxid(1)));
    files.retain(|name, _| name.is_log() || *name == newest);
    assert_refused(&files, "but the logs end at");

    files.insert(Name::Log(Zxid(7)), log::start());
    files.remove(&Name::Log(Zxid(1)));
    assert_refused(&files, "no snapshot is whole");
}

#[test]
fn the_names_of_files_tell_of_gaps() {
    let whole = all_in_logs("3.5.9");
    let last = load(&whole).unwrap().position.last;
    let with = |more: &[(Name, Vec<u8>)]| whole.clone().into_iter().chain(more.to_vec()).collect();
    let empty_log = |ahead| (Name::Log(Zxid(last.0 + ahead)), log::start());
    load(&with(&[empty_log(1)])).unwrap();
    assert_refused(&with(&[empty_log(2)]), "are missing");

    // A leader's snapshot brought the end of an epoch, and has been damaged since.
    let (zxid, mut bytes) = (Zxid::new(1, 1), log::start());
    log::append(&mut bytes, &Txn { zxid, ..Txn::default() });
    let next_epoch = (Name::Log(zxid), bytes);
    let damaged = |zxid| (Name::Snapshot(zxid, Compression::None), Vec::new());
    load(&with(&[damaged(last), damaged(Zxid::new(1, 0)), next_epoch.clone()])).unwrap();
    assert_refused(&with(&[damaged(Zxid(last.0 + 5)), next_epoch]), "are missing");
}

#[test]
fn a_tree_that_apache_did_not_have_is_refused() {
    let mut files = all_in_logs("3.9.5");
    let first = snapshots(&files)[0];
    let mut tree = snapshot::read(&files[&first], &mut Acls::default()).unwrap().tree;
    tree.get_mut(b"/zookeeper").unwrap().meta.version = 1;
    files.insert(first, snapshot::write(&tree));
    assert_refused(&files, "does not have the digest");
    load_with(&files, Options { check_digest: false, ..OPTIONS }).unwrap();
}

#[test]
fn epochs_and_the_membership_come_from_their_files() {
    let mut files = all_in_logs("3.5.9");
    files.insert(Name::CurrentEpoch, "3".into());
    files.insert(Name::AcceptedEpoch, "\u{feff}4\r\n".into());
    let mut file: Membership = "server.1=a:1:2,server.2=b:1:2,version=5".parse().unwrap();
    let state = load_with(&files, Options { membership: Some(&file), ..OPTIONS }).unwrap();
    assert_eq!((state.position.current, state.position.accepted), (3, 4));
    assert_eq!(state.tree.get(CONFIG).unwrap().data.as_deref(), Some(file.to_string().as_bytes()));

    let zxid = Zxid(state.position.last.0 + 1);
    let ops = vec![Op::SetData { path: CONFIG, data: None, version: -1 }];
    let newest = *logs(&files).last().unwrap();
    log::append(files.get_mut(&newest).unwrap(), &Txn { zxid, ops, ..Txn::default() });
    assert!(load_with(&files, Options { membership: Some(&file), ..OPTIONS }).is_err());
    file.version = zxid;
    load_with(&files, Options { membership: Some(&file), ..OPTIONS }).unwrap();

    files.insert(Name::CurrentEpoch, Vec::new());
    assert_refused(&files, "currentEpoch does not hold a number");
}

#[test]
fn a_session_that_a_zxid_could_name_is_refused() {
    let mut bytes = log::start();
    let (session, ops) = (Zxid::new(2, 1).0, vec![Op::OpenSession { timeout_ms: 9 }]);
    log::append(&mut bytes, &Txn { zxid: Zxid(1), session, ops, ..Txn::default() });
    assert_refused(&Files::from([(Name::Log(Zxid(1)), bytes)]), "a new session could get");
}

#[test]
fn a_snappy_block_cannot_claim_more_than_it_could_hold() {
    let pack = |block: &[u8]| {
        let mut packed = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
        packed.write_bytes(block);
        Compression::Snappy.unpack(packed)
    };
    let zeros = vec![0; 1 << 16];
    assert_eq!(pack(&snap::raw::Encoder::new().compress_vec(&zeros).unwrap()), Ok(zeros));
    assert!(pack(b"\xff\xff\xff\xff\x0f").is_err());
}

/// What a leader would make of request number `choice`, if anything.
fn op_for(tree: &Tree, choice: usize, session: i64) -> Option<Op<'static>> {
    const PATHS: [&[u8]; 5] = [b"/a", b"/a/b", b"/a/b/c", b"/a/d", b"/e"];
    let path = PATHS[choice % PATHS.len()];
    let parent = tree.get(path::split(path)?.0)?.meta;
    let (data, acl) = (Some(PATHS[choice % 3]), [Acl::OPEN, Acl::READ_ONLY][choice % 2]);
    Some(match (tree.get(path), choice / PATHS.len() % 4) {
        (None, _) if parent.lifetime != Lifetime::Persistent => return None,
        (None, kind) => {
            let lifetime =
                if kind == 0 { Lifetime::Ephemeral { session } } else { parent.lifetime };
            Op::Create { path, data, acl, lifetime, parent_created: Some(parent.created + 1) }
        }
        (Some(node), 0) => Op::SetData { path, data, version: node.meta.version + 1 },
        (Some(node), 1) => Op::SetAcl { path, acl, aversion: node.meta.aversion + 1 },
        (Some(_), _) => tree.below(path).next().is_none().then_some(Op::Delete { path })?,
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The snapshot copies each node, with its list of children, at a moment of its own.
    #[test]
    fn replay_makes_a_fuzzy_snapshot_exact(
        requests in prop::collection::vec((0..60usize, prop::bool::weighted(0.15)), 1..120),
    ) {
        let (mut acls, mut bytes) = (Acls::default(), log::start());
        let (mut live, mut fuzzy) = (Tree::default(), Tree::default());
        live.insert(b"/", acls.node(None, Acl::OPEN, Meta::default()));
        live.sessions.insert(-7, 9);
        fuzzy.sessions.clone_from(&live.sessions);
        let (start, mut waiting) = (requests.len() / 4, vec![b"/".to_vec()]);
        let mut copy_next = |live: &Tree| {
            let path = waiting.pop()?;
            live.get(&path).into_iter().for_each(|node| fuzzy.insert(&path, node.clone()));
            let children = live.nodes().skip(1).filter(|(p, _)| path::split(p).unwrap().0 == path);
            waiting.extend(children.map(|(path, _)| path.to_vec()));
            Some(())
        };
        for (n, &(choice, copies)) in requests.iter().enumerate() {
            if copies && n >= start {
                copy_next(&live);
            }
            let ops = op_for(&live, choice, -7).into_iter().collect();
            let txn = Txn { session: -7, zxid: Zxid(n as i64 + 1), time: n as i64, ops, ..Txn::default() };
            live.replay(&txn, &mut acls);
            log::append(&mut bytes, &txn);
        }
        while copy_next(&live).is_some() {}
        let named = |zxid| Name::Snapshot(Zxid(zxid as i64), Compression::None);
        let exact = Files::from([(named(requests.len()), snapshot::write(&live))]);
        let files = Files::from([(named(start), snapshot::write(&fuzzy)), (Name::Log(Zxid(1)), bytes)]);
        prop_assert_eq!(load(&files).unwrap().tree, load(&exact).unwrap().tree);
    }
}
