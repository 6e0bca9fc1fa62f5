//! Three whole servers, with a client of any bytes on each. They must go on serving, agree with
//! each other, and start again from their files.

use std::time::Duration;

use zoosim_bare::{Disk, Ensemble};
use zoosim_server::io::Port;
use zoosim_wire::{Put, write_frame};

use crate::{small_server, steps};

const SERVERS: usize = 3;

pub fn run(input: &[u8]) {
    let mut ensemble = Ensemble::on(vec![Disk::default(); SERVERS], small_server);
    ensemble.pass(Duration::from_secs(1));
    let open = |ensemble: &mut Ensemble, server| ensemble.open_session(server).expect("it serves");
    let mut clients = [0, 1, 2].map(|server| open(&mut ensemble, server));
    for (xid, (kind, choice, bytes)) in (1..).zip(steps(input)) {
        let server = choice % SERVERS;
        match kind % 8 {
            0 => ensemble.deliver(clients[server], bytes.to_vec().into()),
            1 => clients[server] = ensemble.connect(server, Port::Client),
            2 => {
                ensemble.cut(clients[server]);
                clients[server] = open(&mut ensemble, server);
            }
            3 => ensemble.pass(Duration::from_millis(200 * choice as u64)),
            4 => _ = ensemble.step(),
            _ => {
                let mut frame = Vec::new();
                write_frame(&mut frame, |out| {
                    out.write_int(xid);
                    out.write_raw(bytes);
                });
                ensemble.deliver(clients[server], frame.into());
            }
        }
    }
    assert_sound(&mut ensemble);
    assert_sound(&mut Ensemble::on(ensemble.disks(), small_server));
}

fn assert_sound(ensemble: &mut Ensemble) {
    ensemble.pass(Duration::from_secs(1));
    assert!(ensemble.open_session(0).is_some() && ensemble.exit.is_none());
    let [a, b, c] = [0, 1, 2].map(|server| {
        let end = ensemble.connect(server, Port::Client);
        ensemble.call(end, "hash".into())
    });
    assert!(!a.is_empty() && a == b && b == c, "the servers differ: {a:?} {b:?} {c:?}");
}
