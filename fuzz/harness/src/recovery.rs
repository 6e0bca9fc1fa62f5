//! A standalone server starts on files that have been harmed. It has every node, or it stops.
//!
//! If the first byte is odd, the newest snapshot's checksums are made to match its harmed content,
//! so that the parser behind them is reached. Then it only must not panic.

use std::sync::LazyLock;
use std::time::Duration;

use zoosim_bare::{Disk, Ensemble, Requests};
use zoosim_server::io::File;
use zoosim_wire::Request;

use crate::{small_server, steps};

const NODES: usize = 12;

static FILLED: LazyLock<Disk> = LazyLock::new(|| {
    let mut ensemble = started(Disk::default());
    let session = ensemble.open_session(0).expect("it serves");
    ensemble.serve_on(session, &Requests::creates(NODES));
    // These fit any snapshot, and the last may be lost as if it were torn.
    let set = |_| Request::SetData { path: "/".into(), data: "x".into(), version: -1 };
    (0..20).for_each(|_| ensemble.serve_on(session, &Requests::new(1, set)));
    ensemble.disks().remove(0)
});

fn started(disk: Disk) -> Ensemble {
    let mut ensemble = Ensemble::on(vec![disk], small_server);
    ensemble.pass(Duration::from_secs(1));
    ensemble
}

pub fn run(input: &[u8]) {
    let Some((mode, input)) = input.split_first() else { return };
    let (mut disk, files, reseals) = (FILLED.clone(), FILLED.files(), mode % 2 == 1);
    let newest = files.iter().rfind(|file| matches!(file, File::Snapshot(_))).expect("a snapshot");
    for (kind, choice, bytes) in steps(input) {
        let file = if reseals { *newest } else { files[choice % files.len()] };
        let (Some(mut content), [high, low, patch @ ..]) = (disk.read(file), bytes) else {
            continue;
        };
        let at = usize::from(u16::from_be_bytes([*high, *low])).min(content.len());
        match kind % 8 {
            0 => content.truncate(at),
            1 => content.extend(patch),
            _ => content[at..].iter_mut().zip(patch).for_each(|(byte, flips)| *byte ^= flips),
        }
        if reseals {
            reseal(&mut content);
        }
        disk.replace(file, (kind != 2).then_some(content));
    }
    let is_wiped = disk.files().is_empty();
    let mut ensemble = started(disk);
    if ensemble.exit.is_none() {
        let session = ensemble.open_session(0).expect("it serves");
        let get = |n| Request::GetData { path: format!("/node-{n}").into(), watch: false };
        match reseals || is_wiped {
            true => _ = ensemble.call(session, Requests::new(NODES, get).frames),
            false => ensemble.serve_on(session, &Requests::new(NODES, get)),
        }
    }
}

/// A block is a length, a checksum, that many bytes and one more.
fn reseal(mut blocks: &mut [u8]) -> Option<()> {
    loop {
        let (len, rest) = blocks.split_first_chunk_mut()?;
        let (checksum, rest) = rest.split_first_chunk_mut()?;
        let (payload, rest) = rest.split_at_mut_checked(u32::from_be_bytes(*len) as usize)?;
        *checksum = crc32fast::hash(payload).to_be_bytes();
        blocks = rest.get_mut(1..)?;
    }
}
