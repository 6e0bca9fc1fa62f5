//! Describing an application.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use zoosim_check::History;
use zoosim_client::Client;

use crate::stage::Stage;
use crate::{Actor, ActorId, Instance, Lifecycle, Outcome};

type Main<S> = Box<dyn Fn(Client, Actor<S>) -> LocalBoxFuture<'static, Outcome> + Send + Sync>;
type Observer<S> = Box<dyn Fn(&mut S, ActorId, Lifecycle) + Send + Sync>;
type Review<S> = Box<dyn Fn(&S, &History) -> Result<(), String> + Send + Sync>;
pub(crate) type Named<S, T> = (&'static str, Box<dyn Fn(&S) -> T + Send + Sync>);
pub(crate) type Invariant<S> = Named<S, Result<(), String>>;

/// What an invariant returns: a `bool`, or a `Result` whose error says what is wrong.
pub trait Verdict {
    fn into_result(self) -> Result<(), String>;
}

impl Verdict for bool {
    fn into_result(self) -> Result<(), String> {
        if self { Ok(()) } else { Err(String::new()) }
    }
}

impl<E: fmt::Display> Verdict for Result<(), E> {
    fn into_result(self) -> Result<(), String> {
        self.map_err(|error| error.to_string())
    }
}

/// A number of actors, such as `3`, or a range such as `2..=5`. Each seed picks from a range, and
/// shrinking tries fewer, down to its start.
#[derive(Clone, Debug)]
pub struct Count(RangeInclusive<usize>);

impl From<usize> for Count {
    fn from(count: usize) -> Count {
        Count(count..=count)
    }
}

impl From<RangeInclusive<usize>> for Count {
    fn from(range: RangeInclusive<usize>) -> Count {
        Count(range)
    }
}

#[derive(Clone, Debug)]
pub struct Role {
    pub name: &'static str,
    pub count: RangeInclusive<usize>,
    pub must_finish: bool,
}

/// Actors, and invariants over the state `S` that they share.
#[must_use]
pub struct Application<S> {
    name: &'static str,
    pub(crate) first_state: Box<dyn Fn() -> S + Send + Sync>,
    roles: Vec<Role>,
    audits: Vec<&'static str>,
    /// Of roles and audits.
    pub(crate) mains: Vec<(&'static str, Main<S>)>,
    pub(crate) always: Vec<Invariant<S>>,
    pub(crate) progress: Vec<Named<S, u64>>,
    pub(crate) eventually: Vec<Invariant<S>>,
    pub(crate) finally: Vec<Invariant<S>>,
    pub(crate) reviews: Vec<(&'static str, Review<S>)>,
    pub(crate) observers: Vec<Observer<S>>,
}

impl<S: Default + Send + 'static> Application<S> {
    /// Each run starts from `S::default()`.
    pub fn new(name: &'static str) -> Self {
        Application::with_state(name, S::default)
    }
}

impl<S: Send + 'static> Application<S> {
    /// Each run starts from what `first_state` returns.
    pub fn with_state(
        name: &'static str,
        first_state: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        Application {
            name,
            first_state: Box::new(first_state),
            roles: Vec::new(),
            audits: Vec::new(),
            mains: Vec::new(),
            always: Vec::new(),
            progress: Vec::new(),
            eventually: Vec::new(),
            finally: Vec::new(),
            reviews: Vec::new(),
            observers: Vec::new(),
        }
    }

    /// Adds processes that each run `main`, from the top and with a new session after each crash.
    pub fn actors(
        mut self,
        role: &'static str,
        count: impl Into<Count>,
        main: impl AsyncFn(Client, Actor<S>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        let Count(count) = count.into();
        assert!(!count.is_empty(), "the count of {role:?}, {count:?}, is an empty range");
        self.roles.push(Role { name: role, count, must_finish: false });
        self.with_main(role, main)
    }

    /// Each actor of this role, which was added before, must return `Ok` in the end.
    pub fn must_finish(mut self, role: &str) -> Self {
        let known = self.roles.iter_mut().find(|known| known.name == role);
        known.unwrap_or_else(|| panic!("there is no role {role:?}")).must_finish = true;
        self
    }

    /// Must hold after every change of the state.
    pub fn always<V: Verdict>(
        mut self,
        name: &'static str,
        holds: impl Fn(&S) -> V + Send + Sync + 'static,
    ) -> Self {
        self.always.push(invariant(name, holds));
        self
    }

    /// A measure, such as jobs done, that must grow after the faults have been healed.
    pub fn progress(
        mut self,
        name: &'static str,
        measure: impl Fn(&S) -> u64 + Send + Sync + 'static,
    ) -> Self {
        self.progress.push((name, Box::new(measure)));
        self
    }

    /// Must come to hold, with all others of its kind, once [`Actor::running`] is false.
    pub fn eventually<V: Verdict>(
        mut self,
        name: &'static str,
        holds: impl Fn(&S) -> V + Send + Sync + 'static,
    ) -> Self {
        self.eventually.push(invariant(name, holds));
        self
    }

    /// A check that reads the tree. It runs as one more actor, while the others are still up, once
    /// every `eventually` holds, and it must return `Ok`.
    pub fn audit(
        mut self,
        name: &'static str,
        main: impl AsyncFn(Client, Actor<S>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        self.audits.push(name);
        self.with_main(name, main)
    }

    /// Must hold at the end, after the audits.
    pub fn finally<V: Verdict>(
        mut self,
        name: &'static str,
        holds: impl Fn(&S) -> V + Send + Sync + 'static,
    ) -> Self {
        self.finally.push(invariant(name, holds));
        self
    }

    /// Must hold when the run is over, given all that every client sent and received.
    pub fn review<V: Verdict>(
        mut self,
        name: &'static str,
        holds: impl Fn(&S, &History) -> V + Send + Sync + 'static,
    ) -> Self {
        self.reviews.push((name, Box::new(move |state, all| holds(state, all).into_result())));
        self
    }

    /// Keeps the state told of what befalls each actor.
    pub fn observe(
        mut self,
        observer: impl Fn(&mut S, ActorId, Lifecycle) + Send + Sync + 'static,
    ) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    fn with_main(
        mut self,
        name: &'static str,
        main: impl AsyncFn(Client, Actor<S>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        let is_new = self.mains.iter().all(|(other, _)| *other != name);
        assert!(is_new, "two roles or audits are named {name:?}");
        let main = Arc::new(main);
        let start = move |client, actor| {
            let main = main.clone();
            async move { main(client, actor).await }.boxed_local()
        };
        self.mains.push((name, Box::new(start)));
        self
    }
}

fn invariant<S, V: Verdict>(
    name: &'static str,
    holds: impl Fn(&S) -> V + Send + Sync + 'static,
) -> Invariant<S> {
    (name, Box::new(move |state| holds(state).into_result()))
}

type Instantiate = dyn Fn(Vec<ActorId>, bool) -> Box<dyn Instance> + Send + Sync;

/// An [`Application`] whose type of state is hidden. Two are equal if their names are.
#[derive(Clone)]
pub struct AnyApplication {
    name: &'static str,
    roles: Arc<[Role]>,
    audits: Arc<[&'static str]>,
    instantiate: Arc<Instantiate>,
}

impl<S: Send + 'static> From<Application<S>> for AnyApplication {
    fn from(application: Application<S>) -> AnyApplication {
        let application = Arc::new(application);
        AnyApplication {
            name: application.name,
            roles: application.roles[..].into(),
            audits: application.audits[..].into(),
            instantiate: Arc::new(move |cast, takes_notes| {
                Box::new(Arc::new(Stage::new(application.clone(), cast, takes_notes)))
            }),
        }
    }
}

impl AnyApplication {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn roles(&self) -> &[Role] {
        &self.roles
    }

    pub fn audits(&self) -> &[&'static str] {
        &self.audits
    }

    /// A fresh state, for one run with these actors.
    pub fn instantiate(&self, cast: Vec<ActorId>, takes_notes: bool) -> Box<dyn Instance> {
        (self.instantiate)(cast, takes_notes)
    }
}

impl PartialEq for AnyApplication {
    fn eq(&self, other: &AnyApplication) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for AnyApplication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
