//! Writes our state as Apache's files.
//!
//! What is known to be committed becomes a snapshot. The rest of the log stays a log, so that an
//! Apache leader can still cut it off a member that strayed.

use zoosim_server::transfer::{self, Action, Item, Position, Step, Stored};
use zoosim_wire::Zxid;

use crate::compression::Compression;
use crate::tree::{Acls, Tree};
use crate::txn::{Op, Txn};
use crate::{Name, Refusal, log, refuse, snapshot};

/// One of our images, gathered for a snapshot file. That must list the ACLs first and parents
/// before children, so none of it can be written until the last item has come.
#[derive(Default)]
pub struct Image {
    pub zxid: Zxid,
    tree: Tree,
    acls: Acls,
}

impl Image {
    pub fn add(&mut self, item: Item<'_>) {
        let Image { tree, acls, .. } = self;
        match item {
            Item::Start { zxid, .. } => self.zxid = zxid,
            Item::Session { id, session } => drop(tree.sessions.insert(id, session.timeout_ms)),
            Item::Node { path, data, acl, meta } => tree.insert(path, acls.node(data, acl, meta)),
            Item::End { .. } => {}
        }
    }

    /// Gives the snapshot file, piece by piece.
    pub fn write(&self, give: impl FnMut(&[u8])) {
        snapshot::write_pieces(&self.tree, give);
    }
}

/// Gives each file with its content.
pub fn export(mut stored: Stored) -> Result<Vec<(Name, Vec<u8>)>, Refusal> {
    let mut image = Image::default();
    stored.image(|item| image.add(item));
    let Image { zxid: committed, tree, .. } = image;

    // Apache cuts a log behind an entry, so it must find one with the snapshot's zxid.
    let (mut tail, mut reconfigures) = (log::start(), false);
    log::append(&mut tail, &Txn { zxid: committed, ..Txn::default() });
    stored.tail(|zxid, txn| {
        reconfigures |= matches!(txn.action, Action::Membership(_));
        log::append(&mut tail, &translate(zxid, txn));
    });
    if reconfigures {
        refuse!("a change of membership is under way; run the ensemble until it is complete");
    }

    let Position { accepted, current, last } = stored.position();
    drop(stored);
    // Apache refuses a log that is ahead of the epoch, as ours may be after a crash during a sync.
    let current = current.max(last.epoch());
    let mut files = vec![
        (Name::Snapshot(committed, Compression::None), snapshot::write(&tree)),
        (Name::AcceptedEpoch, accepted.to_string().into_bytes()),
        (Name::CurrentEpoch, current.to_string().into_bytes()),
    ];
    files.extend((last > committed).then_some((Name::Log(committed), tail)));
    Ok(files)
}

fn translate(zxid: Zxid, txn: transfer::Txn<'_>) -> Txn<'_> {
    let ops = match txn.action {
        Action::OpenSession { timeout_ms, .. } | Action::RenewSession { timeout_ms } => {
            vec![Op::OpenSession { timeout_ms }]
        }
        Action::CloseSession(_) => vec![Op::CloseSession],
        _ => txn.steps().filter_map(|step| op(step.expect("checked when logged"))).collect(),
    };
    let (session, xid) = (txn.source.session, txn.source.xid);
    Txn { session, xid, zxid, time: txn.time, ops, digest: None }
}

fn op(step: Step<'_>) -> Option<Op<'_>> {
    Some(match step {
        Step::Create { path, data, acl, lifetime, .. } => {
            Op::Create { path, data, acl, lifetime, parent_created: None }
        }
        Step::Delete { path } => Op::Delete { path },
        Step::SetData { path, data, version } => Op::SetData { path, data, version },
        Step::SetAcl { path, acl, aversion } => Op::SetAcl { path, acl, aversion },
        Step::Check { .. } => return None,
    })
}
