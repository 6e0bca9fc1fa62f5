//! Watches any ZooKeeper-compatible ensemble, and publishes what it sees.
//!
//! ```text
//! supervisor - collector (a server) --+                  +-> Graphite
//! supervisor - collector (a server) --+-> hub -> view ---+
//! supervisor - collector (jobs) ------+                  +-> Prometheus and the status page
//! ```
//!
//! Each is a task, and each arrow a channel. No task waits for one to its right to do its IO.

mod collect;
mod hub;
mod journal;
mod points;
mod publish;
mod settings;
mod supervisor;
mod view;

use std::io;
use std::sync::{Arc, Mutex};

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use collect::Tally;
use hub::{Hub, Message};
use journal::Journal;
use publish::{Graphite, Web};
pub use settings::{Endpoint, JobPath, Prefix, Settings};
use supervisor::{Schedule, Supervisor};
use view::View;

const QUEUE: usize = 256;

/// Runs until SIGTERM, SIGINT or [`Settings::stop_after`], and then flushes.
pub fn run(settings: Settings) -> io::Result<()> {
    settings.check().map_err(io::Error::other)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(monitor(settings));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    ended
}

async fn monitor(settings: Settings) -> io::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(settings.listen.pair()).await.map_err(|error| {
        io::Error::other(format!("cannot listen on {} (--listen): {error}", settings.listen))
    })?;
    tracing::info!("the status page is at http://{}", listener.local_addr()?);

    // A collector that hangs tells of it once a timeout, and not once a round.
    let journal = Journal::new(3 * settings.every.max(settings.timeout));
    let view = View::new(&settings);
    let (latest, shown) = watch::channel(Arc::new(view.clone()));
    let web = Web::new(shown, journal.clone(), settings.every);
    tokio::spawn(web.clone().serve(listener, settings.names()));
    let graphite = settings.graphite.clone();
    let graphite =
        graphite.map(|to| Graphite::new(to, settings.prefix.clone(), journal.clone()).start());
    let (to_graphite, flushed) = graphite.unzip();
    let (to_hub, messages) = mpsc::channel(QUEUE);
    let hub = Hub::new(view, journal, settings.every, move |mut view| {
        view.http = web.responses();
        let view = Arc::new(view);
        // Graphite's publisher never stops taking views, so the queue cannot fill.
        to_graphite.iter().for_each(|graphite| _ = graphite.try_send(view.clone()));
        latest.send_replace(view);
    });
    let hub = tokio::spawn(hub.run(messages));

    let tallies: Vec<_> = settings.jobs.iter().map(|_| Arc::<Mutex<Tally>>::default()).collect();
    let mut supervisors = start_collectors(&settings, &tallies, &to_hub);
    let time_up = async {
        match settings.stop_after {
            Some(span) => tokio::time::sleep(span).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = time_up => {}
        () = to_hub.closed() => {}
    }

    supervisors.shutdown().await;
    for (index, tally) in tallies.iter().enumerate() {
        _ = to_hub.send(Message::LastJobs(index, collect::report(tally))).await;
    }
    drop(to_hub);
    hub.await?;
    if let Some(flushed) = flushed {
        flushed.await?;
    }
    tracing::info!("stopped");
    Ok(())
}

fn start_collectors(
    settings: &Settings,
    tallies: &[Arc<Mutex<Tally>>],
    hub: &mpsc::Sender<Message>,
) -> JoinSet<()> {
    let schedule = Schedule::from_now(settings.every, settings.timeout);
    let supervisor = |source| Supervisor { source, schedule, hub: hub.clone() };
    let mut supervisors = JoinSet::new();
    for (index, host) in settings.hosts.iter().cloned().enumerate() {
        let collector = move |shift| collect::server(host.clone(), shift);
        supervisors.spawn(supervisor(hub::Source::Server(index)).keep_running(collector));
    }
    for (index, (path, tally)) in
        settings.jobs.iter().cloned().zip(tallies.iter().cloned()).enumerate()
    {
        let connector = settings.connector();
        let collector =
            move |shift| collect::jobs(connector.clone(), path.clone(), tally.clone(), shift);
        supervisors.spawn(supervisor(hub::Source::Jobs(index)).keep_running(collector));
    }
    supervisors
}
