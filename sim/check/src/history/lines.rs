//! Parses the lines of a large file on several cores, and hands them over in order.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::mpsc;
use std::thread;

use super::BadHistory;

const MAX_LINE: u64 = 64 << 20;
/// Small enough that a block and what is parsed from it stay in the processor's cache.
const BLOCK: u64 = 128 << 10;
/// Blocks that each worker has in hand, so that it need not wait for the reader.
const AHEAD: usize = 4;
/// One reader cannot keep more busy.
const MOST_WORKERS: usize = 4;

/// For each line of a block, what it holds unless it is blank.
type Parsed<T> = Vec<Result<Option<T>, String>>;

pub struct Lines<R> {
    input: R,
    /// Lines handed over so far.
    count: usize,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Lines<R> {
        Lines { input, count: 0 }
    }

    /// An error in the last line that was handed over.
    pub fn blame(&self, reason: String) -> BadHistory {
        BadHistory { line: self.count.max(1), reason }
    }

    /// The first line that is not blank.
    pub fn first(&mut self) -> Result<Option<Vec<u8>>, BadHistory> {
        loop {
            let mut line = Vec::new();
            let read = self.finish_line(&mut line);
            if matches!(read, Ok(0)) {
                return Ok(None);
            }
            self.count += 1;
            let text = read.map_err(|error| error.to_string()).and_then(|_| content(&line));
            if let Some(text) = text.map_err(|reason| self.blame(reason))? {
                return Ok(Some(text.into()));
            }
        }
    }

    /// Stops at the first line that `parse` or `take` refuses.
    pub fn parse_rest<T: Send>(
        &mut self,
        parse: fn(&[u8]) -> Result<T, String>,
        mut take: impl FnMut(T) -> Result<(), String>,
    ) -> Result<(), BadHistory> {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
        thread::scope(|scope| {
            let start_worker = |_| {
                let ((give, blocks), (deliver, results)) = (mpsc::channel(), mpsc::channel());
                let work = move |block: Vec<u8>| deliver.send(parse_block(&block, parse)).ok();
                scope.spawn(move || blocks.into_iter().try_for_each(work));
                (give, results)
            };
            let workers: Vec<_> = (0..cores).map(start_worker).collect();
            let (mut turns, mut owed) = (workers.iter().cycle(), VecDeque::new());
            let mut ended = None;
            loop {
                while ended.is_none() && owed.len() < AHEAD * cores {
                    match self.block() {
                        Ok(block) if !block.is_empty() => {
                            // The file ends here, or a line is too long.
                            ended = (!block.ends_with(b"\n")).then_some(Ok(()));
                            let (give, results) = turns.next().expect("there is a worker");
                            give.send(block).expect("a worker outlives its channel");
                            owed.push_back(results);
                        }
                        end => ended = Some(end.map(drop)),
                    }
                }
                let Some(results) = owed.pop_front() else { break };
                for line in results.recv().expect("a worker answers each block") {
                    self.count += 1;
                    let taken = line.and_then(|item| item.map_or(Ok(()), &mut take));
                    taken.map_err(|reason| self.blame(reason))?;
                }
            }
            let unread =
                |error: io::Error| BadHistory { line: self.count + 1, reason: error.to_string() };
            ended.unwrap_or(Ok(())).map_err(unread)
        })
    }

    /// Whole lines, unless the last is too long.
    fn block(&mut self) -> io::Result<Vec<u8>> {
        let mut block = Vec::with_capacity(BLOCK as usize * 9 / 8);
        self.input.by_ref().take(BLOCK).read_to_end(&mut block)?;
        self.finish_line(&mut block)?;
        Ok(block)
    }

    fn finish_line(&mut self, text: &mut Vec<u8>) -> io::Result<usize> {
        self.input.by_ref().take(MAX_LINE).read_until(b'\n', text)
    }
}

fn parse_block<T>(block: &[u8], parse: fn(&[u8]) -> Result<T, String>) -> Parsed<T> {
    let (mut parsed, mut start) = (Vec::with_capacity(1024), 0);
    let ends = memchr::memchr_iter(b'\n', block).map(|newline| newline + 1);
    for end in ends.chain((!block.ends_with(b"\n")).then_some(block.len())) {
        parsed.push(content(&block[start..end]).and_then(|text| text.map(parse).transpose()));
        if parsed.last().is_some_and(Result::is_err) {
            break;
        }
        start = end;
    }
    parsed
}

/// A line without what editors add to it, or `None` if nothing is left.
fn content(line: &[u8]) -> Result<Option<&[u8]>, String> {
    if line.len() as u64 >= MAX_LINE {
        return Err(format!("a line may have at most {} MiB", MAX_LINE >> 20));
    }
    if line.starts_with(b"\xff\xfe") || line.starts_with(b"\xfe\xff") {
        return Err("the file is in UTF-16; save it as UTF-8".into());
    }
    let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii_end();
    Ok(Some(text).filter(|text| !text.is_empty()))
}
