//! What the actors of the recipes' applications have in common.

use std::pin::pin;
use std::time::Duration;

use futures::future::{self, Either};
use zoosim_app::{Actor, Outcome};
use zoosim_client::{Client, Result};

/// How many times an audit looks, a quarter of a session timeout apart, before it gives up.
const LOOKS: usize = 16;

/// The first thing that a ledger found wrong, for an `always` to report.
#[derive(Debug, Default)]
pub struct Finding(Option<String>);

impl Finding {
    pub fn report(&mut self, wrong: Option<String>) {
        self.0 = self.0.take().or(wrong);
    }

    pub fn verdict(&self) -> Result<(), String> {
        self.0.clone().map_or(Ok(()), Err)
    }
}

pub fn one_in(zk: &Client, cases: u64) -> bool {
    zk.random_below(cases) == 0
}

/// Up to a quarter of the session timeout, and often far less.
pub async fn dawdle(zk: &Client) {
    let longest = zk.session_timeout() / [4, 4, 32, 1024][zk.random_below(4) as usize];
    zk.sleep(Duration::from_nanos(zk.random_below(longest.as_nanos() as u64))).await;
}

/// From some microseconds to a second, so that it can end at any step of a call.
fn moment(zk: &Client) -> impl Future<Output = ()> + use<> {
    let longest = 64 << zk.random_below(15);
    zk.sleep(Duration::from_micros(zk.random_below(longest)))
}

/// Now and then drops the connection in the middle of `call`.
pub async fn shaken<T>(zk: &Client, call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    if one_in(zk, 4) {
        match future::select(call.as_mut(), pin!(moment(zk))).await {
            Either::Left((output, _)) => return output,
            Either::Right(_) => zk.switch_server(),
        }
    }
    call.await
}

/// Like [`shaken`], and now and then drops `call` itself, which gives `None`.
pub async fn harried<T>(zk: &Client, call: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let call = shaken(zk, call);
    if one_in(zk, 5) { before(moment(zk), call).await } else { Some(call.await) }.transpose()
}

/// Drops `call` if `end` comes first.
pub async fn before<T>(end: impl Future, call: impl Future<Output = T>) -> Option<T> {
    match future::select(pin!(call), pin!(end)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// Repeats `round` until the run winds down, and then waits until the session is [`tidy`].
pub async fn rounds<S>(
    zk: &Client,
    actor: &Actor<S>,
    mut round: impl AsyncFnMut() -> Outcome,
) -> Outcome {
    zk.connected().await?;
    while actor.running() {
        dawdle(zk).await;
        round().await?;
    }
    Ok(tidy(zk).await?)
}

/// Waits until the session has no nodes. One that is never cleaned up keeps its actor from
/// finishing, which fails the run.
pub async fn tidy(zk: &Client) -> Result<()> {
    zk.retry(|| zk.sync("/")).await?;
    while !zk.retry(|| zk.ephemerals("/")).await?.is_empty() {
        zk.sleep(zk.session_timeout() / 16).await;
    }
    Ok(())
}

/// For audits: fails with what `wrong` finds, unless it stops finding anything.
pub async fn settle(
    zk: &Client,
    mut wrong: impl AsyncFnMut() -> Result<Option<String>>,
) -> Outcome {
    for _ in 0..LOOKS {
        zk.sync("/").await?;
        if wrong().await?.is_none() {
            return Ok(());
        }
        zk.sleep(zk.session_timeout() / 4).await;
    }
    wrong().await?.map_or(Ok(()), |wrong| Err(wrong.into()))
}

/// Like [`settle`], for work that may take long: the wait starts over whenever `done` has grown.
pub async fn settle_backlog(
    zk: &Client,
    done: impl Fn() -> usize,
    mut wrong: impl AsyncFnMut() -> Result<Option<String>>,
) -> Outcome {
    loop {
        let (before, outcome) = (done(), settle(zk, &mut wrong).await);
        if outcome.is_ok() || done() == before {
            return outcome;
        }
    }
}
