//! Which connection watches which path.

use std::collections::BTreeSet;
use std::sync::Arc;

use zoosim_wire::{ErrorCode, EventType, path};

use crate::io::ConnId;
use crate::map::{Map, new_map};

/// Watches of different kinds on one path are independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Data,
    Child,
    Persistent,
    Recursive,
}

impl Kind {
    pub const ALL: &[Kind] = &[Kind::Data, Kind::Child, Kind::Persistent, Kind::Recursive];
}

/// The most that one connection's watches of one kind may cost: about two million short paths.
const MAX_COST: usize = 512 << 20;

/// What a connection may hold of each kind even on a full server, so that none can shut others out.
const FAIR_COST: usize = 256 << 10;

/// Entries that a connection's table keeps room for after their watches have gone.
const SPARE_ROOM: usize = 4096;

type Path = Arc<[u8]>;

/// Roughly the bytes that a watch takes.
fn cost(path: &[u8]) -> usize {
    path.len() + 240
}

/// One connection's watches of one kind.
struct Held {
    paths: Map<Path, ()>,
    cost: usize,
}

impl Held {
    fn remove(&mut self, path: &[u8]) -> bool {
        let found = self.paths.remove(path).inspect(|()| self.cost -= cost(path)).is_some();
        // The budget does not count empty room, so a connection may not keep much.
        if self.paths.capacity() > 8 * self.paths.len() + SPARE_ROOM {
            self.paths.shrink_to_fit();
        }
        found
    }
}

/// The watches of one kind, indexed both ways.
struct Table {
    by_path: Map<Path, BTreeSet<ConnId>>,
    by_conn: Map<ConnId, Held>,
    /// No watched path is longer, which spares hashing every ancestor of a deep node.
    longest: usize,
    count: usize,
    cost: usize,
    seed: u64,
}

impl Table {
    fn new(seed: u64) -> Table {
        Table {
            by_path: new_map(seed),
            by_conn: new_map(seed),
            longest: 0,
            count: 0,
            cost: 0,
            seed,
        }
    }

    fn watchers(&self, path: &[u8]) -> Option<&BTreeSet<ConnId>> {
        if self.count == 0 || path.len() > self.longest { None } else { self.by_path.get(path) }
    }

    fn add(&mut self, conn: ConnId, path: &[u8], limit: usize) -> Result<(), ErrorCode> {
        let held = self.by_conn.entry(conn).or_insert(Held { paths: new_map(self.seed), cost: 0 });
        if held.paths.contains_key(path) {
            return Ok(());
        }
        if held.cost + cost(path) > limit {
            return Err(ErrorCode::QuotaExceeded);
        }
        held.cost += cost(path);
        self.longest = self.longest.max(path.len());
        self.count += 1;
        self.cost += cost(path);
        let path = self.by_path.get_key_value(path).map_or_else(|| path.into(), |(p, _)| p.clone());
        held.paths.insert(path.clone(), ());
        self.by_path.entry(path).or_default().insert(conn);
        Ok(())
    }

    fn remove(&mut self, conn: ConnId, path: &[u8]) -> bool {
        let found = self.by_conn.get_mut(&conn).is_some_and(|held| held.remove(path));
        if found {
            self.unlist(conn, path);
        }
        found
    }

    fn remove_conn(&mut self, conn: ConnId) {
        for path in self.by_conn.remove(&conn).iter().flat_map(|held| held.paths.keys()) {
            self.unlist(conn, path);
        }
    }

    fn unlist(&mut self, conn: ConnId, path: &[u8]) {
        let watchers = self.by_path.get_mut(path).expect("a watch is in both indexes");
        watchers.remove(&conn);
        if watchers.is_empty() {
            self.by_path.remove(path);
        }
        self.count -= 1;
        self.cost -= cost(path);
    }

    /// Removes all watches on `path`, and adds their connections to `found`.
    fn spend(&mut self, path: &[u8], found: &mut Vec<ConnId>) {
        if self.count == 0 {
            return;
        }
        for conn in self.by_path.remove(path).into_iter().flatten() {
            self.by_conn.get_mut(&conn).expect("a watch is in both indexes").remove(path);
            self.count -= 1;
            self.cost -= cost(path);
            found.push(conn);
        }
    }
}

