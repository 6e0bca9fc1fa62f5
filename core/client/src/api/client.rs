//! The handle on a session.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use zoosim_wire::{Blob, Container, Identity, Reply, Request, RequestHeader, Response, Zxid, path};

use super::call::unpack;
use super::driver::{Shared, Ticket};
use super::listeners::Key;
use super::{Call, Driver, Error, Platform, Result};
use crate::{Chroot, Ending, Settings, State};

/// A ZooKeeper session. Clones share it, and dropping the last one closes it.
///
/// Each operation queues its request at once and returns a [`Call`], so requests are pipelined in
/// call order. The client moves to another server by itself, with its logins and watches. Calls
/// that are under way then fail with [`Error::ConnectionLoss`]. Calls made while it looks for a
/// server wait for one, and fail in the same way after at most a session timeout.
#[derive(Clone)]
pub struct Client {
    owner: Arc<Owner>,
    pub(crate) chroot: Chroot,
}

struct Owner {
    shared: Arc<Shared>,
    platform: Arc<dyn Platform>,
    settings: Settings,
    next_id: AtomicU64,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shared.lock().close();
    }
}

/// The session.
impl Client {
    /// Starts a session on a platform of your own. Most programs use `Client::connect`.
    pub fn open(platform: Arc<dyn Platform>, settings: Settings) -> Client {
        Client::start(platform, settings, Vec::new(), Chroot::default())
    }

    pub(crate) fn start(
        platform: Arc<dyn Platform>,
        settings: Settings,
        logins: Vec<(Blob, Blob)>,
        chroot: Chroot,
    ) -> Client {
        let shared = Arc::new(Shared::new(settings.clone(), logins));
        platform.drive(Driver::new(shared.clone()));
        let owner = Owner { shared, platform, settings, next_id: AtomicU64::new(0) };
        Client { owner: Arc::new(owner), chroot }
    }

    /// Starts another session with the same servers, settings, logins and chroot. It never sees
    /// older state than this one has seen.
    pub fn new_session(&self) -> Client {
        let Owner { shared, platform, settings, .. } = &*self.owner;
        let (logins, last_zxid) = {
            let core = shared.lock();
            (core.logins.clone(), core.session.last_zxid())
        };
        let seed = platform.random();
        let first_host = self.random_below(settings.hosts as u64) as usize;
        let settings = Settings { seed, first_host, last_zxid, ..settings.clone() };
        Client::start(platform.clone(), settings, logins, self.chroot.clone())
    }

    /// A handle on the same session whose paths all lie under `root`, which should exist.
    pub fn chroot(&self, root: &str) -> Result<Client> {
        Ok(Client { owner: self.owner.clone(), chroot: self.chroot.join(root)? })
    }

    /// Zero until a server has opened the session.
    pub fn session_id(&self) -> i64 {
        self.shared().lock().session.id()
    }

    /// As the server granted it, or as asked for until then.
    pub fn session_timeout(&self) -> Duration {
        self.shared().lock().session.timeout()
    }

    /// The newest zxid in any reply.
    pub fn last_zxid(&self) -> Zxid {
        self.shared().lock().session.last_zxid()
    }

