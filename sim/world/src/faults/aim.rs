//! Finds the nodes that a target names, as things stand.

use crate::agenda::Node;
use crate::plan::{Target, Who};
use crate::story::{Activity, Party};
use crate::world::World;

impl World {
    /// Sorted. `pick` chooses where a role names fewer servers than fit it.
    pub(super) fn aim(&self, target: &Target, pick: u32, trigger: Option<Node>) -> Vec<Node> {
        let mut nodes = self.candidates(target, trigger);
        if !nodes.is_empty() {
            nodes.sort_by_key(|&node| self.party(node));
            let turn = pick as usize % nodes.len();
            nodes.rotate_left(turn);
        }
        match target {
            Target::Role(Who::Follower | Who::Observer | Who::Any | Who::Actor) => {
                nodes.truncate(1)
            }
            Target::Role(Who::Minority) => nodes = self.dispensable(Vec::new(), &nodes),
            Target::Role(Who::LeaderSide) => {
                let leader = self.leader();
                nodes =
                    leader.map(|leader| self.dispensable(vec![leader], &nodes)).unwrap_or_default();
            }
            _ => {}
        }
        nodes.sort_unstable();
        nodes
    }

    /// Every node that fits.
    pub(super) fn candidates(&self, target: &Target, trigger: Option<Node>) -> Vec<Node> {
        let leader = self.leader();
        let fits = |node: Node| match (target, self.party(node)) {
            (Target::Server(named), Some(Party::Server(id))) => *named == id,
            (Target::Servers(named), Some(Party::Server(id))) => named.contains(&id),
            (Target::Client { client }, Some(Party::Client(id))) => *client == id,
            (Target::Role(who), Some(Party::Client(_))) => match (who, self.actor(node)) {
                (Who::Clients, actor) => actor.is_none_or(|actor| !actor.is_audit),
                (Who::Actor | Who::Actors, Some(actor)) => actor.is_running(),
                _ => false,
            },
            (Target::Role(who), Some(Party::Server(id))) => {
                let activity = self.servers[node].state.activity;
                let votes = self.memberships.newest().is_voter(id);
                match who {
                    Who::Leader => leader == Some(node),
                    Who::Follower | Who::Followers => votes && activity == Activity::Following,
                    Who::Observer => !votes && activity != Activity::Down,
                    Who::Any => activity != Activity::Down,
                    Who::Minority | Who::LeaderSide => votes && leader != Some(node),
                    Who::Trigger => trigger == Some(node),
                    Who::Others => trigger != Some(node),
                    Who::All => true,
                    Who::Clients | Who::Actor | Who::Actors => false,
                }
            }
            _ => false,
        };
        (0..self.node_count()).filter(|&node| fits(node)).collect()
    }

    fn leader(&self) -> Option<Node> {
        let leads = |node: &Node| self.servers[*node].state.activity == Activity::Leading;
        (0..self.servers.len()).filter(leads).max_by_key(|&node| self.servers[node].elected_at)
    }

    /// Adds each of `voters` without which the rest are still a quorum.
    fn dispensable(&self, mut chosen: Vec<Node>, voters: &[Node]) -> Vec<Node> {
        for &voter in voters {
            chosen.push(voter);
            let remains = |id| chosen.iter().all(|&node| self.servers[node].state.id != id);
            if !self.memberships.newest().is_quorum(remains) {
                chosen.pop();
            }
        }
        chosen
    }
}