pub struct Watches {
    tables: [Table; 4],
    found: Vec<ConnId>,
    budget: usize,
}

impl Watches {
    pub fn new(seed: u64, budget: usize) -> Watches {
        Watches { tables: std::array::from_fn(|_| Table::new(seed)), found: Vec::new(), budget }
    }

    pub fn count(&self) -> usize {
        self.tables.iter().map(|table| table.count).sum()
    }

    pub fn add(&mut self, kind: Kind, conn: ConnId, path: &[u8]) -> Result<(), ErrorCode> {
        let is_full = self.tables.iter().map(|table| table.cost).sum::<usize>() >= self.budget;
        self.tables[kind as usize].add(conn, path, if is_full { FAIR_COST } else { MAX_COST })
    }

    pub fn contains(&self, kind: Kind, conn: ConnId, path: &[u8]) -> bool {
        self.tables[kind as usize].watchers(path).is_some_and(|watchers| watchers.contains(&conn))
    }

    /// Whether there was such a watch.
    pub fn remove(&mut self, kind: Kind, conn: ConnId, path: &[u8]) -> bool {
        self.tables[kind as usize].remove(conn, path)
    }

    pub fn remove_conn(&mut self, conn: ConnId) {
        self.tables.iter_mut().for_each(|table| table.remove_conn(conn));
    }

    /// The connections to tell of this event, each once. Their one-shot watches are spent.
    pub fn trigger(&mut self, event: EventType, path: &[u8]) -> &[ConnId] {
        let Watches { tables: [data, child, persistent, recursive], found, .. } = self;
        found.clear();
        if event != EventType::NodeChildrenChanged {
            data.spend(path, found);
            if recursive.count > 0 {
                let above = path::ancestors(path).filter_map(|above| recursive.watchers(above));
                found.extend(above.flatten());
            }
        }
        if matches!(event, EventType::NodeChildrenChanged | EventType::NodeDeleted) {
            child.spend(path, found);
        }
        found.extend(persistent.watchers(path).into_iter().flatten());
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The connections, paths and watches in [`listed`](Self::listed), without a pass over the
    /// one-time watches, which may be millions.
    pub fn listed_counts(&self) -> (usize, usize, usize) {
        let [data, _, persistent, recursive] = &self.tables;
        let tables = [data, persistent, recursive];
        let holders = tables.iter().flat_map(|table| &table.by_conn);
        let conns: BTreeSet<_> =
            holders.filter(|(_, held)| held.cost > 0).map(|(id, _)| id).collect();
        let is_new = |path: &&Path| !data.by_path.contains_key(*path);
        let deep = recursive.by_path.keys().filter(|path| !persistent.by_path.contains_key(*path));
        let paths =
            data.by_path.len() + persistent.by_path.keys().chain(deep).filter(is_new).count();
        (conns.len(), paths, tables.iter().map(|table| table.count).sum())
    }

    /// Every watch but those on children, as ZooKeeper lists them. In no set order.
    pub fn listed(&self) -> impl Iterator<Item = (ConnId, &[u8])> {
        let [data, _, persistent, recursive] = &self.tables;
        let paths = [data, persistent, recursive].into_iter().flat_map(|table| &table.by_path);
        paths.flat_map(|(path, watchers)| watchers.iter().map(|&conn| (conn, &**path)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watches_that_have_fired_give_their_room_back() {
        let (mut watches, conn) = (Watches::new(1, usize::MAX), ConnId(1));
        let paths: Vec<_> = (0..4 * SPARE_ROOM).map(|n| format!("/{n}").into_bytes()).collect();
        paths.iter().for_each(|path| watches.add(Kind::Data, conn, path).unwrap());
        for path in &paths {
            assert_eq!(watches.trigger(EventType::NodeCreated, path), [conn]);
        }
        let table = &watches.tables[Kind::Data as usize];
        assert_eq!((table.count, table.cost), (0, 0));
        assert!(table.by_conn[&conn].paths.capacity() <= SPARE_ROOM);
    }
}
