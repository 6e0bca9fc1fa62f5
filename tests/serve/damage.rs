//! A damaged file leads to repair from the others, or to a clear stop.

use std::fs;
use std::path::PathBuf;

use super::*;

const NODES: u8 = 40;

type Harm = fn(&mut Vec<u8>);

const FLIP: Harm = |bytes| bytes[45] ^= 4;
const CUT: Harm = |bytes| bytes.truncate(50);

/// Every server is down, with all the nodes in its log. Without snapshots, each log is needed.
async fn filled(size: usize) -> Ensemble {
    let (mut ensemble, leader) = started(ensemble(size, "preAllocSize=16"));
    let client = connect(ensemble.host(leader)).await;
    for index in 0..NODES {
        client.create(&format!("/{index}"), &[index; 1000], &OPEN).await.unwrap();
    }
    read(ensemble.host(0), "/0").await;
    stop_all(&mut ensemble);
    ensemble
}

/// Harms the first file of server 0 whose name starts so.
fn damage(ensemble: &Ensemble, name: &str, harm: Harm) -> PathBuf {
    let files = fs::read_dir(ensemble.home(0).join("zoosim")).unwrap().map(Result::unwrap);
    let named = files.filter(|file| file.file_name().to_string_lossy().starts_with(name));
    let path = named.map(|file| file.path()).min().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    harm(&mut bytes);
    fs::write(&path, bytes).unwrap();
    path
}

const CASES: [(&str, Harm); 4] =
    [("log", FLIP), ("log", CUT), ("manifest", FLIP), ("manifest", CUT)];

#[tokio::test]
async fn a_member_is_repaired() {
    for (name, harm) in CASES {
        let ensemble = filled(3).await;
        damage(&ensemble, name, harm);
        let (ensemble, _) = started(ensemble);
        wait_for_log(&ensemble, 0, "damaged");
        for index in [0, NODES - 1] {
            assert_eq!(read(ensemble.host(0), &format!("/{index}")).await, [index; 1000]);
        }
    }
}

#[tokio::test]
async fn a_standalone_server_stops_names_the_file_and_leaves_it_alone() {
    for (name, harm) in CASES {
        let mut ensemble = filled(1).await;
        let path = damage(&ensemble, name, harm);
        let before = fs::read(&path).unwrap();
        ensemble.start(0).unwrap();
        assert_eq!(exit_status(&mut ensemble, 0).code(), Some(2));
        let file = path.file_name().unwrap().to_str().unwrap();
        assert!(ensemble.output(0).contains(&format!("{file} is damaged")), "{file}");
        assert!(fs::read(&path).unwrap() == before);
    }
}

#[tokio::test]
async fn files_are_private_to_their_owner() {
    use std::os::unix::fs::PermissionsExt;
    let ensemble = filled(1).await;
    let folder = ensemble.home(0).join("zoosim");
    let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    for path in files.chain([folder.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}
