//! The events that a connection got, against those that it was owed: C15 to C19, and the half of
//! C20 that is about events.

use zoosim_wire::{Container, EventType, Request, WatchEvent, Zxid};

use super::Complaint;
use super::blame::servers_step;
use super::order::{Action, Step};
use super::replay::Replay;
use super::traffic::{Class, Connection, RecordId};
use super::watches::{NO_ZXID, Need, Owed};
use crate::Property::{self, *};

type Got<'h> = (RecordId, &'h WatchEvent);

pub struct Audit<'a, 'h> {
    pub replay: &'a Replay<'a, 'h>,
    pub steps: &'a [Step<'a>],
    pub connection: &'a Connection<'h>,
    pub owed: &'a [Owed],
}

impl Audit<'_, '_> {
    pub fn check(&self) -> Result<(), Box<Complaint>> {
        let mut got = self.events();
        let mut passed = 0;
        for group in self.owed.chunk_by(|a, b| a.group == b.group) {
            let mut open: Vec<&Owed> =
                group.iter().rev().filter(|o| o.need != Need::Forbidden).collect();
            while let Some((&next, rest)) = got.split_first()
                && let Some(index) = open.iter().rposition(|owed| self.is(owed, next.1))
            {
                self.check_place(open.remove(index), next)?;
                got = rest;
            }
            passed += group.len();
            if let Some(missing) = open.iter().rfind(|owed| owed.need == Need::Required) {
                return self.explain(missing, got, &self.owed[passed..]);
            }
        }
        got.first().map_or(Ok(()), |&extra| Err(self.false_event(extra, None)))
    }

    /// All but those of a setWatches whose reply was lost, and with it its place in the order.
    fn events(&self) -> &[Got<'_>] {
        let traffic = self.replay.traffic;
        let ops = || traffic.ops_of(self.connection).filter(|op| op.class != Class::Aside);
        let mut events = &self.connection.events[..];
        if let Some(Request::SetWatches(lists)) =
            ops().find(|op| op.reply.is_none()).map(|op| op.request)
        {
            let last_reply = ops().rev().find_map(|op| op.reply).map(|(record, _)| record);
            while let Some((&(record, event), rest)) = events.split_last() {
                let asked = match event.kind {
                    EventType::NodeCreated => [&lists.exist; 2],
                    EventType::NodeDataChanged => [&lists.data; 2],
                    EventType::NodeChildrenChanged => [&lists.child; 2],
                    EventType::NodeDeleted => [&lists.data, &lists.child],
                };
                let listed =
                    asked.iter().any(|list| list.iter().any(|path| path == event.path.raw()));
                if !(listed && event.zxid == NO_ZXID && Some(record) > last_reply) {
                    break;
                }
                events = rest;
            }
        }
        events
    }

    fn is(&self, owed: &Owed, event: &WatchEvent) -> bool {
        owed.kind == event.kind
            && (event.zxid == owed.zxid || event.zxid == NO_ZXID)
            && self.replay.model.paths.find(event.path.bytes()) == Some(owed.path)
    }

    fn check_place(&self, owed: &Owed, (record, event): Got) -> Result<(), Box<Complaint>> {
        let set = self.replay.traffic.ops[owed.set_by].reply.filter(|_| owed.zxid != NO_ZXID);
        let what = if owed.due.is_some_and(|due| due < record) {
            "came after a reply that shows the change"
        } else if set.is_some_and(|(set, _)| record < set) {
            "came before the reply that set its watch"
        } else {
            return Ok(());
        };
        Err(self.complain(
            C16,
            format!("The event {event} {what}."),
            Some(owed),
            Some((record, event)),
        ))
    }

    /// `missing` should have come next. `got` came instead, and `later` is owed after it.
    fn explain(&self, missing: &Owed, got: &[Got], later: &[Owed]) -> Result<(), Box<Complaint>> {
        let next =
            got.first().copied().filter(|(record, _)| missing.due.is_none_or(|due| *record < due));
        if let Some(next) = next
            && !later.iter().any(|owed| owed.need != Need::Forbidden && self.is(owed, next.1))
        {
            // After the last reply `owed` is cut short, so `next` is false only if `missing` is true.
            return Err(self.false_event(next, missing.due.is_none().then_some(missing)));
        }
        let wanted = self.event(missing);
        let overtaken = |(_, event): &&Got| event.zxid == missing.zxid && self.is(missing, event);
        if let (Some(next), Some(_)) = (next, got.iter().find(overtaken)) {
            let message = format!("The event {} came before {wanted}.", next.1);
            return Err(self.complain(C16, message, Some(missing), Some(next)));
        }
        if next.is_none() && missing.due.is_none() {
            return Ok(());
        }
        let property = match self.replay.traffic.ops[missing.set_by].request {
            _ if missing.lasting => C19,
            Request::SetWatches(_) => C18,
            _ => C15,
        };
        let message = format!("The event {wanted} never came, though its watch was set.");
        Err(self.complain(property, message, Some(missing), next))
    }

    fn false_event(&self, got @ (_, event): Got, instead_of: Option<&Owed>) -> Box<Complaint> {
        let hidden = self.owed.iter().find(|o| o.need == Need::Forbidden && self.is(o, event));
        let refused_multi = self.change(event.zxid).is_some_and(|step| {
            matches!(step.action, Action::Write { op, refused: Some(_) }
                if matches!(self.replay.traffic.ops[op].request, Request::Multi { .. }))
        });
        let (property, why) = match hidden {
            Some(_) => (C20, "the connection may not read that node"),
            None if refused_multi => (C10, "that multi failed"),
            None => (C17, "no change of that kind met a watch"),
        };
        let message = format!("The event {event} came, though {why}.");
        self.complain(property, message, hidden.or(instead_of), Some(got))
    }

    fn event(&self, owed: &Owed) -> WatchEvent {
        WatchEvent {
            zxid: owed.zxid,
            kind: owed.kind,
            path: self.replay.model.paths.text(owed.path).into(),
        }
    }

    fn change(&self, zxid: Zxid) -> Option<&Step<'_>> {
        self.steps.iter().find(|step| step.zxid == zxid && !step.is_read())
    }

    #[cold]
    fn complain(
        &self,
        property: Property,
        message: String,
        owed: Option<&Owed>,
        got: Option<Got>,
    ) -> Box<Complaint> {
        let traffic = self.replay.traffic;
        let events: Vec<_> = owed
            .map(|owed| self.event(owed))
            .into_iter()
            .chain(got.map(|got| got.1.clone()))
            .collect();
        let changes = || events.iter().filter_map(|event| self.change(event.zxid));
        let ops = changes().filter_map(Step::op).chain(owed.map(|owed| owed.set_by));
        let records = (ops.flat_map(|op| traffic.ops[op].records()))
            .chain(owed.and_then(|owed| owed.due))
            .chain(got.map(|(record, _)| record));
        let violation = traffic.violation(property, message, records);
        let violation =
            violation.with(changes().filter_map(|step| servers_step(self.replay, step)));
        // What setWatches finds depends on all that came before the connection.
        let caught_up = events.iter().any(|event| event.zxid == NO_ZXID);
        let since = traffic.first_place(self.connection).filter(|_| !caught_up).unwrap_or_default();
        let known = events.iter().map(|event| event.zxid).max().filter(|_| !caught_up);
        let during = since..known.unwrap_or(Zxid(i64::MAX));
        let paths = events.into_iter().map(|event| event.path).collect();
        Box::new(Complaint { violation, paths, during })
    }
}
