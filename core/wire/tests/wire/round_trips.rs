use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use strum::IntoEnumIterator;
use zoosim_wire::*;

fn blob() -> impl Strategy<Value = Blob> + Clone {
    prop_oneof![
        Just(Blob::NULL),
        vec(any::<u8>(), 0..6).prop_map(Blob::from),
        vec(0..128u8, 0..6).prop_map(Blob::from),
    ]
}

fn one_of<T: IntoEnumIterator + Clone + std::fmt::Debug + 'static>() -> impl Strategy<Value = T> {
    select(T::iter().collect::<Vec<_>>())
}

fn names() -> impl Strategy<Value = StrList> {
    vec(blob(), 0..2).prop_map(StrList::new)
}

fn acl() -> impl Strategy<Value = AclList> {
    let entry = (any::<i32>(), blob(), blob()).prop_map(|(p, s, id)| Acl::new(p, s, id));
    prop_oneof![Just(AclList::NULL), Just(AclList::OPEN), vec(entry, 0..3).prop_map(AclList::new)]
}

fn stat() -> impl Strategy<Value = Stat> {
    vec(any::<u8>(), Stat::SIZE).prop_map(|bytes| Stat::decode(&mut Reader::new(&bytes)).unwrap())
}

fn single_request() -> impl Strategy<Value = Request> {
    use CreateOp::{Create2, CreateContainer, CreateTtl};
    let via = select(&[CreateOp::Create, Create2, CreateContainer, CreateTtl]);
    let codes = (via, one_of::<WatchType>(), one_of::<WatchMode>());
    let lists = [names(), names(), names(), names(), names()];
    (blob(), blob(), acl(), any::<(i32, i64, bool, bool)>(), codes, lists).prop_flat_map(
        |(path, data, acl, (version, long, watch, stat), (via, kind, mode), lists)| {
            let (p, d) = (|| path.clone(), || data.clone());
            let ttl = if via == CreateTtl { long } else { -1 };
            let [data, exist, child, persistent, recursive] = lists;
            let relative_zxid = Zxid(long);
            let set = SetWatches { relative_zxid, data, exist, child, persistent, recursive };
            let create =
                Create { path: p(), data: d(), acl: acl.clone(), flags: version, ttl, via };
            select(vec![
                Request::Create(create),
                Request::Delete { path: p(), version },
                Request::Exists { path: p(), watch },
                Request::GetData { path: p(), watch },
                Request::SetData { path: p(), data: d(), version },
                Request::GetAcl { path: p() },
                Request::SetAcl { path: p(), acl, version },
                Request::GetChildren { path: p(), watch, stat },
                Request::Sync { path: p() },
                Request::Ping,
                Request::Check { path: p(), version },
                Request::Reconfig {
                    joining: p(),
                    leaving: d(),
                    members: "m".into(),
                    version: long,
                },
                Request::CheckWatches { path: p(), kind },
                Request::RemoveWatches { path: p(), kind },
                Request::Auth { scheme: p(), credentials: d() },
                Request::SetWatches(Box::new(set)),
                Request::Sasl { token: d() },
                Request::GetEphemerals { prefix: p() },
                Request::GetAllChildrenNumber { path: p() },
                Request::AddWatch { path: p(), mode },
                Request::WhoAmI,
                Request::Feed { query: d() },
                Request::CloseSession,
            ])
        },
    )
}

fn request() -> impl Strategy<Value = Request> {
    use OpCode::*;
    let steps = |allowed: fn(OpCode) -> bool| {
        vec(single_request(), 0..20)
            .prop_map(move |ops| ops.into_iter().filter(|op| allowed(op.opcode())).collect())
    };
    prop_oneof![
        10 => single_request(),
        1 => steps(|op| op.is_create() || matches!(op, Delete | SetData | Check))
            .prop_map(|ops| Request::Multi { ops }),
        1 => steps(|op| matches!(op, GetData | GetChildren))
            .prop_map(|ops| Request::MultiRead { ops }),
    ]
}

