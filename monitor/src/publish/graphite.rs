//! Graphite's plain text protocol over TCP, which Riemann's Graphite server takes too.

use std::collections::VecDeque;
use std::fmt::Write;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::journal::{Journal, Level};
use crate::points::{Point, points};
use crate::view::View;
use crate::{Endpoint, Prefix, QUEUE};

/// Bytes kept for a Graphite that is away. Past that, the oldest go.
const MAX_BACKLOG: usize = 16 << 20;
/// To connect, and to send one view.
const PATIENCE: Duration = Duration::from_secs(5);
const LAST_FLUSH: Duration = Duration::from_secs(3);

pub struct Graphite {
    to: Endpoint,
    prefix: Prefix,
    journal: Journal,
    /// The lines of each view that is yet to be sent, oldest first.
    backlog: Mutex<VecDeque<Arc<str>>>,
}

impl Graphite {
    pub fn new(to: Endpoint, prefix: Prefix, journal: Journal) -> Graphite {
        Graphite { to, prefix, journal, backlog: Mutex::default() }
    }

    /// The task flushes and ends when the sender is dropped.
    pub fn start(self) -> (mpsc::Sender<Arc<View>>, JoinHandle<()>) {
        let (sender, views) = mpsc::channel(QUEUE);
        (sender, tokio::spawn(self.run(views)))
    }

    async fn run(self, mut views: mpsc::Receiver<Arc<View>>) {
        let more = Notify::new();
        let ending = AtomicBool::new(false);
        let mut sending = pin!(async {
            let mut socket = None;
            loop {
                more.notified().await;
                let is_last = ending.load(Ordering::Relaxed);
                if let Err(error) = self.send_all(&mut socket).await {
                    socket = None;
                    self.complain(Level::Error, &error.to_string());
                }
                if is_last {
                    return;
                }
            }
        });
        let taking = async {
            while let Some(view) = views.recv().await {
                self.keep(lines(&self.prefix, &view));
                more.notify_one();
            }
        };
        tokio::select! {
            () = taking => {}
            () = &mut sending => {}
        }
        ending.store(true, Ordering::Relaxed);
        more.notify_one();
        _ = timeout(LAST_FLUSH, sending).await;
        let unsent: usize = self.backlog().iter().map(|lines| lines.lines().count()).sum();
        if unsent > 0 {
            self.complain(Level::Error, &format!("stopping with {unsent} points unsent"));
        }
    }

    fn keep(&self, lines: String) {
        let mut backlog = self.backlog();
        backlog.push_back(lines.into());
        let mut bytes: usize = backlog.iter().map(|lines| lines.len()).sum();
        while bytes > MAX_BACKLOG && backlog.len() > 1 {
            bytes -= backlog.pop_front().map_or(0, |lines| lines.len());
            self.complain(Level::Warning, "the backlog is full, and its oldest points are dropped");
        }
    }

    /// A view that was sent in part is sent again whole. Graphite keeps one value for each time.
    async fn send_all(&self, socket: &mut Option<TcpStream>) -> io::Result<()> {
        // A write to a connection that the other side has closed would succeed, and be lost.
        if let Some(open) = socket
            && timeout(Duration::ZERO, open.read(&mut [0; 256])).await.is_ok()
        {
            *socket = None;
        }
        while let Some(lines) = self.oldest() {
            let open = match socket {
                Some(open) => open,
                None => {
                    socket.insert(timeout(PATIENCE, TcpStream::connect(self.to.pair())).await??)
                }
            };
            timeout(PATIENCE, open.write_all(lines.as_bytes())).await??;
            self.backlog().pop_front_if(|front| Arc::ptr_eq(front, &lines));
        }
        Ok(())
    }

    fn oldest(&self) -> Option<Arc<str>> {
        self.backlog().front().cloned()
    }

    fn backlog(&self) -> MutexGuard<'_, VecDeque<Arc<str>>> {
        self.backlog.lock().expect("nothing panics under the lock")
    }

    fn complain(&self, level: Level, text: &str) {
        self.journal.add(level, &format!("Graphite at {}", self.to), text);
    }
}

fn lines(prefix: &Prefix, view: &View) -> String {
    let time = view.at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let mut out = String::new();
    for Point { group, subject, name, detail, value, .. } in points(view) {
        let subject =
            subject.map(|(_, text)| format!(".{}", plain_segment(text))).unwrap_or_default();
        let detail =
            detail.map(|(_, text)| format!(".{}", exact_segment(text))).unwrap_or_default();
        _ = writeln!(out, "{}.{group}{subject}.{name}{detail} {value} {time}", prefix.0);
    }
    out
}

fn is_safe(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// A server or a path, made easy to read. Two that come out alike are refused at the start.
pub fn plain_segment(text: &str) -> String {
    let text =
        text.strip_prefix('/').filter(|rest| !rest.is_empty()).unwrap_or(text).replace('*', "any");
    text.bytes().map(|byte| if is_safe(byte) { byte.into() } else { '_' }).collect()
}

/// A state, which is a user's text. No two come out alike.
fn exact_segment(text: &str) -> String {
    text.bytes()
        .map(|byte| if is_safe(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    #[test]
    fn any_text_makes_one_segment() {
        assert_eq!(plain_segment("zk1.example:2181"), "zk1_example_2181");
        assert_eq!(plain_segment("/overlord/*/commands"), "overlord_any_commands");
        assert_eq!(exact_segment("../a;b=%\né"), "%2E%2E%2Fa%3Bb%3D%25%0A%C3%A9");
    }

    #[tokio::test]
    async fn what_could_not_be_sent_goes_out_at_the_end() {
        let port = TcpSocket::new_v4().unwrap();
        port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let to = Endpoint::parse(&port.local_addr().unwrap().to_string(), 0).unwrap();
        let journal = Journal::new(Duration::MAX);
        let (views, task) = Graphite::new(to, "p".parse().unwrap(), journal.clone()).start();
        let view = View {
            at: SystemTime::UNIX_EPOCH + Duration::from_secs(7),
            ..View::of(Vec::new(), Vec::new())
        };
        views.send(view.into()).await.unwrap();
        while journal.entries().is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let listener = port.listen(1).unwrap();
        drop(views);
        task.await.unwrap();
        let mut text = String::new();
        listener.accept().await.unwrap().0.read_to_string(&mut text).await.unwrap();
        assert_eq!(
            text,
            "p.monitor.http_responses_total 0 7\np.monitor.http_response_seconds_total 0 7\n"
        );
    }
}
