//! Where sockets, listeners and disk threads leave word for the driver.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Wake, Waker};

use zoosim_server::io::{ConnId, DiskResult, Lane, Port, Remote};

use crate::conn::Socket;

pub enum Event {
    /// The connection may be readable or writable.
    Ready(ConnId),
    Accepted(Port, Box<(Socket, Remote)>),
    Disk(Lane, DiskResult),
    Ask(crate::http::Question),
    Shutdown,
    Failed(io::Error),
}

#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<Mail>>);

#[derive(Default)]
struct Mail {
    events: Vec<Event>,
    sleeper: Option<Waker>,
}

impl Inbox {
    pub fn post(&self, event: Event) {
        let mut mail = self.mail();
        mail.events.push(event);
        let sleeper = mail.sleeper.take();
        drop(mail);
        sleeper.into_iter().for_each(Waker::wake);
    }

    /// Moves all events to `events`. If there are none, the next one wakes `waker`.
    pub fn collect(&self, events: &mut Vec<Event>, waker: &Waker) {
        let mut mail = self.mail();
        events.append(&mut mail.events);
        mail.sleeper = events.is_empty().then(|| waker.clone());
    }

    /// A waker of its own for each connection tells the driver which ones to look at.
    pub fn waker(&self, id: ConnId) -> Waker {
        Arc::new(ConnWaker(self.clone(), id)).into()
    }

    fn mail(&self) -> MutexGuard<'_, Mail> {
        self.0.lock().expect("nothing panics under the lock")
    }
}

struct ConnWaker(Inbox, ConnId);

impl Wake for ConnWaker {
    fn wake(self: Arc<Self>) {
        self.0.post(Event::Ready(self.1));
    }
}
