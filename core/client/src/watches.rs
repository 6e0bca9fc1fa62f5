//! The watches that a session holds, so that it can set them again on a new connection.

use std::collections::BTreeMap;

use zoosim_wire::{
    Container, ErrorCode, EventType, Raw, Request, SetWatches, StrList, WatchEvent, WatchMode,
    WatchType, Zxid,
};

// One bit for each list of a setWatches, in their order.
const DATA: u8 = 1;
const EXIST: u8 = 2;
const CHILD: u8 = 4;
const PERSISTENT: u8 = 8;
const RECURSIVE: u8 = 16;

fn bits(kind: WatchType) -> u8 {
    match kind {
        WatchType::Children => CHILD,
        WatchType::Data => DATA | EXIST,
        WatchType::Persistent => PERSISTENT,
        WatchType::Recursive => RECURSIVE,
        WatchType::Any => u8::MAX,
    }
}

/// What a request does to the watches, once its reply confirms it.
#[derive(Debug)]
pub struct Intent {
    path: Box<[u8]>,
    change: Change,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Add(u8),
    /// An exists, which also watches a node that is missing.
    AddEvenIfMissing,
    Remove(u8),
}

impl Intent {
    #[inline]
    pub fn of<B: Container>(request: &Request<B>) -> Option<Intent> {
        let change = match request {
            Request::GetData { watch: true, .. } => Change::Add(DATA),
            Request::Exists { watch: true, .. } => Change::AddEvenIfMissing,
            Request::GetChildren { watch: true, .. } => Change::Add(CHILD),
            Request::AddWatch { mode: WatchMode::Persistent, .. } => Change::Add(PERSISTENT),
            Request::AddWatch { mode: WatchMode::Recursive, .. } => Change::Add(RECURSIVE),
            Request::RemoveWatches { kind, .. } => Change::Remove(bits(*kind)),
            _ => return None,
        };
        Some(Intent { path: request.path()?.bytes().into(), change })
    }
}

#[derive(Debug, Default)]
pub struct Watches {
    kinds: BTreeMap<Box<[u8]>, u8>,
}

impl Watches {
    pub fn answered(&mut self, Intent { path, change }: Intent, code: ErrorCode) {
        let kind = match (change, code) {
            (Change::Add(kind), ErrorCode::Ok) => kind,
            (Change::AddEvenIfMissing, ErrorCode::Ok) => DATA,
            (Change::AddEvenIfMissing, ErrorCode::NoNode) => EXIST,
            (Change::Remove(kinds), ErrorCode::Ok | ErrorCode::NoWatcher) => {
                return self.remove(&path, kinds);
            }
            _ => return,
        };
        *self.kinds.entry(path).or_default() |= kind;
    }

    pub fn fired(&mut self, event: &WatchEvent<Raw<'_>>) {
        let spent = match event.kind {
            EventType::NodeCreated | EventType::NodeDataChanged => DATA | EXIST,
            EventType::NodeChildrenChanged => CHILD,
            EventType::NodeDeleted => DATA | EXIST | CHILD,
        };
        self.remove(event.path.bytes(), spent);
    }

    /// Keeps the kinds that `wanted` gives for each path.
    pub fn retain<K: Iterator<Item = WatchType>>(&mut self, wanted: impl Fn(&[u8]) -> K) {
        self.kinds.retain(|path, held| {
            *held &= wanted(path).fold(0, |all, kind| all | bits(kind));
            *held != 0
        });
    }

    fn remove(&mut self, path: &[u8], kinds: u8) {
        if let Some(held) = self.kinds.get_mut(path) {
            *held &= !kinds;
            if *held == 0 {
                self.kinds.remove(path);
            }
        }
    }

    /// The requests that set all watches again. Each ends with the path that takes it to
    /// `batch` bytes.
    pub fn requests(&self, relative_zxid: Zxid, batch: usize) -> impl Iterator<Item = Request> {
        let mut watches = self.kinds.iter().peekable();
        std::iter::from_fn(move || {
            watches.peek()?;
            let mut lists: [Vec<Raw<'_>>; 5] = Default::default();
            let mut size = 0;
            for (path, kinds) in watches.by_ref() {
                for (_, list) in lists.iter_mut().enumerate().filter(|(i, _)| kinds >> i & 1 == 1) {
                    list.push(Some(path));
                    size += 4 + path.len();
                }
                if size >= batch {
                    break;
                }
            }
            let [data, exist, child, persistent, recursive] = lists.map(StrList::new::<Raw<'_>>);
            let set = SetWatches { relative_zxid, data, exist, child, persistent, recursive };
            Some(Request::SetWatches(Box::new(set)))
        })
    }
}
