//! Histories in a few lines. A line starts with the name of a connection, and zxids are in hex.
//!
//! ```text
//! a create /x hi -e -> /x @10       a request and its reply (-e, -s, -c: the mode; -w: a watch)
//! a get /x -> hi v0 c10 m10 @10     a Stat: version, czxid, mzxid, and o for owner, t for time
//! a delete /x                       a request alone
//! a delete /x @11                   it happened, though no reply says so
//! a -> ok @11                       the reply to the oldest request; `a 2 -> ...` to the second
//! a event NodeDeleted /x @11
//! b resumes a / b refused a         a handshake for a's session, and its answer
//! expire a @12 / reap /x @12        the servers' own transactions
//! forget @10                        the servers lose a transaction
//! ```

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use zoosim_check::{Cause, Entry, History, Open, Record, Sent, Settings, Transaction};
use zoosim_wire::{
    Acl, AclList, Blob, ConnectRequest, ConnectResponse, Container, Create, CreateMode, CreateOp,
    ErrorCode, OpResult, Reply, Request, Response, SetWatches, Stat, StrList, WatchEvent,
    WatchMode, WatchType, Zxid,
};

/// Records what clients do, a millisecond apart.
#[derive(Default)]
pub struct Recorder {
    pub history: History,
}

impl Recorder {
    fn now(&self) -> Duration {
        Duration::from_millis(self.history.records.len() as u64)
    }

    pub fn push(&mut self, connection: u64, entry: Entry) {
        self.history.records.push(Record { time: self.now(), connection, entry });
    }

    pub fn handshake(&mut self, connection: u64, asked: i64, granted: i64) {
        let (password, read_only) = (Blob::from("secret"), None);
        let handshake = ConnectRequest {
            last_zxid_seen: Zxid::ZERO,
            timeout_ms: 4000,
            session_id: asked,
            password: password.clone(),
            read_only,
        };
        let (client, address) = (asked.max(granted) as u32, [10, 0, 0, 1].into());
        self.push(connection, Entry::Open(Open { client, server: connection, address, handshake }));
        let timeout_ms = if granted == 0 { 0 } else { 4000 };
        let answer = ConnectResponse { timeout_ms, session_id: granted, password, read_only };
        self.push(connection, Entry::Connected(answer));
    }
}

#[derive(Default)]
struct Script<'a> {
    recorder: Recorder,
    transactions: BTreeMap<Zxid, Cause>,
    /// Each connection's number and session, and its waiting requests.
    connections: BTreeMap<&'a str, (u64, i64, VecDeque<Sent>)>,
}

fn hex(text: &str) -> Zxid {
    Zxid(i64::from_str_radix(text, 16).expect(text))
}

fn named<T: serde::de::DeserializeOwned>(name: &str) -> Option<T> {
    serde_json::from_value(name.into()).ok()
}

pub fn history(text: &str, settings: Settings) -> History {
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut script = Script::default();
    // Sessions are opened first, with the zxids from 1 on.
    let resumes =
        |name| ["resumes", "refused"].iter().any(|it| text.contains(&format!("{name} {it}")));
    for name in lines().filter_map(|line| line.split(' ').next()).filter(|name| name.len() == 1) {
        if !script.connections.contains_key(name) && !resumes(name) {
            let session = script.connections.len() as i64 + 1;
            script.connect(name, 0, session);
            script
                .transactions
                .insert(Zxid(session), Cause::OpenSession { session, timeout_ms: 4000 });
        }
    }
    lines().for_each(|line| script.line(line));
    let transaction =
        |(zxid, cause)| Transaction { zxid, time: Duration::ZERO, wall_ms: None, cause };
    let transactions = Some(script.transactions.into_iter().map(transaction).collect());
    History { settings, transactions, ..script.recorder.history }
}

impl<'a> Script<'a> {
    fn connect(&mut self, name: &'a str, asked: i64, granted: i64) {
        let number = self.connections.len() as u64 + 1;
        self.recorder.handshake(number, asked, granted);
        self.connections.insert(name, (number, granted, VecDeque::new()));
    }

    fn line(&mut self, line: &'a str) {
        let (line, zxid) = line.split_once(" @").map_or((line, Zxid(-1)), |(l, z)| (l, hex(z)));
        let (asked, answer) = line.split_once(" -> ").map_or((line, None), |(q, a)| (q, Some(a)));
        let session = |name| self.connections[name].1;
        match asked.split(' ').collect::<Vec<_>>()[..] {
            ["forget"] => drop(self.transactions.remove(&zxid)),
            ["expire", name] => drop(
                self.transactions.insert(zxid, Cause::ExpireSession { session: session(name) }),
            ),
            ["reap", path] => {
                drop(self.transactions.insert(zxid, Cause::Reap { path: path.into() }))
            }
            [name, "resumes", old] => self.connect(name, session(old), session(old)),
            [name, "refused", old] => self.connect(name, session(old), 0),
            [name, "event", kind, path] => {
                let event = WatchEvent { zxid, kind: named(kind).expect(kind), path: path.into() };
                self.recorder.push(self.connections[name].0, Entry::Event(event));
            }
            [name] => self.reply(name, 0, answer.expect(line), zxid),
            [name, "2"] => self.reply(name, 1, answer.expect(line), zxid),
            [name, ..] => {
                let (number, session, waiting) = self.connections.get_mut(name).expect(name);
                let xid = self.recorder.history.records.len() as i32;
                let sent = Sent { xid, body: request(&asked[2..]) };
                self.recorder.push(*number, Entry::Request(sent.clone()));
                waiting.push_back(sent);
                if let Some(answer) = answer {
                    let last = waiting.len() - 1;
                    self.reply(name, last, answer, zxid);
                } else if zxid > Zxid::ZERO {
                    self.transactions
                        .insert(zxid, Cause::Request { session: *session, xid, refused: None });
                }
            }
            [] => {}
        }
    }

