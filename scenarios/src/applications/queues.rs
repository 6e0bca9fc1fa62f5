//! `queue` and `priority-queue`.
//!
//! Each message is a number. Its acknowledgement also writes that number to one node, so the
//! servers' order tells which messages were finished, and how often.

use std::collections::{BTreeMap, BTreeSet};

use zoosim_app::{Actor, ActorId, Application, Lifecycle, Outcome};
use zoosim_check::History;
use zoosim_client::recipes::{Message, PriorityQueue};
use zoosim_client::{Client, Op, Result};

use super::record::{no_herd, values};
use super::routine::{Finding, dawdle, harried, one_in, rounds, settle_backlog, shaken};

pub const QUEUE: &str = "/app/queue";
pub const FINISHED: &str = "/app/finished";

/// Producers hold back while this many messages are pending, so that the queue can be drained.
const BACKLOG: usize = 12;

/// Times are ticks of the ledger's own clock.
#[derive(Debug, Default)]
pub struct Ledger {
    clock: u64,
    /// By number.
    offers: Vec<Offer>,
    /// The confirmed offers that nobody has been given.
    pending: BTreeSet<usize>,
    /// The session that holds each message.
    held: BTreeMap<usize, i64>,
    ended: BTreeSet<i64>,
    acked: BTreeSet<usize>,
    shared: Finding,
    overtaken: Finding,
}

#[derive(Debug)]
struct Offer {
    priority: u8,
    begun: u64,
    confirmed: Option<u64>,
    given: bool,
    /// The first message that should have waited for this one, and when it was given out.
    passed_by: Option<(usize, u64)>,
}

impl Ledger {
    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Gives the message's number.
    pub fn offering(&mut self, priority: u8) -> usize {
        let begun = self.tick();
        self.offers.push(Offer { priority, begun, confirmed: None, given: false, passed_by: None });
        self.offers.len() - 1
    }

    pub fn offered(&mut self, number: usize) {
        self.offers[number].confirmed = Some(self.tick());
        if !self.offers[number].given {
            self.pending.insert(number);
        }
    }

    /// A call that began at `asked` has returned this message.
    pub fn given(&mut self, session: i64, asked: u64, number: usize, deliveries: u32) {
        let now = self.tick();
        self.pending.remove(&number);
        let Offer { priority, begun, passed_by, .. } = self.offers[number];
        self.offers[number].given = true;
        // Taken for the first time by a call that began later, it was pending all through the other.
        let cutter = passed_by.filter(|(_, at)| deliveries == 1 && *at < asked);
        self.overtaken.report(cutter.map(|(other, _)| format!("{other} came before {number}")));
        for other in &self.pending {
            let other = &mut self.offers[*other];
            let older = other.priority == priority && other.confirmed < Some(begun);
            if other.confirmed < Some(asked) && (other.priority < priority || older) {
                other.passed_by.get_or_insert((number, now));
            }
        }
        if !self.ended.contains(&session) {
            let taken = self.held.insert(number, session).is_some() || self.acked.contains(&number);
            self.shared.report(taken.then(|| format!("{number} is held or acknowledged already")));
        }
    }

    pub fn letting_go(&mut self, session: i64, number: usize) {
        if self.held.get(&number) == Some(&session) {
            self.held.remove(&number);
        }
    }

    fn observe(&mut self, _: ActorId, event: Lifecycle) {
        if let Lifecycle::SessionEnded(session) = event {
            self.ended.insert(session);
            self.held.retain(|_, holder| *holder != session);
        }
    }

    fn each_is_finished_once(&self, history: &History) -> Result<(), String> {
        let mut finished = BTreeSet::new();
        for (zxid, number) in values(history, FINISHED) {
            if !finished.insert(number) {
                return Err(format!("message {number} was finished again at {zxid}"));
            }
        }
        let confirmed = (0..self.offers.len()).filter(|it| self.offers[*it].confirmed.is_some());
        let mut owed = confirmed.chain(self.acked.iter().copied());
        let lost = owed.find(|number| !finished.contains(number.to_string().as_str()));
        lost.map_or(Ok(()), |number| Err(format!("message {number} was never finished")))
    }
}

/// A `Queue` is a `PriorityQueue` that uses only priority 0.
pub fn queue() -> Application<Ledger> {
    application("queue", 1)
}

pub fn priority_queue() -> Application<Ledger> {
    application("priority-queue", 4)
}

