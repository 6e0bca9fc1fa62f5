//! Runs the write order on the model, and holds each reply against it.

use foldhash::HashMap;
use zoosim_wire::{Blob, Container, Create, ErrorCode, OpResult, Request, Response, Stat, Zxid};

use super::order::{Action, Step};
use super::traffic::{Op, Traffic, refusal};
use crate::model::{Answer, Asker, Kind, Model};
use crate::{Property, Violation};

pub struct Replay<'t, 'h> {
    pub traffic: &'t Traffic<'h>,
    pub model: Model<'h>,
}

/// The model disagrees with a step.
pub enum Mismatch {
    /// It would have answered so.
    Answer(Box<Answer>),
    /// The reaper had no business with this node.
    Reaped(&'static str),
}

impl<'t, 'h> Replay<'t, 'h> {
    pub fn new(traffic: &'t Traffic<'h>) -> Self {
        Replay {
            traffic,
            model: Model::new(&traffic.history.settings, traffic.history.transactions.is_some()),
        }
    }

    /// Leaves the step's effects in the model, even after a mismatch.
    pub fn run(&mut self, Step { zxid, action }: Step) -> Result<(), Mismatch> {
        self.model.effects.clear();
        match action {
            Action::Write { op, refused } => self.write(zxid, &self.traffic.ops[op], refused)?,
            Action::Read { op } => self.read(&self.traffic.ops[op])?,
            Action::Expire { session } => self.model.end_session(zxid, session),
            Action::Reap { path } => self.reap(zxid, path)?,
            Action::FirstMembership => self.model.set_membership(zxid, None),
        }
        Ok(())
    }

    fn asker(&self, op: &Op, refused: Option<ErrorCode>) -> Asker<'t> {
        let connection = self.traffic.connection(op);
        Asker {
            session: connection.session,
            credentials: connection.credentials(op.logins),
            applied: Some(op.floor.zxid),
            refused,
        }
    }

    fn write(
        &mut self,
        zxid: Zxid,
        op: &Op<'h>,
        refused: Option<ErrorCode>,
    ) -> Result<(), Mismatch> {
        let asker = self.asker(op, refused);
        let has_ended = || self.model.ended(asker.session).is_some();
        let excused = match refused {
            // An expiry that removes nothing leaves no trace to infer it from.
            Some(ErrorCode::SessionExpired) => {
                has_ended() || self.traffic.history.transactions.is_none()
            }
            // A resume moves the session even if its answer never reaches the client.
            Some(ErrorCode::SessionMoved) => {
                has_ended() || self.traffic.resumed.contains(&asker.session)
            }
            _ => false,
        };
        if excused {
            return Ok(());
        }
        let expected = self.model.write(zxid, asker, op.request, op.response());
        let agrees = match op.reply {
            Some((_, reply)) => reply.result == expected,
            None => refused == refusal(&expected),
        };
        if agrees { Ok(()) } else { Err(Mismatch::Answer(Box::new(expected))) }
    }

    fn read(&self, op: &Op) -> Result<(), Mismatch> {
        if matches!(op.request, Request::CheckWatches { .. } | Request::RemoveWatches { .. }) {
            return Ok(());
        }
        let expected = self.model.read(self.asker(op, None), op.request, op.response());
        match op.reply {
            Some((_, reply)) if reply.result != expected => {
                Err(Mismatch::Answer(Box::new(expected)))
            }
            _ => Ok(()),
        }
    }

    fn reap(&mut self, zxid: Zxid, path: &[u8]) -> Result<(), Mismatch> {
        let path = self.model.paths.id(path);
        let transactions = self.traffic.history.transactions.as_deref().unwrap_or_default();
        let wall =
            |zxid| transactions[transactions.binary_search_by_key(&zxid, |t| t.zxid).ok()?].wall_ms;
        if let Some(node) = self.model.node(path)
            && let (Kind::Ttl { ms }, Some(then), Some(now)) =
                (node.kind, wall(node.mzxid), wall(zxid))
            && now.saturating_sub(then) < ms
        {
            return Err(Mismatch::Reaped("its time to live had not passed"));
        }
        let why = "it was neither an emptied container nor a childless TTL node";
        self.model.reap(zxid, path).then_some(()).ok_or(Mismatch::Reaped(why))
    }
}

/// A request that names one node, and what it got.
pub type Part<'h> = (&'h Request, Result<&'h Response, ErrorCode>);

/// A request with its result, or each step of a multi with its own.
pub fn parts<'h>(request: &'h Request, result: &'h Answer) -> impl Iterator<Item = Part<'h>> {
    let (steps, results, whole) = match (request, result) {
        (Request::Multi { ops } | Request::MultiRead { ops }, Ok(Response::Multi(results))) => {
            (&ops[..], &results[..], None)
        }
        _ => (&[][..], &[][..], Some((request, result.as_ref().map_err(|code| *code)))),
    };
    let results = results.iter().map(|result| match result {
        OpResult::Ok(_, response) => Ok(response),
        OpResult::Err(code) => Err(*code),
    });
    whole.into_iter().chain(steps.iter().zip(results))
}

/// The path that a part is about. A create's reply has the sequence number.
pub fn subject<'h>((request, result): Part<'h>) -> Option<&'h Blob> {
    match (request, result) {
        (Request::Create(_), Ok(Response::Path(path) | Response::Created { path, .. })) => {
            Some(path)
        }
        _ => request.path(),
    }
}

/// The paths whose nodes alone decide the answer to a request. Empty if there is no such list.
pub fn inputs(request: &Request) -> Vec<Blob> {
    let parent = |path: &Blob| Some(Blob::from(zoosim_wire::path::split(path.bytes())?.0));
    match request {
        Request::Multi { ops } | Request::MultiRead { ops } => {
            ops.iter().flat_map(inputs).collect()
        }
        Request::Create(Create { path, .. }) | Request::Delete { path, .. } => {
            [path.clone()].into_iter().chain(parent(path)).collect()
        }
        Request::GetAllChildrenNumber { .. } => Vec::new(),
        _ => request.path().cloned().into_iter().collect(),
    }
}

/// No `Stat` is newer than its reply, or the client could go on to a server that lacks what it has
/// read: C5. The model takes times on trust, but each transaction has only one: C2.
pub fn check_stats(traffic: &Traffic) -> Result<(), Violation> {
    let mut times = HashMap::default();
    for op in traffic.ops.iter().filter(|op| op.place().is_some()) {
        let Some((record, reply)) = op.reply else { continue };
        for part in parts(op.request, &reply.result) {
            let Some(&Stat { czxid, ctime, mzxid, mtime, pzxid, .. }) =
                part.1.ok().and_then(Response::stat)
            else {
                continue;
            };
            let newest = mzxid.max(pzxid);
            if newest > reply.zxid {
                let message = format!(
                    "{} shows the change {newest} in a reply that says {}.",
                    part.0, reply.zxid
                );
                return Err(traffic.violation(Property::C5, message, [record]));
            }
            for (zxid, time) in
                [(czxid, ctime), (mzxid, mtime)].into_iter().filter(|z| z.0 != Zxid::ZERO)
            {
                let (first, shown) = *times.entry(zxid).or_insert((time, record));
                if first != time {
                    let message =
                        format!("{zxid} has the time {first} in one Stat and {time} in another.");
                    return Err(traffic.violation(Property::C2, message, [shown, record]));
                }
            }
        }
    }
    Ok(())
}