    fn reply(&mut self, name: &str, index: usize, text: &str, zxid: Zxid) {
        let (number, session, waiting) = self.connections.get_mut(name).expect(name);
        let Sent { xid, body } = waiting.remove(index).expect("a waiting request");
        let result = result(&body, text);
        if body.is_write() {
            let refused =
                result.as_ref().map_or_else(|code| Some(*code), |ok| Some(ok.failed_step()?.1));
            self.transactions.insert(zxid, Cause::Request { session: *session, xid, refused });
        }
        self.recorder.push(*number, Entry::Reply(Reply { xid, zxid, result }));
    }
}

fn request(text: &str) -> Request {
    if let Some(steps) = text.strip_prefix("multi ") {
        return Request::Multi { ops: steps.split("; ").map(request).collect() };
    }
    let words: Vec<&str> = text.split(' ').collect();
    let option = |key: &str| words.iter().find_map(|word| word.strip_prefix(key));
    let word =
        |index: usize| Blob::from(*words.get(index).filter(|w| !w.starts_with('-')).unwrap_or(&""));
    let (path, data, watch) = (word(1), word(2), words.contains(&"-w"));
    let version = option("-v").map_or(-1, |version| version.parse().expect(text));
    let acl = match option("-acl=") {
        Some("auth") => AclList::new([Acl::new(31, "auth", "")]),
        Some(perms) => AclList::new([Acl::anyone(perms.parse().expect(text))]),
        None => AclList::OPEN,
    };
    match words[0] {
        "create" => {
            let modes = [
                ("-e", CreateMode::Ephemeral),
                ("-s", CreateMode::Sequential),
                ("-c", CreateMode::Container),
            ];
            let mode = modes.into_iter().find(|(flag, _)| words.contains(flag));
            let create =
                Create::new(path, data, mode.map_or(CreateMode::Persistent, |(_, mode)| mode));
            let via = if create.via == CreateOp::Create2 { CreateOp::Create } else { create.via };
            Request::Create(Create { acl, via, ..create })
        }
        "delete" => Request::Delete { path, version },
        "set" => Request::SetData { path, data, version },
        "get" => Request::GetData { path, watch },
        "exists" => Request::Exists { path, watch },
        "ls" => Request::GetChildren { path, watch, stat: false },
        "count" => Request::GetAllChildrenNumber { path },
        "sync" => Request::Sync { path },
        "ping" => Request::Ping,
        "close" => Request::CloseSession,
        "login" => Request::Auth { scheme: "digest".into(), credentials: path },
        "watch" => Request::AddWatch { path, mode: WatchMode::Recursive },
        "unwatch" => Request::RemoveWatches { path, kind: WatchType::Any },
        "rewatch" => Request::SetWatches(Box::new(SetWatches {
            relative_zxid: hex(words[2]),
            data: StrList::new([path]),
            exist: StrList::EMPTY,
            child: StrList::EMPTY,
            persistent: StrList::EMPTY,
            recursive: StrList::EMPTY,
        })),
        other => panic!("no such request: {other}"),
    }
}

fn result(request: &Request, text: &str) -> Result<Response, ErrorCode> {
    if let Some(code) = named(text) {
        return Err(code);
    }
    let words: Vec<&str> = text.split(' ').collect();
    let stat = |data: &Blob| {
        let field = |key| {
            words.iter().rev().find_map(|word| word.strip_prefix(key)).map_or(Zxid::ZERO, hex)
        };
        Stat {
            version: field('v').0 as i32,
            czxid: field('c'),
            pzxid: field('c'),
            mzxid: field('m'),
            ctime: field('t').0,
            mtime: field('t').0,
            ephemeral_owner: field('o').0,
            data_length: data.bytes().len() as i32,
            ..Stat::default()
        }
    };
    let first = Blob::from(words[0]);
    Ok(match request {
        Request::Multi { ops } => {
            let step = |(step, text): (&Request, &str)| {
                result(step, text).map_or_else(OpResult::Err, |ok| OpResult::Ok(step.opcode(), ok))
            };
            Response::Multi(ops.iter().zip(text.split("; ")).map(step).collect())
        }
        Request::Create(create) if create.via == CreateOp::CreateContainer => {
            Response::Created { path: create.path.clone(), stat: stat(&create.data) }
        }
        Request::Create(_) | Request::Sync { .. } => Response::Path(first),
        Request::SetData { data, .. } => Response::Stat(stat(data)),
        Request::GetData { .. } => Response::Data { stat: stat(&first), data: first },
        Request::GetChildren { .. } => {
            let names = words.iter().filter(|&&name| name != "none").map(|&name| Blob::from(name));
            Response::Children { names: StrList::new(names), stat: None }
        }
        Request::GetAllChildrenNumber { .. } => Response::Number(text.parse().expect(text)),
        Request::AddWatch { .. } => Response::Number(0),
        _ => Response::Empty,
    })
}
