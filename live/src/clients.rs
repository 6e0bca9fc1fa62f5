//! Hosts the simulator's client on real connections.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;
use tokio::time::timeout;
use zoosim_check::ServerId;
use zoosim_player::{Client, Conn, Effect};

use crate::network::Untapped;
use crate::stage::Stage;

const BUFFER: usize = 64 << 10;

pub enum Order {
    Postpone(Duration),
    /// Leave after the last step.
    Finish,
    WindDown,
}

enum Input {
    Order(Order),
    Bytes(Conn, BytesMut),
    Closed(Conn),
}

/// A client at work.
pub struct Guest {
    post: UnboundedSender<Input>,
    done: Rc<Cell<bool>>,
}

impl Guest {
    pub fn start(stage: &Rc<Stage>, id: u32, client: Client) -> Guest {
        let (post, inbox) = unbounded_channel();
        let (host, done) =
            (Host { stage: Rc::clone(stage), id, post: post.clone() }, Rc::default());
        let guest = Guest { post, done: Rc::clone(&done) };
        spawn_local(async move {
            host.run(client, inbox).await;
            done.set(true);
        });
        guest
    }

    pub fn tell(&self, order: Order) {
        _ = self.post.send(Input::Order(order));
    }

    pub fn is_done(&self) -> bool {
        // A task's panic ends only that task, and must not pass for a tree that was read.
        assert!(self.done.get() || !self.post.is_closed(), "a client has panicked");
        self.done.get()
    }
}

struct Host {
    stage: Rc<Stage>,
    id: u32,
    post: UnboundedSender<Input>,
}

impl Host {
    /// Each call on the client gets a fresh time and ends before any other begins. So a request is
    /// recorded before it leaves, a reply after it came, and the records of all are in order.
    async fn run(self, mut client: Client, mut inbox: UnboundedReceiver<Input>) {
        let (stage, mut lines, mut effects) = (&self.stage, BTreeMap::new(), Vec::new());
        let mut finishing = false;
        loop {
            let deadline = client.poll(stage.now(), &mut *stage.journal.borrow_mut(), &mut effects);
            for effect in effects.drain(..) {
                match effect {
                    Effect::Connect { conn, server } => {
                        lines.insert(conn, self.connect(conn, server));
                    }
                    Effect::Send { conn, bytes } => _ = lines.get(&conn).map(|it| it.send(bytes)),
                    Effect::Close { conn } => drop(lines.remove(&conn)),
                }
            }
            if client.is_done() {
                return;
            }
            if finishing && !client.has_steps() {
                finishing = false;
                client.wind_down();
                continue;
            }
            let wait = deadline.unwrap_or(Duration::MAX).saturating_sub(stage.now());
            let first = timeout(wait, inbox.recv()).await.ok().flatten();
            for input in first.into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())) {
                let (now, journal) = (stage.now(), &mut *stage.journal.borrow_mut());
                match input {
                    Input::Bytes(conn, bytes) => client.handle_bytes(now, conn, &bytes, journal),
                    Input::Closed(conn) => client.handle_closed(now, conn, journal),
                    Input::Order(Order::Postpone(span)) => client.postpone(span),
                    Input::Order(Order::Finish) => finishing = true,
                    Input::Order(Order::WindDown) => client.wind_down(),
                }
            }
        }
    }

    /// Dropping the sender closes the connection, after what was sent.
    fn connect(&self, conn: Conn, server: ServerId) -> UnboundedSender<Bytes> {
        let (ours, relays) = tokio::io::duplex(BUFFER);
        self.stage.client_dial(self.id, server).relay(&self.stage.network, relays, Untapped);
        let (mut reader, mut writer) = tokio::io::split(ours);
        let ((sender, mut outbox), post) = (unbounded_channel::<Bytes>(), self.post.clone());
        spawn_local(async move {
            while let Some(bytes) = outbox.recv().await
                && writer.write_all(&bytes).await.is_ok()
            {}
            _ = writer.shutdown().await;
        });
        spawn_local(async move {
            let mut buffer = BytesMut::with_capacity(BUFFER);
            while let Ok(1..) = reader.read_buf(&mut buffer).await {
                _ = post.send(Input::Bytes(conn, buffer.split()));
                buffer.reserve(BUFFER / 4);
            }
            _ = post.send(Input::Closed(conn));
        });
        sender
    }
}
