//! A session against a server that each test plays by hand.

use std::time::Duration;

use zoosim_client::{Ending, Event, NotConnected, Session, Settings, State};
use zoosim_wire::*;

/// Keeps a line for each thing that the session does, reading requests back from their bytes.
struct Bench {
    session: Session<&'static str>,
    now: Duration,
    deadline: Option<Duration>,
    log: Log,
}

#[derive(Default)]
struct Log {
    lines: Vec<String>,
    greeted: bool,
}

impl Log {
    fn note(&mut self, event: Event<&str>) {
        let line = match event {
            Event::Dial { host } => {
                self.greeted = false;
                format!("dial {host}")
            }
            Event::Send(bytes) => return self.read(&bytes),
            Event::Close(loss) => format!("close {loss:?}"),
            Event::Reply { tag: Some(tag), answer } => format!("{tag}: {}", answer.header.err),
            Event::Watch(event) => event.to_string(),
            Event::Lost(tag) => format!("{tag}: lost"),
            Event::Ended(ending) => format!("ended {ending:?}"),
            _ => return,
        };
        self.lines.push(line);
    }

    fn read(&mut self, bytes: &[u8]) {
        let mut framer = Framer::default();
        let mut frames = framer.feed(bytes);
        while let Some(frame) = frames.next_frame().unwrap() {
            self.lines.push(if std::mem::replace(&mut self.greeted, true) {
                let header = RequestHeader::decode(&mut Reader::new(frame)).unwrap();
                let opcode = OpCode::from_repr(header.opcode).unwrap();
                format!("#{} {}", header.xid, Request::decode(opcode, &frame[8..]).unwrap())
            } else {
                let hello = ConnectRequest::decode(frame).unwrap();
                format!("hello {} seen {}", hello.session_id, hello.last_zxid_seen)
            });
        }
    }
}

impl Bench {
    fn new(settings: Settings) -> Bench {
        let settings = Settings { hosts: 3, timeout: Duration::from_secs(9), ..settings };
        let (session, log) = (Session::new(settings), Log::default());
        let mut bench = Bench { session, now: Duration::ZERO, deadline: None, log };
        bench.expect(&["dial 0", "hello 0 seen 0x0"]);
        bench
    }

    fn connected() -> Bench {
        let mut bench = Bench::new(Settings::default());
        bench.welcome(7, false);
        bench
    }

    fn poll(&mut self) {
        self.deadline = self.session.poll(self.now, &mut |event| self.log.note(event));
    }

    #[track_caller]
    fn expect(&mut self, lines: &[&str]) {
        self.poll();
        assert_eq!(std::mem::take(&mut self.log.lines), lines);
    }

    fn forget(&mut self) {
        self.poll();
        self.log.lines.clear();
    }

    /// Jumps to the next deadline, and returns how many milliseconds that took.
    fn wait(&mut self) -> u128 {
        self.poll();
        let before = std::mem::replace(&mut self.now, self.deadline.unwrap());
        (self.now - before).as_millis()
    }

    fn receive(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = Vec::new();
        write(&mut bytes);
        for byte in bytes {
            self.session.handle_bytes(self.now, &[byte], &mut |event| self.log.note(event));
        }
    }

    fn welcome(&mut self, session_id: i64, read_only: bool) {
        let timeout_ms = if session_id == 0 { 0 } else { 6000 };
        let (password, read_only) = (Blob::from("password"), Some(read_only));
        let welcome = ConnectResponse { timeout_ms, session_id, password, read_only };
        self.receive(|out| write_frame(out, |out| welcome.encode(out)));
    }

    fn reply(&mut self, xid: i32, zxid: i64, err: ErrorCode) {
        let header = ReplyHeader { xid, zxid: Zxid(zxid), err };
        self.receive(|out| write_frame(out, |out| header.encode(out)));
    }

    fn event(&mut self, kind: EventType, path: &str) {
        let event = WatchEvent { zxid: Zxid(0x99), kind, path: Blob::from(path) };
        self.receive(|out| event.encode_frame(out));
    }

    fn send(&mut self, tag: &'static str, request: Request) -> i32 {
        let xid = self.session.submit(&request, tag).unwrap();
        self.poll();
        xid
    }

    fn call(&mut self, request: Request, err: ErrorCode) {
        let xid = self.send("call", request);
        self.reply(xid, 5, err);
        self.forget();
    }

