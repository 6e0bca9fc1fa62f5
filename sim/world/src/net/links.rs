//! How long bytes take from one node to another, and whether they get through at all.

use std::collections::BTreeSet;

use zoosim_server::config::ServerId;

use crate::agenda::Node;
use crate::clock::{Nanos, nanos};
use crate::plan::NetworkPlan;
use crate::random::{Purpose, Stream};

/// One direction between two nodes.
struct Link {
    latency: Nanos,
    random: Stream,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hindrance {
    Blocked,
    Slower(Nanos),
    RefusesDials,
}

/// A fault on the links from any of `from` to any of `to`. Both are sorted.
struct Obstacle {
    fault: usize,
    from: Vec<Node>,
    to: Vec<Node>,
    hindrance: Hindrance,
}

struct Site {
    /// Names its random streams, whatever other nodes the plan has.
    name: u64,
    distance: Nanos,
    region: u64,
    /// By destination. A link is made when it is first used.
    links: Vec<Option<Box<Link>>>,
}

pub struct Links {
    /// The faults whose obstacles held, slowed or refused something.
    pub felt: BTreeSet<usize>,
    seed: u64,
    latency: Nanos,
    spread: Nanos,
    jitter: Nanos,
    fragmentation: f64,
    regions: u64,
    crossing: Nanos,
    sites: Vec<Site>,
    obstacles: Vec<Obstacle>,
}

impl Obstacle {
    fn is_on(&self, from: Node, to: Node) -> bool {
        from != to && self.from.binary_search(&from).is_ok() && self.to.binary_search(&to).is_ok()
    }
}

impl Links {
    pub fn new(plan: &NetworkPlan, seed: u64) -> Links {
        Links {
            felt: BTreeSet::new(),
            seed,
            latency: nanos(plan.latency),
            spread: nanos(plan.spread),
            jitter: nanos(plan.jitter),
            fragmentation: plan.fragmentation,
            regions: plan.regions,
            crossing: nanos(plan.crossing()),
            sites: Vec::new(),
            obstacles: Vec::new(),
        }
    }

    pub fn add_node(&mut self, name: u64, distance: Nanos) {
        self.sites.push(Site { name, distance, region: 0, links: Vec::new() });
    }

    /// Moves a node that has sent nothing yet from the first region to that of a server.
    pub fn place(&mut self, node: Node, beside: ServerId) {
        self.sites[node].region = beside.saturating_sub(1) % self.regions;
    }

    pub fn obstruct(&mut self, fault: usize, from: &[Node], to: &[Node], hindrance: Hindrance) {
        self.obstacles.push(Obstacle { fault, from: from.into(), to: to.into(), hindrance });
    }

    pub fn obstruct_both_ways(
        &mut self,
        fault: usize,
        a: &[Node],
        b: &[Node],
        hindrance: Hindrance,
    ) {
        self.obstruct(fault, a, b, hindrance);
        if a != b {
            self.obstruct(fault, b, a, hindrance);
        }
    }

    /// Returns whether the fault had any obstacle.
    pub fn clear(&mut self, fault: usize) -> bool {
        self.obstacles.extract_if(.., |obstacle| obstacle.fault == fault).count() > 0
    }

    pub fn hinders(&mut self, from: Node, to: Node, hindrance: Hindrance) -> bool {
        let mut hinders = false;
        for obstacle in &self.obstacles {
            if obstacle.hindrance == hindrance && obstacle.is_on(from, to) {
                self.felt.insert(obstacle.fault);
                hinders = true;
            }
        }
        hinders
    }

    /// How long the next segment takes.
    pub fn delay(&mut self, from: Node, to: Node) -> Nanos {
        let jitter = self.jitter;
        let link = self.link(from, to);
        let mut delay = link.latency + link.random.up_to(jitter);
        for obstacle in &self.obstacles {
            if let Hindrance::Slower(by) = obstacle.hindrance
                && obstacle.is_on(from, to)
            {
                self.felt.insert(obstacle.fault);
                delay += by;
            }
        }
        delay
    }

    /// How many of `len` bytes go into the next segment.
    pub fn segment_len(&mut self, from: Node, to: Node, len: usize) -> usize {
        let chance = self.fragmentation;
        let random = &mut self.link(from, to).random;
        if len > 1 && random.chance(chance) { 1 + random.index(len - 1) } else { len }
    }

    fn link(&mut self, from: Node, to: Node) -> &mut Link {
        let Site { name, distance, region, .. } = self.sites[to];
        let site = &mut self.sites[from];
        if site.links.len() <= to {
            site.links.resize_with(to + 1, || None);
        }
        site.links[to].get_or_insert_with(|| {
            let mut random = Stream::new(self.seed, Purpose::Link, &[site.name, name]);
            let crossing = if site.region == region { 0 } else { self.crossing };
            let latency =
                self.latency + crossing + site.distance + distance + random.up_to(self.spread);
            Box::new(Link { latency, random })
        })
    }
}