    /// A number that no other call in this session gets. With the session's id it can mark a
    /// node, so that a create whose outcome is unknown can be looked for.
    pub fn next_id(&self) -> u64 {
        self.owner.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// How many servers the client knows of.
    pub fn server_count(&self) -> usize {
        self.owner.settings.hosts
    }

    /// Moves the session to the next server. Calls that are under way fail as in any connection
    /// loss, and later ones wait for the new server.
    pub fn switch_server(&self) {
        self.shared().lock().hop();
    }

    pub fn state(&self) -> State {
        self.shared().lock().state
    }

    /// The present state, and then each change of it.
    pub fn states(&self) -> States {
        States(self.shared().lock().subscribe())
    }

    /// Waits until the session has a server, for however long that takes.
    pub fn connected(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let mut states = self.states();
        async move {
            loop {
                match states.changed().await? {
                    State::Connected | State::ReadOnly => return Ok(()),
                    _ => {}
                }
            }
        }
    }

    /// Waits until the session is over.
    pub fn ended(&self) -> impl Future<Output = Ending> + Send + use<> {
        self.states().fold(Ending::Closed, |ending, state| async move {
            if let State::Ended(ending) = state { ending } else { ending }
        })
    }

    /// Ends the session for every clone, after the calls made so far. Its ephemeral nodes go at
    /// once if a server can be reached, and else when it expires.
    pub fn close(&self) -> impl Future<Output = Ending> + Send + use<> {
        self.shared().lock().close();
        self.ended()
    }

    /// Adds an identity, such as scheme `digest` with `user:password`. It is sent again on each
    /// new connection, and once accepted in each [`new_session`](Self::new_session). A refusal ends
    /// the session.
    pub fn add_auth(&self, scheme: &str, credentials: impl AsRef<[u8]>) -> Call<()> {
        let request =
            Request::Auth { scheme: scheme.into(), credentials: credentials.as_ref().into() };
        self.call(request, unpack!(Response::Empty => ()))
    }

    /// The identities that the server knows this connection by.
    pub fn who_am_i(&self) -> Call<Vec<Identity>> {
        self.call(Request::WhoAmI, unpack!(Response::Identities(list) => list.blobs().collect()))
    }

    /// Repeats `attempt` while it fails with [`Error::ConnectionLoss`]. That is safe for reads,
    /// and for a write only if doing it twice does no harm.
    pub async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        loop {
            match attempt().await {
                Err(Error::ConnectionLoss) => {}
                result => return result,
            }
        }
    }

    /// Sends a request in the application's paths. `finish` gets the reply in those paths too.
    pub(crate) fn call<T>(
        &self,
        request: Request,
        finish: impl FnOnce(Reply) -> Result<T> + Send + Sync + 'static,
    ) -> Call<T> {
        self.call_for(None, request, finish)
    }

    /// `listener` begins to hear of changes when the reply has come.
    pub(super) fn call_for<T>(
        &self,
        listener: Option<Key>,
        mut request: Request,
        finish: impl FnOnce(Reply) -> Result<T> + Send + Sync + 'static,
    ) -> Call<T> {
        if let Err(error) = validate(&request) {
            return Call::failed(error);
        }
        self.chroot.enter(&mut request);
        let mut body = Vec::new();
        request.encode(&mut body);
        let (size, limit) = (RequestHeader::SIZE + body.len(), self.owner.settings.max_request);
        if size > limit {
            return Call::failed(Error::TooLarge { size, limit });
        }
        let chroot = self.chroot.clone();
        let (replier, call) = Call::new(move |mut reply: Reply| {
            reply.result.iter_mut().for_each(|response| chroot.leave(response));
            finish(reply)
        });
        let login = match &request {
            Request::Auth { scheme, credentials } => {
                Some(Box::new((scheme.clone(), credentials.clone())))
            }
            _ => None,
        };
        let ticket = Ticket { replier: Some(replier), listener, login };
        let queued = self.shared().lock().enqueue(request, ticket);
        queued.map_or_else(Call::failed, |()| call)
    }

    /// The same session, in the server's paths.
    pub(crate) fn unrooted(&self) -> Client {
        Client { owner: self.owner.clone(), chroot: Chroot::default() }
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.owner.shared
    }

    pub(super) fn platform(&self) -> &dyn Platform {
        &*self.owner.platform
    }
}

fn validate(request: &Request) -> Result<()> {
    match (request, request.path()) {
        (Request::Multi { ops } | Request::MultiRead { ops }, _) => {
            return ops.iter().try_for_each(validate);
        }
        (Request::Create(create), _) if create.mode().is_some_and(|it| it.is_sequential()) => {
            path::validate(&[create.path.bytes(), b"0"].concat())?;
        }
        (_, Some(path)) => _ = path::validate(path.bytes())?,
        (_, None) => {}
    }
    Ok(())
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({:#x}, {:?})", self.session_id(), self.state())
    }
}

/// A session's states, as a stream. The last is [`State::Ended`].
#[derive(Debug)]
pub struct States(mpsc::UnboundedReceiver<State>);

impl States {
    /// The next state, or the error that says why the session is over.
    pub async fn changed(&mut self) -> Result<State> {
        match self.0.next().await {
            Some(State::Ended(ending)) => Err(ending.into()),
            state => state.ok_or(Error::Closed),
        }
    }
}

impl Stream for States {
    type Item = State;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<State>> {
        self.0.poll_next_unpin(context)
    }
}
