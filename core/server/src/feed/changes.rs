//! The turn of a reader that asks for transactions.

use std::time::Duration;

use zoosim_wire::Zxid;
use zoosim_wire::feed::{MAX_WAIT, Page, Status};

use super::survey::Survey;
use super::view::View;
use super::{Context, Reader, State, Turn, page_work, refusal};
use crate::env::Env;
use crate::history::{History, Run};
use crate::hooks::{Hooks, Mark};
use crate::store::{Archive, Lack, Store};

/// For so long, readers are told that what lies in a damaged file is purged.
const DAMAGE_PAUSE: Duration = Duration::from_secs(60);

impl State {
    pub(super) fn changes<H: Hooks>(
        &mut self,
        context: &mut Context<'_, H>,
        archive: &mut Archive,
        reader: &mut Reader,
    ) -> Turn {
        let (now, query) = (context.env.now.steady, &reader.request.query);
        let (since, newest) = (Zxid(query.since), context.db.zxid());
        let due =
            reader.request.arrived + MAX_WAIT.min(Duration::from_millis(query.wait_ms.into()));
        if query.history != 0 && query.history != context.store.epochs().ensemble {
            return refusal(Status::UnknownPosition);
        }
        if since == newest && now < due {
            return Turn::Idle(due);
        }
        if since >= newest {
            return Turn::Reply(Page { position: since.0, step: query.step, ..Page::default() });
        }
        if since < self.oldest(now, context.history, context.store) {
            context.env.hooks.mark(Mark::FeedPurged);
            return refusal(Status::Purged);
        }
        let (reached, turn) = if since < self.acls.from() {
            self.survey_for(context, archive, since)
        } else {
            (since, self.read(context, archive, reader, due))
        };
        match turn {
            Ok(turn) => turn,
            Err(Lack::Later) => Turn::Stuck,
            Err(Lack::Damaged) => {
                self.skip_damage(context, reached);
                archive.clear();
                self.ready.extend(self.stuck.drain(..));
                Turn::Again
            }
        }
    }

    fn read<H: Hooks>(
        &self,
        context: &mut Context<'_, H>,
        archive: &mut Archive,
        reader: &mut Reader,
        due: Duration,
    ) -> Result<Turn, Lack> {
        let Context { env, db, history, store, who, .. } = context;
        let (query, limit) = (&mut reader.request.query, page_work(env));
        let since = Zxid(query.since);
        let (previous, records) = run_after(env, archive, history, store, since)?.after(since);
        // No transaction has a zxid like these, so they can only mean "from here on".
        let is_a_bound = since.counter() == 0 || since.epoch() == 0;
        if previous != since && !is_a_bound {
            return Ok(refusal(Status::UnknownPosition));
        }
        let mut view = View::new(db.tree(), &self.acls, *who, &query.path);
        let (mut position, mut step, mut transactions) = (since, query.step as usize, Vec::new());
        for record in records {
            let (transaction, next) = view.transaction(record, step, limit);
            transactions.extend(transaction);
            step = next;
            if step == 0 {
                position = record.zxid;
            }
            if view.spent >= limit {
                break;
            }
        }
        if view.spent == 0 {
            return Err(Lack::Damaged);
        }
        context.spent += view.spent;
        let (position, step) = (position.0, step as u32);
        (query.since, query.step) = (position, step);
        // A reader that is shown nothing must still learn how far it is, before that is purged.
        let has_come_far = reader.spent + context.spent >= limit;
        Ok(if !transactions.is_empty() || has_come_far || due <= env.now.steady {
            Turn::Reply(Page { position, step, transactions, ..Page::default() })
        } else {
            Turn::Again
        })
    }

    /// Takes the survey a step further, and tells where that step began.
    fn survey_for<H: Hooks>(
        &mut self,
        context: &mut Context<'_, H>,
        archive: &mut Archive,
        since: Zxid,
    ) -> (Zxid, Result<Turn, Lack>) {
        let survey = self.survey.get_or_insert_with(|| {
            context.env.hooks.mark(Mark::FeedSurvey);
            let start = context.store.starts().filter(|&(zxid, _)| zxid <= since).last();
            Survey::new(start.expect("the position is not purged"))
        });
        let reached = survey.position();
        let step = survey.step(context, archive, &mut self.acls);
        if matches!(step, Ok(true)) {
            self.survey = None;
        }
        (reached, step.map(|_| Turn::Again))
    }

    /// Nothing can be read after `reached`, so the feed begins at the next place that may do.
    fn skip_damage<H: Hooks>(&mut self, context: &Context<'_, H>, reached: Zxid) {
        let Context { env, db, history, store, .. } = context;
        let places = store.starts().map(|(zxid, _)| zxid);
        let places = places.chain([self.acls.from(), history.recent().base]);
        let next = places.filter(|&zxid| zxid > reached).fold(db.zxid(), Zxid::min);
        tracing::warn!("the files cannot be read after {reached}; the feed begins at {next}");
        self.unreadable = (next, env.now.steady + DAMAGE_PAUSE);
        self.survey = None;
    }
}

/// A run that holds the transaction after `since`, from memory if that reaches back so far.
pub(super) fn run_after<'a, H: Hooks>(
    env: &mut Env<H>,
    archive: &'a mut Archive,
    history: &'a History,
    store: &Store,
    since: Zxid,
) -> Result<Run<'a>, Lack> {
    if history.recent().base <= since {
        return Ok(history.recent());
    }
    env.hooks.mark(Mark::FeedFromLog);
    archive.after(env, store, history.committed(), since)
}
