//! Turns a disagreement with the model into a violation: which guarantee it is, in what words, and
//! with which operations as evidence.

use zoosim_wire::{Blob, Container, CreateMode, ErrorCode, Request, Response, Stat, Zxid};

use super::order::{Action, Step};
use super::replay::{Mismatch, Part, Replay, parts, subject};
use super::traffic::{Op, refusal};
use crate::Property::{self, *};
use crate::model::{Answer, Node};
use crate::{Evidence, Violation};

/// The first part of a reply that is not as the model has it.
pub struct Difference<'a> {
    pub request: &'a Request,
    pub expected: Result<&'a Response, ErrorCode>,
    pub got: Result<&'a Response, ErrorCode>,
}

impl<'a> Difference<'a> {
    pub fn find(op: &Op<'a>, expected: &'a Answer, refused: Option<ErrorCode>) -> Difference<'a> {
        let whole = |answer: &'a Answer| answer.as_ref().map_err(|code| *code);
        let request = op.request;
        let Some((_, reply)) = op.reply else {
            let outcome = |refused: Option<_>| refused.map_or(Ok(&Response::Empty), Err);
            return Difference {
                request,
                expected: outcome(refusal(expected)),
                got: outcome(refused),
            };
        };
        // The other steps of a failed multi say nothing of their own.
        let silent = |part: &Part| matches!(part.1, Err(ErrorCode::Ok)) || part.1.is_ok();
        let one_failed = request.is_write() && refusal(expected) != refusal(&reply.result);
        parts(request, expected)
            .zip(parts(request, &reply.result))
            .filter(|(a, b)| std::ptr::eq(a.0, b.0) && !(one_failed && silent(a) && silent(b)))
            .find(|(a, b)| a.1 != b.1)
            .map(|(a, b)| Difference { request: a.0, expected: a.1, got: b.1 })
            .unwrap_or(Difference { request, expected: whole(expected), got: whole(&reply.result) })
    }

    pub fn stats(&self) -> [Option<&'a Stat>; 2] {
        [self.expected, self.got].map(|result| result.ok().and_then(Response::stat))
    }

    pub fn either(&self, code: ErrorCode) -> bool {
        self.expected == Err(code) || self.got == Err(code)
    }

    pub fn path(&self) -> Option<&'a Blob> {
        subject((self.request, self.got))
    }

    /// What was got and what was expected.
    fn words(&self) -> [String; 2] {
        let words = [self.got, self.expected].map(|result| match result {
            Ok(response) => response.to_string(),
            Err(ErrorCode::Ok) => "success".into(),
            Err(code) => code.to_string(),
        });
        match self.stats() {
            _ if words[0] != words[1] => words,
            [Some(expected), Some(got)] if expected != got => {
                let differing = |a, b| {
                    let fields = fields(a).into_iter().zip(fields(b)).filter(|(a, b)| a != b);
                    fields.map(|(field, _)| field).collect::<Vec<_>>().join(", ")
                };
                [differing(got, expected), differing(expected, got)]
            }
            _ => [format!("{:?}", self.got), format!("{:?}", self.expected)],
        }
    }
}

fn fields(stat: &Stat) -> [String; 9] {
    [
        format!("czxid {}", stat.czxid),
        format!("mzxid {}", stat.mzxid),
        format!("pzxid {}", stat.pzxid),
        format!("version {}", stat.version),
        format!("cversion {}", stat.cversion),
        format!("aversion {}", stat.aversion),
        format!("ephemeralOwner {:#x}", stat.ephemeral_owner),
        format!("dataLength {}", stat.data_length),
        format!("numChildren {}", stat.num_children),
    ]
}

