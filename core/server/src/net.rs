//! The table of connections, and the bytes waiting to go out on each.

use bytes::{Bytes, BytesMut};

use crate::config::{Address, ServerId};
use crate::io::{ConnId, Effect, Port};

/// Below this size a copy is cheaper than one more buffer for the host to write.
const SHARE_FROM: usize = 4096;
/// A larger buffer goes with its bytes, so that one great reply does not pin its memory for good.
const KEEP_UP_TO: usize = 1 << 20;

struct Conn {
    id: ConnId,
    port: Port,
    out: BytesMut,
    /// Handed to the host and not yet taken by the network.
    in_host: usize,
    taken: usize,
    reading: bool,
}

/// Calls that name a closed connection do nothing.
#[derive(Default)]
pub struct Net {
    conns: Vec<Option<Conn>>,
    free_slots: Vec<usize>,
    opened: u64,
    /// Connections that may have bytes in `out`.
    written: Vec<ConnId>,
    discard: BytesMut,
    /// The sum of the clients' `in_host`.
    client_backlog: usize,
    /// What `append` has added in this batch.
    appended: usize,
    effects: Vec<Effect>,
}

impl Net {
    pub fn open(&mut self, port: Port) -> ConnId {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.conns.push(None);
            self.conns.len() - 1
        });
        self.opened += 1;
        let id = ConnId(self.opened << 32 | slot as u64);
        self.conns[slot] =
            Some(Conn { id, port, out: BytesMut::new(), in_host: 0, taken: 0, reading: true });
        id
    }

    pub fn dial(&mut self, port: Port, server: ServerId, address: &Address) -> ConnId {
        let conn = self.open(port);
        self.emit(Effect::Connect { conn, port, server, address: address.clone() });
        conn
    }

    pub fn port(&self, id: ConnId) -> Option<Port> {
        self.get(id).map(|conn| conn.port)
    }

    /// The buffer to append to. It goes out as one piece at the end of the batch.
    pub fn out(&mut self, id: ConnId) -> &mut BytesMut {
        match self.conns.get_mut(id.slot()) {
            Some(Some(conn)) if conn.id == id => {
                if conn.out.is_empty() {
                    self.written.push(id);
                }
                &mut conn.out
            }
            _ => {
                self.discard.clear();
                &mut self.discard
            }
        }
    }

    /// Writes to a client what may be large, so that [`client_backlog`](Self::client_backlog)
    /// shows it before the batch ends.
    #[inline]
    pub fn append(&mut self, id: ConnId, write: impl FnOnce(&mut BytesMut)) {
        let out = self.out(id);
        let before = out.len();
        write(out);
        self.appended += out.len() - before;
    }

    /// Appends bytes that others hold too, without copying them if they are many.
    pub fn share(&mut self, id: ConnId, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM {
            self.out(id).extend_from_slice(bytes);
        } else {
            self.hand_over(id);
            self.send(id, bytes.clone());
        }
    }

    /// Bytes written to this connection that the network has not taken yet.
    pub fn backlog(&self, id: ConnId) -> usize {
        self.get(id).map_or(0, |conn| conn.out.len() + conn.in_host)
    }

    /// Bytes for all clients that the network has not taken yet.
    pub fn client_backlog(&self) -> usize {
        self.client_backlog + self.appended
    }

    /// Bytes that the network has taken, in all.
    pub fn taken(&self, id: ConnId) -> usize {
        self.get(id).map_or(0, |conn| conn.taken)
    }

    pub fn set_reading(&mut self, id: ConnId, enabled: bool) {
        if let Some(conn) = self.get_mut(id).filter(|conn| conn.reading != enabled) {
            conn.reading = enabled;
            self.emit(Effect::Read { conn: id, enabled });
        }
    }

    /// Closes after what has been written.
    pub fn close(&mut self, id: ConnId) {
        self.hand_over(id);
        if self.forget(id).is_some() {
            self.emit(Effect::Close { conn: id });
        }
    }

    /// Drops a connection that the host says is gone.
    pub fn forget(&mut self, id: ConnId) -> Option<Port> {
        let port = self.port(id)?;
        self.set_in_host(id, |_| 0);
        self.conns[id.slot()] = None;
        self.free_slots.push(id.slot());
        Some(port)
    }

    pub fn sent(&mut self, id: ConnId, count: usize) {
        if let Some(conn) = self.get_mut(id) {
            conn.taken += count;
            self.set_in_host(id, |held| held - count);
        }
    }

    fn set_in_host(&mut self, id: ConnId, change: impl FnOnce(usize) -> usize) {
        let Some(conn) = self.get_mut(id) else { return };
        let (before, after) = (conn.in_host, change(conn.in_host));
        conn.in_host = after;
        if matches!(conn.port, Port::Client | Port::SecureClient) {
            self.client_backlog = self.client_backlog - before + after;
        }
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn drain(&mut self, out: &mut Vec<Effect>) {
        for index in 0..self.written.len() {
            self.hand_over(self.written[index]);
        }
        self.written.clear();
        self.appended = 0;
        out.append(&mut self.effects);
    }

    fn hand_over(&mut self, id: ConnId) {
        if let Some(conn) = self.get_mut(id).filter(|conn| !conn.out.is_empty()) {
            let bytes = if conn.out.capacity() <= KEEP_UP_TO {
                conn.out.split().freeze()
            } else if conn.out.len() < conn.out.capacity() / 4 {
                // A reply that failed has left this room, which the backlog would not show.
                Bytes::copy_from_slice(&std::mem::take(&mut conn.out))
            } else {
                std::mem::take(&mut conn.out).freeze()
            };
            self.send(id, bytes);
        }
    }

    fn send(&mut self, id: ConnId, bytes: Bytes) {
        if self.get(id).is_some() {
            self.set_in_host(id, |held| held + bytes.len());
            self.emit(Effect::Send { conn: id, bytes });
        }
    }

    fn get(&self, id: ConnId) -> Option<&Conn> {
        self.conns.get(id.slot())?.as_ref().filter(|conn| conn.id == id)
    }

    fn get_mut(&mut self, id: ConnId) -> Option<&mut Conn> {
        self.conns.get_mut(id.slot())?.as_mut().filter(|conn| conn.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_bytes_do_not_take_a_large_buffer_with_them() {
        let (mut net, mut effects) = (Net::default(), Vec::new());
        let id = net.open(Port::Client);
        net.out(id).reserve(8 * KEEP_UP_TO);
        net.out(id).extend_from_slice(b"few");
        net.drain(&mut effects);
        let Some(Effect::Send { bytes, .. }) = effects.pop() else { panic!("{effects:?}") };
        assert_eq!(bytes.try_into_mut().unwrap().capacity(), 3);
    }
}