    fn hang_up(&mut self) {
        self.session.handle_closed(self.now, &mut |event| self.log.note(event));
    }

    fn reconnect(&mut self) {
        self.hang_up();
        self.forget();
        self.welcome(7, false);
    }
}

fn get(path: &str, watch: bool) -> Request {
    Request::GetData { path: path.into(), watch }
}

fn login() -> Request {
    Request::Auth { scheme: "digest".into(), credentials: "a:b".into() }
}

#[test]
fn a_session_resumes_on_the_next_host_with_what_replies_showed_it() {
    let mut bench = Bench::connected();
    bench.call(get("/a", false), ErrorCode::Ok);
    bench.wait();
    bench.expect(&["#-2 ping"]);
    bench.reply(xid::PING, 0x88, ErrorCode::Ok);
    bench.event(EventType::NodeCreated, "/b");
    bench.send("second", get("/a", false));
    bench.forget();

    bench.hang_up();
    bench.expect(&["close Closed", "second: lost", "dial 1", "hello 7 seen 0x5"]);
    assert_eq!(bench.session.submit(&login(), ""), Err(NotConnected(State::Connecting)));
    bench.welcome(7, false);
    assert_eq!(bench.send("third", get("/a", false)), 3);
}

#[test]
fn a_silent_server_is_pinged_after_a_third_of_the_agreed_timeout_and_left_after_two() {
    let mut bench = Bench::connected();
    assert_eq!(bench.wait(), 2000);
    bench.expect(&["#-2 ping"]);
    assert_eq!(bench.wait(), 2000);
    bench.expect(&["close Timeout", "dial 1", "hello 7 seen 0x0"]);
    assert_eq!(bench.wait(), 2000);
    bench.expect(&["close Timeout", "dial 2", "hello 7 seen 0x0"]);
}

#[test]
fn pauses_come_between_rounds_and_grow_to_a_ceiling() {
    let mut bench = Bench::new(Settings::default());
    for most in [20, 40, 80, 160, 320, 640, 1125, 1125] {
        for host in ["dial 1", "dial 2"] {
            bench.hang_up();
            bench.expect(&["close Closed", host, "hello 0 seen 0x0"]);
        }
        bench.hang_up();
        assert!((most / 2 - 1..=most).contains(&bench.wait()));
        bench.forget();
    }
}

#[test]
fn a_server_that_hangs_up_after_each_handshake_counts_as_failing_until_it_answers_a_call() {
    let mut bench = Bench::connected();
    bench.call(get("/a", true), ErrorCode::Ok);
    bench.reconnect();
    for most in [20, 40, 80] {
        for _ in 0..2 {
            bench.reconnect();
            bench.reply(xid::SET_WATCHES, 5, ErrorCode::Ok);
        }
        bench.hang_up();
        assert!((most / 2 - 1..=most).contains(&bench.wait()));
        bench.forget();
        bench.welcome(7, false);
    }
    (0..2).for_each(|_| bench.reconnect());
    bench.reply(xid::SET_WATCHES, 5, ErrorCode::Ok);
    bench.call(get("/a", false), ErrorCode::Ok);
    bench.hang_up();
    bench.expect(&["close Closed", "dial 1", "hello 7 seen 0x5"]);
}

#[test]
fn logins_and_the_watches_that_still_stand_are_sent_again() {
    let mut bench = Bench::connected();
    let children =
        |path: &str| Request::GetChildren { path: path.into(), watch: true, stat: false };
    let add = |path: &str, mode| Request::AddWatch { path: path.into(), mode };
    bench.call(login(), ErrorCode::Ok);
    bench.call(login(), ErrorCode::Ok);
    bench.call(get("/data", true), ErrorCode::Ok);
    bench.call(get("/failed", true), ErrorCode::NoNode);
    bench.call(Request::Exists { path: "/missing".into(), watch: true }, ErrorCode::NoNode);
    for path in ["/deleted", "/set"] {
        bench.call(get(path, true), ErrorCode::Ok);
        bench.call(children(path), ErrorCode::Ok);
    }
    bench.call(add("/deleted", WatchMode::Recursive), ErrorCode::Ok);
    bench.call(add("/data", WatchMode::Persistent), ErrorCode::Ok);
    let remove = Request::RemoveWatches { path: "/data".into(), kind: WatchType::Persistent };
    bench.call(remove, ErrorCode::Ok);
    bench.event(EventType::NodeDeleted, "/deleted");
    bench.event(EventType::NodeDataChanged, "/set");
    bench.send("unanswered", get("/unanswered", true));

    bench.reconnect();
    let watches =
        "#-8 setWatches2 since 0x5 data [/data] exist [/missing] child [/set] recursive [/deleted]";
    bench.expect(&["#-4 auth digest", watches]);
}

