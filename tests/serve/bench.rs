//! `zoosim bench` against our own servers.

use super::*;

fn bench(ensemble: &Ensemble, args: &str) -> Command {
    let mut command = Command::new(ZOOSIM);
    command.args(["bench", "--hosts", &all_hosts(ensemble)]).args(args.split(' '));
    command
}

#[tokio::test]
async fn every_load_runs_and_clears_its_nodes_away() {
    let (ensemble, leader) = started(ensemble(3, ""));
    let args = "--json --for 200ms --warm-up 0s --connections 3 --in-flight 4";
    let output = bench(&ensemble, args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(rows.len(), 11);
    assert!(rows.iter().any(|row| row["ops"].as_u64() > Some(0)));
    let client = connect(ensemble.host(leader)).await;
    assert_eq!(client.list_children("/").await.unwrap(), ["zookeeper"]);
}

#[tokio::test]
async fn a_write_behind_its_back_is_a_wrong_answer() {
    let (ensemble, _) = started(ensemble(1, ""));
    let mut load = bench(&ensemble, "get-1 --for 2m --rate 1000");
    let load = load.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let client = connect(ensemble.host(0)).await;
    let (node, started) = ("/zoosim-bench-0000000000/0/node-0000", Instant::now());
    while client.set_data(node, b"other", None).await.is_err() && started.elapsed() < PATIENCE {}
    let output = load.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("wrong answer in row get-1"));
}
