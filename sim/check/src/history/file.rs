//! A history as JSON Lines: a header, then a line for each record and each transaction.

use std::io::{self, BufRead, Write};
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use zoosim_wire::{ConnectResponse, Reply, WatchEvent};

use super::lines::Lines;
use super::{ClosedBy, ConnectionId, Entry, History, Open, Record, Sent, Settings, Transaction};

const VERSION: u32 = 1;
/// Checking takes about twice as much memory as the file has bytes.
const LARGEST_FILE: u64 = 16 << 30;
/// Few lines of a history have fewer bytes.
const SHORT_RECORD: u64 = 80;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct BadHistory {
    pub line: usize,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    zoosim_history: u32,
    #[serde(default)]
    settings: Settings,
    /// How many transactions the file lists, if it lists them.
    transactions: Option<usize>,
}

/// Any line after the header. Serde reads this much faster than a flattened enum.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    time_ns: Option<u64>,
    connection: Option<ConnectionId>,
    open: Option<Open>,
    connected: Option<ConnectResponse>,
    request: Option<Sent>,
    reply: Option<Reply>,
    event: Option<WatchEvent>,
    closed: Option<ClosedBy>,
    transaction: Option<Transaction>,
}

#[derive(Serialize)]
struct TransactionLine<'a> {
    transaction: &'a Transaction,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Opened,
    Connected,
    Closed,
}

impl History {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        fn line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
            serde_json::to_writer(&mut *out, value)?;
            out.write_all(b"\n")
        }
        let (settings, transactions) = (self.settings.clone(), self.transactions.as_ref());
        let count = transactions.map(Vec::len);
        line(&mut out, &Header { zoosim_history: VERSION, settings, transactions: count })?;
        self.records.iter().try_for_each(|record| line(&mut out, record))?;
        for transaction in transactions.into_iter().flatten() {
            line(&mut out, &TransactionLine { transaction })?;
        }
        out.flush()
    }

    pub fn read(input: impl BufRead) -> Result<History, BadHistory> {
        History::read_sized(input, 0)
    }

    /// Takes less time and memory than [`read`](Self::read), given about how many bytes will come.
    pub fn read_sized(input: impl BufRead, bytes: u64) -> Result<History, BadHistory> {
        let mut lines = Lines::new(input);
        if bytes > LARGEST_FILE {
            return Err(lines.blame(format!("a history may have {} GiB", LARGEST_FILE >> 30)));
        }
        let header = lines.first()?.ok_or("the file is empty".into());
        let parser = header.and_then(|header| Parser::new(&header));
        let mut parser = parser.map_err(|reason| lines.blame(reason))?;
        // Room that stays unused costs nothing, whereas growing would copy every record.
        _ = parser.history.records.try_reserve((bytes / SHORT_RECORD) as usize);
        lines.parse_rest(Item::parse, |item| match item {
            Item::Record(record) => parser.record(record),
            Item::Transaction(transaction) => parser.transaction(transaction),
        })?;
        parser.finish().map_err(|reason| lines.blame(reason))
    }
}

/// What a line says, before it is held against the lines above it.
enum Item {
    Record(Record),
    Transaction(Transaction),
}

struct Parser {
    history: History,
    announced: Option<usize>,
    stages: HashMap<ConnectionId, Stage>,
}

fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, String> {
    // Serde would test each string for UTF-8 by itself, which is slow for many short ones.
    let parsed = match str::from_utf8(text) {
        Ok(text) => serde_json::from_str(text),
        Err(_) => serde_json::from_slice(text),
    };
    // Serde counts lines within the text that it is given, so its line is always 1.
    parsed.map_err(|error| error.to_string().replace(" line 1 ", " "))
}

impl Item {
    fn parse(text: &[u8]) -> Result<Item, String> {
        let line: Line = parse(text)?;
        let mut entries = (line.request.map(Entry::Request).into_iter())
            .chain(line.reply.map(Entry::Reply))
            .chain(line.event.map(Entry::Event))
            .chain(line.open.map(Entry::Open))
            .chain(line.connected.map(Entry::Connected))
            .chain(line.closed.map(Entry::Closed));
        match (line.transaction, entries.next(), entries.next()) {
            (Some(transaction), None, _) => Ok(Item::Transaction(transaction)),
            (None, Some(entry), None) => {
                let time = Duration::from_nanos(line.time_ns.ok_or("missing field `time_ns`")?);
                let connection = line.connection.ok_or("missing field `connection`")?;
                Ok(Item::Record(Record { time, connection, entry }))
            }
            _ => Err("expected exactly one of `open`, `connected`, `request`, `reply`, `event`, \
                      `closed` and `transaction`"
                .into()),
        }
    }
}

impl Parser {
    fn new(header: &[u8]) -> Result<Parser, String> {
        let expected =
            format!("expected a header such as {{\"zoosim_history\":{VERSION}}}, on one line");
        let value: serde_json::Value =
            parse(header).map_err(|why| match header.contains(&b'\r') {
                true => "lines end in CR alone; save the file with LF or CRLF".into(),
                false => format!("{expected}: {why}"),
            })?;
        let version = value.get("zoosim_history").ok_or(expected)?;
        if !version.is_u64() {
            return Err(format!(
                "`zoosim_history` is {version}, not a whole number such as {VERSION}"
            ));
        }
        if version != VERSION {
            return Err(format!(
                "the format has version {version}, and this build reads {VERSION}"
            ));
        }
        let Header { settings, transactions: announced, .. } = parse(header)?;
        let transactions = announced.map(|_| Vec::new());
        let history = History { settings, records: Vec::new(), transactions };
        Ok(Parser { history, announced, stages: HashMap::default() })
    }

    fn transaction(&mut self, transaction: Transaction) -> Result<(), String> {
        let list = self.history.transactions.as_mut();
        let list = list.ok_or("a transaction, though the header announces none")?;
        if let Some(last) = list.last().filter(|last| last.zxid >= transaction.zxid) {
            return Err(format!("transaction {} is listed after {}", transaction.zxid, last.zxid));
        }
        list.push(transaction);
        Ok(())
    }

    fn record(&mut self, record: Record) -> Result<(), String> {
        if self.history.records.last().is_some_and(|last| last.time > record.time) {
            return Err("`time_ns` goes back; sort the records by it".into());
        }
        let id = record.connection;
        let stage = match (self.stages.get(&id), &record.entry) {
            (None, Entry::Open(_)) => Ok(Stage::Opened),
            (None, _) => Err("was never opened"),
            (Some(Stage::Closed), _) => Err("is already closed"),
            (Some(_), Entry::Open(_)) => Err("is already open"),
            (Some(_), Entry::Closed(_)) => Ok(Stage::Closed),
            (Some(Stage::Opened), Entry::Connected(_)) => Ok(Stage::Connected),
            (Some(Stage::Connected), Entry::Connected(_)) => Err("is already connected"),
            (Some(Stage::Opened), Entry::Reply(_) | Entry::Event(_)) => Err("is not yet connected"),
            (Some(&stage), _) => Ok(stage),
        };
        self.stages.insert(id, stage.map_err(|why| format!("connection {id} {why}"))?);
        self.history.records.push(record);
        Ok(())
    }

    fn finish(self) -> Result<History, String> {
        match (self.announced, &self.history.transactions) {
            (Some(announced), Some(list)) if announced != list.len() => Err(format!(
                "the header announces {announced} transactions, but the file has {}",
                list.len()
            )),
            _ => Ok(self.history),
        }
    }
}
