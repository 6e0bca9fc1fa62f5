//! Changes a few nodes in every way that the feed tells of.

use std::collections::BTreeMap;
use std::time::Duration;

use zoosim_app::{Actor, Outcome};
use zoosim_client::{Acl, Client, CreateMode, CreateOptions, ErrorCode, Op, Result, perms};

use super::{ALICE, BOB, Cached, State};

/// No name is the start of another, so a subtree is all the paths with a prefix.
pub const PATHS: [&str; 8] = ["/a", "/b", "/c", "/a/a", "/a/b", "/b/a", "/a/a/a", "/a/a/b"];

pub async fn write(zk: Client, actor: Actor<State>) -> Outcome {
    zk.add_auth("digest", ALICE.0).await?;
    for path in PATHS.iter().filter(|_| actor.life() == 0) {
        _ = zk.create(path, any_data(&zk), any_options(&zk)).await;
    }
    while actor.running() {
        let path = any_path(&zk);
        let result = match zk.random_below(10) {
            0..3 => zk.create(path, any_data(&zk), any_options(&zk)).await.map(drop),
            3 => zk.delete(path, None).await,
            4..6 => zk.set(path, any_data(&zk), None).await.map(drop),
            6..8 => zk.set_acl(path, any_acl(&zk), None).await.map(drop),
            8 => zk.multi((0..2).map(|_| any_step(&zk))).await.map(drop),
            // Within one transaction, the same path has two ACLs.
            _ => {
                let set = || Op::set(path, any_data(&zk), None);
                let create = Op::create(path, any_data(&zk), any_options(&zk));
                zk.multi([set(), Op::delete(path, None), create, set()]).await.map(drop)
            }
        };
        if let Err(error) = result
            && error.is_session_over()
        {
            return Err(error.into());
        }
        zk.sleep(Duration::from_millis(zk.random_below(400))).await;
    }
    Ok(())
}

fn any_path(zk: &Client) -> &'static str {
    PATHS[zk.random_below(PATHS.len() as u64) as usize]
}

fn any_data(zk: &Client) -> String {
    format!("{:x}", zk.random())
}

fn any_acl(zk: &Client) -> Vec<Acl> {
    let alice = Acl::new(perms::ALL, "digest", ALICE.1);
    match zk.random_below(6) {
        0 | 1 => vec![Acl::anyone(perms::ALL)],
        2 | 3 => vec![alice],
        4 => vec![alice, Acl::new(perms::READ, "digest", BOB.1)],
        _ => vec![alice, Acl::new(perms::ADMIN, "digest", BOB.1)],
    }
}

fn any_options(zk: &Client) -> CreateOptions {
    let mode = match zk.random_below(8) {
        0 | 1 => CreateMode::Ephemeral,
        2 => CreateMode::Container,
        _ => CreateMode::Persistent,
    };
    CreateOptions::new(mode).acl(any_acl(zk))
}

fn any_step(zk: &Client) -> Op {
    match zk.random_below(4) {
        0 => Op::create(any_path(zk), any_data(zk), any_options(zk)),
        1 => Op::delete(any_path(zk), None),
        2 => Op::check(any_path(zk), None),
        _ => Op::set(any_path(zk), any_data(zk), None),
    }
}

/// The writers' nodes, by ordinary reads.
pub async fn read_all(zk: &Client) -> Result<BTreeMap<String, Cached>> {
    let mut tree = BTreeMap::new();
    for path in PATHS {
        match futures::future::try_join(zk.get(path), zk.get_acl(path)).await {
            Ok(((data, stat), (acl, _))) => {
                let acl = acl.into_iter().map(Into::into).collect();
                tree.insert(path.into(), Cached { data, version: stat.version, acl });
            }
            Err(error) if error.code() == Some(ErrorCode::NoNode) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(tree)
}