/// `replay` is as it was before `step`, and `steps` are the transactions that are known.
#[cold]
pub fn blame(replay: &Replay, steps: &[Step], step: Step, mismatch: &Mismatch) -> Violation {
    let (traffic, zxid) = (replay.traffic, step.zxid);
    let (op, refused, expected) = match (step.action, mismatch) {
        (Action::Write { op, refused }, Mismatch::Answer(expected)) => (op, refused, expected),
        (Action::Read { op }, Mismatch::Answer(expected)) => (op, None, expected),
        (Action::Reap { path }, Mismatch::Reaped(why)) => {
            let message =
                format!("The reaper removed {} at {zxid}, though {why}.", Blob::from(path));
            let proposed = traffic.history.transactions.iter().flatten().find(|t| t.zxid == zxid);
            return Violation::new(C9, proposed.map(|t| t.time).unwrap_or_default(), message);
        }
        _ => unreachable!("no other step can disagree with the model"),
    };
    let op = &traffic.ops[op];
    let difference = Difference::find(op, expected, refused);
    let path = difference.path().and_then(|path| replay.model.paths.find(path.bytes()));
    let node = path.and_then(|path| replay.model.node(path));
    let by = |zxid| steps.iter().find(|step| step.zxid == zxid && !step.is_read()).copied();
    let property = match step.is_read() {
        true => blame_read(replay, &difference, zxid, node, |zxid| by(zxid)?.op()),
        false => blame_write(&difference, op),
    };

    let [got, expected] = difference.words();
    let verb = if op.reply.is_some() { "returned" } else { "ended in" };
    let within =
        if std::ptr::eq(difference.request, op.request) { "" } else { ", within a multi," };
    let message = format!(
        "{}{within} {verb} {got} at {zxid}, where the write order gives {expected}.",
        difference.request
    );
    let parent = path.and_then(|path| replay.model.node(replay.model.paths.parent(path)?));
    let mut changes = match node {
        Some(node) => vec![node.mzxid, node.pzxid],
        None => parent.map(|parent| parent.pzxid).into_iter().collect(),
    };
    changes.extend(difference.stats()[1].map(|stat| stat.mzxid).filter(|&shown| shown != zxid));
    let changes: Vec<Step> = changes.into_iter().filter_map(by).collect();
    let writes = changes.iter().filter_map(Step::op).flat_map(|op| traffic.ops[op].records());
    let violation = traffic.violation(property, message, op.records().chain(writes));
    violation.with(changes.iter().filter_map(|step| servers_step(replay, step)))
}

/// A transaction that no client asked for, in words.
pub fn servers_step(replay: &Replay, step: &Step) -> Option<Evidence> {
    let transaction =
        replay.traffic.history.transactions.iter().flatten().find(|t| t.zxid == step.zxid)?;
    let text = match step.action {
        Action::Expire { session } => format!("session {session:#x} expires at {}", step.zxid),
        Action::Reap { path } => {
            format!("the reaper removes {} at {}", Blob::from(path), step.zxid)
        }
        _ => return None,
    };
    Some(Evidence { time: transaction.time, record: None, text })
}

fn blame_write(difference: &Difference, op: &Op) -> Property {
    use ErrorCode::*;
    let sequential = matches!(difference.request, Request::Create(create)
        if create.mode().is_some_and(CreateMode::is_sequential));
    let renamed = subject((difference.request, difference.expected)) != difference.path();
    match (difference.expected, difference.got) {
        (Err(SessionExpired), _) => C12,
        (_, Err(SessionExpired)) => C13,
        (_, Err(SessionMoved)) => C14,
        _ if difference.either(NoAuth) || difference.either(InvalidAcl) => C20,
        _ if difference.either(NoChildrenForEphemerals) => C12,
        _ if sequential && difference.either(NodeExists) => C11,
        (Result::Ok(_), Result::Ok(_)) if sequential && renamed => C11,
        (Result::Ok(_), Result::Ok(_)) if difference.stats()[0].is_some() => C2,
        _ if matches!(op.request, Request::Multi { .. }) => C10,
        _ => C1,
    }
}

fn blame_read(
    replay: &Replay,
    difference: &Difference,
    zxid: Zxid,
    node: Option<&Node>,
    writer: impl Fn(Zxid) -> Option<usize>,
) -> Property {
    let [expected, got] = difference.stats();
    let by_multi = |zxid| {
        writer(zxid)
            .is_some_and(|op| matches!(replay.traffic.ops[op].request, Request::Multi { .. }))
    };
    let lacked = node.map(|node| node.mzxid).filter(|&mzxid| {
        difference.got == Err(ErrorCode::NoNode) || got.is_some_and(|got| got.mzxid < mzxid)
    });
    match (difference.request, got, lacked) {
        _ if difference.either(ErrorCode::NoAuth) => C20,
        (Request::WhoAmI, ..) => C20,
        (Request::GetAcl { .. }, Some(_), _) if expected == got => C20,
        (Request::GetEphemerals { .. }, ..) => C12,

        (_, Some(got), _) if replay.model.ended(got.ephemeral_owner).is_some() => C12,
        (_, _, Some(lacked)) if lacked.epoch() < zxid.epoch() => C9,
        (_, _, Some(lacked)) if by_multi(lacked) => C10,
        (_, Some(got), None)
            if expected.map(|s| s.mzxid) != Some(got.mzxid) && by_multi(got.mzxid) =>
        {
            C10
        }
        _ => C4,
    }
}
