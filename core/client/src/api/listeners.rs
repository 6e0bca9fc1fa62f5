//! Hands each watch event to the streams that wait for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::channel::mpsc;
use zoosim_wire::{Container, EventType, Raw, WatchEvent, WatchType, path};

use super::call::text;
use super::{Change, Error, Result};

/// Names one listener.
#[derive(Clone, Debug)]
pub(super) struct Key {
    /// The server's.
    pub path: Arc<[u8]>,
    id: u64,
}

struct Listener {
    id: u64,
    kind: WatchType,
    /// The request that sets the watch has been answered. Earlier events are not for it.
    active: bool,
    sender: mpsc::UnboundedSender<Result<Change>>,
}

impl Listener {
    fn lasts(&self) -> bool {
        matches!(self.kind, WatchType::Persistent | WatchType::Recursive)
    }

    fn hears(&self, event: EventType, of_own_node: bool) -> bool {
        let of_children = event == EventType::NodeChildrenChanged;
        match self.kind {
            _ if !self.active => false,
            WatchType::Recursive => !of_children,
            WatchType::Data => of_own_node && !of_children,
            WatchType::Children => of_own_node && (of_children || event == EventType::NodeDeleted),
            WatchType::Persistent | WatchType::Any => of_own_node,
        }
    }
}

#[derive(Default)]
pub(super) struct Listeners {
    by_path: BTreeMap<Arc<[u8]>, Vec<Listener>>,
    last_id: u64,
}

impl Listeners {
    pub fn add(
        &mut self,
        path: &[u8],
        kind: WatchType,
    ) -> (Key, mpsc::UnboundedReceiver<Result<Change>>) {
        self.last_id += 1;
        let (key, (sender, receiver)) =
            (Key { path: path.into(), id: self.last_id }, mpsc::unbounded());
        let listener = Listener { id: key.id, kind, active: false, sender };
        self.by_path.entry(key.path.clone()).or_default().push(listener);
        (key, receiver)
    }

    pub fn activate(&mut self, key: &Key) {
        let listeners = self.by_path.get_mut(&key.path).into_iter().flatten();
        listeners.filter(|it| it.id == key.id).for_each(|it| it.active = true);
    }

    pub fn forget(&mut self, key: &Key) {
        self.retain(&key.path, |listener| listener.id != key.id);
    }

    /// Forgets a listener. If it was the last for a watch at the server, returns that watch's kind.
    pub fn leave(&mut self, key: &Key) -> Option<WatchType> {
        let listeners = self.by_path.get(&key.path)?;
        let kind = listeners.iter().find(|listener| listener.id == key.id)?.kind;
        let alone = listeners.iter().filter(|listener| listener.kind == kind).count() == 1;
        self.forget(key);
        alone.then_some(kind)
    }

    /// The kind of each listener on this path.
    pub fn kinds<'a>(&'a self, path: &[u8]) -> impl Iterator<Item = WatchType> + use<'a> {
        self.by_path.get(path).into_iter().flatten().map(|listener| listener.kind)
    }

    pub fn fire(&mut self, event: &WatchEvent<Raw<'_>>) {
        let change = Change { kind: event.kind, path: text(&event.path), zxid: event.zxid };
        for (depth, watched) in path::ancestors(event.path.bytes()).enumerate() {
            self.retain(watched, |listener| {
                if !listener.hears(event.kind, depth == 0) {
                    return true;
                }
                _ = listener.sender.unbounded_send(Ok(change.clone()));
                listener.lasts()
            });
        }
    }

    /// Servers catch one-shot watches up after a reconnect, but not the others.
    pub fn report_gap(&mut self) {
        for listener in self.by_path.values().flatten().filter(|it| it.active && it.lasts()) {
            _ = listener.sender.unbounded_send(Err(Error::ConnectionLoss));
        }
    }

    pub fn end(&mut self, error: Error) {
        for listener in std::mem::take(&mut self.by_path).into_values().flatten() {
            _ = listener.sender.unbounded_send(Err(error));
        }
    }

    fn retain(&mut self, path: &[u8], keep: impl FnMut(&Listener) -> bool) {
        if let Some(listeners) = self.by_path.get_mut(path) {
            listeners.retain(keep);
            if listeners.is_empty() {
                self.by_path.remove(path);
            }
        }
    }
}
