use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::agenda::Next;

const A: Node = 0;
const B: Node = 1;
const SECOND: Nanos = 1_000_000_000;

#[derive(Default)]
struct Peer {
    end: Option<End>,
    received: Vec<u8>,
    taken: usize,
    closed: bool,
}

/// Node A has dialled node B.
struct Pair {
    agenda: Agenda,
    net: Net,
    peers: [Peer; 2],
}

impl Pair {
    fn dialling(seed: u64, buffer: usize) -> Pair {
        let jitter = Duration::from_millis(5);
        let plan = NetworkPlan { buffer, jitter, fragmentation: 0.5, ..NetworkPlan::default() };
        let (mut agenda, mut net) = (Agenda::default(), Net::new(&plan, seed));
        for name in [1, 2] {
            agenda.add_node();
            net.add_node(name, 0);
        }
        net.listen(B, 2181, Port::Client);
        let end = Some(net.dial(&mut agenda, A, 0, (B, 2181)));
        Pair { agenda, net, peers: [Peer { end, ..Peer::default() }, Peer::default()] }
    }

    fn connected() -> Pair {
        let mut pair = Pair::dialling(1, 100);
        pair.settle();
        pair
    }

    fn end(&self, node: Node) -> End {
        self.peers[node].end.expect("connected")
    }

    fn send(&mut self, node: Node, bytes: &[u8]) {
        let end = self.end(node);
        self.peers[node].taken += self.net.send(&mut self.agenda, end, bytes.to_vec().into());
    }

    fn close(&mut self, node: Node) {
        let end = self.end(node);
        self.net.close(&mut self.agenda, end);
    }

    fn set_reading(&mut self, node: Node, enabled: bool) {
        let end = self.end(node);
        self.net.set_reading(&mut self.agenda, end, enabled);
    }

    fn heal(&mut self) {
        self.net.links.clear(0);
        self.net.retry_held(&mut self.agenda);
    }

    fn step(&mut self) -> bool {
        match self.agenda.advance() {
            Some(Next::Due(Due::Arrival(end))) => self.net.arrive(&mut self.agenda, end),
            Some(Next::Due(other)) => panic!("{other:?} is not the network's"),
            Some(Next::Turn(node)) => self.turn(node),
            None => return false,
        }
        true
    }

    fn settle(&mut self) {
        while self.step() {}
    }

    fn turn(&mut self, node: Node) {
        let peer = &mut self.peers[node];
        while let Some(input) = self.agenda.take_input(node) {
            match input {
                Input::Accepted { end, .. } => peer.end = Some(end),
                Input::Sent { count, .. } => peer.taken += count,
                Input::Readable(end) => {
                    while let Some((_, bytes)) = self.net.read(&mut self.agenda, end) {
                        peer.closed = bytes.is_none();
                        peer.received.extend(bytes.unwrap_or_default());
                    }
                }
                other => panic!("{other:?} is not the network's"),
            }
        }
        self.agenda.rest(node, 0, crate::clock::NEVER);
    }
}

#[test]
fn a_reader_that_stops_holds_up_the_sender() {
    let mut pair = Pair::connected();
    pair.set_reading(B, false);
    pair.send(A, &[7; 250]);
    pair.settle();
    assert_eq!((pair.peers[A].taken, pair.peers[B].received.len()), (100, 0));
    pair.set_reading(B, true);
    pair.settle();
    assert_eq!((pair.peers[A].taken, pair.peers[B].received.len()), (250, 250));
}

#[test]
fn a_partition_holds_bytes_and_the_close_in_one_direction() {
    let mut pair = Pair::connected();
    pair.net.links.obstruct(0, &[A], &[B], Hindrance::Blocked);
    pair.send(B, b"gets through");
    pair.settle();
    assert!(pair.net.links.felt.is_empty());
    pair.send(A, b"waits");
    pair.close(A);
    pair.settle();
    assert_eq!(pair.peers[A].received, b"gets through");
    assert!(pair.peers[B].received.is_empty() && !pair.peers[B].closed);
    assert!(pair.net.links.felt.contains(&0));
    pair.heal();
    pair.settle();
    assert!(pair.peers[B].received == b"waits" && pair.peers[B].closed);
    assert!(pair.net.connections[0].is_none());
}

