//! What a client is given, and what it passes on to the application: time, randomness and tasks.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{self, AbortHandle, BoxFuture, Either};

use super::{Client, Driver, Error, Result};

/// A transport, a clock, randomness and an executor. There is one for tokio and one in the
/// simulator.
pub trait Platform: Send + Sync + 'static {
    /// Carries the connections of a new session, until it ends.
    fn drive(&self, driver: Driver);

    /// The time since some fixed moment. It never goes back.
    fn now(&self) -> Duration;

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()>;

    fn random(&self) -> u64;

    fn spawn(&self, task: BoxFuture<'static, ()>);
}

/// Time, randomness and tasks. Code that takes them from here repeats exactly in the simulator.
impl Client {
    /// The time since some fixed moment. It never goes back.
    pub fn now(&self) -> Duration {
        self.platform().now()
    }

    pub fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        self.platform().sleep_until(self.now().saturating_add(span))
    }

    /// Gives up on `work` after `limit`, with [`Error::TimedOut`].
    pub fn timeout<F: Future>(
        &self,
        limit: Duration,
        work: F,
    ) -> impl Future<Output = Result<F::Output>> + use<F> {
        let alarm = self.sleep(limit);
        async move {
            match future::select(pin!(work), alarm).await {
                Either::Left((output, _)) => Ok(output),
                Either::Right(_) => Err(Error::TimedOut),
            }
        }
    }

    /// 64 random bits.
    pub fn random(&self) -> u64 {
        self.platform().random()
    }

    /// A random number from 0 up to, but not including, `bound`.
    pub fn random_below(&self, bound: u64) -> u64 {
        ((u128::from(self.random()) * u128::from(bound)) >> 64) as u64
    }

    /// Runs `work` in the background until it ends or its [`Task`] is dropped.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Task<T> {
        let (sender, output) = oneshot::channel();
        let (work, abort) = future::abortable(work.map(|output| _ = sender.send(output)));
        self.platform().spawn(work.map(drop).boxed());
        Task { output, abort: Some(abort) }
    }
}

/// Work in the background. Awaiting it gives its result, and panics if it panicked.
#[must_use = "dropping a task cancels it; `detach` lets it run on"]
pub struct Task<T> {
    output: oneshot::Receiver<T>,
    abort: Option<AbortHandle>,
}

impl<T> Task<T> {
    pub fn detach(mut self) {
        self.abort = None;
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        Poll::Ready(ready!(self.output.poll_unpin(context)).expect("the task ends without a panic"))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.abort.iter().for_each(AbortHandle::abort);
    }
}
