//! Each `.binpb` here is what protoc makes of the `.txtpb` beside it, by the published schema.
//! `.ci/feed-schema` checks that, and these tests that our types give the same bytes.

use bytes::Bytes;
use zoosim_wire::feed::*;

#[test]
fn a_query_is_encoded_as_the_schema_says() {
    let query = Query {
        since: -1,
        history: 2,
        path: "/p".into(),
        wait_ms: 4_000_000_000,
        copy: true,
        copy_id: 18_000_000_000_000_000_000,
        step: 4_000_000_001,
    };
    assert_eq!(query.encode_to_vec(), include_bytes!("query.binpb"));
}

#[test]
fn a_page_is_encoded_as_the_schema_says() {
    let acl = || vec![Acl { perms: -8, scheme: "s".into(), id: "i".into() }];
    let changes = [
        Change::Created(Node { path: "/null".into(), ..Node::default() }),
        Change::Deleted(Deleted { path: "/d".into() }),
        Change::DataChanged(DataChanged {
            path: "/s".into(),
            data: Some(Bytes::new()),
            version: -7,
        }),
        Change::AclChanged(AclChanged {
            path: "/a".into(),
            acl: acl(),
            acl_version: -9,
            was_readable: true,
            readable: false,
        }),
        Change::AclChanged(AclChanged { readable: true, ..AclChanged::default() }),
    ];
    let node = Node {
        path: "/n".into(),
        readable: true,
        data: Some(Bytes::from_static(b"\xff")),
        acl: acl(),
        version: -10,
        acl_version: -11,
        czxid: -12,
        mzxid: -13,
        ctime: -14,
        mtime: -15,
        ephemeral_owner: -16,
        container: false,
        ttl_ms: -17,
    };
    let page = Page {
        status: Status::CopyLost as i32,
        history: 1,
        position: -2,
        newest: -3,
        oldest: -4,
        transactions: vec![Transaction {
            zxid: -5,
            time_ms: -6,
            events: changes.map(Into::into).into(),
        }],
        nodes: vec![node, Node { data: Some(Bytes::new()), container: true, ..Node::default() }],
        copy_id: 18_000_000_000_000_000_000,
        step: 4_000_000_001,
    };
    assert_eq!(page.encode_to_vec(), include_bytes!("page.binpb"));
}

#[test]
fn each_status_has_the_number_in_the_schema() {
    let listed: Vec<_> = SCHEMA.lines().filter_map(|it| it.strip_prefix("  STATUS_")).collect();
    let ours =
        (0..).map_while(|number| Some(format!("{:?} = {number};", Status::try_from(number).ok()?)));
    let listed: Vec<_> = listed.iter().map(|line| line.replace('_', "")).collect();
    assert_eq!(listed, ours.map(|line| line.to_uppercase()).collect::<Vec<_>>());
}
