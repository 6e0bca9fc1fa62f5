//! An application in one run, and the simulator's side of it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::task::{Poll, Waker};

use futures::future::{LocalBoxFuture, poll_fn};
use zoosim_check::History;
use zoosim_client::Client;

use crate::application::Invariant;
use crate::{Actor, ActorId, Application, Lifecycle, Outcome};

/// An invariant that does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub name: &'static str,
    /// Empty if it returned a bare `false`.
    pub detail: String,
}

/// What the actors have to tell the simulator.
#[derive(Debug, Default)]
pub struct Report {
    pub notes: Vec<(ActorId, String)>,
    /// The first `always` that broke.
    pub breach: Option<Breach>,
    /// How often the state was changed.
    pub updates: u64,
}

/// An application in one run. Every method but `take_report` may run its code, and so may panic.
pub trait Instance {
    /// Begins a life of an actor or an audit.
    fn start(&self, id: ActorId, life: u32, client: Client) -> LocalBoxFuture<'static, Outcome>;

    fn observe(&self, id: ActorId, event: Lifecycle);

    /// What has gathered since the last call.
    fn take_report(&self) -> Report;

    /// Each `progress` measure, by name.
    fn progress(&self) -> Vec<(&'static str, u64)>;

    fn wind_down(&self);

    fn eventually(&self) -> Result<(), Breach>;

    fn finally(&self) -> Result<(), Breach>;

    fn review(&self, history: &History) -> Result<(), Breach>;
}

pub(crate) struct Stage<S> {
    application: Arc<Application<S>>,
    pub cast: Vec<ActorId>,
    takes_notes: bool,
    state: Mutex<S>,
    report: Mutex<Report>,
    /// Who waits for the winding down, until it comes.
    waiting: Arc<Mutex<Option<Vec<Waker>>>>,
}

/// A panic has failed the run already, and destructors must not add one of their own.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn check<S>(invariants: &[Invariant<S>], state: &S) -> Result<(), Breach> {
    invariants
        .iter()
        .try_for_each(|(name, holds)| holds(state).map_err(|detail| Breach { name, detail }))
}

impl<S> Stage<S> {
    pub fn new(application: Arc<Application<S>>, cast: Vec<ActorId>, takes_notes: bool) -> Self {
        let (state, report) = (Mutex::new((application.first_state)()), Mutex::default());
        let waiting = Arc::new(Mutex::new(Some(Vec::new())));
        Stage { application, cast, takes_notes, state, report, waiting }
    }

    /// A run has one thread, so a lock that is held would never be released.
    #[track_caller]
    pub fn state(&self) -> MutexGuard<'_, S> {
        match self.state.try_lock() {
            Ok(state) => state,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => panic!("`update` or `read` is used inside another"),
        }
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        let breach = check(&self.application.always, &state).err();
        let mut report = lock(&self.report);
        report.updates += 1;
        report.breach = report.breach.take().or(breach);
        result
    }

    pub fn note(&self, id: ActorId, text: impl fmt::Display) {
        if self.takes_notes {
            let note = (id, text.to_string());
            lock(&self.report).notes.push(note);
        }
    }

    pub fn is_running(&self) -> bool {
        lock(&self.waiting).is_some()
    }

    pub fn winding_down(&self) -> impl Future<Output = ()> + Send + Unpin + use<S> {
        let waiting = self.waiting.clone();
        poll_fn(move |context| {
            let Some(wakers) = &mut *lock(&waiting) else { return Poll::Ready(()) };
            if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                wakers.push(context.waker().clone());
            }
            Poll::Pending
        })
    }
}

impl<S> Instance for Arc<Stage<S>> {
    fn start(&self, id: ActorId, life: u32, client: Client) -> LocalBoxFuture<'static, Outcome> {
        let main = self.application.mains.iter().find(|(name, _)| *name == id.role);
        let (_, main) = main.expect("an actor has one of its application's roles");
        main(client, Actor { id, life, stage: self.clone() })
    }

    fn observe(&self, id: ActorId, event: Lifecycle) {
        for observer in &self.application.observers {
            self.update(|state| observer(state, id, event));
        }
    }

    fn take_report(&self) -> Report {
        std::mem::take(&mut lock(&self.report))
    }

    fn progress(&self) -> Vec<(&'static str, u64)> {
        let (measures, state) = (self.application.progress.iter(), self.state());
        measures.map(|(name, measure)| (*name, measure(&state))).collect()
    }

    fn wind_down(&self) {
        let wakers = lock(&self.waiting).take();
        wakers.into_iter().flatten().for_each(Waker::wake);
    }

    fn eventually(&self) -> Result<(), Breach> {
        check(&self.application.eventually, &self.state())
    }

    fn finally(&self) -> Result<(), Breach> {
        check(&self.application.finally, &self.state())
    }

    fn review(&self, history: &History) -> Result<(), Breach> {
        self.application.reviews.iter().try_for_each(|(name, holds)| {
            holds(&self.state(), history).map_err(|detail| Breach { name, detail })
        })
    }
}
