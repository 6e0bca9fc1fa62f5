use super::*;

const SCRIPT: &str = r#"
duration = "1.5s"

[[faults]]
do = "power-loss"
target = "trigger"
on = { event = "epochs-stored", from = "follower", nth = 2 }
for = "200ms"

[[faults]]
do = "partition"
target = [1, 3]
peer = "clients"
at = "1s"

[[faults]]
do = "crash"
target = 3
"#;

fn read(text: &str) -> Result<Plan, String> {
    let plan: Plan = toml::from_str(text).map_err(|error| error.message().to_owned())?;
    plan.validate().map_err(|error| error.to_string())?;
    Ok(plan)
}

#[test]
fn a_plan_reads_back_as_it_was_written() {
    let plan = read(SCRIPT).unwrap();
    assert_eq!(plan.duration, Duration::from_millis(1500));
    assert_eq!(plan.faults[0].on.as_ref().unwrap().from, Some(Who::Follower.into()));
    assert_eq!(read(&toml::to_string(&plan).unwrap()), Ok(plan));
}

#[test]
fn dropping_a_server_leaves_a_valid_plan() {
    let mut plan = read(SCRIPT).unwrap();
    plan.remove_server(3);
    let targets: Vec<_> = plan.faults.iter().map(|fault| fault.target.clone()).collect();
    assert_eq!(targets, [Who::Trigger.into(), Target::Servers(vec![1])]);
    assert_eq!(plan.validate(), Ok(()));
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let cases = [
        ("faults = [{ do = 'crash', target = 4 }]", "faults[0].target: there is no server 4"),
        (
            "faults = [{ do = 'crash', target = 'boss' }]",
            "unknown variant `boss`, expected one of `leader`",
        ),
        (
            "faults = [{ do = 'crash', target = 'trigger' }]",
            "faults[0].target: \"trigger\" needs a trigger",
        ),
        ("faults = [{ do = 'crash', target = 'clients' }]", "faults[0].target: only servers"),
        (
            "faults = [{ do = 'crash', target = 1, peer = 2 }]",
            "faults[0].peer: crash is not a network",
        ),
        (
            "faults = [{ do = 'pause', target = { client = 7 } }]",
            "faults[0].target: there is no client 7",
        ),
        ("faults = [{ do = 'flap', target = 1 }]", "faults[0].by: flap needs at least 1ms"),
        (
            "faults = [{ do = 'reset', target = 1, for = '1s' }]",
            "faults[0].for: reset is over at once",
        ),
        (
            "faults = [{ do = 'crash', target = 1, on = { event = 'acked', delay = '1s', effects = 1 } }]",
            "faults[0].on.effects: give either",
        ),
        (
            "clients = [{ steps = [{ at = '1s', wiat = true, abandon = {} }] }]",
            "unknown field `wiat`",
        ),
        (
            "clients = [{ steps = [{ at = '1s', hop.linger = '1h' }] }]",
            "clients[0].steps[0].hop.linger: 3600s is not from 0ns to 40s",
        ),
        (
            "clients = [{ steps = [{ at = '1s', send.op = 'feed' }] }]",
            "clients[0].steps[0].send: only",
        ),
        ("ensemble.servers = [{ id = 1 }, { id = 1 }]", "ensemble.servers[1].id: another server"),
        (
            "ensemble.servers = [{ id = 1, seat = 'observer' }]",
            "ensemble.servers: there is no voter",
        ),
        ("ensemble.servers = [{ id = 1, group = 1 }, { id = 2 }]", "ensemble.servers[1].group:"),
        ("ensemble.standalone = true", "ensemble.standalone: needs exactly one server"),
        ("ensemble.tick = '0s'", "ensemble.tick: 0ns is not from 1ms to"),
        ("network.fragmentation = nan", "network.fragmentation: NaN is not from 0.0 to 1.0"),
    ];
    for (text, start) in cases {
        let error = read(text).unwrap_err();
        assert!(error.starts_with(start), "{text} gave {error}");
    }
}