fn application(name: &'static str, priorities: u64) -> Application<Ledger> {
    Application::<Ledger>::new(name)
        .actors("producer", 1..=3, move |zk, actor| producer(zk, actor, priorities))
        .must_finish("producer")
        .actors("consumer", 1..=4, consumer)
        .observe(Ledger::observe)
        .always("a message has one live holder", |ledger| ledger.shared.verdict())
        .always("no message overtakes another", |ledger| ledger.overtaken.verdict())
        .progress("acknowledgements", |ledger| ledger.acked.len() as u64)
        .audit("the queue is drained and leaves nothing behind", drained)
        .review("no message is lost or finished twice", Ledger::each_is_finished_once)
        .review("no herd", |_, history| no_herd(history, QUEUE, 1))
}

async fn producer(zk: Client, actor: Actor<Ledger>, priorities: u64) -> Outcome {
    let queue = PriorityQueue::new(&zk, QUEUE);
    rounds(&zk, &actor, async || {
        if actor.read(|ledger| ledger.pending.len()) >= BACKLOG {
            return Ok(());
        }
        let priority = (zk.random_below(priorities) * 85) as u8;
        // A burst fills a bucket, so that the lane gets a second one.
        let count = if one_in(&zk, 40) { 70 } else { 1 + zk.random_below(4) / 3 };
        let numbers: Vec<_> =
            (0..count).map(|_| actor.update(|it| it.offering(priority))).collect();
        let messages: Vec<_> = numbers.iter().map(usize::to_string).collect();
        actor.note(format_args!("offers {numbers:?} at priority {priority}"));
        if harried(&zk, queue.offer_all(priority, &messages)).await?.is_some() {
            actor.update(|ledger| numbers.iter().for_each(|number| ledger.offered(*number)));
        }
        Ok(())
    })
    .await
}

pub fn number_of(message: &Message) -> usize {
    String::from_utf8_lossy(message.data()).parse().expect("a message is a number")
}

async fn consumer(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let queue = PriorityQueue::new(&zk, QUEUE);
    let mut messages = queue.subscribe();
    zk.ensure_path(FINISHED).await?;
    loop {
        let asked = actor.update(Ledger::tick);
        let taken = match zk.random_below(3) {
            _ if !actor.running() => Some(messages.recv().await?),
            0 => Some(shaken(&zk, messages.recv()).await?),
            1 => harried(&zk, queue.take()).await?,
            _ => harried(&zk, queue.try_take()).await?.flatten(),
        };
        if let Some(message) = taken {
            handle(&zk, &actor, asked, message).await?;
        }
    }
}

async fn handle(zk: &Client, actor: &Actor<Ledger>, asked: u64, message: Message) -> Result<()> {
    let (session, number, deliveries) =
        (zk.session_id(), number_of(&message), message.deliveries());
    actor.note(format_args!("holds {number}, in delivery {deliveries}"));
    actor.update(|ledger| ledger.given(session, asked, number, deliveries));
    let calm = !actor.running() || actor.read(|ledger| ledger.pending.len()) > BACKLOG;
    if !calm && one_in(zk, 2) {
        dawdle(zk).await;
    }
    actor.update(|ledger| ledger.letting_go(session, number));
    let finish = [Op::set(FINISHED, number.to_string(), None)];
    let acked = match zk.random_below(8) {
        _ if calm => Some(message.ack_with(finish).await?),
        0 => None,
        1 => harried(zk, message.requeue()).await?.and(None),
        _ => harried(zk, message.ack_with(finish)).await?,
    };
    if acked.is_some() {
        actor.note(format_args!("has acknowledged {number}"));
        actor.update(|ledger| ledger.acked.insert(number));
    }
    Ok(())
}

async fn drained(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let done = || actor.read(|ledger| ledger.acked.len());
    settle_backlog(&zk, done, async || {
        let all = zk.count_descendants(QUEUE).await?;
        let idle = zk.exists(&format!("{QUEUE}/idle")).await?;
        let waiting = idle.map_or(0, |stat| stat.num_children as usize);
        let left = all.saturating_sub(3 + usize::from(idle.is_some()) + waiting);
        let wrong = left > 0 || waiting > actor.count("consumer");
        Ok(wrong.then(|| format!("{left} nodes are left, and {waiting} consumers wait")))
    })
    .await
}
