//! A data directory of each format version, as a release wrote it, opens whole.

use std::fs;

use super::*;

#[tokio::test]
async fn version_1_opens_whole() {
    let ensemble = ensemble(1, "extendedTypesEnabled=true");
    let folder = ensemble.home(0).join("zoosim");
    fs::create_dir(&folder).unwrap();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/data-1")).unwrap()
    {
        let file = file.unwrap();
        fs::copy(file.path(), folder.join(file.file_name())).unwrap();
    }
    let (ensemble, _) = started(ensemble);
    let client = connect(ensemble.host(0)).await;
    for top in ["/in-snapshot", "/in-log"] {
        let (data, stat) = client.get_data(top).await.unwrap();
        assert_eq!((&data[..], stat.version, stat.cversion), (&b"second"[..], 1, 7));
        let mut names = client.list_children(top).await.unwrap();
        names.sort();
        assert_eq!(names, ["container", "ephemeral", "locked", "seq-0000000000", "ttl"]);
        let (_, ephemeral) = client.get_data(&format!("{top}/ephemeral")).await.unwrap();
        assert_eq!(ephemeral.ephemeral_owner >> 32, ephemeral.czxid >> 32);
        let locked = format!("{top}/locked");
        assert_eq!(client.set_data(&locked, b"", None).await, Err(Error::NoAuth));
        let sequential = CreateMode::PersistentSequential.with_acls(Acls::anyone_all());
        let (_, number) = client.create(&format!("{top}/seq-"), b"", &sequential).await.unwrap();
        assert_eq!(number.into_i64(), 6);
    }
}
