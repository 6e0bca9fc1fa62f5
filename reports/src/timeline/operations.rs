//! Pairs the records of a history into operations with intervals.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use zoosim_check::{ConnectionId, Entry, History, Open, Record, Sent};
use zoosim_wire::{Reply, Request, Stat, xid};

use super::{Band, Event, Kind, Party, Role};

struct Connection<'a> {
    open: &'a Open,
    opened: usize,
    session: Option<i64>,
    /// Requests without a reply yet, by xid: each its record and its event.
    waiting: BTreeMap<i32, VecDeque<(&'a Request, usize)>>,
}

pub(super) fn of(history: &History) -> (Vec<Event>, Vec<Band>) {
    let end = history.records.last().map_or(Duration::ZERO, |record| record.time);
    let mut connections = BTreeMap::<ConnectionId, Connection>::new();
    let (mut events, mut bands) = (Vec::<Event>::new(), Vec::new());
    for (index, Record { time, connection: id, entry }) in history.records.iter().enumerate() {
        if let Entry::Open(open) = entry {
            let waiting = BTreeMap::new();
            connections.insert(*id, Connection { open, opened: index, session: None, waiting });
        }
        let Some(connection) = connections.get_mut(id) else { continue };
        let (lane, server) = (Party::Client(connection.open.client), connection.open.server);
        let mut band = |role, label| bands.push(Band { lane, from: *time, role, label });
        let event = |connection: &Connection, kind, text: String| {
            let session = connection.session.map(|session| ("session", format!("{session:#x}")));
            let details = [("server", server.to_string())].into_iter().chain(session).collect();
            Event { details, records: vec![index], ..Event::new(Some(lane), *time, kind, text) }
        };
        match entry {
            Entry::Open(_) | Entry::Request(Sent { body: Request::Ping, .. }) => {}
            Entry::Reply(Reply { xid: xid::PING, .. }) => {}
            Entry::Connected(answer) => {
                if answer.timeout_ms > 0 {
                    connection.session = Some(answer.session_id);
                    band(Role::Connected, format!("at server {server}"));
                }
                let mut event = event(connection, Kind::Session, entry.to_string());
                let handshake = &history.records[connection.opened].entry;
                event.details.push(("handshake", handshake.to_string()));
                event.records.push(connection.opened);
                events.push(event);
            }
            Entry::Request(Sent { xid, body }) => {
                let mut event = event(connection, Kind::Unanswered, format!("{body} → no reply"));
                event.details.push(("xid", xid.to_string()));
                event.until = Some(end);
                connection.waiting.entry(*xid).or_default().push_back((body, events.len()));
                events.push(event);
            }
            Entry::Reply(reply) => match connection.answered(reply.xid) {
                Some((request, event)) => answer(&mut events[event], request, reply, index, *time),
                None => events.push(event(connection, Kind::Refused, entry.to_string())),
            },
            Entry::Event(_) => events.push(event(connection, Kind::Watch, entry.to_string())),
            Entry::Closed(_) => {
                for (_, event) in connection.waiting.values().flatten() {
                    events[*event].until = Some(*time);
                }
                // A client that finds no server tries again and again, which would bury the rest.
                if connection.session.is_some() {
                    band(Role::Unknown, String::new());
                    events.push(event(connection, Kind::Session, entry.to_string()));
                }
                connections.remove(id);
            }
        }
    }
    (events, bands)
}

impl<'a> Connection<'a> {
    fn answered(&mut self, xid: i32) -> Option<(&'a Request, usize)> {
        let queue = self.waiting.get_mut(&xid)?;
        let oldest = queue.pop_front();
        if queue.is_empty() {
            self.waiting.remove(&xid);
        }
        oldest
    }
}

fn answer(event: &mut Event, request: &Request, reply: &Reply, record: usize, time: Duration) {
    let response = reply.result.as_ref().ok().filter(|response| response.failed_step().is_none());
    event.kind = match response {
        None => Kind::Refused,
        Some(_) if request.is_write() => Kind::Write,
        Some(_) => Kind::Read,
    };
    event.text = format!("{request} → {reply}");
    event.until = Some(time);
    event.records.push(record);
    event.details.extend(response.and_then(|it| it.stat()).map(|stat| ("stat", spelt_out(stat))));
}

fn spelt_out(stat: &Stat) -> String {
    let Stat { czxid, pzxid, cversion, aversion, ephemeral_owner, num_children, .. } = stat;
    format!(
        "czxid {czxid}, pzxid {pzxid}, cversion {cversion}, aversion {aversion}, \
         owner {ephemeral_owner:#x}, children {num_children}"
    )
}
