//! Keeps one collector running on its schedule, whether it fails, panics or hangs.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::hub::{Message, News, Source};

/// All collectors start each round together, so that their zxids can be compared.
#[derive(Clone, Copy)]
pub struct Schedule {
    origin: Instant,
    every: Duration,
    timeout: Duration,
}

impl Schedule {
    pub fn from_now(every: Duration, timeout: Duration) -> Schedule {
        Schedule { origin: Instant::now(), every, timeout }
    }

    /// The first round after `last` that has not gone by, and when it starts. They count from 1.
    fn after(&self, last: u64) -> (u64, Instant) {
        let gone = ((self.origin.elapsed().as_nanos() / self.every.as_nanos()) as u64).max(last);
        (gone + 1, self.origin + self.every.mul_f64(gone as f64))
    }
}

#[derive(Clone, Copy)]
struct Progress {
    round: u64,
    /// The collector has hung if it has not moved this by then.
    deadline: Instant,
}

/// A collector's link to its schedule, its supervisor and the hub.
pub struct Shift {
    supervisor: Supervisor,
    progress: watch::Sender<Progress>,
}

impl Shift {
    /// Waits for the next round. Dropping the future loses nothing.
    pub async fn next_round(&self) {
        let schedule = self.supervisor.schedule;
        let (round, start) = schedule.after(self.progress.borrow().round);
        self.progress.send_modify(|progress| {
            progress.deadline = start.max(Instant::now()) + schedule.timeout
        });
        sleep_until(start).await;
        // The timeout counts from now, as the monitor itself may have been held up.
        self.progress.send_replace(Progress { round, deadline: Instant::now() + schedule.timeout });
    }

    /// Says that a long piece of work is getting on.
    pub fn still_working(&self) {
        let deadline = Instant::now() + self.supervisor.schedule.timeout;
        self.progress.send_modify(|progress| progress.deadline = deadline);
    }

    pub async fn send(&self, news: News) {
        let round = self.progress.borrow().round;
        _ = self
            .supervisor
            .hub
            .send(Message::News { source: self.supervisor.source, round, news })
            .await;
    }
}

/// A collector ends only by failing, and says why.
pub type Ended = Result<Infallible, String>;

#[derive(Clone)]
pub struct Supervisor {
    pub source: Source,
    pub schedule: Schedule,
    pub hub: mpsc::Sender<Message>,
}

impl Supervisor {
    /// A collector that is started afresh waits for the round after the one that it failed in.
    pub async fn keep_running<F>(self, start: impl Fn(Shift) -> F)
    where
        F: Future<Output = Ended> + Send + 'static,
    {
        let progress = watch::Sender::new(Progress { round: 0, deadline: Instant::now() });
        let shift = || Shift { supervisor: self.clone(), progress: progress.clone() };
        loop {
            let (own, mut task) = (shift(), JoinSet::new());
            own.next_round().await;
            task.spawn(start(shift()));
            let failure = tokio::select! {
                biased;
                Some(ended) = task.join_next() => match ended {
                    Ok(Err(failure)) => failure,
                    Err(panic) => format!("the collector broke: {panic}"),
                },
                () = overdue(progress.subscribe()) => {
                    format!("no answer within {}", humantime::format_duration(self.schedule.timeout))
                }
            };
            task.shutdown().await;
            own.send(News::Failed(failure)).await;
        }
    }
}

async fn overdue(mut progress: watch::Receiver<Progress>) {
    loop {
        let deadline = progress.borrow_and_update().deadline;
        if tokio::time::timeout_at(deadline, progress.changed()).await.is_err() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn a_collector_is_restarted_however_it_ends() {
        let (hub, mut messages) = mpsc::channel(1);
        let schedule = Schedule::from_now(Duration::from_millis(1), Duration::from_millis(200));
        let lives = AtomicUsize::new(0);
        let supervisor = Supervisor { source: Source::Server(0), schedule, hub };
        tokio::spawn(supervisor.keep_running(move |_| {
            let life = lives.fetch_add(1, Ordering::Relaxed);
            async move {
                match life {
                    0 => Err("refused".into()),
                    1 => std::panic::resume_unwind(Box::new("a bug")),
                    _ => std::future::pending().await,
                }
            }
        }));
        let mut last = 0;
        for expected in ["refused", "the collector broke", "no answer within", "no answer within"] {
            let Some(Message::News { round, news: News::Failed(failure), .. }) =
                messages.recv().await
            else {
                panic!("expected a failure")
            };
            assert!(failure.starts_with(expected) && round > last, "{failure} in round {round}");
            last = round;
        }
    }
}
