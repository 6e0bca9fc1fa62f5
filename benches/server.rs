//! The server's own work, with no IO: the codec, the tree, the log and a replicated commit.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use zoosim_bare::{Ensemble, Requests};
use zoosim_wire::{Framer, OpCode, Request, RequestHeader};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH: usize = 128;

fn codec(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Elements(BATCH as u64));
    let (sets, mut framer, mut out) = (Requests::sets(BATCH), Framer::default(), Vec::new());
    group.bench_function("decode and encode setData", |bench| {
        bench.iter(|| {
            out.clear();
            let mut frames = framer.feed(black_box(&sets.frames));
            while let Some(frame) = frames.next_frame().unwrap() {
                let request = Request::decode(OpCode::SetData, &frame[RequestHeader::SIZE..]);
                request.unwrap().encode_frame(1, &mut out);
            }
            out.len()
        })
    });
}

fn tree(criterion: &mut Criterion) {
    const NODES: usize = 100_000;
    let mut group = criterion.benchmark_group("tree");
    group.throughput(Throughput::Elements(NODES as u64)).sample_size(10);
    let creates = Requests::creates(NODES);
    group.bench_function("create", |bench| {
        bench.iter_batched_ref(
            || Ensemble::start(1),
            |server| server.serve(&creates),
            BatchSize::PerIteration,
        )
    });
    let mut server = Ensemble::start(1);
    server.serve(&creates);
    // A stride that shares no factor with the count visits every node, out of cache order.
    let path = |n| format!("/node-{}", n * 7919 % NODES).into();
    let gets = Requests::new(NODES, |n| Request::GetData { path: path(n), watch: false });
    group.bench_function("getData", |bench| bench.iter(|| server.serve(&gets)));
    group.finish();

    let mut group = criterion.benchmark_group("log");
    group.throughput(Throughput::Elements(NODES as u64)).sample_size(10);
    group.bench_function("replay", |bench| bench.iter(|| server.restarted()));
}

fn commit(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("commit");
    for (servers, count) in [(1, BATCH), (3, 1), (3, BATCH), (5, BATCH)] {
        let (mut ensemble, sets) = (Ensemble::start(servers), Requests::sets(count));
        ensemble.serve(&Requests::creates(count));
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(format!("{servers} servers, {count} at a time"), |bench| {
            bench.iter(|| ensemble.serve(&sets))
        });
    }
}

criterion_group!(benches, codec, tree, commit);
criterion_main!(benches);
