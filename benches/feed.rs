//! How fast a reader catches up on the change feed of a real server: through the client, and
//! through `zoosim feed`. Each event is a transaction of its own, with a value of 100 bytes.
//!
//! The server is restarted before each pass, so it also has to index its log and find the ACLs.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use futures::future::try_join_all;
use zoosim_client::{Client, CreateMode, Zxid};
use zoosim_load::Ensemble;

const ZOOSIM: &str = env!("CARGO_BIN_EXE_zoosim");
const NODES: usize = 1000;
const ROUNDS: usize = 100;
/// Each node is created, set four times and deleted, in each round.
const EVENTS: usize = NODES * ROUNDS * 6;

async fn fill(host: &str) {
    let zk = Client::connect(host).await.unwrap();
    let (paths, value): (Vec<_>, _) = ((0..NODES).map(|n| format!("/n{n}")).collect(), [b'x'; 100]);
    for _ in 0..ROUNDS {
        let creates = paths.iter().map(|path| zk.create(path, value, CreateMode::Persistent));
        try_join_all(creates).await.unwrap();
        for _ in 0..4 {
            try_join_all(paths.iter().map(|path| zk.set(path, value, None))).await.unwrap();
        }
        try_join_all(paths.iter().map(|path| zk.delete(path, None))).await.unwrap();
    }
}

async fn read_by_client(host: &str) -> usize {
    let mut feed = Client::connect(host).await.unwrap().feed("/", Zxid::ZERO).unwrap();
    let mut events = 0;
    while let Some(transaction) = feed.poll().await.unwrap() {
        events += transaction.events.len();
    }
    events
}

fn read_by_command(host: &str) -> usize {
    let mut command = Command::new(ZOOSIM);
    command.args(["feed", "--hosts", host, "--since", "0"]).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut out = std::io::BufReader::with_capacity(64 << 10, child.stdout.take().unwrap());
    let skip_line = || std::io::BufRead::skip_until(&mut out, b'\n').ok().filter(|&len| len > 0);
    let lines = std::iter::from_fn(skip_line).count();
    assert!(child.wait().unwrap().success());
    lines
}

fn catching_up(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (command, dir) = (vec![ZOOSIM.into(), "serve".into()], env!("CARGO_TARGET_TMPDIR"));
    let mut server = Ensemble::new(command, 1, "snapCount=10000000\n", dir.as_ref()).unwrap();
    let host = &server.host(0).to_string();
    server.start_all().unwrap();
    server.leader().unwrap();
    runtime.block_on(fill(host));

    let mut group = criterion.benchmark_group("feed");
    group.throughput(Throughput::Elements(EVENTS as u64)).sampling_mode(SamplingMode::Flat);
    group.sample_size(10).warm_up_time(Duration::from_millis(1));
    let by_client = || runtime.block_on(read_by_client(host));
    let readers: [(_, &dyn Fn() -> usize); 2] =
        [("client", &by_client), ("command", &|| read_by_command(host))];
    for (name, read) in readers {
        let mut pass = || {
            server.kill_all();
            server.start_all().unwrap();
            server.leader().unwrap();
            let started = Instant::now();
            assert_eq!(read(), EVENTS);
            started.elapsed()
        };
        group.bench_function(name, |bencher| bencher.iter_custom(|n| (0..n).map(|_| pass()).sum()));
    }
}

criterion_group!(benches, catching_up);
criterion_main!(benches);
