//! What an actor is given beside its client.

use std::fmt;
use std::sync::Arc;

use crate::stage::Stage;

/// How an actor ends. After `Ok` it stays down. After a lost connection or an expired session (a
/// [`zoosim_client::Error`], or an error with one as its source) it is started again, as a
/// supervisor would do. Any other error fails the run, as a panic does.
pub type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// Names an actor through all its lives. It shows as `worker-2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActorId {
    pub role: &'static str,
    /// From 0, within the role.
    pub index: usize,
}

impl fmt::Display for ActorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.role, self.index)
    }
}

/// What the simulator knows to have happened to an actor, which the actor itself may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lifecycle {
    Started,
    /// It was killed, or gave up with an error after which it is started again. Its destructors
    /// have run, but nothing that they sent has left.
    Crashed,
    /// It returned `Ok`.
    Finished,
    Paused,
    Resumed,
    /// The ensemble has committed the end of this session of the actor's, closed or expired.
    SessionEnded(i64),
}

/// One life of one actor, and its way to the shared state.
pub struct Actor<S> {
    pub(crate) id: ActorId,
    pub(crate) life: u32,
    pub(crate) stage: Arc<Stage<S>>,
}

impl<S> Clone for Actor<S> {
    fn clone(&self) -> Self {
        Actor { stage: self.stage.clone(), ..*self }
    }
}

impl<S> Actor<S> {
    pub fn id(&self) -> ActorId {
        self.id
    }

    /// How often this actor was started before.
    pub fn life(&self) -> u32 {
        self.life
    }

    /// How many actors have this role in this run.
    pub fn count(&self, role: &str) -> usize {
        self.stage.cast.iter().filter(|actor| actor.role == role).count()
    }

    /// Changes the shared state, and checks each `always` invariant afterwards.
    pub fn update<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        self.stage.update(change)
    }

    pub fn read<T>(&self, look: impl FnOnce(&S) -> T) -> T {
        look(&self.stage.state())
    }

    /// Adds a line to the run's story. It is formatted only if a story is being told.
    pub fn note(&self, text: impl fmt::Display) {
        self.stage.note(self.id, text);
    }

    /// False once the actors should start no new work, so that the run can come to rest.
    pub fn running(&self) -> bool {
        self.stage.is_running()
    }

    /// Waits until [`running`](Self::running) is false.
    pub fn winding_down(&self) -> impl Future<Output = ()> + Send + Unpin + use<S> {
        self.stage.winding_down()
    }
}
