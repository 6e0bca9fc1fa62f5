//! Each of Overlord's rules, broken by a rogue.

use zoosim_scenarios::applications::overlord::overlord;
use zoosim_scenarios::overlord::{Admin, Control, Stage, Unit, run_agent, run_resource, survey};
use zoosim_test::Outcome;
use zoosim_test::client::{Client, CreateMode};

use crate::{calmly, caught, nap};

/// Queues `a` and `b` for an agent that nobody runs, takes them through `moves`, and clears up.
async fn meddle(zk: Client, moves: &[(usize, &str)]) -> Outcome {
    let (admin, agent) = (Admin::open(&zk).await?, Unit::agent("rogue"));
    admin.add(&agent, "").await?;
    for task in ["a", "b"] {
        admin.order("rogue", "nothing", task).await?;
    }
    let orders = admin.commands(&agent).await?;
    for (index, stage) in moves {
        let order = &orders[*index];
        zk.set(&order.path, format!("{stage} nothing {}", order.task), None).await?;
    }
    Ok(zk.delete_all(&agent.path()).await?)
}

const FIRST: [(usize, &str); 3] = [(0, "ready"), (0, "working"), (0, "error")];
const SECOND: [(usize, &str); 3] = [(1, "ready"), (1, "working"), (1, "error")];

#[test]
fn cutting_in_line() {
    caught(overlord(), "cuts in line", async |zk, _| meddle(zk, &[SECOND, FIRST].concat()).await);
}

#[test]
fn skipping_a_stage_or_a_state() {
    caught(overlord(), "from starting to working", |zk, _| meddle(zk, &[(0, "working")]));
    caught(overlord(), "from starting to ready", async |zk, _| {
        let unit = Unit::resource("rogue");
        Admin::open(&zk).await?.add(&unit, "").await?;
        zk.create(&unit.status(), "starting", CreateMode::Ephemeral).await?;
        zk.set(&unit.status(), "ready", None).await?;
        Ok(())
    });
}

#[test]
fn losing_repeating_or_faking_a_task() {
    caught(overlord(), "was never queued", async |_, actor| {
        actor.update(|ledger| ledger.ordered("forgotten"));
        Ok(())
    });
    caught(overlord(), "was queued again", async |zk, _| {
        meddle(zk.clone(), &[FIRST, SECOND].concat()).await?;
        meddle(zk, &[FIRST, SECOND].concat()).await
    });
    caught(overlord(), "never performed", async |zk, _| {
        meddle(zk, &[[(0, "ready"), (0, "working"), (0, "done")], SECOND].concat()).await
    });
    caught(overlord(), "performed twice", async |_, actor| {
        actor.update(|ledger| ["again", "again"].map(|task| ledger.performing(task)));
        Ok(())
    });
}

#[test]
fn an_admin_that_stops_watching() {
    caught(overlord(), "a crash is noticed", async |zk, actor| {
        nap(&zk, 3000).await;
        let view = survey(&zk).await?;
        actor.update(|ledger| ledger.saw(actor.id(), &view));
        Ok(())
    });
    caught(overlord(), "admins see", async |_, actor| {
        actor.update(|ledger| ledger.saw(actor.id(), &Default::default()));
        Ok(())
    });
}

#[test]
fn a_task_that_a_crash_cut_short_is_an_error_and_the_next_is_done() {
    calmly(async |zk| {
        let (admin, laser, igor) = (Admin::open(&zk).await?, "laser", "igor");
        for unit in [Unit::resource(laser), Unit::agent(igor)] {
            admin.add(&unit, "").await?;
            admin.control(&unit, Control::Start).await?;
        }
        for (resource, task) in [(laser, "fire"), (laser, "cool down"), ("shark", "feed")] {
            admin.order(igor, resource, task).await?;
        }
        let resources = async {
            let first = zk.new_session();
            let crash = async |_: &str| Err(first.close().await.to_string());
            assert!(run_resource(&first, laser, crash).await.is_err());
            run_resource(&zk, laser, async |_| Ok(())).await
        };
        let all = futures::future::try_join(resources, run_agent(&zk, igor));
        assert!(zk.timeout(std::time::Duration::from_secs(3), all).await.is_err());
        let orders = admin.sweep(igor).await?;
        let ends: Vec<_> = orders.iter().map(|it| (it.stage, it.reason.as_str())).collect();
        let crashed = (Stage::Error, "the resource went down in the middle of it");
        assert_eq!(
            ends,
            [crashed, (Stage::Done, ""), (Stage::Error, "there is no resource shark")]
        );
        Ok(())
    });
}

#[test]
fn an_order_that_names_no_resource_is_an_error_and_holds_nobody_up() {
    calmly(async |zk| {
        let (admin, igor) = (Admin::open(&zk).await?, Unit::agent("igor"));
        admin.add(&igor, "").await?;
        admin.control(&igor, Control::Start).await?;
        for data in ["starting", "working", "starting .. fire", "starting shark\r\n"] {
            zk.create(&(igor.commands() + "/by-hand_"), data, CreateMode::Sequential).await?;
        }
        let agent = run_agent(&zk, "igor");
        assert!(zk.timeout(std::time::Duration::from_secs(3), agent).await.is_err());
        let orders = admin.sweep("igor").await?;
        let reasons: Vec<_> = orders.iter().map(|order| order.reason.as_str()).collect();
        let nameless = "it names no resource";
        assert_eq!(reasons, [nameless, nameless, nameless, "there is no resource shark"]);
        Ok(())
    });
}
