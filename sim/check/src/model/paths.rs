//! Gives each path a number, whether or not a node has it.

use foldhash::fast::FixedState;
use hashbrown::HashMap;

pub type PathId = usize;

pub const ROOT: PathId = 0;
/// The parent of all paths that do not start with `/`.
const NOWHERE: PathId = 1;

pub struct Paths(Vec<Entry>);

#[derive(Default)]
struct Entry {
    parent: Option<PathId>,
    name: Box<[u8]>,
    children: HashMap<Box<[u8]>, PathId, FixedState>,
}

/// Where a path starts and the names along it. The empty path is the root.
fn walk(path: &[u8]) -> (PathId, impl Iterator<Item = &[u8]>) {
    let (start, rest) = match path {
        b"" | b"/" => (ROOT, None),
        [b'/', rest @ ..] => (ROOT, Some(rest)),
        _ => (NOWHERE, Some(path)),
    };
    (start, rest.into_iter().flat_map(|rest| rest.split(|&byte| byte == b'/')))
}

impl Paths {
    pub fn new() -> Paths {
        Paths(vec![Entry::default(), Entry::default()])
    }

    pub fn id(&mut self, path: &[u8]) -> PathId {
        let (start, names) = walk(path);
        names.fold(start, |parent, name| self.child_id(parent, name))
    }

    pub fn child_id(&mut self, parent: PathId, name: &[u8]) -> PathId {
        self.child(parent, name).unwrap_or_else(|| {
            let id = self.0.len();
            self.0[parent].children.insert(name.into(), id);
            self.0.push(Entry { parent: Some(parent), name: name.into(), ..Entry::default() });
            id
        })
    }

    pub fn ids(&self) -> std::ops::Range<PathId> {
        0..self.0.len()
    }

    pub fn find(&self, path: &[u8]) -> Option<PathId> {
        let (start, mut names) = walk(path);
        names.try_fold(start, |parent, name| self.child(parent, name))
    }

    pub fn child(&self, parent: PathId, name: &[u8]) -> Option<PathId> {
        self.0[parent].children.get(name).copied()
    }

    /// In no particular order.
    pub fn children(&self, parent: PathId) -> impl Iterator<Item = PathId> {
        self.0[parent].children.values().copied()
    }

    pub fn parent(&self, id: PathId) -> Option<PathId> {
        self.0[id].parent
    }

    /// The path itself, its parent, and so on.
    pub fn lineage(&self, id: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(id), |&id| self.parent(id))
    }

    pub fn name(&self, id: PathId) -> &[u8] {
        &self.0[id].name
    }

    pub fn text(&self, id: PathId) -> Vec<u8> {
        let mut names: Vec<_> = self.lineage(id).map(|id| self.name(id)).collect();
        names.reverse();
        match self.lineage(id).last() {
            _ if id == ROOT => b"/".to_vec(),
            Some(ROOT) => names.join(&b'/'),
            _ => names[1..].join(&b'/'),
        }
    }
}
