//! The checker against an independent one, and on long histories with unknown outcomes.

use porcupine_rs::{Model, Operation, check_operations};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use zoosim_check::{Entry, History, Sent, Verdict, check};
use zoosim_wire::{ErrorCode, Reply, Request, Response, Zxid};

use crate::registers::{Call, Node, Outcome, Register};
use crate::script::Recorder;

#[derive(Clone, Debug)]
struct Op {
    key: usize,
    call: Call,
    sent: i64,
    /// When it was answered and how, unless its outcome is unknown.
    answer: Option<(i64, Outcome)>,
}

#[derive(Clone)]
struct Registers;

impl Model for Registers {
    type State = [Option<Register>; 2];
    type Op = Op;
    type Metadata = ();

    fn init() -> Self::State {
        [None; 2]
    }

    fn step(state: &Self::State, op: &Op) -> (bool, Self::State) {
        let mut state = *state;
        let outcome = op.call.apply(&mut state[op.key]);
        (op.answer.is_none_or(|(_, claimed)| claimed == outcome), state)
    }
}

fn porcupine_accepts(ops: &[Op]) -> bool {
    let operation = |op: &Op| Operation::<Registers> {
        client_id: None,
        call_time: op.sent,
        return_time: op.answer.map_or(i64::MAX, |(time, _)| time),
        op: op.clone(),
        metadata: None,
    };
    check_operations(&ops.iter().map(operation).collect::<Vec<_>>())
}

/// The history of servers that claim to have run `ops` in `order`. Each has a session of its own,
/// and a read follows a sync, which makes it linearizable.
fn witness(ops: &[Op], order: &[usize]) -> History {
    let (mut nodes, mut zxid, mut entries) = ([Node::default(); 2], Zxid::new(1, 0), Vec::new());
    let mut recorder = Recorder::default();
    for &index in order {
        let (Op { key, call, sent, answer }, id) = (ops[index].clone(), index as u64 + 1);
        recorder.handshake(id, 0, id as i64);
        zxid.0 += i64::from(call.is_write());
        let _ = nodes[key].apply(call, zxid);
        let mut exchange = |xid, body, result: &dyn Fn(Outcome) -> Result<Response, ErrorCode>| {
            entries.push((sent, id, Entry::Request(Sent { xid, body })));
            let reply = |outcome| Entry::Reply(Reply { xid, zxid, result: result(outcome) });
            entries.extend(answer.map(|(time, outcome)| (time, id, reply(outcome))));
        };
        if !call.is_write() {
            exchange(1, Request::Sync { path: "/".into() }, &|_| Ok(Response::Path("/".into())));
        }
        exchange(2, call.request(key), &|outcome| nodes[key].reply(key, call, outcome));
    }
    entries.sort_by_key(|(time, ..)| *time);
    entries.into_iter().for_each(|(_, connection, entry)| recorder.push(connection, entry));
    recorder.history
}

/// Whether the checker accepts `ops` in some order that begins with `order`.
fn checker_accepts(ops: &[Op], order: &mut Vec<usize>) -> bool {
    if order.len() == ops.len() {
        let verdict = check(&witness(ops, order));
        assert!(!matches!(verdict, Verdict::Undecided(_)), "{verdict:?}");
        return verdict == Verdict::Held;
    }
    (0..ops.len()).any(|next| {
        !order.contains(&next) && {
            order.push(next);
            let accepted = checker_accepts(ops, order);
            order.pop();
            accepted
        }
    })
}

fn call(kind: u32, value: u32, version: i32) -> Call {
    match kind % 8 {
        0 | 1 => Call::Create(value),
        2..=4 => Call::Set(value, version),
        5 => Call::Delete(version),
        _ => Call::Get,
    }
}

