//! The links between servers and clients. Every byte passes through a relay here, so a partition
//! needs no firewall.

mod relay;

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{AbortHandle, spawn_local};
use zoosim_world::Party;

pub use relay::{Dial, Tap, Untapped, listen};

#[derive(Clone, Copy, PartialEq)]
pub enum Hindrance {
    /// Bytes, dials and closes wait.
    Blocked,
    Slower(Duration),
    RefusesDials,
}

struct Rule {
    fault: usize,
    from: Party,
    to: Party,
    hindrance: Hindrance,
}

#[derive(Default)]
pub struct Network {
    rules: watch::Sender<Vec<Rule>>,
    connections: RefCell<Vec<([Party; 2], AbortHandle)>>,
}

impl Network {
    pub fn obstruct(&self, fault: usize, from: &[Party], to: &[Party], hindrance: Hindrance) {
        let pairs = from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to)));
        let new = pairs.map(|(from, to)| Rule { fault, from, to, hindrance });
        self.rules.send_modify(|rules| rules.extend(new));
    }

    pub fn obstruct_both_ways(&self, fault: usize, a: &[Party], b: &[Party], hindrance: Hindrance) {
        self.obstruct(fault, a, b, hindrance);
        self.obstruct(fault, b, a, hindrance);
    }

    pub fn lift(&self, fault: usize) {
        self.rules.send_modify(|rules| rules.retain(|rule| rule.fault != fault));
    }

    /// Ends the connections between the two sides. Returns whether there were any.
    pub fn reset(&self, a: &[Party], b: &[Party]) -> bool {
        let joins = |[x, y]: [Party; 2]| a.contains(&x) && b.contains(&y);
        let connections = self.connections.borrow();
        let open = connections.iter().filter(|(_, task)| !task.is_finished());
        let between = open.filter(|&&([x, y], _)| joins([x, y]) || joins([y, x]));
        between.map(|(_, task)| task.abort()).count() > 0
    }

    fn carry(&self, ends: [Party; 2], relay: impl Future<Output = ()> + 'static) {
        let mut connections = self.connections.borrow_mut();
        connections.retain(|(_, task)| !task.is_finished());
        connections.push((ends, spawn_local(relay).abort_handle()));
    }

    fn hindrances(&self, from: Party, to: Party) -> Vec<Hindrance> {
        let rules = self.rules.borrow();
        let between = rules.iter().filter(|rule| (rule.from, rule.to) == (from, to));
        between.map(|rule| rule.hindrance).collect()
    }

    /// Waits until something sent now would arrive.
    async fn pass(&self, from: Party, to: Party) {
        for hindrance in self.hindrances(from, to) {
            if let Hindrance::Slower(by) = hindrance {
                tokio::time::sleep(by).await;
            }
        }
        let mut changes = self.rules.subscribe();
        while self.hindrances(from, to).contains(&Hindrance::Blocked) {
            _ = changes.changed().await;
        }
    }
}