fn response() -> impl Strategy<Value = (OpCode, Response)> {
    (blob(), stat(), acl(), names(), one_of::<ErrorCode>()).prop_flat_map(
        |(bytes, stat, acl, names, code)| {
            let b = || bytes.clone();
            let created = Response::Created { path: b(), stat };
            let steps = vec![
                OpResult::Ok(OpCode::Create2, created.clone()),
                OpResult::Err(code),
                OpResult::Ok(OpCode::Check, Response::Empty),
            ];
            let identities = IdentityList::new([Identity { scheme: "ip".into(), user: b() }]);
            select(vec![
                (OpCode::Delete, Response::Empty),
                (OpCode::Sync, Response::Path(b())),
                (OpCode::CreateTtl, created),
                (OpCode::SetAcl, Response::Stat(stat)),
                (OpCode::Reconfig, Response::Data { data: b(), stat }),
                (OpCode::GetAcl, Response::Acl { acl, stat }),
                (OpCode::GetChildren, Response::Children { names: names.clone(), stat: None }),
                (
                    OpCode::GetChildren2,
                    Response::Children { names: names.clone(), stat: Some(stat) },
                ),
                (OpCode::GetEphemerals, Response::Ephemerals(names)),
                (OpCode::GetAllChildrenNumber, Response::Number(stat.version)),
                (OpCode::WhoAmI, Response::Identities(identities)),
                (OpCode::Sasl, Response::Token(b())),
                (OpCode::Feed, Response::Feed(b())),
                (OpCode::Multi, Response::Multi(steps)),
            ])
        },
    )
}

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[test]
fn requests_of_every_opcode_survive_the_wire_and_json_and_no_prefix_decodes() {
    let (mut runner, mut seen) = (TestRunner::new(crate::seeded()), BTreeSet::new());
    let requests = request();
    for _ in 0..1500 {
        let request = requests.new_tree(&mut runner).unwrap().current();
        let (opcode, mut body) = (request.opcode(), Vec::new());
        request.encode(&mut body);
        assert_eq!(Request::read(opcode, &mut Reader::new(&body), &Blob::copy).unwrap(), request);
        assert_eq!(through_json(&request), request);
        assert!(!request.to_string().contains(char::is_control));
        assert!((0..body.len()).all(|cut| Request::decode(opcode, &body[..cut]).is_err()));
        seen.insert(opcode);
    }
    assert_eq!(seen, OpCode::iter().collect());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn replies_survive_the_wire_and_json(
        (opcode, response) in response(),
        (xid, zxid, fails) in any::<(i32, i64, bool)>(),
    ) {
        let result = if fails { Err(ErrorCode::NoAuth) } else { Ok(response) };
        let (reply, mut frame) = (Reply { xid, zxid: Zxid(zxid), result }, Vec::new());
        reply.encode_frame(&mut frame);
        let mut reader = Reader::new(&frame);
        prop_assert_eq!(reader.int(), Ok(frame.len() as i32 - 4));
        let header = ReplyHeader::decode(&mut reader).unwrap();
        prop_assert_eq!(&Reply::read(header, opcode, &mut reader, &Blob::copy).unwrap(), &reply);
        prop_assert!(reader.is_empty());
        prop_assert_eq!(through_json(&reply), reply);
    }

    #[test]
    fn handshakes_keep_whether_the_read_only_byte_was_there(
        password in blob(),
        (timeout_ms, session_id, zxid, read_only) in any::<(i32, i64, i64, Option<bool>)>(),
    ) {
        let (password, last_zxid_seen) = (password.raw(), Zxid(zxid));
        let request = ConnectRequest { last_zxid_seen, timeout_ms, session_id, password, read_only };
        let response = ConnectResponse { timeout_ms, session_id, password, read_only };
        let (mut asked, mut answered) = (Vec::new(), Vec::new());
        request.encode(&mut asked);
        response.encode(&mut answered);
        prop_assert_eq!(ConnectRequest::decode(&asked), Ok(request));
        prop_assert_eq!(ConnectResponse::decode(&answered), Ok(response));
    }

    #[test]
    fn whatever_decodes_from_noise_encodes_to_the_same_request(
        opcode in one_of::<OpCode>(),
        words in vec(-2..6i32, 0..12),
    ) {
        let noise: Vec<u8> = words.into_iter().flat_map(i32::to_be_bytes).collect();
        if let Ok(request) = Request::decode(opcode, &noise) {
            let mut body = Vec::new();
            request.encode(&mut body);
            prop_assert_eq!(Request::decode(request.opcode(), &body), Ok(request));
        }
    }
}
