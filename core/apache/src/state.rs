//! What an Apache server would serve after a start on its files, as an image of ours.

use zoosim_server::config::Membership;
use zoosim_server::transfer::{
    Acl, CONFIG, Item, Lifetime, Position, QUOTA, SYSTEM_NODES, Session,
};
use zoosim_wire::{Zxid, path};

use crate::load::{Loaded, ReadFile, load};
use crate::tree::Tree;
use crate::{Name, Refusal, digest, password, refuse};

/// Our sessions are named by zxids to come. Apache's ids hold a server id and a clock, which
/// puts them millions of epochs away; any nearer than this is refused.
const EPOCHS_KEPT_FREE: u32 = 1 << 20;
/// Zxids are signed, and the epochs to come need room.
const MAX_EPOCH: u32 = i32::MAX as u32 - EPOCHS_KEPT_FREE;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// That of `zoo.cfg`, if it may be reconfigured. To Apache the file rules, not the log.
    pub membership: Option<&'a Membership>,
    pub check_digest: bool,
}

#[derive(Debug)]
pub struct State {
    pub position: Position,
    pub(crate) tree: Tree,
    membership: Option<String>,
}

impl State {
    /// Reads the files that are named, or says why they do not hold a whole state.
    pub fn load(
        names: &[Name],
        read: ReadFile<'_>,
        options: Options<'_>,
    ) -> Result<State, Refusal> {
        let mut names = names.to_vec();
        names.sort();
        let Loaded { mut tree, last, digest, .. } = load(&names, read)?;
        if options.check_digest && digest.is_some_and(|digest| !digest::matches(&tree, digest)) {
            refuse!(
                "the tree at {last} does not have the digest that Apache recorded, so a log is \
                 missing or this server had strayed; digest.enabled=false accepts it as it is"
            );
        }
        tree.remove_ownerless(last);
        check_nodes(&tree)?;
        count_usage(&mut tree);

        let epoch = |name| if names.contains(&name) { read_epoch(name, read) } else { Ok(0) };
        let current = epoch(Name::CurrentEpoch)?.max(last.epoch());
        let accepted = epoch(Name::AcceptedEpoch)?.max(current);
        if accepted > MAX_EPOCH {
            refuse!("epoch {accepted} leaves no room for more");
        }
        let to_come = Zxid::new(accepted + 1, 0).0..Zxid::new(accepted + EPOCHS_KEPT_FREE, 0).0;
        if let Some((id, _)) = tree.sessions.range(to_come).next() {
            refuse!("session {id:#x} has an id that a new session could get; let it end first");
        }
        let membership = set_membership(&mut tree, options.membership)?;
        Ok(State { position: Position { accepted, current, last }, tree, membership })
    }

    pub fn node_count(&self) -> usize {
        self.tree.nodes().len()
    }

    pub fn session_count(&self) -> usize {
        self.tree.sessions.len()
    }

    pub fn image(&self) -> impl Iterator<Item = Item<'_>> {
        let membership = self.membership.as_ref().map(String::as_bytes);
        let sessions = self.tree.sessions.iter().map(|(&id, &timeout_ms)| Item::Session {
            id,
            session: Session { timeout_ms, password: password::of(id) },
        });
        let nodes = self.tree.nodes().map(|(path, node)| Item::Node {
            path,
            data: node.data.as_deref(),
            acl: Acl(node.acl.as_deref().expect("checked")),
            meta: node.meta,
        });
        let start = Item::Start { zxid: self.position.last, membership };
        let end = Item::End { nodes: self.node_count() as i64 };
        [start].into_iter().chain(sessions).chain(nodes).chain([end])
    }
}

fn read_epoch(name: Name, read: ReadFile<'_>) -> Result<u32, Refusal> {
    let text = read(name)?;
    let epoch = String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').trim().parse();
    epoch.map_err(|_| Refusal(format!("{name} does not hold a number")))
}

/// All this holds if the logs covered the time that the snapshot took.
fn check_nodes(tree: &Tree) -> Result<(), Refusal> {
    let lifetime = |path: &[u8]| tree.get(path).map(|node| node.meta.lifetime);
    if SYSTEM_NODES.iter().any(|path| lifetime(path) != Some(Lifetime::Persistent)) {
        refuse!("one of the nodes that always exist is gone, or could go");
    }
    // Siblings mostly come in a row.
    let mut good_parent: &[u8] = b"/";
    for (path, node) in tree.nodes() {
        let shown = || String::from_utf8_lossy(path);
        if let Err(error) = path::validate(path) {
            refuse!("node {:?}: {error}", shown());
        }
        let (parent, _) = path::split(path).expect("a valid path");
        if parent != good_parent
            && matches!(lifetime(parent), None | Some(Lifetime::Ephemeral { .. }))
        {
            refuse!("node {:?} has no parent, or an ephemeral one", shown());
        }
        good_parent = parent;
        if node.acl.is_none() {
            refuse!("the ACL of node {:?} is in neither the snapshot nor the logs", shown());
        }
    }
    Ok(())
}

/// No transaction tells of a quota's usage: Apache counts it again at each start.
fn count_usage(tree: &mut Tree) {
    let limited = tree.below(QUOTA).filter_map(|(path, _)| path.strip_suffix(b"/zookeeper_limits"));
    for quota in limited.map(<[u8]>::to_vec).collect::<Vec<_>>() {
        let top = &quota[QUOTA.len()..];
        let Some(node) = tree.get(top) else { continue };
        let nodes = tree.below(top).map(|(_, node)| node).chain([node]);
        let sizes = nodes.map(|node| node.data.as_ref().map_or(0, |data| data.len()));
        let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        if let Some(stats) = tree.get_mut(&path::join(&quota, b"zookeeper_stats")) {
            stats.data = Some(format!("count={count},bytes={bytes}").as_bytes().into());
        }
    }
}

/// Makes the config node show the file's membership, and gives its text if it has a version.
fn set_membership(tree: &mut Tree, file: Option<&Membership>) -> Result<Option<String>, Refusal> {
    let node = tree.get_mut(CONFIG).expect("checked");
    let Some(file) = file.filter(|membership| membership.version > Zxid::ZERO) else {
        // At zxid zero, each server fills the node from its own file.
        (node.data, node.meta.mzxid, node.meta.mtime) = (Some([].into()), Zxid::ZERO, 0);
        return Ok(None);
    };
    if node.meta.mzxid > file.version {
        refuse!(
            "the membership changed at {}, but the dynamic file is of {}; run Apache until the \
             change is complete",
            node.meta.mzxid,
            file.version
        );
    }
    let text = file.to_string();
    node.data = Some(text.as_bytes().into());
    (node.meta.mzxid, node.meta.version) = (file.version, -1);
    Ok(Some(text))
}
