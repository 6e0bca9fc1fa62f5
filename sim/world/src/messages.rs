//! Decodes what the network's tap heard, once the run is over.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use zoosim_server::inspect;
use zoosim_server::io::Port;
use zoosim_wire::{
    ConnectRequest, ConnectResponse, Framer, Malformed, OpCode, Reader, Reply, ReplyHeader,
    Request, RequestHeader, WatchEvent, xid,
};

use crate::net::{Tap, Tapped};
use crate::story::Party;
use crate::world::World;

/// One frame.
#[derive(Clone, Debug)]
pub struct Message {
    pub from: Party,
    pub to: Party,
    pub sent: Duration,
    /// When the receiver read the last of it, if it ever did.
    pub arrived: Option<Duration>,
    pub channel: Channel,
    /// A short name, and after a colon perhaps more.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    Client,
    Zab,
    Election,
    /// Of clients and of servers.
    Ping,
}

impl World {
    pub fn messages(&self, tap: &Tap) -> Vec<Message> {
        let mut messages = Vec::new();
        for Tapped { from, to, streams } in &tap.connections {
            let (Some(&port), Some(dialler), Some(listener)) =
                (tap.ports.get(to), self.party(*from), self.party(to.0))
            else {
                continue;
            };
            let mut decoder = Decoder { port, opcodes: BTreeMap::new() };
            for (stream, (from, to)) in
                streams.iter().zip([(dialler, listener), (listener, dialler)])
            {
                let (mut framer, mut end) = (Framer::new(usize::MAX), 0);
                let mut frames = framer.feed(&stream.bytes);
                while let Ok(Some(frame)) = frames.next_frame() {
                    let (channel, text) = decoder.decode(frame, from == dialler, end == 0);
                    end += 4 + frame.len();
                    let sent = stream.sent.when(end).expect("the stream holds only what was sent");
                    let sent = Duration::from_nanos(sent);
                    let arrived = stream.read.when(end).map(Duration::from_nanos);
                    messages.push(Message { from, to, sent, arrived, channel, text });
                }
            }
        }
        messages
    }
}

/// Of one connection. It takes all of the requests before any reply.
struct Decoder {
    port: Port,
    /// A reply does not say what it answers.
    opcodes: BTreeMap<i32, OpCode>,
}

impl Decoder {
    fn decode(&mut self, frame: &[u8], from_dialler: bool, first: bool) -> (Channel, String) {
        let (channel, text) = match self.port {
            Port::Election => (Channel::Election, inspect::election_frame(frame)),
            Port::Quorum if inspect::is_heartbeat(frame) => {
                (Channel::Ping, inspect::quorum_frame(frame))
            }
            Port::Quorum => (Channel::Zab, inspect::quorum_frame(frame)),
            _ if first => (Channel::Client, handshake(frame, from_dialler)),
            _ if frame.starts_with(&xid::PING.to_be_bytes()) => (Channel::Ping, Ok("ping".into())),
            _ if from_dialler => (Channel::Client, self.request(frame)),
            _ => (Channel::Client, self.reply(frame)),
        };
        (channel, text.unwrap_or_else(|_| format!("malformed: {} bytes", frame.len())))
    }

    fn request(&mut self, frame: &[u8]) -> Result<String, Malformed> {
        let reader = &mut Reader::new(frame);
        let RequestHeader { xid, opcode } = RequestHeader::decode(reader)?;
        let opcode = OpCode::from_repr(opcode).ok_or(Malformed)?;
        self.opcodes.insert(xid, opcode);
        Ok(format!("#{xid} {opcode}: {}", Request::decode(opcode, reader.rest())?))
    }

    fn reply(&self, frame: &[u8]) -> Result<String, Malformed> {
        let reader = &mut Reader::new(frame);
        let header = ReplyHeader::decode(reader)?;
        if header.xid == xid::EVENT {
            return Ok(format!("event: {}", WatchEvent::read(header, reader, &|raw| raw)?));
        }
        let opcode = *self.opcodes.get(&header.xid).ok_or(Malformed)?;
        Ok(format!("#{} reply: {}", header.xid, Reply::read(header, opcode, reader, &|raw| raw)?))
    }
}

fn handshake(frame: &[u8], from_client: bool) -> Result<String, Malformed> {
    if from_client {
        let ConnectRequest { session_id, last_zxid_seen, .. } = ConnectRequest::decode(frame)?;
        return Ok(format!("connect: session {session_id:#x}, having seen {last_zxid_seen}"));
    }
    Ok(match ConnectResponse::decode(frame)? {
        answer if answer.is_expired() => "session expired".into(),
        ConnectResponse { session_id, timeout_ms, .. } => {
            format!("connected: session {session_id:#x}, timeout {timeout_ms}ms")
        }
    })
}
