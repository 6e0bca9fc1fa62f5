//! The frames between servers. Each reads as a short name, and after a colon perhaps more.

use bytes::Bytes;
use zoosim_wire::{Malformed, Reader, Request};

use super::{some_of, transaction};
use crate::batch::Batch;
use crate::prepare::{Submission, Verdict};
use crate::zab::{Hello, Knock, Message, Notice, Vote};

/// Whether a frame on the quorum port only shows that its sender lives.
pub fn is_heartbeat(frame: &[u8]) -> bool {
    matches!(Message::read(frame), Ok(Message::Ping { .. } | Message::Pong { .. }))
}

pub fn quorum_frame(frame: &[u8]) -> Result<String, Malformed> {
    Ok(match Message::read(frame)? {
        Message::Hello(hello, _) => format!("HELLO: {}", holdings(&hello)),
        Message::NewEpoch { epoch, .. } => format!("NEWEPOCH {epoch}"),
        Message::Challenge(_) => "CHALLENGE: is that you?".into(),
        Message::Proof(_) => "PROOF: it is".into(),
        Message::AckEpoch => "ACKEPOCH".into(),
        Message::Diff { target } => format!("DIFF to {target}"),
        Message::Trunc { to } => format!("TRUNC to {to}"),
        Message::Snap { zxid } => format!("SNAP at {zxid}"),
        Message::Slice { last, bytes } => {
            format!("SLICE: {} bytes{}", bytes.len(), if last { ", the last" } else { "" })
        }
        Message::NewLeader => "NEWLEADER".into(),
        Message::AckNewLeader => "ACK NEWLEADER".into(),
        Message::Repaired => "REPAIRED".into(),
        Message::AckRepaired => "ACK REPAIRED".into(),
        Message::UpToDate => "UPTODATE".into(),
        Message::Submit(submissions) => {
            let mut reader = Reader::new(submissions);
            let next = || submission(reader.buf().ok()??).ok();
            format!("SUBMIT: {}", some_of(std::iter::from_fn(next)))
        }
        Message::Propose(bytes) => {
            let batch = Batch::parse(Bytes::copy_from_slice(bytes)).ok_or(Malformed)?;
            let (first, last) = (batch.first(), batch.last());
            let more = if first == last { String::new() } else { format!(" to {last}") };
            let bodies = batch.records().map(|record| transaction(record.body));
            format!("PROPOSE {first}{more}: {}", some_of(bodies))
        }
        Message::Ack(zxid) => format!("ACK {zxid}"),
        Message::Commit(zxid) => format!("COMMIT {zxid}"),
        Message::Answer(bytes) => format!("ANSWER: {:?}", Verdict::decode(bytes)?.0),
        Message::Ping { round } => format!("PING: round {round}"),
        Message::Pong { round, .. } => format!("PONG: round {round}"),
    })
}

pub fn election_frame(frame: &[u8]) -> Result<String, Malformed> {
    if Knock::read(frame).is_ok() {
        return Ok("KNOCK: asks to be kept told of the vote".into());
    }
    if let Ok(Message::Challenge(_)) = Message::read(frame) {
        return quorum_frame(frame);
    }
    let Notice { sender, state, round, vote, .. } = Notice::read(frame)?;
    let state = format!("{state:?}").to_uppercase();
    let sender = format!("round {round}; the sender is {}", holdings(&sender));
    Ok(match vote {
        Some(Vote { id, current, last, .. }) => {
            format!("{state}, votes {id}: for its epoch {current} and log to {last}, in {sender}")
        }
        None => format!("{state}: no vote in {sender}"),
    })
}

fn holdings(Hello { standing, accepted, current, last, .. }: &Hello) -> String {
    let standing = format!("{standing:?}").to_lowercase();
    format!("{standing}, with epoch {current} (accepted {accepted}) and log to {last}")
}

fn submission(bytes: &[u8]) -> Result<String, Malformed> {
    Ok(match Submission::decode(bytes)? {
        Submission::Open { .. } => "open a session".into(),
        Submission::Resume { session, .. } => format!("resume session {session:#x}"),
        Submission::Sync { .. } => "sync".into(),
        Submission::Write { opcode, body, .. } => Request::decode(opcode, body)
            .map_or_else(|_| format!("a malformed {opcode}"), |request| request.to_string()),
    })
}