#[test]
fn a_slow_link_adds_its_delay() {
    let mut pair = Pair::connected();
    pair.net.links.obstruct(0, &[A], &[B], Hindrance::Slower(SECOND));
    pair.send(A, b"x");
    pair.settle();
    assert!(pair.agenda.now() > SECOND && pair.peers[B].received == b"x");
}

#[test]
fn a_dial_is_refused_by_a_dead_process_or_a_fault() {
    let refusals: [fn(&mut Pair); 2] = [
        |pair| pair.net.kill(&mut pair.agenda, B),
        |pair| pair.net.links.obstruct(0, &[A], &[B], Hindrance::RefusesDials),
    ];
    for refuse in refusals {
        let mut pair = Pair::dialling(1, 100);
        refuse(&mut pair);
        pair.settle();
        assert!(pair.peers[A].closed && pair.peers[B].end.is_none());
    }
}

#[test]
fn a_crash_delivers_only_what_the_kernel_had_taken() {
    let mut pair = Pair::connected();
    pair.send(B, &[7; 250]);
    pair.net.kill(&mut pair.agenda, B);
    pair.settle();
    assert!(pair.peers[A].received.len() == 100 && pair.peers[A].closed);
}

#[test]
fn power_loss_shows_only_when_bytes_reach_the_rebooted_machine() {
    for sends_while_dark in [false, true] {
        let mut pair = Pair::connected();
        pair.net.power_off(&mut pair.agenda, B);
        if sends_while_dark {
            pair.send(A, b"anyone?");
        }
        pair.settle();
        assert!(!pair.peers[A].closed);
        pair.net.power_on(&mut pair.agenda, B);
        pair.settle();
        assert_eq!(pair.peers[A].closed, sends_while_dark);
        pair.send(A, b"anyone?");
        pair.settle();
        assert!(pair.peers[A].closed && pair.peers[B].received.is_empty());
    }
}

#[test]
fn a_half_open_connection_swallows_bytes_until_its_silence_ends() {
    let mut pair = Pair::connected();
    let end = pair.end(B);
    pair.set_reading(B, false);
    pair.net.reset(&mut pair.agenda, end, 5 * SECOND);
    pair.settle();
    assert!(pair.peers[B].closed && !pair.peers[A].closed);
    pair.send(A, b"anyone?");
    pair.settle();
    assert!(pair.peers[A].closed && pair.agenda.now() > 5 * SECOND);
}

#[test]
fn a_sender_is_not_left_waiting_for_a_reader_that_has_closed() {
    let mut pair = Pair::connected();
    pair.set_reading(A, false);
    pair.set_reading(B, false);
    pair.send(A, &[7; 250]);
    pair.settle();
    pair.close(B);
    pair.settle();
    assert_eq!(pair.peers[A].taken, 250);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stream_delivers_a_prefix_and_all_of_it_unless_reset(
        seed: u64,
        buffer in 1..300usize,
        script in prop::collection::vec((0..40u8, 1..200usize), 1..60),
    ) {
        let mut pair = Pair::dialling(seed, buffer);
        pair.settle();
        let (mut sent, mut was_reset) = (Vec::new(), false);
        for (action, amount) in script {
            match action {
                0 => {
                    let end = pair.end(amount % 2);
                    pair.net.reset(&mut pair.agenda, end, 0);
                    was_reset = true;
                }
                1..5 => pair.net.links.obstruct(0, &[A], &[B], Hindrance::Blocked),
                5..10 => pair.heal(),
                10..15 => pair.set_reading(B, amount % 2 == 0),
                15..25 => (0..amount).for_each(|_| _ = pair.step()),
                _ => {
                    let bytes: Vec<u8> = (sent.len()..).take(amount).map(|at| (at % 251) as u8).collect();
                    pair.send(A, &bytes);
                    sent.extend(bytes);
                }
            }
        }
        pair.close(A);
        pair.heal();
        pair.set_reading(B, true);
        pair.settle();
        prop_assert!(sent.starts_with(&pair.peers[B].received));
        prop_assert!(was_reset || (pair.peers[B].received == sent && pair.peers[B].closed));
    }
}
