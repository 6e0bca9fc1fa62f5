//! Simulated histories, checked as if only the clients had been recorded.

use std::collections::BTreeMap;

use zoosim_check::{Entry, History, Record, Verdict, check};
use zoosim_search::{Source, Trial};
use zoosim_wire::{Blob, ErrorCode, Response, StrList};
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
    assert!(held >= 196, "only {held} of 200 were decided");
}

/// A history stays valid if it ends early, and if connections lose their last replies and events.
#[test]
fn knowing_less_raises_no_false_alarm() {
    let source = Source::open("swarm").unwrap();
    for seed in 0..60 {
        let options = Options { history: true, ..Options::default() };
        let mut history = Trial::run(&source, seed, None, options).outcome.history.unwrap();
        history.records.truncate(history.records.len() * (1 + seed as usize % 4) / 5);
        let mut lost = BTreeMap::new();
        history.records.reverse();
        history.records.retain(|Record { connection, entry, .. }| {
            let count = lost.entry(*connection).or_insert(0);
            let is_lost =
                matches!(entry, Entry::Reply(_) | Entry::Event(_)) && *count < connection % 4;
            *count += u64::from(is_lost);
            !is_lost
        });
        history.records.reverse();
        let verdict = check(&History { transactions: None, ..history });
        assert!(!matches!(verdict, Verdict::Broken(_)), "seed {seed}: {verdict:?}");
    }
}

/// Fifty clients that leave whole pipelines of writes unanswered.
fn crowded_history(seed: u64) -> History {
    let text = "base = 'reference'\n[workload]\nclients = 50\nops = 10000\n\
        mix = { set = 50, sequential = 10, create = 2, multi = 3, get = 20, children = 3, watch = 8, hop = 5 }";
    let source = Source::parse("crowded", text).unwrap();
    let options = Options { history: true, ..Options::default() };
    let history = Trial::run(&source, seed, None, options).outcome.history.unwrap();
    History { transactions: None, ..history }
}

#[test]
fn pipelines_of_unknown_outcomes_are_decided() {
    for seed in 0..4 {
        assert_eq!(check(&crowded_history(seed)), Verdict::Held, "seed {seed}");
    }
}

#[test]
fn a_wrong_reply_is_proved_wrong_among_unknown_outcomes() {
    type Answer = Result<Response, ErrorCode>;
    let forgeries: [fn(&Response) -> Option<Answer>; 4] = [
        |response| {
            let Response::Data { stat, .. } = response else { return None };
            let data = Blob::from(vec![b'x'; 100]);
            (stat.data_length == 100).then_some(Ok(Response::Data { data, stat: *stat }))
        },
        |response| {
            let Response::Data { data, mut stat } = response.clone() else { return None };
            stat.version -= 1;
            Some(Ok(Response::Data { data, stat }))
        },
        |response| matches!(response, Response::Data { .. }).then_some(Err(ErrorCode::NoNode)),
        |response| {
            let Response::Children { names, stat } = response else { return None };
            let names = Some(names).filter(|names| names.len() > 10)?;
            Some(Ok(Response::Children { names: StrList::new(names.blobs().skip(5)), stat: *stat }))
        },
    ];
    let sound = crowded_history(0);
    for (index, forge) in forgeries.into_iter().enumerate() {
        let mut history = sound.clone();
        let forged = history.records[sound.records.len() / 2..].iter_mut().find_map(|record| {
            let Entry::Reply(reply) = &mut record.entry else { return None };
            reply.result = forge(reply.result.as_ref().ok()?)?;
            Some(())
        });
        assert!(
            forged.is_some() && matches!(check(&history), Verdict::Broken(_)),
            "forgery {index}"
        );
    }
}
