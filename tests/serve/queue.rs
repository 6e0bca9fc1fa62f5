//! The queue recipe at sizes that are too large for the simulator.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use zoosim_client::Client;
use zoosim_client::recipes::{MAX_MESSAGE, Queue};

use crate::{ensemble, started};

async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    bytes: &AtomicUsize,
) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        bytes.fetch_add(length, Ordering::Relaxed);
        to.write_all(&buffer[..length]).await.unwrap();
    }
}

/// A client, and how many bytes its connection has carried both ways.
async fn metered(server: SocketAddr) -> (Client, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, bytes) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    let meter = bytes.clone();
    tokio::spawn(async move {
        let mut near = listener.accept().await.unwrap().0;
        let mut far = TcpStream::connect(server).await.unwrap();
        near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
        let (near, far) = (near.split(), far.split());
        tokio::join!(relay(near.0, far.1, &meter), relay(far.0, near.1, &meter));
    });
    (Client::connect(&address.to_string()).await.unwrap(), bytes)
}

#[tokio::test]
async fn a_message_costs_as_much_with_100_000_pending_as_with_1000() {
    const CYCLES: usize = 128;
    let (ensemble, server) = started(ensemble(1, ""));
    let (zk, bytes) = metered(ensemble.host(server)).await;
    let mut costs = Vec::new();
    for (path, pending) in [("/short", 1000), ("/loong", 100_000)] {
        let messages: Vec<_> = (0..pending).map(|number| format!("{number:06}")).collect();
        Queue::new(&zk, path).offer_all(&messages).await.unwrap();
        bytes.store(0, Ordering::Relaxed);
        for expected in &messages[..CYCLES] {
            // A new handle each time, so that no cache hides a listing.
            let queue = Queue::new(&zk, path);
            queue.offer("one more").await.unwrap();
            queue.take().await.unwrap().requeue().await.unwrap();
            let message = queue.take().await.unwrap();
            assert_eq!(message.data(), expected);
            message.ack().await.unwrap();
        }
        costs.push(bytes.load(Ordering::Relaxed) / CYCLES);
    }
    assert!(costs[1] <= costs[0] * 21 / 20 && costs[1] < 8000, "bytes a message: {costs:?}");
}

#[tokio::test]
async fn the_largest_messages_go_through_and_come_back() {
    let (ensemble, server) = started(ensemble(1, ""));
    let zk = Client::connect(&ensemble.host(server).to_string()).await.unwrap();
    let queue = Queue::new(&zk, "/queue");
    let messages = [vec![1; MAX_MESSAGE], vec![2; MAX_MESSAGE], vec![]];
    queue.offer_all(&messages).await.unwrap();
    for expected in messages {
        drop(queue.take().await.unwrap());
        let message = queue.take().await.unwrap();
        assert!(message.data()[..] == expected);
        message.ack().await.unwrap();
    }
}
