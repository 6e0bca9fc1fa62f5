//! What each kind of step puts on the wire, read from the history of a run.

use std::time::Duration;

use zoosim_check::{Entry, Record};
use zoosim_scenarios::ClientPlan;
use zoosim_wire::ErrorCode;
use zoosim_world::{Options, Plan, run};

/// The records of one client with these steps, on three servers with no faults.
fn play(steps: &str) -> Vec<Record> {
    let client: ClientPlan = toml::from_str(&format!("timeout = '1s'\nsteps = [{steps}]")).unwrap();
    let mut plan =
        Plan { duration: Duration::from_secs(6), clients: vec![client], ..Plan::default() };
    plan.ensemble.tick = Duration::from_millis(100);
    plan.ensemble.limits.max_request = 1024;
    let outcome = run(&plan, &Options { history: true, ..Options::default() });
    assert!(outcome.violation.is_none(), "{:?}", outcome.violation);
    outcome.history.unwrap().records
}

fn of_the_plan(records: &[Record]) -> impl Iterator<Item = &Entry> {
    records.iter().filter(|record| record.connection >> 32 == 1).map(|record| &record.entry)
}

fn requests(records: &[Record]) -> Vec<String> {
    let sent = of_the_plan(records).filter_map(|entry| match entry {
        Entry::Request(sent) if sent.xid > 0 => Some(sent.body.to_string()),
        _ => None,
    });
    sent.collect()
}

fn results(records: &[Record]) -> Vec<ErrorCode> {
    let codes = of_the_plan(records).filter_map(|entry| match entry {
        Entry::Reply(reply) if reply.xid > 0 => {
            Some(reply.result.as_ref().err().copied().unwrap_or(ErrorCode::Ok))
        }
        _ => None,
    });
    codes.collect()
}

fn create(path: &str, flags: i32) -> String {
    format!(
        "send = {{ op = 'create', path = '{path}', data = 'v', flags = {flags}, via = 'create2' }}"
    )
}

#[test]
fn steps_are_completed_from_earlier_replies() {
    let records = play(&format!(
        "{{ at = '1s', {} }},
         {{ at = '1s', pad = 4, send = {{ op = 'setData', path = '/a', data = 'w', version = -1 }} }},
         {{ at = '1s', wait = true, cas = {{ op = 'setData', path = '/a', data = 'x', version = 0 }} }},
         {{ at = '1s', {} }},
         {{ at = '2s', send = {{ op = 'delete', path = '/s-*', version = -1 }} }}",
        create("/a", 0),
        create("/s-", 2),
    ));
    let sent = requests(&records);
    assert_eq!(sent[1..3], ["setData /a = w...", "setData /a = x if version 1"]);
    assert_eq!(sent[4], "delete /s-0000000001");
    assert_eq!(results(&records), [ErrorCode::Ok; 5]);
}

#[test]
fn a_write_that_lingers_behind_a_hop_comes_too_late() {
    for (linger, expected) in [("50ms", ErrorCode::NoNode), ("0s", ErrorCode::Ok)] {
        let records = play(&format!(
            "{{ at = '1s', send = {{ op = 'sync', path = '/' }} }},
             {{ at = '2s', {} }},
             {{ at = '2s', hop = {{ to = 2, linger = '{linger}' }} }},
             {{ at = '3s', send = {{ op = 'exists', path = '/a', watch = false }} }}",
            create("/a", 0),
        ));
        assert_eq!(results(&records), [ErrorCode::Ok, expected], "after {linger}");
    }
}

#[test]
fn only_a_long_silence_costs_the_session_and_the_next_step_opens_another() {
    for (silence, expected) in [("300ms", ErrorCode::Ok), ("2s", ErrorCode::NoNode)] {
        let records = play(&format!(
            "{{ at = '1s', {} }},
             {{ at = '2s', silence = '{silence}' }},
             {{ at = '5s', send = {{ op = 'exists', path = '/e', watch = false }} }}",
            create("/e", 1),
        ));
        assert_eq!(results(&records), [ErrorCode::Ok, expected], "after {silence}");
    }
}

#[test]
fn the_run_ends_by_reading_every_node_from_every_server() {
    let steps =
        format!("{{ at = '1s', {} }}, {{ at = '1s', {} }}", create("/a", 0), create("/a/b", 0));
    let reads = play(&steps).into_iter().filter(|record| {
        matches!(&record.entry, Entry::Request(sent) if sent.body.to_string() == "getData /a/b")
    });
    assert_eq!(reads.count(), 3);
}

#[test]
fn a_request_that_the_servers_would_hang_up_on_is_not_sent() {
    // With 21 bytes around the data, the first is as large as a request may be.
    let set = "send = { op = 'setData', path = '/', data = 'w', version = -1 }";
    let records =
        play(&format!("{{ at = '5s', pad = 1003, {set} }}, {{ at = '5s', pad = 1004, {set} }}"));
    assert_eq!((requests(&records).len(), results(&records)), (1, vec![ErrorCode::Ok]));
}
