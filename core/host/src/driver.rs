//! The loop: gather all the input that is ready, poll the server once, carry out its effects.

use std::future::poll_fn;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use tokio::io::ReadBuf;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{coop, spawn_local, yield_now};
use zoosim_server::Server;
use zoosim_server::config::{Membership, ServerId};
use zoosim_server::hooks::NoHooks;
use zoosim_server::io::{ConnId, DiskOp, Effect, Lane, Now, Port};

use crate::conn::{Conn, Link};
use crate::dial::dial;
use crate::disk::{Disk, Worker};
use crate::folders::{Folders, take_initialize_marker};
use crate::inbox::{Event, Inbox};
use crate::listen::Listeners;
use crate::rest::Rest;
use crate::tls::Tls;
use crate::{Context, Settings, migration, mirror};

/// Bytes read from one client in a turn, so that none can crowd out the rest.
const CLIENT_SHARE: usize = 64 << 10;
/// A server speaks for many clients.
const PEER_SHARE: usize = 1 << 20;

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Runs a server until SIGTERM or SIGINT, or until it cannot go on. `release_memory` is called in
/// the pause after each burst of work.
pub fn serve(settings: Settings, release_memory: fn()) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build_local(Default::default())?;
    // As a task, the driver is woken without a system call. It shares out its own turns.
    let run = async move { Driver::new(settings)?.run(release_memory).await };
    let task = runtime.spawn_local(coop::unconstrained(run));
    let ended = runtime.block_on(task);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

struct Driver {
    server: Server<NoHooks>,
    id: ServerId,
    started: Instant,
    inbox: Inbox,
    listeners: Listeners,
    quorum_tls: Option<Tls>,
    zoo_cfg: Option<PathBuf>,

    /// Not by slot: the server may give a slot out again before its `Close` has come out.
    conns: foldhash::HashMap<ConnId, Conn>,
    to_read: Vec<ConnId>,
    to_write: Vec<ConnId>,
    buffer: Vec<u8>,

    disk: Arc<Disk>,
    log_lane: Worker,
    background_lane: Worker,
    feed_lane: Worker,
    exit: Option<io::Result<()>>,
}

fn clock(started: Instant) -> Now {
    let wall = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Now { steady: started.elapsed(), wall_ms: wall.as_millis() as i64 }
}

