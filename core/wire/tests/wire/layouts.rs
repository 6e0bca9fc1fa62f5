use zoosim_wire::path::{self, BadPath};
use zoosim_wire::*;

#[test]
fn a_create_has_its_fields_in_order() {
    let create = Create { ttl: 9, ..Create::new("/a", Blob::NULL, CreateMode::Ttl) };
    let mut frame = Vec::new();
    Request::Create(create).encode_frame(7, &mut frame);
    let expected: [&[u8]; 6] = [
        b"\0\0\0\x39\0\0\0\x07\0\0\0\x15",
        b"\0\0\0\x02/a",
        b"\xff\xff\xff\xff",
        b"\0\0\0\x01\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone",
        b"\0\0\0\x05",
        b"\0\0\0\0\0\0\0\x09",
    ];
    assert_eq!(frame, expected.concat());
    assert_eq!(AclList::OPEN, AclList::new([Acl::anyone(perms::ALL)]));
}

#[test]
fn a_stat_has_its_fields_in_order() {
    let sizes = [8, 8, 8, 8, 4, 4, 4, 8, 4, 4, 8];
    let fields = sizes.iter().zip(1u64..).map(|(size, n)| n.to_be_bytes()[8 - size..].to_vec());
    let stat = Stat::decode(&mut Reader::new(&fields.flatten().collect::<Vec<_>>())).unwrap();
    assert_eq!(
        serde_json::to_string(&stat).unwrap().replace('"', ""),
        "{czxid:1,mzxid:2,ctime:3,mtime:4,version:5,cversion:6,aversion:7,ephemeralOwner:8,\
         dataLength:9,numChildren:10,pzxid:11}"
    );
}

#[test]
fn a_failed_multi_repeats_each_code_in_its_body() {
    let body = b"\xff\xff\xff\xff\0\0\0\0\0\0\0\0\0\
                 \xff\xff\xff\xff\0\xff\xff\xff\x9b\xff\xff\xff\x9b\
                 \xff\xff\xff\xff\x01\xff\xff\xff\xff";
    let response = Response::decode(OpCode::Multi, body).unwrap();
    assert_eq!(response.to_string(), "[Ok, NoNode]");
    assert_eq!(response.failed_step(), Some((1, ErrorCode::NoNode)));
}

#[test]
fn a_multi_holds_only_its_own_kind_of_step() {
    let read = Request::GetData { path: "/a".into(), watch: false };
    let write = Request::Delete { path: "/a".into(), version: 0 };
    let nested = Request::Multi { ops: Vec::new() };
    let bad: [Request; 3] = [
        Request::Multi { ops: vec![write.clone(), read.clone()] },
        Request::MultiRead { ops: vec![read, write] },
        Request::Multi { ops: vec![nested] },
    ];
    for request in bad {
        let mut body = Vec::new();
        request.encode(&mut body);
        assert_eq!(Request::decode(request.opcode(), &body), Err(Malformed), "{request}");
    }
}

#[test]
fn impossible_lengths_and_null_watch_lists_are_malformed() {
    let bad: [(OpCode, &[u8]); 4] = [
        (OpCode::GetData, b"\xff\xff\xff\xfe\0"),
        (OpCode::GetData, b"\x7f\xff\xff\xff\0"),
        (OpCode::SetAcl, b"\0\0\0\0\x7f\xff\xff\xff\0\0\0\0"),
        (OpCode::SetWatches, b"\0\0\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff\0\0\0\0"),
    ];
    for (opcode, body) in bad {
        assert_eq!(Request::decode(opcode, body), Err(Malformed), "{opcode}");
    }
}

#[test]
fn records_read_well_and_keep_secrets_out_of_their_short_form() {
    let set = Request::SetData { path: "/a".into(), data: Blob::from(vec![0xff, 10]), version: 3 };
    let json = r#"{"op":"setData","path":"/a","data":[255,10],"version":3}"#;
    assert_eq!(serde_json::to_string::<Request>(&set).unwrap(), json);
    assert_eq!(set.to_string(), r#"setData /a = "\xff\n" if version 3"#);

    let auth: Request = Request::Auth { scheme: "digest".into(), credentials: "u:secret".into() };
    assert_eq!(auth.to_string(), "auth digest");
    assert_eq!(Acl::new(perms::READ | perms::ADMIN, "digest", "u:hash").to_string(), "digest:u:ra");
}

#[test]
fn a_mistyped_key_of_a_request_is_named() {
    for op in ["create", "setData", "setWatches"] {
        let json = format!(r#"{{"op":"{op}","dta":"v"}}"#);
        let error = serde_json::from_str::<Request>(&json).unwrap_err().to_string();
        assert!(error.contains("unknown field `dta`"), "{error}");
    }
}

#[test]
fn path_syntax() {
    for good in ["/", "/a", "/a/.b/..c/d e", "/\u{a0}\u{d7ff}\u{f900}\u{ffef}"] {
        assert_eq!(path::validate(good.as_bytes()), Ok(good));
    }
    let bad: [(&[u8], BadPath); 7] = [
        (b"", BadPath::Relative),
        (b"a/b", BadPath::Relative),
        (b"/a/", BadPath::EmptySegment),
        (b"//a", BadPath::EmptySegment),
        (b"/a/./b", BadPath::DotSegment),
        (b"/..", BadPath::DotSegment),
        (b"/a\xff", BadPath::NotUtf8),
    ];
    for (path, error) in bad {
        assert_eq!(path::validate(path), Err(error));
    }
    for c in "\0\u{1f}\u{7f}\u{9f}\u{e000}\u{f8ff}\u{fff0}\u{10000}".chars() {
        assert_eq!(path::validate(format!("/a{c}").as_bytes()), Err(BadPath::Character(c)));
    }
}

#[test]
fn paths_split_and_join() {
    for (whole, parent, name) in [("/a", "/", "a"), ("/a/b", "/a", "b")] {
        assert_eq!(path::split(whole.as_bytes()), Some((parent.as_bytes(), name.as_bytes())));
        assert_eq!(path::join(parent.as_bytes(), name.as_bytes()), whole.as_bytes());
    }
    assert!(path::ancestors(b"/a/b").eq(["/a/b", "/a", "/"].map(str::as_bytes)));
}