/// Operations that ran one every ten ticks. Then some outcomes are hidden, and some falsified.
fn small_history() -> impl Strategy<Value = Vec<Op>> {
    let op = (0..5usize, 0..8u32, -1..2i32, (0..14i64, 0..14i64), 0..12u32);
    prop::collection::vec(op, 2..=5).prop_map(|drawn| {
        let mut state = Registers::init();
        let run = |(index, (key, kind, version, (early, late), fate)): (
            usize,
            (usize, _, _, (i64, i64), _),
        )| {
            let (key, at) = (key / 4, index as i64 * 10);
            let call = call(if index == 0 { 0 } else { kind }, index as u32, version);
            let outcome =
                if fate == 0 { Err(ErrorCode::NoNode) } else { call.apply(&mut state[key]) };
            let outcome = match (fate, call, outcome) {
                (0..=2, ..) => None,
                (3, Call::Create(value), Err(_)) => Some(Ok(Register { value, version: 0 })),
                (3, Call::Create(_), Ok(_)) => Some(Err(ErrorCode::NodeExists)),
                (3, _, Ok(_)) => Some(Err(ErrorCode::NoNode)),
                (4, Call::Get, Ok(read)) => Some(Ok(Register { value: read.value ^ 1, ..read })),
                (4, Call::Set(..), Ok(set)) => {
                    Some(Ok(Register { version: set.version + 1, ..set }))
                }
                _ => Some(outcome),
            };
            // Calls are at even times and returns at odd ones, so none ties.
            Op {
                key,
                call,
                sent: 2 * (at - early),
                answer: outcome.map(|o| (2 * (at + late) + 1, o)),
            }
        };
        drawn.into_iter().enumerate().map(run).collect()
    })
}

fn runner(cases: u32) -> TestRunner {
    let config = ProptestConfig::with_cases(cases);
    TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..config
    })
}

/// Zxids are only a witness: a history is linearizable exactly if some zxids make it pass.
#[test]
fn agrees_with_porcupine() {
    let verdicts = std::cell::RefCell::new([0, 0]);
    let agree = |ops: Vec<Op>| {
        let accepted = porcupine_accepts(&ops);
        verdicts.borrow_mut()[usize::from(accepted)] += 1;
        prop_assert_eq!(checker_accepts(&ops, &mut Vec::new()), accepted);
        Ok(())
    };
    runner(1000).run(&small_history(), agree).unwrap();
    assert!(verdicts.take().iter().all(|&count| count > 100));
}

/// A request's xid, key and call.
type InFlight = (i32, usize, Call);

/// Fifty clients with a request in flight each. One request in twenty loses its connection, and
/// most of those happen all the same.
fn long_history(count: u32, keys: usize) -> History {
    let mut runner = runner(1);
    let rng = runner.rng();
    let (mut recorder, mut nodes, mut zxid) =
        (Recorder::default(), vec![Node::default(); keys], Zxid::new(1, 0));
    let mut clients: Vec<(u64, Option<InFlight>)> = (1..=50).map(|id| (id, None)).collect();
    (1..=50).for_each(|id| recorder.handshake(id, 0, id as i64));
    for xid in 1..count + 50 {
        let client = rng.next_u32() as usize % clients.len();
        let (connection, waiting) = &mut clients[client];
        if let Some((xid, key, call)) = waiting.take() {
            let (fate, node) = (rng.next_u32() % 60, &mut nodes[key]);
            zxid.0 += i64::from(call.is_write() && fate > 0);
            let outcome = (fate > 0).then(|| node.apply(call, zxid));
            if let Some(outcome) = outcome.filter(|_| fate > 2) {
                let result = node.reply(key, call, outcome);
                recorder.push(*connection, Entry::Reply(Reply { xid, zxid, result }));
            } else {
                *connection += 50;
                recorder.handshake(*connection, client as i64 + 1, client as i64 + 1);
            }
        }
        let key = rng.next_u32() as usize % keys;
        let known = nodes[key].0.filter(|_| xid % 2 == 0).map_or(-1, |register| register.version);
        let call = call(rng.next_u32(), xid, known);
        recorder
            .push(*connection, Entry::Request(Sent { xid: xid as i32, body: call.request(key) }));
        *waiting = Some((xid as i32, key, call));
    }
    recorder.history
}

#[test]
fn long_history_with_unknown_outcomes_holds() {
    for keys in [3, 30, 1000] {
        assert_eq!(check(&long_history(20_000, keys)), Verdict::Held, "{keys} keys");
    }
}

#[test]
fn lost_write_is_found_among_unknown_outcomes() {
    let mut history = long_history(20_000, 30);
    let read = history.records[30_000..].iter_mut().find_map(|record| match &mut record.entry {
        Entry::Reply(Reply { result: Ok(Response::Data { stat, .. }), .. }) => Some(stat),
        _ => None,
    });
    read.unwrap().mzxid = Zxid::new(1, 1);
    assert!(matches!(check(&history), Verdict::Broken(_)));
}

#[test]
#[ignore = "a measurement: run it with --ignored --nocapture"]
#[expect(clippy::disallowed_methods, reason = "it measures real time")]
fn a_million_operations() {
    let history = long_history(1_000_000, 1000);
    let start = std::time::Instant::now();
    assert_eq!(check(&history), Verdict::Held);
    println!("checked in {:?}", start.elapsed());
}
