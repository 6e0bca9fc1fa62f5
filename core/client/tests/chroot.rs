use zoosim_client::Chroot;
use zoosim_wire::*;

fn entered(root: &str, mut request: Request) -> String {
    Chroot::new(root).unwrap().enter(&mut request);
    request.to_string()
}

#[test]
fn requests_stay_inside() {
    let delete = |path: &str| Request::Delete { path: path.into(), version: ANY_VERSION };
    let ops = vec![delete("/"), delete("/a"), delete("x/y")];
    assert_eq!(
        entered("/app", Request::Multi { ops }),
        "multi [delete /app, delete /app/a, delete x/y]"
    );
    assert_eq!(entered("/", delete("/a")), "delete /a");

    let numbered = Request::Create(Create::new("/", "v", CreateMode::Sequential));
    assert_eq!(entered("/app", numbered), "create2 /app/ = v sequential");
    assert_eq!(
        entered("/app", Request::GetEphemerals { prefix: Blob::NULL }),
        "getEphemerals /app"
    );
    assert!(Chroot::new("/app/").is_err());
}

#[test]
fn responses_show_nothing_of_the_outside() {
    let chroot = Chroot::new("/app").unwrap();
    let paths = StrList::new(["/app", "/app/a", "/apple", "/b"].map(Blob::from));
    let created = OpResult::Ok(OpCode::Create, Response::Path("/app/a".into()));
    let cases =
        [(Response::Ephemerals(paths), "[/, /a]"), (Response::Multi(vec![created]), "[/a]")];
    for (mut response, expected) in cases {
        chroot.leave(&mut response);
        assert_eq!(response.to_string(), expected);
    }
}