impl Driver {
    fn new(mut settings: Settings) -> io::Result<Driver> {
        let inbox = Inbox::default();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, inbox) = (signal(kind)?, inbox.clone());
            spawn_local(async move {
                signal.recv().await;
                inbox.post(Event::Shutdown);
                signal.recv().await;
                inbox.post(Event::Failed(io::Error::other("stopped by a second signal")));
            });
        }
        let mut entropy = [0; 32];
        getrandom::fill(&mut entropy).context("the system's random numbers")?;
        let started = Instant::now();
        let disk = Disk::new(Folders::open(&settings.data_dir, &settings.log_dir)?);
        migration::take_over(&settings, &disk)?;
        settings.config.initialize = take_initialize_marker(&settings.data_dir)?;
        let listeners = Listeners::new(&settings, &inbox)?;
        crate::http::start(settings.http, &inbox)?;
        Ok(Driver {
            disk: Arc::new(disk),
            log_lane: Worker::start("log")?,
            background_lane: Worker::start("snapshots")?,
            feed_lane: Worker::start("feed")?,
            listeners,
            id: settings.config.id,
            server: Server::new(settings.config, entropy, NoHooks, clock(started)),
            quorum_tls: settings.quorum_tls,
            zoo_cfg: settings.zoo_cfg,
            started,
            inbox,
            conns: Default::default(),
            to_read: Vec::new(),
            to_write: Vec::new(),
            buffer: vec![0; PEER_SHARE],
            exit: None,
        })
    }

    async fn run(mut self, release_memory: fn()) -> io::Result<()> {
        let (mut events, mut effects) = (Vec::new(), Vec::new());
        let mut rest = Rest::default();
        let mut alarm = pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            let now = clock(self.started);
            events.drain(..).for_each(|event| self.take_in(now, event));
            self.read_all(now);
            let (mut deadline, mut unpolled) = self.poll(&mut effects);
            if unpolled {
                // The server has only heard that bytes were sent, which seldom leads to more.
                (deadline, unpolled) = self.poll(&mut effects);
            }
            if let Some(exit) = self.exit.take() {
                return exit.inspect(|()| self.background_lane.finish());
            }

            let ended = self.started.elapsed();
            if rest.turn(now.steady, ended) {
                release_memory();
            }
            let busy = unpolled || !self.to_read.is_empty() || deadline <= ended;
            let deadline = deadline.min(rest.deadline()).min(ended + LONGEST_SLEEP);
            let deadline = (self.started + deadline).into();
            if busy {
                // The runtime now asks the system which sockets are ready, without sleeping.
                yield_now().await;
            } else if deadline < alarm.deadline() || alarm.is_elapsed() {
                // A deadline that moves later leaves the alarm early, which is harmless and cheap.
                alarm.as_mut().reset(deadline);
            }
            poll_fn(|cx| {
                self.inbox.collect(&mut events, cx.waker());
                if busy || !events.is_empty() { Poll::Ready(()) } else { alarm.as_mut().poll(cx) }
            })
            .await;
        }
    }

    fn take_in(&mut self, now: Now, event: Event) {
        match event {
            Event::Ready(id) => self.look_at(id),
            Event::Accepted(port, accepted) => {
                let (socket, remote) = *accepted;
                let id = self.server.handle_accept(now, port, remote);
                self.add(id, port, Link::Open(socket));
            }
            Event::Disk(lane, result) => self.server.handle_disk(now, lane, result),
            Event::Ask(question) => question(&mut self.server, now),
            Event::Shutdown => self.server.handle_shutdown(now),
            Event::Failed(error) => self.exit = Some(Err(error)),
        }
    }

    fn read_all(&mut self, now: Now) {
        self.to_read.retain(|&id| {
            let Some(conn) = self.conns.get_mut(&id) else { return false };
            if !std::mem::take(&mut conn.to_read) || !conn.reading {
                return false;
            }
            let share = if conn.is_peer() { PEER_SHARE } else { CLIENT_SHARE };
            let mut buffer = ReadBuf::new(&mut self.buffer[..share]);
            let state = conn.read(&mut buffer);
            if !buffer.filled().is_empty() {
                self.server.handle_bytes(now, id, buffer.filled());
            }
            conn.to_read = matches!(state, Poll::Ready(Ok(())));
            if let Poll::Ready(Err(error)) = &state {
                if error.kind() == io::ErrorKind::UnexpectedEof && !buffer.filled().is_empty() {
                    // `echo ruok | nc` has finished sending, and still waits for its answer.
                    conn.to_read = true;
                    return true;
                }
                tracing::debug!("{id:?} ended: {error}");
                self.server.handle_closed(now, id);
                self.conns.remove(&id);
                return false;
            }
            conn.to_read
        });
    }

    /// Gives the server's next deadline, and whether it has been told anything since.
    fn poll(&mut self, effects: &mut Vec<Effect>) -> (Duration, bool) {
        let now = clock(self.started);
        let deadline = self.server.poll(now, effects);
        effects.drain(..).for_each(|effect| self.carry_out(effect));
        (deadline, self.write_all(now))
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Listen { port, address } => self.listeners.listen(port, address),
            Effect::Connect { conn, port, address, .. } => {
                let dial = dial(address, self.quorum_tls.clone());
                self.add(conn, port, Link::Dialing(Box::pin(dial)));
            }
            Effect::Send { conn, bytes } => {
                if let Some(open) = self.conns.get_mut(&conn) {
                    open.push(bytes);
                    enlist(&mut open.to_write, &mut self.to_write, conn);
                }
            }
            Effect::Read { conn, enabled } => {
                if let Some(open) = self.conns.get_mut(&conn) {
                    open.reading = enabled;
                    self.look_at(conn);
                }
            }
            Effect::Close { conn } => {
                if let Some(open) = self.conns.remove(&conn) {
                    spawn_local(open.linger());
                }
            }
            Effect::Disk { lane, ops } => self.start_job(lane, ops),
            Effect::Reconfigured(membership) => self.mirror(membership),
            Effect::Exit(result) => self.exit = Some(result.map_err(io::Error::other)),
        }
    }

    /// Whether the server was told anything. Other servers come first, as every write waits for them.
    fn write_all(&mut self, now: Now) -> bool {
        let mut told = false;
        for peers in [true, false] {
            for &id in &self.to_write {
                let Some(conn) = self.conns.get_mut(&id) else { continue };
                if conn.is_peer() != peers || !std::mem::take(&mut conn.to_write) {
                    continue;
                }
                match conn.write() {
                    Ok(0) => continue,
                    Ok(count) => self.server.handle_sent(now, id, count),
                    Err(error) => {
                        tracing::debug!("{id:?} broke: {error}");
                        self.server.handle_closed(now, id);
                        self.conns.remove(&id);
                    }
                }
                told = true;
            }
        }
        self.to_write.clear();
        told
    }

    fn add(&mut self, id: ConnId, port: Port, link: Link) {
        self.conns.insert(id, Conn::new(port, link, self.inbox.waker(id)));
        self.look_at(id);
    }

    fn look_at(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(&id) else { return };
        if conn.reading {
            enlist(&mut conn.to_read, &mut self.to_read, id);
        }
        if conn.has_output() {
            enlist(&mut conn.to_write, &mut self.to_write, id);
        }
    }

    fn start_job(&mut self, lane: Lane, ops: Vec<DiskOp>) {
        let worker = match lane {
            Lane::Log => &self.log_lane,
            Lane::Background => &self.background_lane,
            Lane::Feed => &self.feed_lane,
        };
        let (disk, inbox) = (self.disk.clone(), self.inbox.clone());
        worker.submit(move || inbox.post(Event::Disk(lane, disk.run(&ops))));
    }

    fn mirror(&self, membership: Arc<Membership>) {
        let (Some(zoo_cfg), id) = (self.zoo_cfg.clone(), self.id) else { return };
        self.background_lane.submit(move || {
            if let Err(error) = mirror::write(&zoo_cfg, id, &membership) {
                tracing::warn!("cannot show the new membership in {}: {error}", zoo_cfg.display());
            }
        });
    }
}

fn enlist(listed: &mut bool, list: &mut Vec<ConnId>, id: ConnId) {
    if !std::mem::replace(listed, true) {
        list.push(id);
    }
}
