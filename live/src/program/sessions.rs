//! Learns a program's sessions from the bytes that pass, so that they can be ended.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zoosim_wire::{
    Blob, ConnectRequest, ConnectResponse, ErrorCode, Framer, OpCode, Reader, ReplyHeader, Request,
    RequestHeader, Zxid, write_frame, xid,
};

use crate::network::Tap;
use crate::stage::Stage;

/// A connection with a longer frame, such as a four-letter word, is relayed unread.
const LONGEST_FRAME: usize = 64 << 20;

/// The sessions that have a connection, each with the handshake that would resume it.
pub type Sessions = Rc<RefCell<BTreeMap<i64, Rc<ConnectRequest>>>>;

pub struct SessionTap {
    stage: Rc<Stage>,
    sessions: Sessions,
    requests: RefCell<Option<Framer>>,
    replies: RefCell<Option<Framer>>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    greeted: bool,
    resume: Option<Rc<ConnectRequest>>,
    /// The xids of the writes that await a reply.
    writes: VecDeque<i32>,
}

impl SessionTap {
    pub fn new(stage: Rc<Stage>, sessions: Sessions) -> SessionTap {
        let [requests, replies] = [(); 2].map(|()| RefCell::new(Some(Framer::new(LONGEST_FRAME))));
        SessionTap { stage, sessions, requests, replies, state: RefCell::default() }
    }

    fn request(&self, frame: &[u8]) -> Option<()> {
        let state = &mut self.state.borrow_mut();
        if std::mem::replace(&mut state.greeted, true) {
            let header = RequestHeader::decode(&mut Reader::new(frame)).ok()?;
            if OpCode::from_repr(header.opcode).is_some_and(OpCode::is_write) {
                state.writes.push_back(header.xid);
            }
        }
        Some(())
    }

    fn reply(&self, frame: &[u8]) -> Option<()> {
        let state = &mut self.state.borrow_mut();
        if state.resume.is_none() {
            let welcome = ConnectResponse::decode(frame).ok().filter(|it| !it.is_expired())?;
            let resume = state.resume.insert(Rc::new(ConnectRequest {
                last_zxid_seen: Zxid::ZERO,
                timeout_ms: welcome.timeout_ms,
                session_id: welcome.session_id,
                password: Blob::copy(welcome.password),
                read_only: None,
            }));
            self.sessions.borrow_mut().insert(welcome.session_id, Rc::clone(resume));
            return Some(());
        }
        let header = ReplyHeader::decode(&mut Reader::new(frame)).ok()?;
        let journal = &mut self.stage.journal.borrow_mut();
        let is_write = state.writes.pop_front_if(|xid| *xid == header.xid).is_some();
        journal.ops += u64::from(!matches!(header.xid, xid::EVENT | xid::PING));
        journal.writes += u64::from(is_write && header.err == ErrorCode::Ok);
        Some(())
    }
}

impl Tap for SessionTap {
    fn outbound(&self, bytes: &mut [u8]) {
        read_frames(&self.requests, bytes, |frame| self.request(frame));
    }

    fn inbound(&self, bytes: &[u8]) {
        read_frames(&self.replies, bytes, |frame| self.reply(frame));
    }
}

impl Drop for SessionTap {
    fn drop(&mut self) {
        // The session may have moved to a newer connection.
        if let Some(own) = &self.state.get_mut().resume {
            self.sessions.borrow_mut().retain(|_, resume| !Rc::ptr_eq(resume, own));
        }
    }
}

/// Gives up on the stream at the first frame that makes no sense.
fn read_frames(slot: &RefCell<Option<Framer>>, bytes: &[u8], read: impl Fn(&[u8]) -> Option<()>) {
    let Some(mut framer) = slot.take() else { return };
    let mut frames = framer.feed(bytes);
    while let Ok(frame) = frames.next_frame() {
        match frame.map(&read) {
            Some(Some(())) => {}
            Some(None) => return,
            None => {
                drop(frames);
                return drop(slot.replace(Some(framer)));
            }
        }
    }
}

/// Takes a session over and closes it. Its owner is told that it has expired, when it returns.
pub async fn end(server: SocketAddr, resume: &ConnectRequest) -> io::Result<()> {
    let (mut stream, mut hello, mut close) = (TcpStream::connect(server).await?, vec![], vec![]);
    write_frame(&mut hello, |out| resume.encode(out));
    Request::<Blob>::CloseSession.encode_frame(1, &mut close);
    for frame in [hello, close] {
        stream.write_all(&frame).await?;
        let length = stream.read_u32().await?;
        tokio::io::copy(&mut (&mut stream).take(length.into()), &mut tokio::io::sink()).await?;
    }
    Ok(())
}