#[test]
fn watches_go_in_batches_and_miss_nothing_if_only_some_get_through() {
    let mut bench = Bench::new(Settings { watch_batch: 12, ..Settings::default() });
    bench.welcome(7, false);
    for path in ["/a", "/b", "/c"] {
        bench.call(get(path, true), ErrorCode::Ok);
    }
    let batches = ["#-8 setWatches since 0x5 data [/a, /b]", "#-8 setWatches since 0x5 data [/c]"];
    for answered in [1, 2] {
        bench.reconnect();
        bench.expect(&batches);
        (0..answered).for_each(|_| bench.reply(xid::SET_WATCHES, 9, ErrorCode::Ok));
    }
    bench.reconnect();
    bench.expect(&[&batches[0].replace("0x5", "0x9"), &batches[1].replace("0x5", "0x9")]);
}

#[test]
fn only_a_login_may_overtake() {
    let mut bench = Bench::connected();
    bench.send("first", get("/a", false));
    bench.send("second", get("/b", false));
    bench.send("login", login());
    bench.forget();
    bench.reply(xid::AUTH, 0, ErrorCode::Ok);
    bench.expect(&["login: Ok"]);
    bench.reply(2, 1, ErrorCode::Ok);
    assert_eq!(bench.log.lines, ["close OutOfOrder(2)", "first: lost", "second: lost"]);
}

#[test]
fn garbage_costs_the_connection_but_not_the_session() {
    for (garbage, loss) in [(&b"HTTP"[..], "close BadLength"), (b"\0\0\0\x01x", "close Malformed")]
    {
        let mut bench = Bench::connected();
        bench.receive(|out| out.write_raw(garbage));
        assert!(bench.log.lines[0].starts_with(loss), "{:?}", bench.log.lines);
        assert_eq!((bench.session.state(), bench.session.id()), (State::Connecting, 7));
    }
}

#[test]
fn a_session_ends_by_expiry_a_refused_login_or_a_close() {
    let mut bench = Bench::connected();
    bench.hang_up();
    bench.forget();
    bench.welcome(0, false);
    bench.expect(&["close Left", "ended Expired"]);
    assert_eq!(bench.deadline, None);

    let mut bench = Bench::connected();
    bench.call(login(), ErrorCode::AuthFailed);
    assert_eq!(bench.session.state(), State::Ended(Ending::AuthFailed));

    let mut bench = Bench::connected();
    bench.send("close", Request::CloseSession);
    bench.hang_up();
    bench.expect(&["#1 closeSession", "close Closed", "close: lost", "ended Closed"]);
}

#[test]
fn a_hop_sends_what_is_queued_first() {
    let mut bench = Bench::connected();
    bench.session.submit(&get("/a", false), "read").unwrap();
    bench.session.hop(bench.now, Some(2), &mut |event| bench.log.note(event));
    bench.expect(&["#1 getData /a", "close Left", "read: lost", "dial 2", "hello 7 seen 0x0"]);
}

#[test]
fn apaches_refusal_of_a_session_in_read_only_mode_is_a_lost_connection() {
    let mut bench = Bench::new(Settings { read_only: true, ..Settings::default() });
    bench.reply(0, 5, ErrorCode::NotReadOnly);
    bench.expect(&["close Closed", "dial 1", "hello 0 seen 0x0"]);
}

#[test]
fn a_read_only_server_is_left_in_time_and_a_session_that_it_made_is_not_resumed() {
    let mut bench = Bench::new(Settings { read_only: true, ..Settings::default() });
    bench.welcome(7, true);
    assert_eq!(bench.session.state(), State::ReadOnly);
    for _ in 0..2 {
        bench.wait();
        bench.expect(&["#-2 ping"]);
        bench.reply(xid::PING, 0, ErrorCode::Ok);
    }
    bench.wait();
    bench.expect(&["close Left", "dial 1", "hello 0 seen 0x0"]);

    bench.welcome(8, false);
    bench.hang_up();
    bench.forget();
    bench.welcome(8, true);
    bench.hang_up();
    bench.expect(&["close Closed", "dial 0", "hello 8 seen 0x0"]);
}
