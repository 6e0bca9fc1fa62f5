//! Takes the collectors' messages, works out what concerns the whole ensemble, and passes on a
//! view after each round.

use std::time::{Duration, SystemTime};

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::collect::{JobReport, Role, Sample};
use crate::journal::{Journal, Level};
use crate::view::{View, Watched};

/// The longest that a round waits for a slow collector, whose news then goes out by itself.
const GRACE: Duration = Duration::from_millis(500);

const NO_MNTR: &str = "mntr is refused; add it to 4lw.commands.whitelist to see sessions, watches, \
    data size, open files, synced followers, fsync time and latency percentiles";

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Server(usize),
    Jobs(usize),
}

pub enum News {
    Sample(Sample),
    Jobs(JobReport),
    Warning(String),
    /// From the supervisor, which restarts the collector.
    Failed(String),
}

pub enum Message {
    News {
        source: Source,
        round: u64,
        news: News,
    },
    /// What was counted between the last round and the end.
    LastJobs(usize, JobReport),
}

/// The last leader that was seen.
struct Reign {
    server: usize,
    epoch: u32,
    /// Some makes of server keep the old epoch in their zxid until the first write.
    epoch_pending: bool,
}

pub struct Hub<P> {
    view: View,
    reign: Option<Reign>,
    journal: Journal,
    grace: Duration,
    publish: P,
}

impl<P: FnMut(View)> Hub<P> {
    pub fn new(view: View, journal: Journal, every: Duration, publish: P) -> Self {
        Hub { view, reign: None, journal, grace: GRACE.min(every / 2), publish }
    }

    /// Ends when every sender has, with nothing left unpublished.
    pub async fn run(mut self, mut messages: mpsc::Receiver<Message>) {
        while let Some(first) = messages.recv().await {
            let due = Instant::now() + self.grace;
            let is_warning = matches!(first, Message::News { news: News::Warning(_), .. });
            self.take(first);
            // It changes no number, and there may be one for each job.
            if is_warning {
                continue;
            }
            while !self.is_round_complete()
                && let Ok(Some(message)) = timeout_at(due, messages.recv()).await
            {
                self.take(message);
            }
            self.settle();
        }
    }

    fn is_round_complete(&self) -> bool {
        let View { servers, jobs, .. } = &self.view;
        let mut rounds = servers.iter().map(|s| s.round).chain(jobs.iter().map(|j| j.round));
        rounds.next().is_none_or(|first| first > 0 && rounds.all(|round| round == first))
    }

    fn take(&mut self, message: Message) {
        let (journal, view) = (&self.journal, &mut self.view);
        match message {
            Message::LastJobs(index, report) => {
                view.jobs[index].latest.iter_mut().for_each(|latest| *latest = report.clone());
            }
            Message::News { source: Source::Server(index), round, news: News::Sample(sample) } => {
                let server = &mut view.servers[index];
                if sample.mntr_refused
                    && !server.latest.as_ref().is_some_and(|old| old.mntr_refused)
                {
                    journal.add(Level::Warning, &server.name, NO_MNTR);
                }
                if !sample.role.takes_writes() {
                    journal.add(
                        Level::Warning,
                        &server.name,
                        &format!("it is {}", sample.role.name()),
                    );
                }
                server.succeed(round, sample);
            }
            Message::News { source: Source::Jobs(index), round, news: News::Jobs(report) } => {
                view.jobs[index].succeed(round, report);
            }
            Message::News { source: Source::Server(index), round, news } => {
                view.servers[index].suffer(round, news, journal);
            }
            Message::News { source: Source::Jobs(index), round, news } => {
                view.jobs[index].suffer(round, news, journal);
            }
        }
    }

    fn settle(&mut self) {
        self.find_leader();
        self.view.at = SystemTime::now();
        (self.publish)(self.view.clone());
    }

    fn find_leader(&mut self) {
        let (view, incumbent) = (&mut self.view, self.reign.as_ref().map(|reign| reign.server));
        // A deposed leader may not know it yet, or may hang with its last word standing.
        let claims = view.servers.iter().enumerate().filter_map(|(index, server)| {
            let sample = server.latest.as_ref().filter(|sample| sample.role.leads())?;
            Some((
                sample.zxid.map_or(0, |zxid| zxid.epoch()),
                server.round,
                Some(index) == incumbent,
                index,
            ))
        });
        let claims: Vec<_> = claims.collect();
        let Some(&(epoch, round, _, server)) = claims.iter().max() else {
            view.leader = None;
            if view.servers.iter().all(|server| server.round > 0) {
                self.journal.add(Level::Error, "ensemble", "none of the servers leads");
            }
            return;
        };
        view.leader = Some(server);
        if claims.iter().filter(|claim| claim.1 == round).count() > 1 {
            self.journal.add(Level::Warning, "ensemble", "more than one server says that it leads");
        }
        let (elected, epoch_pending) = match &self.reign {
            None => (false, epoch == 0),
            Some(last) if last.server != server => (true, epoch <= last.epoch),
            Some(last) if epoch > last.epoch => (!last.epoch_pending, false),
            Some(last) => (false, last.epoch_pending),
        };
        self.reign = Some(Reign { server, epoch, epoch_pending });
        // A standalone server may begin an epoch at each start.
        if elected && view.samples().any(|sample| sample.role == Role::Leader) {
            view.elections += 1;
            self.journal.add(
                Level::Warning,
                "ensemble",
                &format!("{} was elected", view.servers[server].name),
            );
        }
    }
}

