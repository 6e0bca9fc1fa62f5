//! Many sessions on non-blocking sockets. A lost connection is an error, as it spoils a measurement.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use zoosim_client::{Answer, Ending, Event, Loss, Session, Settings};
use zoosim_wire::{Container, Raw, Request, Response};

use crate::{Error, Result, tls};

/// How often idle sessions get the chance to ping or to give up.
const SWEEP: Duration = Duration::from_millis(200);
/// Requests in flight while setting up and clearing away.
const WINDOW: usize = 500;

/// What a workload wants back with a reply.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tag {
    pub started: Duration,
    pub expected: usize,
}

trait Socket: Read + Write {}

impl<T: Read + Write> Socket for T {}

struct Client {
    session: Session<Tag>,
    host: SocketAddr,
    tls: Option<Arc<ClientConfig>>,
    socket: Option<Box<dyn Socket>>,
    unsent: Vec<u8>,
    touched: bool,
}

pub struct Fleet {
    clients: Vec<Client>,
    touched: Vec<usize>,
    poll: Poll,
    events: Events,
    buffer: Vec<u8>,
    started: Instant,
    sweep_at: Duration,
}

impl Fleet {
    /// Opens `count` sessions, spread over the hosts in turn.
    pub fn connect(hosts: &[SocketAddr], count: usize) -> Result<Fleet> {
        Fleet::connect_over(None, hosts, count)
    }

    pub fn connect_over(
        tls: Option<Arc<ClientConfig>>,
        hosts: &[SocketAddr],
        count: usize,
    ) -> Result<Fleet> {
        rlimit::increase_nofile_limit(count as u64 + 256)?;
        let mut fleet = Fleet {
            clients: Vec::new(),
            touched: Vec::new(),
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            buffer: vec![0; 256 << 10],
            started: Instant::now(),
            sweep_at: SWEEP,
        };
        for (index, &host) in hosts.iter().cycle().take(count).enumerate() {
            let session = Session::new(Settings::default());
            let (tls, unsent) = (tls.clone(), Vec::new());
            fleet.clients.push(Client { session, host, tls, socket: None, unsent, touched: false });
            fleet.touch(index);
            // One at a time, as a crowd overflows the backlog of 50 that Apache listens with.
            while !fleet.session(index).is_connected() {
                fleet.turn(SWEEP, |_, _, _| Ok(()))?;
            }
        }
        Ok(fleet)
    }

