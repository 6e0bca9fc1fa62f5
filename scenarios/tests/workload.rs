use std::collections::BTreeSet;
use std::time::Duration;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use strum::IntoEnumIterator;
use zoosim_scenarios::{Action, ClientPlan, Facts, Move, Step, WorkloadSpec, generate};
use zoosim_wire::{Container, Create, OpCode, Request};

const DURATION: Duration = Duration::from_secs(30);
const FAULT: Duration = Duration::from_secs(11);

fn plans(spec: &WorkloadSpec, seed: u64) -> Vec<ClientPlan> {
    let facts = Facts {
        voters: vec![1, 2, 3],
        spares: vec![4],
        tick: Duration::from_secs(1),
        reconfig: seed.is_multiple_of(2),
        fault_times: vec![FAULT],
        ..Facts::default()
    };
    generate(spec, &facts, DURATION, &mut Xoshiro256PlusPlus::seed_from_u64(seed))
}

fn steps(spec: &WorkloadSpec, seed: u64) -> impl Iterator<Item = Step> + use<> {
    plans(spec, seed).into_iter().flat_map(|plan| plan.steps)
}

fn opcodes(spec: &WorkloadSpec, seed: u64) -> BTreeSet<OpCode> {
    steps(spec, seed).filter_map(|step| step.action.request().map(Request::opcode)).collect()
}

#[test]
fn plans_repeat_survive_json_and_keep_their_steps_in_order() {
    for seed in 0..30 {
        let made = plans(&WorkloadSpec::default(), seed);
        assert_eq!(made, plans(&WorkloadSpec::default(), seed));
        let json = serde_json::to_string(&made).unwrap();
        assert_eq!(serde_json::from_str::<Vec<ClientPlan>>(&json).unwrap(), made);
        for plan in made {
            assert!(plan.steps.iter().map(|step| step.at).chain([DURATION]).is_sorted());
        }
    }
}

#[test]
fn the_swarm_uses_every_opcode_but_no_seed_has_to() {
    let sets: Vec<_> = (0..100).map(|seed| opcodes(&WorkloadSpec::default(), seed)).collect();
    let used: BTreeSet<_> = sets.iter().flatten().copied().collect();
    let unused: Vec<_> = OpCode::iter().filter(|opcode| !used.contains(opcode)).collect();
    // The session sends pings and setWatches itself, and a check is only ever part of a multi.
    use OpCode::*;
    assert_eq!(unused, [Ping, Check, SetWatches, Sasl, SetWatches2, Feed]);
    assert!(sets.iter().any(|set| !set.contains(&Multi)));
    assert!(sets.iter().skip(1).step_by(2).all(|set| !set.contains(&Reconfig)));
}

#[test]
fn a_mix_is_followed() {
    let mix = [(Move::Get, 1), (Move::Set, 3)].into();
    let spec = WorkloadSpec { ops: 1000.into(), swarm: false, mix, ..WorkloadSpec::default() };
    let count = |opcode| {
        steps(&spec, 1).filter(|step| step.action.request().unwrap().opcode() == opcode).count()
    };
    assert_eq!(count(OpCode::GetData) + count(OpCode::SetData), 1000);
    assert!((200..300).contains(&count(OpCode::GetData)));
}

#[test]
fn no_value_is_written_twice() {
    for seed in 0..30 {
        let mut values = BTreeSet::new();
        for step in steps(&WorkloadSpec::default(), seed) {
            let ops = match step.action.request() {
                Some(Request::Multi { ops }) => &ops[..],
                other => other.map_or(&[][..], std::slice::from_ref),
            };
            for op in ops {
                if let Request::Create(Create { data, .. }) | Request::SetData { data, .. } = op {
                    assert!(!data.bytes().starts_with(b"v") || values.insert(data.clone()));
                }
            }
        }
    }
}

#[test]
fn work_clusters_just_before_a_fault() {
    let near = FAULT - Duration::from_millis(100)..=FAULT;
    let all: Vec<_> = (0..50).flat_map(|seed| steps(&WorkloadSpec::default(), seed)).collect();
    // An even spread would put one step in 300 there.
    assert!(all.iter().filter(|step| near.contains(&step.at)).count() > all.len() / 50);
}

#[test]
fn a_step_is_one_short_object() {
    let json = r#"{"at":"1s 5ms","wait":true,"send":{"op":"delete","path":"/a","version":2}}"#;
    let step: Step = serde_json::from_str(json).unwrap();
    assert_eq!(step.action, Action::Send(Request::Delete { path: "/a".into(), version: 2 }));
    assert_eq!(serde_json::to_string(&step).unwrap(), json);
}

#[test]
fn a_spec_that_cannot_work_names_its_key() {
    let good = WorkloadSpec::default();
    assert_eq!(good.validate(), Ok(()));
    let key = |spec: WorkloadSpec| spec.validate().unwrap_err().key();
    assert_eq!(key(WorkloadSpec { clients: 1001.into(), ..good.clone() }), "clients");
    assert_eq!(key(WorkloadSpec { mix: [(Move::Set, 0)].into(), ..good }), "mix");
}
