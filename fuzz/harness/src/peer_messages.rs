//! Frames on the ports between servers: from strangers, who must get nothing on the quorum port,
//! and slipped in between members at any step of election, sync and broadcast.

use std::time::Duration;

use zoosim_bare::{Disk, Ensemble, Requests};
use zoosim_server::inspect::{election_frame, quorum_frame};
use zoosim_server::io::Port;
use zoosim_wire::{Put, write_frame};

use crate::{small_server, steps};

/// The tags of the messages that carry a checksum.
const SUBMIT: u8 = 11;
const PROPOSE: u8 = 12;

/// The top bit of the first byte turns reconfiguration on.
pub fn run(input: &[u8]) {
    let mut ensemble = Ensemble::on(vec![Disk::default(); 3], |config| {
        small_server(config);
        config.reconfig_enabled = input.first() >= Some(&128);
        config.super_digest = Some("super:digest".into());
    });
    let mut strangers = Vec::new();
    for (kind, choice, bytes) in steps(input) {
        let payload = with_checksum(bytes);
        _ = (quorum_frame(&payload), election_frame(&payload));
        let mut frame = Vec::new();
        write_frame(&mut frame, |out| out.write_raw(&payload));
        let links = ensemble.links();
        let link = links.iter().cycle().nth(choice).map(|&(end, _)| end);
        match (kind % 8, link) {
            (0, _) => _ = ensemble.step(),
            (1, _) => ensemble.pass(Duration::from_millis(50 * choice as u64)),
            (2, _) => {
                let end = ensemble.connect(choice % 3, Port::Election);
                ensemble.deliver(end, frame.into());
            }
            (3, _) => {
                if choice < 128 || strangers.is_empty() {
                    strangers.push(ensemble.connect(choice % 3, Port::Quorum));
                }
                ensemble.deliver(strangers[strangers.len() - 1], frame.into());
            }
            (4, _) => {
                if let Some(session) = ensemble.open_session(choice % 3) {
                    ensemble.deliver(session, Requests::creates(4).frames);
                }
            }
            (5, Some(end)) => ensemble.cut(end),
            // A transaction that does not fit the tree is a broken invariant, and stops a server.
            (_, Some(end)) if bytes.first() != Some(&PROPOSE) => {
                ensemble.deliver(end, frame.into())
            }
            _ => {}
        }
    }
    ensemble.pass(Duration::from_secs(1));
    for stranger in strangers {
        assert!(ensemble.call(stranger, Default::default()).is_empty(), "a stranger was answered");
    }
}

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    match bytes {
        [tag @ (SUBMIT | PROPOSE), body @ ..] => {
            [&[*tag][..], &u64::from(crc32fast::hash(body)).to_be_bytes(), body].concat()
        }
        _ => bytes.into(),
    }
}
