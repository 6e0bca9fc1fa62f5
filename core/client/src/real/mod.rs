//! The platform for real servers: tokio's sockets, clock and tasks.

mod connector;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, BoxFuture, FutureExt};
use tokio::runtime::Handle;
use tokio::time::Instant;

pub use connector::{ConnectError, Connector};
use transport::Dialer;

use crate::{Driver, Platform};

struct Tokio {
    runtime: Handle,
    origin: Instant,
    dialer: Arc<Dialer>,
}

impl Platform for Tokio {
    fn drive(&self, driver: Driver) {
        self.runtime.spawn(transport::carry(driver, self.dialer.clone(), self.origin));
    }

    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        let _inside = self.runtime.enter();
        match self.origin.checked_add(deadline) {
            Some(deadline) => tokio::time::sleep_until(deadline).boxed(),
            None => future::pending().boxed(),
        }
    }

    fn random(&self) -> u64 {
        random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }
}

fn random() -> u64 {
    getrandom::u64().expect("the operating system gives random bytes")
}
