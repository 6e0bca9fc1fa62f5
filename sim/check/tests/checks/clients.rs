//! C1 to C20.

use zoosim_check::Property::{self, *};
use zoosim_check::{History, Settings, SyncPromise, Verdict};

use crate::script::history;

fn broken(history: &History) -> Option<Property> {
    match zoosim_check::check(history) {
        Verdict::Held => None,
        Verdict::Broken(violation) => Some(violation.property),
        Verdict::Undecided(obstacle) => panic!("undecided: {obstacle}"),
    }
}

fn clients_alone(script: &str) -> History {
    History { transactions: None, ..history(script, Settings::default()) }
}

/// `expected` is the verdict with the servers' list of transactions, and then without it.
#[track_caller]
fn check_with(settings: Settings, expected: [Option<Property>; 2], script: &str) {
    let listed = history(script, settings);
    let alone = History { transactions: None, ..listed.clone() };
    let verdicts = [&listed, &alone].map(zoosim_check::check);
    assert_eq!([&listed, &alone].map(broken), expected, "{verdicts:#?}");
}

#[track_caller]
fn check(expected: impl Into<Option<Property>>, script: &str) {
    check_with(Settings::default(), [expected.into(); 2], script);
}

/// Each line is a test: its name, its verdict, and its history.
macro_rules! cases {
    ($($name:ident: $expected:expr, $script:literal;)*) => {
        $(#[test] fn $name() { check($expected, $script) })*
    };
}

cases! {
    write_ordered_before_one_that_had_finished: C1, "
        a create /x -> /x @11
        b create /y -> /y @10";
    concurrent_writes_take_either_order: None, "
        a create /x
        b create /y -> /y @10
        a -> /x @11";
    refusal_that_was_untrue: C1, "
        a create /x -> /x @10
        b delete /x -> NoNode @11";
    refusal_that_was_untrue_after_an_expiry: C1, "
        a create /x -> /x @10
        a create /e -e -> /e @11
        expire a @12
        b ls / -> x zookeeper @12
        a delete /x -> NoNode @13";

    two_writes_with_one_zxid: C2, "
        a create /x
        b create /y -> /y @10
        a -> /x @10";
    transaction_with_two_times: C2, "
        a create /x hi -> /x @10
        a get /x -> hi v0 c10 m10 t1 @10
        a get /x -> hi v0 c10 m10 t2 @10";
    stat_with_a_wrong_version: C2, "
        a create /x -> /x @10
        a set /x hi -> v2 c10 m11 @11";

    replies_out_of_order: C3, "
        a exists /x
        a exists /y
        a 2 -> NoNode @1";
    read_includes_a_later_write: C3, "
        a ls /
        a create /x
        a -> x zookeeper @10
        a -> /x @10";
    unknown_writes_of_one_connection_change_places: C3, "
        a create /x hi @11
        a create /y yo @10
        b get /x -> hi v0 c11 m11 @11
        b get /y -> yo v0 c10 m10 @11";

    stale_read_is_legal: None, "
        a create /x -> /x @10
        b exists /x -> NoNode @2";
    reads_of_two_paths_fit_no_one_prefix: C4, "
        a create /x -> /x @10
        a create /y -> /y @11
        b ls / -> y zookeeper @11";
    value_that_nobody_wrote: C4, "
        a create /x hi -> /x @10
        a set /x lost
        b get /x -> junk v1 c10 m10 @10";
    descendants_miscounted: C4, "
        a multi create /x; create /x/y -> /x; /x/y @10
        a count /x -> 2 @10";

    older_read_on_another_server: C5, "
        a create /x -> /x @10
        b ls /x -> none @10
        c resumes b
        c ls /x -> NoNode @2";
    read_older_than_an_event_after_a_reconnect_is_legal: None, "
        b exists /x -w -> NoNode @2
        a create /x -> /x @10
        b event NodeCreated /x @10
        b ping -> ok @10
        c resumes b
        c exists /x -> NoNode @2";
    reply_shows_more_than_its_zxid: C5, "
        a create /x hi -> /x @10
        b get /x -> hi v0 c10 m10 @2";

    read_misses_what_preceded_its_sessions_write: C6, "
        a create /x -> /x @10
        b create /y -> /y @11
        b exists /x -> NoNode @2";

    stale_read_after_a_sync: C7, "
        a create /x -> /x @10
        b sync / -> / @2
        b exists /x -> NoNode @2";

    unknown_write_happens_after_a_read_missed_it: None, "
        a create /x hi @11
        b create /y -> /y @10
        b get /x -> NoNode @10
        b get /x -> hi v0 c11 m11 @11";
    unknown_writes_seen_only_in_a_version: None, "
        a create /x -> /x @10
        b set /x one @11
        c set /x lost
        d set /x two @12
        a set /x end -> v3 c10 m13 @13";
    unknown_create_and_delete_seen_only_in_a_sequence: None, "
        a create /x @10
        b delete /x @11
        c create /n -s -> /n0000000001 @12
        c ls / -> n0000000001 zookeeper @12";

    write_lost_in_a_new_epoch: C9, "
        a create /x -> /x @100000001
        b create /y -> /y @200000001
        b exists /x -> NoNode @200000001
        forget @100000001";

    reader_sees_part_of_a_multi: C10, "
        a multi create /x; create /y -> /x; /y @10
        b exists /y -> NoNode @10";
    failed_multi_has_its_codes: None, "
        a multi create /x; delete /y; create /z -> Ok; NoNode; RuntimeInconsistency @10
        a exists /x -> NoNode @10";
    failed_multi_fires_a_watch: C10, "
        b exists /x -w -> NoNode @2
        a multi create /x; delete /y -> Ok; NoNode @10
        b event NodeCreated /x @10";

    suffix_handed_out_again: C11, "
        a create /n -s -> /n0000000000 @10
        a delete /n0000000000 -> ok @11
        a create /n -s -> /n0000000000 @12";

    ephemeral_outlives_its_session: C12, "
        a create /e hi -e -> /e @10
        a close -> ok @11
        b get /e -> hi v0 c10 m10 o1 @11";
    write_succeeds_after_the_close: C12, "
        a close -> ok @10
        a create /e -e -> /e @11";
    ephemeral_with_a_child: C12, "
        a create /e -e -> /e @10
        a create /e/x -> /e/x @11";
    expiry_and_the_reaper_remove_nodes: None, "
        a create /box -c -> v0 c10 m10 @10
        a create /box/e -e -> /box/e @11
        expire a @12
        reap /box @13
        b ls / -> zookeeper @13";

    closed_session_resumes: C13, "
        a close -> ok @10
        b resumes a
        b ping -> ok @10";

    write_through_the_former_server: C14, "
        a ping -> ok @1
        b resumes a
        b ping -> ok @1
        a create /x -> /x @10";

    missed_event: C15, "
        b exists /x -w -> NoNode @2
        a create /x -> /x @10
        b ping -> ok @10";
    event_lost_with_its_connection: None, "
        b exists /x -w -> NoNode @2
        a create /x -> /x @10";
    failed_get_sets_no_watch: None, "
        b get /x -w -> NoNode @2
        a create /x -> /x @10
        b ping -> ok @10";

    event_after_the_reply_that_shows_the_change: C16, "
        b exists /x -w -> NoNode @2
        a create /x -> /x @10
        b ls /x -> none @10
        b event NodeCreated /x @10";
    events_out_of_write_order: C16, "
        b watch / -> ok @2
        a create /x -> /x @10
        a create /y -> /y @11
        b event NodeCreated /y @11
        b event NodeCreated /x @10";
    events_of_one_transaction_take_any_order: None, "
        b watch / -> ok @2
        a multi create /x; create /y -> /x; /y @10
        b event NodeCreated /y @10
        b event NodeCreated /x @10
        b ping -> ok @10";

    one_shot_watch_fires_twice: C17, "
        b exists /x -w -> NoNode @2
        a create /x -> /x @10
        a delete /x -> ok @11
        b event NodeCreated /x @10
        b event NodeDeleted /x @11";
    removed_watch_fires: C17, "
        b watch / -> ok @2
        b unwatch / -> ok @2
        a create /x -> /x @10
        b event NodeCreated /x @10";

    change_during_a_reconnect_is_not_reported: C18, "
        a create /x -> /x @10
        a set /x hi -> v1 c10 m11 @11
        b rewatch /x 10 -> ok @11";
    catch_up_event_without_its_reply: None, "
        a create /x -> /x @10
        a set /x hi -> v1 c10 m11 @11
        b rewatch /x 10
        b event NodeDataChanged /x";

    recursive_watch_fires_only_once: C19, "
        b watch / -> ok @2
        a create /x -> /x @10
        b event NodeCreated /x @10
        a create /x/y -> /x/y @11
        b ping -> ok @11";

    read_without_the_login: C20, "
        a login ann:secret -> ok @0
        a create /x -acl=auth -> /x @10
        a ls /x -> none @10
        b ls /x -> none @10";
    event_about_an_unreadable_node: C20, "
        b watch / -> ok @2
        a create /x -acl=30 -> /x @10
        b event NodeCreated /x @10";
    unreadable_node_is_no_missed_event: None, "
        b watch / -> ok @2
        a create /x -acl=30 -> /x @10
        b ping -> ok @10";
}

#[test]
fn deposed_leader_may_answer_a_weak_sync() {
    let script = "a create /x -> /x @100000001 \n b sync / -> / @2 \n b exists /x -> NoNode @2";
    check(C7, script);
    let weak = Settings { sync: SyncPromise::Weak, ..Settings::default() };
    check_with(weak.clone(), [None; 2], script);
    check_with(weak, [Some(C7); 2], &script.replace("100000001", "10"));
}

#[test]
fn only_apaches_leader_may_lag_behind_its_commits() {
    let once = "a create /x -> /x @10 \n b sync / -> / @3 \n b get /x -> NoNode @3";
    let twice = format!("{once} \n c sync / -> / @3 \n c get /x -> NoNode @3");
    let once = format!("{once} \n c ping -> ok @3");
    let apache = |sync, leaders: &[(u32, u64)]| Settings {
        apache: true,
        sync,
        leaders: leaders.iter().copied().collect(),
        ..Settings::default()
    };
    check_with(apache(SyncPromise::Weak, &[]), [None; 2], &once);
    check_with(apache(SyncPromise::Weak, &[(0, 2)]), [None; 2], &once);
    check_with(apache(SyncPromise::Weak, &[(0, 1)]), [Some(C7); 2], &once);
    check_with(apache(SyncPromise::Weak, &[]), [Some(C7); 2], &twice);
    check_with(apache(SyncPromise::Strong, &[]), [Some(C7); 2], &once);
}

#[test]
fn apache_may_skip_a_write_only_if_its_session_may_have_moved() {
    let moved = "a create /x \n a sync / \n b resumes a \n a 2 -> / @1";
    let apache = || Settings { apache: true, ..Settings::default() };
    check_with(apache(), [None; 2], moved);
    check_with(apache(), [Some(C3); 2], &moved.replace("b resumes a", ""));
    check_with(apache(), [Some(C3); 2], &moved.replace("create", "get"));
    check(C3, moved);
}

#[test]
fn apaches_leader_may_not_go_back_on_what_it_has_shown() {
    let script = "
        a create /x -> /x @10
        b create /y -> /y @11
        c sync / -> / @3
        c get /x -> NoNode @3";
    let settings = Settings { apache: true, sync: SyncPromise::Weak, ..Settings::default() };
    let mut history = history(script, settings);
    assert_eq!(broken(&history), None);
    for record in &mut history.records {
        if let zoosim_check::Entry::Open(open) = &mut record.entry
            && open.server == 1
        {
            open.server = 3;
        }
    }
    assert_eq!(broken(&history), Some(C7));
}

#[test]
fn unknown_write_lands_after_a_later_one() {
    let script = "
        a create /x @11
        b resumes a
        b create /y -> /y @10
        b ls /x -> NoNode @10
        b ls /x -> none @11";
    check_with(Settings::default(), [Some(C8), Some(C4)], script);
}

#[test]
fn unknown_write_lands_before_an_earlier_read() {
    let script = "
        a ls /
        a create /x @10
        a -> x zookeeper @10";
    check_with(Settings::default(), [Some(C3), Some(C4)], script);
}

#[test]
fn session_lives_on_after_its_client_was_told_that_it_had_expired() {
    let start = "a create /e hi -e -> /e @10 \n";
    let told = ["b refused a \n c create /y -> /y @12", "a create /y -> SessionExpired @12"];
    let signs_of_life = [
        (C12, "c get /e -> hi v0 c10 m10 o1 @12"),
        (C12, "a create /x -> /x @13"),
        (C4, "a create /x @13 \n c ls /x -> none @13"),
    ];
    for told in told {
        check(None, &format!("{start} expire a @11 \n {told} \n c get /e -> NoNode @12"));
        for (property, sign) in signs_of_life {
            let alone = clients_alone(&format!("{start} {told} \n {sign}"));
            assert_eq!(broken(&alone), Some(property), "{told}, {sign}");
        }
    }
}

#[test]
fn no_expiry_explains_the_loss_of_an_ephemeral_whose_session_then_resumes() {
    let script = "
        a create /e -e -> /e @10
        expire a @11
        c ls / -> zookeeper @11
        b resumes a
        b ping -> ok @11";
    check_with(Settings::default(), [Some(C13), Some(C4)], script);
}

/// In a long history, a first guess that fails where nothing is in doubt counts as a proof.
#[test]
fn doubts_that_a_first_guess_overlooks_raise_no_alarm() {
    let acl_replaced_unseen = "
        a create /x -acl=30 -> /x @10
        b delete /x @11
        b create /x @12
        d resumes b
        d create /y -> /y @13
        c watch / -> ok @13
        a delete /x -> ok @14
        c event NodeDeleted /x @14";
    let node_named_only_in_a_failed_multi = "
        a create /x -> /x @10
        a create /q -> /q @11
        b create /q/n -s @12
        a multi set /x; set /q/n0000000000; set /y -> Ok; Ok; NoNode @13";
    for script in [acl_replaced_unseen, node_named_only_in_a_failed_multi] {
        check(None, script);
        let long = clients_alone(&("a ping -> ok @1 \n".repeat(40_000) + script));
        let verdict = zoosim_check::check(&long);
        assert!(!matches!(verdict, Verdict::Broken(_)), "{verdict:?}");
    }
}

#[test]
fn only_servers_know_that_a_session_had_not_expired() {
    check_with(Settings::default(), [Some(C13), None], "a ping -> ok @1 \n b refused a");
}

#[test]
fn reaper_takes_a_container_that_was_never_used() {
    let script = "a create /box -c -> v0 c10 m10 @10 \n reap /box @11 \n a ls /box -> NoNode @11";
    check_with(Settings::default(), [Some(C9), Some(C4)], script);
}

/// Only the last sequence number tells that sixteen nodes came and went, half of them by expiry.
#[test]
fn long_run_of_unseen_transactions_is_inferred() {
    let each =
        |line: fn(char, u32) -> String| ('b'..='i').zip(0..).map(|(c, n)| line(c, n)).collect();
    let phases: [String; 5] = [
        each(|c, n| format!("{c} create /{c} -e @1{n}\n")),
        each(|c, n| {
            format!("{c} create /own @{:x}\n{c} delete /own @{:x}\n", 0x20 + 2 * n, 0x21 + 2 * n)
        }),
        each(|c, n| format!("expire {c} @3{n}\n")),
        "a ls / -> zookeeper @37\n".into(),
        "a create /s -s -> /s0000000016 @38".into(),
    ];
    let script = phases.concat();
    check(None, &script);

    let too_many = clients_alone(&script.replace("0000000016", "0000000017"));
    assert_ne!(zoosim_check::check(&too_many), Verdict::Held);
}

#[test]
fn hard_quota_is_overrun() {
    let script = "
        a create /zookeeper/quota/q -> /zookeeper/quota/q @10
        a create /zookeeper/quota/q/zookeeper_limits countHardLimit=1 -> /zookeeper/quota/q/zookeeper_limits @11
        a create /zookeeper/quota/q/zookeeper_stats -> /zookeeper/quota/q/zookeeper_stats @12
        a create /q -> /q @13
        a create /q/x -> /q/x @14";
    let settings = || Settings { enforce_quota: true, ..Settings::default() };
    check_with(settings(), [Some(C1), None], script);
    check_with(settings(), [None; 2], &script.replace("-> /q/x", "-> QuotaExceeded"));
}

#[test]
fn violation_sets_expected_against_observed() {
    let script = "a create /x -> /x @10 \n b delete /x -> NoNode @11";
    let Verdict::Broken(violation) = zoosim_check::check(&history(script, Settings::default()))
    else {
        panic!("it held");
    };
    let expected = "\
C1 (Linearizable writes): delete /x returned NoNode at 0x11, where the write order gives ok.
     0.004000s  client 1 at server 1 sends #4 create /x = \"\"
     0.005000s  client 1 at server 1 gets #4 /x at 0x10
     0.006000s  client 2 at server 2 sends #6 delete /x
     0.007000s  client 2 at server 2 gets #6 NoNode at 0x11";
    assert_eq!(violation.to_string(), expected);
}
