//! Where a watch was set and stayed silent, so that a change which it would have reported is very
//! unlikely there. This guides guesses, and no proof rests on it.

use foldhash::{HashMap, HashSet};
use zoosim_wire::{
    Acl, AclList, Container, ErrorCode, EventType, Request, SetWatches, WatchMode, Zxid, perms,
};

use super::clues::Hint;
use crate::clients::traffic::{Op, Traffic};
use crate::model::{PathId, Paths};

/// How many of a path's watches to look back over.
const RECENT: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Node,
    Children,
    Subtree,
}

/// It runs from after `since` through `until`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stretch {
    since: Zxid,
    until: Zxid,
    /// No ACL hides events from the watcher.
    sees_all: bool,
}

#[derive(Default)]
pub struct Silence {
    /// Each list is sorted.
    stretches: HashMap<(PathId, Scope), Vec<Stretch>>,
    /// The nodes that an ACL may hide.
    guarded: HashSet<PathId>,
}

/// The watches that a request sets: path, scope, and whether it outlasts its first event.
fn watches<'h>(op: &Op<'h>) -> Vec<(&'h [u8], Scope, bool)> {
    let lasting = |path, mode| match mode {
        WatchMode::Persistent => vec![(path, Scope::Node, true), (path, Scope::Children, true)],
        WatchMode::Recursive => vec![(path, Scope::Subtree, true)],
    };
    match (op.request, op.refused()) {
        (Request::Exists { path, watch: true }, None | Some(ErrorCode::NoNode))
        | (Request::GetData { path, watch: true }, None) => {
            vec![(path.bytes(), Scope::Node, false)]
        }
        (Request::GetChildren { path, watch: true, .. }, None) => {
            vec![(path.bytes(), Scope::Children, false)]
        }
        (Request::AddWatch { path, mode }, None) => lasting(path.bytes(), *mode),
        (Request::SetWatches(lists), None) => {
            let [data, exist, child, persistent, recursive] =
                lists.lists().map(|list| list.iter().flatten());
            (data.chain(exist).map(|path| (path, Scope::Node, false)))
                .chain(child.map(|path| (path, Scope::Children, false)))
                .chain(persistent.flat_map(|path| lasting(path, WatchMode::Persistent)))
                .chain(recursive.flat_map(|path| lasting(path, WatchMode::Recursive)))
                .collect()
        }
        _ => Vec::new(),
    }
}

impl Silence {
    pub fn gather(traffic: &Traffic, guarded: HashSet<PathId>, paths: &mut Paths) -> Silence {
        let mut silence = Silence { guarded, ..Silence::default() };
        let closed = AclList::new([Acl::anyone(0)]);
        for connection in &traffic.connections {
            let Some(last) = connection.last_place else { continue };
            // The connection may have broken amid the events of one transaction.
            let told = connection.events.last().map(|(_, e)| Zxid(e.zxid.0.saturating_sub(1)));
            let last = last.zxid.max(told.unwrap_or_default());
            // Going backwards, where each path's next event and next removal are.
            let (mut fired, mut removed) = (HashMap::default(), HashMap::default());
            let mut events = connection.events.iter().rev().peekable();
            for (op, place) in
                traffic.ops_of(connection).rev().filter_map(|op| Some((op, op.place()?)))
            {
                let caught_up =
                    |zxid: Zxid| zxid.0 < 0 && matches!(op.request, Request::SetWatches(_));
                while let Some((_, event)) =
                    events.next_if(|(id, e)| *id > place.record || caught_up(e.zxid))
                {
                    for scope in scopes(event.kind) {
                        fired.insert((event.path.bytes(), *scope), event.zxid);
                    }
                }
                if let Request::RemoveWatches { path, .. } = op.request {
                    removed.insert(path.bytes(), place.zxid);
                }
                for (path, scope, lasting) in watches(op) {
                    let ends = [fired.get(&(path, scope)).filter(|_| !lasting), removed.get(path)];
                    let until = ends.into_iter().flatten().copied().fold(last, Zxid::min);
                    let since = match op.request {
                        Request::SetWatches(lists) if !lasting && !is_awaited(lists, path) => {
                            lists.relative_zxid.min(place.zxid)
                        }
                        _ => place.zxid,
                    };
                    if since < until {
                        let sees_all = connection.credentials(op.logins).may(&closed, perms::READ);
                        let stretches = silence.stretches.entry((paths.id(path), scope));
                        stretches.or_default().push(Stretch { since, until, sees_all });
                    }
                }
            }
        }
        #[expect(clippy::disallowed_methods, reason = "each list is sorted by itself")]
        silence.stretches.values_mut().for_each(|stretches| stretches.sort_unstable());
        silence
    }

    /// Whether some watch would have reported such a change, and the `hints` of its zxid do not.
    pub fn is_unreported(
        &self,
        (path, kind): (PathId, EventType),
        hints: &[Hint],
        zxid: Zxid,
        paths: &Paths,
    ) -> bool {
        !hints.iter().any(|hint| (hint.path, hint.kind) == (path, kind))
            && self.is_broken_by(path, kind, zxid, paths)
    }

    /// Whether some watch would have reported such a change by the transaction `zxid`.
    pub fn is_broken_by(&self, path: PathId, kind: EventType, zxid: Zxid, paths: &Paths) -> bool {
        let own = scopes(kind).iter().map(|&scope| (path, scope));
        let above = paths.lineage(path).filter(|_| kind != EventType::NodeChildrenChanged);
        let keys = own.chain(above.map(|path| (path, Scope::Subtree)));
        keys.filter_map(|key| self.stretches.get(&key)).any(|stretches| {
            let begun = &stretches[..stretches.partition_point(|it| it.since < zxid)];
            let mut recent = begun.iter().rev().take(RECENT);
            recent.any(|it| zxid <= it.until && (it.sees_all || !self.guarded.contains(&path)))
        })
    }
}

/// A node that comes and goes before setWatches asks for it leaves no event.
fn is_awaited(lists: &SetWatches, path: &[u8]) -> bool {
    lists.exist.iter().any(|text| text == Some(path))
}

fn scopes(kind: EventType) -> &'static [Scope] {
    match kind {
        EventType::NodeCreated | EventType::NodeDataChanged => &[Scope::Node],
        EventType::NodeDeleted => &[Scope::Node, Scope::Children],
        EventType::NodeChildrenChanged => &[Scope::Children],
    }
}