    pub fn len(&self) -> usize {
        self.clients.len()
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn session(&self, client: usize) -> &Session<Tag> {
        &self.clients[client].session
    }

    /// Starts a new session in place of one that has ended.
    pub fn renew(&mut self, client: usize) {
        self.clients[client].session = Session::new(Settings::default());
        self.touch(client);
    }

    pub fn submit<B: Container>(&mut self, client: usize, request: &Request<B>, tag: Tag) {
        self.clients[client].session.submit(request, tag).expect("a lost session ends the load");
        self.touch(client);
    }

    fn touch(&mut self, client: usize) {
        if !std::mem::replace(&mut self.clients[client].touched, true) {
            self.touched.push(client);
        }
    }

    /// Sends what was submitted, waits at most `patience` for input, and hands on its events.
    pub fn turn(
        &mut self,
        patience: Duration,
        mut on_event: impl FnMut(usize, Duration, Event<'_, Tag>) -> Result<()>,
    ) -> Result<()> {
        let now = self.now();
        if now >= self.sweep_at {
            self.sweep_at = now + SWEEP;
            (0..self.len()).for_each(|client| self.touch(client));
        }
        for index in self.touched.drain(..) {
            let client = &mut self.clients[index];
            client.flush(now, &self.poll, Token(index)).map_err(|error| client.blame(error))?;
        }
        match self.poll.poll(&mut self.events, Some(patience.min(SWEEP))) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            other => other?,
        }
        for event in &self.events {
            let (Token(index), started) = (event.token(), self.started);
            let client = &mut self.clients[index];
            let mut on_event = |now, event: Event<'_, Tag>| on_event(index, now, event);
            let read = client.read(&mut self.buffer, started, &mut on_event);
            read.and_then(|()| Ok(client.write()?)).map_err(|error| client.blame(error))?;
        }
        Ok(())
    }

    /// Sends each request on its client, pipelined, and shows `inspect` the numbered responses.
    pub fn call_all(
        &mut self,
        requests: impl IntoIterator<Item = (usize, Request)>,
        mut inspect: impl FnMut(usize, Response<Raw<'_>>) -> Result<()>,
    ) -> Result<()> {
        let (mut requests, mut waiting) = (requests.into_iter().enumerate().fuse(), 0);
        loop {
            for (expected, (client, request)) in requests.by_ref().take(WINDOW - waiting) {
                self.submit(client, &request, Tag { expected, ..Tag::default() });
                waiting += 1;
            }
            if waiting == 0 {
                return Ok(());
            }
            self.turn(SWEEP, |_, _, event| {
                let Event::Reply { tag: Some(tag), answer } = event else { return Ok(()) };
                waiting -= 1;
                inspect(tag.expected, response(&answer)?)
            })?;
        }
    }

    /// Sends requests that only have to succeed, on the first client.
    pub fn run(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<()> {
        self.call_all(requests.into_iter().map(|request| (0, request)), |_, _| Ok(()))
    }

    /// Sends one request on every client.
    pub fn each(&mut self, request: Request) -> Result<()> {
        self.call_all((0..self.len()).map(|client| (client, request.clone())), |_, _| Ok(()))
    }

    /// Lets every client see every write that was answered.
    pub fn sync(&mut self) -> Result<()> {
        self.each(Request::Sync { path: "/".into() })
    }
}

pub fn response<'a>(answer: &Answer<'a>) -> Result<Response<Raw<'a>>> {
    let opcode = answer.opcode;
    let reply = answer.decode().map_err(|error| Error::Wrong(format!("{opcode:?}: {error}")))?;
    reply.result.map_err(|code| Error::Failed(format!("{opcode:?} was refused: {code}")))
}

impl Client {
    fn flush(&mut self, now: Duration, poll: &Poll, token: Token) -> Result<()> {
        self.touched = false;
        let (mut dial, mut lost) = (false, None);
        self.session.poll(now, &mut |event| match event {
            Event::Dial { .. } => dial = true,
            Event::Send(bytes) => self.unsent.extend_from_slice(&bytes),
            Event::Close(loss) => lost = Some(loss),
            _ => {}
        });
        if let Some(loss) = lost {
            return Err(Error::Failed(loss.to_string()));
        }
        if dial {
            let mut tcp = TcpStream::connect(self.host)?;
            tcp.set_nodelay(true)?;
            // The handshake goes out when the socket turns writable.
            poll.registry().register(&mut tcp, token, Interest::READABLE | Interest::WRITABLE)?;
            self.socket = Some(match self.tls.clone() {
                None => Box::new(tcp),
                Some(config) => {
                    let session = ClientConnection::new(config, self.host.ip().into());
                    Box::new(StreamOwned::new(session.map_err(tls::failed)?, tcp))
                }
            });
            return Ok(());
        }
        Ok(self.write()?)
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(socket) = &mut self.socket else { return Ok(()) };
        let mut send = || {
            while !self.unsent.is_empty() {
                let count = socket.write(&self.unsent)?;
                self.unsent.drain(..count);
            }
            socket.flush()
        };
        send().or_else(
            |error| if error.kind() == ErrorKind::WouldBlock { Ok(()) } else { Err(error) },
        )
    }

    fn read(
        &mut self,
        buffer: &mut [u8],
        started: Instant,
        on_event: &mut impl FnMut(Duration, Event<'_, Tag>) -> Result<()>,
    ) -> Result<()> {
        while let Some(socket) = &mut self.socket {
            let count = match socket.read(buffer) {
                Ok(0) => return Err(Error::Failed(Loss::Closed.to_string())),
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            };
            let (now, mut failure) = (started.elapsed(), None);
            self.session.handle_bytes(now, &buffer[..count], &mut |event| {
                let outcome = match event {
                    Event::Close(Loss::Left) => {
                        self.socket = None;
                        Ok(())
                    }
                    Event::Close(loss) => Err(Error::Wrong(loss.to_string())),
                    Event::Ended(why) if why != Ending::Closed => {
                        Err(Error::Failed(why.to_string()))
                    }
                    event => on_event(now, event),
                };
                if let Err(error) = outcome {
                    failure.get_or_insert(error);
                }
            });
            failure.map_or(Ok(()), Err)?;
            // A short read has emptied the socket, and more bytes make a new event.
            if count < buffer.len() && self.tls.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn blame(&self, mut error: Error) -> Error {
        let (Error::Failed(message) | Error::Wrong(message)) = &mut error;
        *message = format!("{}: {message}", self.host);
        error
    }
}
