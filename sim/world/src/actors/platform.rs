//! What one life of an actor has for a clock, randomness and an executor.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::future::BoxFuture;
use zoosim_client::{Driver, Platform};

use crate::clock::{NEVER, Nanos, nanos};
use crate::random::Stream;

/// Even a sleep of no length lets time move on.
const SHORTEST_SLEEP: Nanos = 1000;

/// A deadline, and a number that tells equal ones apart.
type Timer = (Nanos, u64);

#[derive(Clone)]
pub struct Simulated {
    inner: Arc<Mutex<Inner>>,
    pub bell: Arc<Bell>,
}

struct Inner {
    now: Nanos,
    random: Stream,
    timers: BTreeMap<Timer, Waker>,
    sleeps: u64,
    /// `None` once the process has ended, as its destructors may still ask for more.
    tasks: Option<Vec<BoxFuture<'static, ()>>>,
    drivers: Option<Vec<Driver>>,
}

/// Rings when a process has something to do.
#[derive(Default)]
pub struct Bell(AtomicBool);

impl Bell {
    pub fn has_rung(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, rung: bool) {
        self.0.store(rung, Ordering::Relaxed);
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.set(true);
    }
}

impl Simulated {
    pub fn new(now: Nanos, random: Stream) -> Simulated {
        let (tasks, drivers) = (Some(Vec::new()), Some(Vec::new()));
        let inner = Inner { now, random, timers: BTreeMap::new(), sleeps: 0, tasks, drivers };
        Simulated { inner: Arc::new(Mutex::new(inner)), bell: Arc::default() }
    }

    /// An application's values are never dropped under this lock, since they may call back.
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().expect("nothing panics under this lock")
    }

    /// Wakes the sleepers that are due.
    pub fn advance(&self, now: Nanos) {
        let mut inner = self.lock();
        inner.now = now;
        while let Some(timer) = inner.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            timer.remove().wake();
        }
    }

    pub fn deadline(&self) -> Nanos {
        self.lock().timers.first_key_value().map_or(NEVER, |(timer, _)| timer.0)
    }

    pub fn new_tasks(&self) -> Vec<BoxFuture<'static, ()>> {
        self.lock().tasks.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn new_drivers(&self) -> Vec<Driver> {
        self.lock().drivers.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn refuse_tasks(&self) {
        let waiting = self.lock().tasks.take();
        drop(waiting);
    }

    pub fn refuse_drivers(&self) {
        let waiting = self.lock().drivers.take();
        drop(waiting);
    }
}

impl Platform for Simulated {
    fn drive(&self, driver: Driver) {
        if let Some(drivers) = &mut self.lock().drivers {
            drivers.push(driver);
            self.bell.set(true);
        }
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.lock().now)
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        let mut inner = self.lock();
        inner.sleeps += 1;
        let timer = (nanos(deadline).max(inner.now + SHORTEST_SLEEP), inner.sleeps);
        Box::pin(Sleep { platform: self.clone(), timer })
    }

    fn random(&self) -> u64 {
        self.lock().random.bits()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        if let Some(tasks) = &mut self.lock().tasks {
            tasks.push(task);
            self.bell.set(true);
        }
    }
}

struct Sleep {
    platform: Simulated,
    timer: Timer,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut inner = self.platform.lock();
        if inner.now >= self.timer.0 {
            return Poll::Ready(());
        }
        inner.timers.insert(self.timer, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.platform.lock().timers.remove(&self.timer);
    }
}