impl<T> Watched<T> {
    fn succeed(&mut self, round: u64, latest: T) {
        if self.latest.replace(latest).is_none() && self.restarts > 0 {
            tracing::info!("{}: it answers again", self.name);
        }
        self.round = round;
    }

    fn suffer(&mut self, round: u64, news: News, journal: &Journal) {
        match news {
            News::Warning(text) => journal.add(Level::Warning, &self.name, &text),
            News::Failed(text) => {
                (self.round, self.latest, self.restarts) = (round, None, self.restarts + 1);
                journal.add(Level::Error, &self.name, &text);
            }
            News::Sample(_) | News::Jobs(_) => unreachable!("each collector sends its own kind"),
        }
    }
}

#[cfg(test)]
mod tests {
    use zoosim_wire::Zxid;

    use super::*;

    /// A round is a word for each server: `L`, `F` or `-` for down, then its epoch and counter.
    fn check(rounds: &[&str]) -> View {
        let view = View::of((0..3).map(Watched::new).collect(), Vec::new());
        let mut hub = Hub::new(view, Journal::new(Duration::MAX), GRACE, drop);
        for (round, words) in (1..).zip(rounds) {
            for (index, word) in words.split(' ').enumerate() {
                let news = match *word.as_bytes() {
                    [role, epoch, counter] => News::Sample(Sample {
                        role: if role == b'L' { Role::Leader } else { Role::Follower },
                        zxid: Some(Zxid::new((epoch - b'0').into(), (counter - b'0').into())),
                        ..Sample::default()
                    }),
                    _ => News::Failed("down".into()),
                };
                hub.take(Message::News { source: Source::Server(index), round, news });
            }
            assert!(hub.is_round_complete());
            hub.settle();
        }
        hub.view
    }

    #[test]
    fn each_election_counts_once() {
        let elections = |rounds: &[&str]| check(rounds).elections;
        assert_eq!(elections(&["L00 F00 F00", "L15 F15 F15", "- F15 F15", "L16 F16 F16"]), 0);
        assert_eq!(elections(&["L15 F15 F15", "- L20 F15", "F21 L21 F21"]), 1);
        assert_eq!(elections(&["L15 F15 F15", "- L15 F15", "- L21 F21"]), 1);
        assert_eq!(elections(&["L15 F15 F15", "L15 L21 F21", "L15 L22 F22", "F22 L22 F22"]), 1);
        assert_eq!(elections(&["L15 F15 F15", "L21 F21 F21", "L31 F31 F31"]), 2);
    }

    #[tokio::test]
    async fn reports_are_published_to_the_last_and_warnings_are_not() {
        let (sender, messages) = mpsc::channel(16);
        let tell = |news| Message::News { source: Source::Jobs(0), round: 1, news };
        let report = |missed| JobReport { missed, ..JobReport::default() };
        sender.try_send(tell(News::Jobs(report(1)))).unwrap();
        (0..10).for_each(|_| sender.try_send(tell(News::Warning("hidden".into()))).unwrap());
        sender.try_send(Message::LastJobs(0, report(2))).unwrap();
        drop(sender);
        let (journal, mut published) = (Journal::new(Duration::MAX), Vec::new());
        let publish = |view: View| published.push(view.jobs[0].latest.as_ref().unwrap().missed);
        let view = View::of(Vec::new(), vec![Watched::new("/q")]);
        Hub::new(view, journal.clone(), GRACE, publish).run(messages).await;
        assert_eq!(published, [1, 2]);
        assert!(journal.entries().iter().any(|entry| entry.text == "hidden" && entry.times == 10));
    }

    #[test]
    fn lag_is_counted_from_the_leader() {
        let lags = |round| {
            let view = check(&[round]);
            view.servers.iter().map(|server| view.lag(server)).collect::<Vec<_>>()
        };
        assert_eq!(lags("F22 L25 F26"), [Some(3), Some(0), Some(0)]);
        assert_eq!(lags("F19 L24 -"), [Some(4), Some(0), None]);
        assert_eq!(lags("F11 F11 -"), [None; 3]);
    }
}
