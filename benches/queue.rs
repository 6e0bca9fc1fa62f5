//! The queue's rate with 1,000 and with 100,000 messages of 100 bytes pending. One client offers a
//! message, takes one and acknowledges it, so the backlog stays the same.
//!
//! It starts a standalone server, unless `ZOOSIM_HOSTS` names an ensemble.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use zoosim_client::Client;
use zoosim_client::recipes::Queue;
use zoosim_load::Ensemble;

const MESSAGE: [u8; 100] = [b'x'; 100];

async fn cycle(queue: &Queue, times: u64) -> Duration {
    let started = Instant::now();
    for _ in 0..times {
        queue.offer(MESSAGE).await.unwrap();
        queue.take().await.unwrap().ack().await.unwrap();
    }
    started.elapsed()
}

fn rates(criterion: &mut Criterion) {
    let command = vec![env!("CARGO_BIN_EXE_zoosim").into(), "serve".into()];
    let mut server = Ensemble::new(command, 1, "", env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap();
    let hosts = std::env::var("ZOOSIM_HOSTS").unwrap_or_else(|_| {
        server.start_all().unwrap();
        server.host(0).to_string()
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();

    let mut group = criterion.benchmark_group("queue");
    group.throughput(Throughput::Elements(1)).sample_size(20);
    for pending in [1000, 100_000] {
        let zk = runtime.block_on(Client::connect(&hosts)).unwrap();
        let path = format!("/queue-{:x}", zk.random());
        let queue = Queue::new(&zk, &path);
        runtime.block_on(queue.offer_all(&vec![MESSAGE; pending])).unwrap();
        group.bench_function(BenchmarkId::new("pending", pending), |bencher| {
            bencher.iter_custom(|times| runtime.block_on(cycle(&queue, times)));
        });
        runtime.block_on(zk.delete_all(&path)).unwrap();
        runtime.block_on(zk.close());
    }
}

criterion_group!(benches, rates);
criterion_main!(benches);
