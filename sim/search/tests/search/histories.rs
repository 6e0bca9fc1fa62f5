//! Simulated histories, checked as if only the clients had been recorded.

use zoosim_check::{History, Verdict, check};
use zoosim_search::{Source, Trial};
use zoosim_world::Options;

#[test]
fn clients_alone_raise_no_false_alarm() {
    let (source, mut held) = (Source::open("swarm").unwrap(), 0);
    for seed in 0..200 {
        let options = Options { history: true, ..Options::default() };
        let mut file = Vec::new();
        let history = Trial::run(&source, seed, None, options).outcome.history.unwrap();
        history.write(&mut file).unwrap();
        assert_eq!(History::read(&file[..]).unwrap(), history, "seed {seed}");
        match check(&History { transactions: None, ..history }) {
            Verdict::Held => held += 1,
            Verdict::Undecided(_) => {}
            Verdict::Broken(violation) => panic!("seed {seed}: {violation}"),
        }
    }
    assert!(held >= 180, "only {held} of 200 were decided");
}
