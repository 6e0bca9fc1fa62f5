//! A whole `reference` run, and the check of its history alone.

use criterion::{Criterion, criterion_group, criterion_main};
use zoosim_check::{History, Verdict, check};
use zoosim_search::{Source, Trial};
use zoosim_world::Options;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn simulator(criterion: &mut Criterion) {
    let reference = Source::open("reference").unwrap();
    let run = |seed, history| {
        let outcome =
            Trial::run(&reference, seed, None, Options { history, ..Options::default() }).outcome;
        assert_eq!(outcome.violation, None);
        outcome
    };
    let mut seeds = 0..;
    criterion.bench_function("simulator/reference", |bench| {
        bench.iter(|| run(seeds.next().unwrap(), false))
    });

    let with_servers = run(0, true).history.unwrap();
    let clients_only = History { transactions: None, ..with_servers.clone() };
    for (name, history) in
        [("with the servers' order", with_servers), ("from clients alone", clients_only)]
    {
        criterion.bench_function(&format!("checker/{name}"), |bench| {
            bench.iter(|| assert_eq!(check(&history), Verdict::Held))
        });
    }
}

criterion_group!(benches, simulator);
criterion_main!(benches);
