//! One node's counters, run forward over the clues about it. This tells cheaply whether the node
//! needs a change that no known write makes, and by when.

use zoosim_wire::{Stat, Zxid};

use super::clues::{Clue, Clues, Fact, Place, births};
use super::suspects::NEVER;
use crate::model::{Model, Node, PathId};

/// How many clues to look ahead.
const HORIZON: usize = 512;

/// `None` is a node that does not exist.
#[derive(Clone, Copy)]
pub struct Sketch(pub Option<Counters>);

#[derive(Clone, Copy, Default)]
pub struct Counters {
    czxid: Zxid,
    version: i32,
    aversion: i32,
    cversion: i32,
    children: Option<i32>,
}

/// How long a node agrees with its clues, and then how nearly. More is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outlook {
    pub until: Place,
    nearness: i64,
}

impl Outlook {
    pub const CLEAR: Outlook = Outlook { until: (NEVER, true), nearness: 0 };

    /// That of the model's node at `path`, once the transaction `zxid` is done.
    pub fn of(path: PathId, zxid: Zxid, model: &Model, clues: &Clues) -> Outlook {
        let mut sketch = Sketch(model.node(path).map(Counters::from));
        let listed = clues.next_listing(path, zxid, &model.paths);
        let mislisted = listed.filter(|(_, listed)| *listed != sketch.0.is_some());
        let mislisted = mislisted.map(|(until, _)| Outlook { until, nearness: -1 });
        let mut settled = false;
        for clue in clues.after(path, zxid).iter().take(HORIZON) {
            if mislisted.is_some_and(|listing| listing.until < clue.place) {
                break;
            }
            match (sketch.follow(clue), clue.fact) {
                (0, Fact::Created | Fact::Deleted | Fact::Stat(_) | Fact::Exists(false)) => {
                    settled = true
                }
                (0, _) => continue,
                (distance, _) => return Outlook { until: clue.place, nearness: -distance },
            }
            break;
        }
        mislisted.filter(|_| !settled).unwrap_or(Outlook::CLEAR)
    }
}

impl From<&Node<'_>> for Counters {
    fn from(node: &Node) -> Counters {
        let &Node { czxid, version, aversion, children, .. } = node;
        Counters { czxid, version, aversion, cversion: node.cversion(), children: Some(children) }
    }
}

impl From<&Stat> for Counters {
    fn from(&Stat { czxid, version, aversion, cversion, num_children, .. }: &Stat) -> Counters {
        Counters { czxid, version, aversion, cversion, children: Some(num_children) }
    }
}

fn apart(a: i32, b: i32) -> i64 {
    a.abs_diff(b).into()
}

impl Sketch {
    /// Moves past a clue. Returns about how many changes are missing for it to be true.
    pub fn follow(&mut self, clue: &Clue) -> i64 {
        // These are only likely, and `proof` relies on what this returns.
        if let Fact::SetSince(_) | Fact::Numbered(_) = clue.fact {
            return 0;
        }
        let Some(node) = &mut self.0 else {
            if let Fact::Created = clue.fact {
                self.0 = Some(Counters {
                    czxid: clue.place.0,
                    children: Some(0),
                    ..Counters::default()
                });
            }
            // Being absent is further from any fact than having the wrong counters.
            return if let Fact::Created | Fact::Exists(false) = clue.fact { 0 } else { 1 << 40 };
        };
        let children = |count| node.children.map_or(0, |children| apart(children, count));
        match clue.fact {
            Fact::Exists(true) | Fact::SetSince(_) | Fact::Numbered(_) => return 0,
            Fact::Exists(false) | Fact::Created => return 1 + children(0),
            Fact::Stat(stat) if stat.czxid != node.czxid => return 1 << 41,
            Fact::Stat(stat) => {
                return apart(node.version, stat.version)
                    + apart(node.aversion, stat.aversion)
                    + 2 * apart(node.cversion, stat.cversion)
                    + children(stat.num_children);
            }
            Fact::Version(version) => return apart(node.version, version),
            Fact::NotVersion(version) => return (node.version == version).into(),
            Fact::Children(count) => return children(count),
            Fact::HasChildren => return (node.children == Some(0)).into(),
            Fact::Sequence(next) => {
                return node.children.map_or(0, |count| apart(births(node.cversion, count), next));
            }
            Fact::Deleted => {
                let left = children(0);
                self.0 = None;
                return left;
            }
            Fact::Set => node.version = node.version.wrapping_add(1),
            Fact::AclSet => node.aversion = node.aversion.wrapping_add(1),
            Fact::Child(more) => {
                node.cversion = node.cversion.wrapping_add(1);
                node.children =
                    node.children.filter(|_| more != 0).map(|count| count.wrapping_add(more));
            }
        }
        0
    }
}
