mod limits;

use proptest::prelude::*;
use zoosim_wire::{
    Acl, AclList, Container, Create, CreateMode, ErrorCode, Request, Response, WatchMode, perms,
};

use super::*;
use crate::rig::{Frame, Rig, create, get, seeded, set};

const SECOND: Duration = Duration::from_secs(1);

fn login(credentials: &str) -> Request {
    Request::Auth { scheme: "digest".into(), credentials: credentials.into() }
}

fn word(rig: &mut Rig, word: &[u8]) -> String {
    let conn = rig.accept();
    word.iter().for_each(|&byte| rig.send_bytes(conn, &[byte]));
    assert!(rig.closed.contains(&conn));
    String::from_utf8(rig.take_bytes(conn)).unwrap()
}

fn any_request() -> impl Strategy<Value = Request> {
    prop_oneof![
        4 => Just(set("/", "some data")),
        4 => Just(get("/", false)),
        1 => Just(Request::Sync { path: "/".into() }),
        1 => Just(login("ann:secret")),
        1 => Just(Request::Ping),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    /// Whatever the limits, and however commits and the client's reading fall.
    #[test]
    fn a_read_sees_exactly_the_writes_sent_before_it(
        bursts in prop::collection::vec((prop::collection::vec(any_request(), 0..8), 0..4usize, any::<bool>()), 1..12),
        outstanding in 1..20usize,
        backlog in 1..2000usize,
    ) {
        let mut rig = Rig::with(|config| {
            (config.limits.outstanding_requests, config.limits.client_backlog) = (outstanding, backlog);
        });
        let (conn, mut frames) = (rig.connect().0, Vec::new());
        for (requests, commits, reads) in &bursts {
            rig.send(conn, requests);
            rig.commit(*commits);
            frames.extend(reads.then(|| rig.take_frames(conn)).into_iter().flatten());
        }
        let requests: Vec<_> = bursts.iter().flat_map(|(requests, ..)| requests).collect();
        for _ in 0..=requests.len() {
            rig.commit_all();
            frames.extend(rig.take_frames(conn));
        }
        prop_assert_eq!(frames.len(), requests.len());
        let mut writes = 0;
        for (request, frame) in requests.iter().zip(&frames) {
            writes += i32::from(request.is_write());
            let Frame::Reply(Ok(response)) = frame else { panic!("{frame:?}") };
            prop_assert!(response.stat().is_none_or(|stat| stat.version == writes));
        }
        prop_assert_eq!((rig.clients.shared.outstanding, rig.clients.shared.busy), (0, 0));
        prop_assert!(rig.unread.is_empty());
    }

    #[test]
    fn any_body_gets_one_reply(
        opcode in prop_oneof![0..23, 100..108], body in prop::collection::vec(prop_oneof![6 => Just(0u8), 1 => Just(1), 1 => Just(b'/'), 2 => Just(255)], 0..40)
    ) {
        let mut rig = Rig::new();
        let conn = rig.connect().0;
        let header = [body.len() as i32 + 8, 1, opcode].map(i32::to_be_bytes);
        rig.send_bytes(conn, &[header.as_flattened(), &body].concat());
        rig.commit_all();
        let bytes = rig.take_bytes(conn);
        let mut reader = zoosim_wire::Reader::new(&bytes);
        let frames = std::iter::from_fn(|| reader.buf().ok()?);
        prop_assert_eq!(frames.filter(|frame| !frame.starts_with(&[255; 4])).count(), 1);
    }
}

#[test]
fn nothing_behind_a_close_is_done_or_answered() {
    let mut rig = Rig::new();
    let conn = rig.connect().0;
    rig.send(conn, &[Request::CloseSession, get("/", false), create("/e", CreateMode::Ephemeral)]);
    rig.commit_all();
    assert_eq!(rig.take_frames(conn), [Frame::Reply(Ok(Response::Empty))]);
    assert!(rig.closed.contains(&conn) && rig.db.tree().get(b"/e").is_none());
}

#[test]
fn a_handshake_waits_briefly_for_a_role() {
    let mut rig = Rig::new();
    let established = rig.connect().0;
    rig.clients.stop_serving(&mut rig.env);
    let (early, late) = (rig.accept(), rig.accept());
    rig.greet(early, None, false);
    rig.wait(SECOND);
    rig.greet(late, None, false);
    rig.clients.start_serving(&mut rig.env, Mode::Follower);
    rig.poll();
    rig.commit_all();
    assert_eq!(rig.closed, [established, early].into());
    assert!(rig.greeting(late).is_some());
}

#[test]
fn a_read_only_server_serves_reads_to_those_who_accept_that() {
    let mut rig = Rig::new();
    let known = rig.connect().1;
    rig.clients.start_serving(&mut rig.env, Mode::ReadOnly);
    let (writer, fresh, resumed) = (rig.accept(), rig.accept(), rig.accept());
    rig.greet(writer, None, false);
    rig.greet(fresh, None, true);
    rig.greet(resumed, Some(&known), true);
    rig.wait(SECOND);
    assert!(rig.closed.contains(&writer) && rig.greeting(writer).is_none());
    for conn in [fresh, resumed] {
        assert_eq!(rig.greeting(conn).unwrap().read_only, Some(true));
        assert!(rig.call(conn, get("/", false)).is_ok());
        assert_eq!(rig.call(conn, set("/", "")), Err(ErrorCode::NotReadOnly));
    }
    assert_eq!(rig.call(fresh, Request::CloseSession), Ok(Response::Empty));
    assert_eq!(rig.call(resumed, Request::CloseSession), Err(ErrorCode::NotReadOnly));
    assert_eq!(rig.log.len(), 1);
    rig.clients.start_serving(&mut rig.env, Mode::Follower);
    rig.poll();
    assert!(rig.closed.contains(&resumed));
}

#[test]
fn a_required_login_comes_before_any_request() {
    let mut rig = Rig::with(|config| config.required_auth = vec!["digest".into()]);
    let (anonymous, known) = (rig.connect().0, rig.connect().0);
    assert_eq!(rig.call(anonymous, get("/", false)), Err(ErrorCode::SessionClosedRequireAuth));
    rig.call(known, login("ann:secret")).unwrap();
    assert!(rig.call(known, get("/", false)).is_ok());
    assert_eq!(rig.closed, [anonymous].into());
}

#[test]
fn a_certificate_is_a_login() {
    let mut rig = Rig::with(|config| {
        config.secure_client_address = config.client_address.clone();
        config.x509_super_user = Some("CN=root".into());
    });
    let [ann, bob, root] = ["CN=ann", "CN=bob", "CN=root"].map(|subject| {
        let conn = rig.accept_from("[::1]:1", Some(subject));
        rig.greet(conn, None, false);
        rig.commit_all();
        rig.greeting(conn).unwrap();
        conn
    });
    let acl = AclList::new([Acl::new(perms::ALL, "auth", "")]);
    let private = Create { acl, ..Create::new("/n", "", CreateMode::Persistent) };
    rig.call(ann, Request::Create(private)).unwrap();
    let errors = [ann, bob, root].map(|conn| rig.call(conn, get("/n", false)).err());
    assert_eq!(errors, [None, Some(ErrorCode::NoAuth), None]);
}

#[test]
fn a_failed_sasl_login_closes_the_connection() {
    let mut rig = Rig::with(|config| config.sasl_users = Some(BTreeMap::new()));
    let (conn, sasl) = (rig.connect().0, |token: &str| Request::Sasl { token: token.into() });
    let Ok(Response::Token(challenge)) = rig.call(conn, sasl("")) else { panic!("a challenge") };
    assert!(challenge.text().unwrap().contains("algorithm=md5-sess"));
    assert_eq!(rig.call(conn, sasl("username=\"ann\"")), Err(ErrorCode::AuthFailed));
    assert!(rig.closed.contains(&conn));
}

#[test]
fn catching_up_on_a_watch_obeys_the_acl() {
    let mut rig = Rig::new();
    let conn = rig.connect().0;
    let acl = AclList::new([Acl::anyone(perms::WRITE)]);
    let hidden = Create { acl, ..Create::new("/hidden", "", CreateMode::Persistent) };
    rig.call(conn, Request::Create(hidden)).unwrap();
    let none = zoosim_wire::StrList::EMPTY;
    let watches = zoosim_wire::SetWatches {
        relative_zxid: zoosim_wire::Zxid::ZERO,
        exist: zoosim_wire::StrList::new(["/hidden", "/zookeeper"].map(zoosim_wire::Blob::from)),
        data: none.clone(),
        child: none.clone(),
        persistent: none.clone(),
        recursive: none,
    };
    rig.send(conn, &[Request::SetWatches(watches.into())]);
    let [Frame::Event(event), Frame::Reply(Ok(_))] = &rig.take_frames(conn)[..] else { panic!() };
    assert_eq!(event.path.text(), Some("/zookeeper"));
}

#[test]
fn words_are_answered_in_the_shapes_that_tools_parse() {
    let mut rig = Rig::with(|config| config.words = vec!["*".into()]);
    let conn = rig.connect().0;
    rig.call(conn, create("/e", CreateMode::Ephemeral)).unwrap();
    let forged = Request::AddWatch { path: "/a\n0x2".into(), mode: WatchMode::Persistent };
    rig.call(conn, forged).unwrap();
    assert_eq!(word(&mut rig, b"wchc"), "0x100000001\n\t/a\\n0x2\n\n");
    assert_eq!(word(&mut rig, b"wchs"), "1 connections watching 1 paths\nTotal watches:1\n");
    assert_eq!(word(&mut rig, b"wchp"), "/a\\n0x2\n\t0x100000001\n\n");
    assert!(
        word(&mut rig, b"dump").contains("Sessions with Ephemerals (1):\n0x100000001:\n\t/e\n")
    );
    assert!(
        word(&mut rig, b"srvr").ends_with("Zxid: 0x100000002\nMode: standalone\nNode count: 6\n")
    );
    assert_eq!(word(&mut rig, b"stmk\0\0\0\0\0\0\0\x07"), "7");
    assert_eq!(word(&mut rig, b"gtmk"), "7");
    rig.clients.stop_serving(&mut rig.env);
    assert_eq!([word(&mut rig, b"ruok"), word(&mut rig, b"isro")], ["imok", "null"]);
    assert!(word(&mut rig, b"mntr").contains("not currently serving"));
}
