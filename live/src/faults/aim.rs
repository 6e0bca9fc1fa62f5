//! Finds whom a target names, by what the servers last said of themselves.

use zoosim_check::ServerId;
use zoosim_world::{Party, Target, Who};

use crate::ensemble::{Mode, Server};
use crate::stage::Stage;

/// `pick` chooses where a role names fewer servers than fit it. Protocol events cannot be seen from
/// outside, so any server stands in for the one that set off a trigger.
pub fn aim(stage: &Stage, clients: &[u32], target: &Target, pick: u32) -> Vec<Party> {
    let who = match target {
        Target::Role(Who::Clients) => return clients.iter().map(|&id| Party::Client(id)).collect(),
        Target::Client { client } => return vec![Party::Client(*client)],
        Target::Server(id) => return vec![Party::Server(*id)],
        Target::Servers(ids) => return ids.iter().map(|&id| Party::Server(id)).collect(),
        Target::Role(who) => *who,
    };
    let (leader, membership) = (stage.leader(), stage.plan.first_membership());
    let fits = |server: &&Server| {
        let (leads, votes) = (leader == Some(server.id), membership.is_voter(server.id));
        match who {
            Who::Leader => leads,
            Who::Follower | Who::Followers => votes && server.mode == Mode::Following,
            Who::Observer => !votes && server.is_up(),
            Who::Any | Who::Trigger => server.is_up(),
            Who::Minority | Who::LeaderSide => votes && !leads && leader.is_some(),
            Who::Others | Who::All => true,
            Who::Clients | Who::Actor | Who::Actors => false,
        }
    };
    let mut ids: Vec<_> = stage.servers.borrow().iter().filter(fits).map(|it| it.id).collect();
    let turn = pick as usize % ids.len().max(1);
    ids.rotate_left(turn);
    match who {
        Who::Follower | Who::Observer | Who::Any | Who::Trigger => ids.truncate(1),
        Who::Others => drop(ids.pop()),
        Who::Minority => ids = dispensable(stage, Vec::new(), &ids),
        Who::LeaderSide => ids = dispensable(stage, Vec::from_iter(leader), &ids),
        _ => {}
    }
    ids.sort_unstable();
    ids.into_iter().map(Party::Server).collect()
}

/// Adds to `chosen` each of `voters` without which the rest are still a quorum.
pub fn dispensable(stage: &Stage, mut chosen: Vec<ServerId>, voters: &[ServerId]) -> Vec<ServerId> {
    let membership = stage.plan.first_membership();
    for &voter in voters {
        if membership.is_quorum(|id| id != voter && !chosen.contains(&id)) {
            chosen.push(voter);
        }
    }
    chosen
}
