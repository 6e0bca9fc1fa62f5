//! `zoosim monitor`, against real servers.

use std::io::Read;
use std::net::TcpListener;
use std::process::Child;

use tempfile::NamedTempFile;

use super::http::{get, logged_address, metric};
use super::*;

struct Monitor {
    process: Child,
    http: SocketAddr,
    log: NamedTempFile,
}

impl Monitor {
    fn start(hosts: &str, arguments: &[&str]) -> Monitor {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new(ZOOSIM);
        command.args(["monitor", "--hosts", hosts, "--listen", "127.0.0.1:0", "--every", "100ms"]);
        let process = command.args(arguments).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut monitor = Monitor { process, http: ([0; 4], 0).into(), log };
        monitor.http =
            logged_address("page is at", || std::fs::read_to_string(&monitor.log).unwrap());
        monitor
    }

    fn wait_for(&self, name: &str, holds: impl Fn(f64) -> bool) {
        wait_until(name, || metric(self.http, name).is_some_and(&holds));
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

#[test]
fn a_hung_or_dead_server_disturbs_no_other_collector() {
    let (mut ensemble, leader) = started(ensemble(3, ""));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hung = silent.local_addr().unwrap();
    let monitor =
        Monitor::start(&format!("{hung},{}", all_hosts(&ensemble)), &["--timeout", "300ms"]);
    let of = |name: &str, host: SocketAddr| format!("zk_server_{name}{{server=\"{host}\"}}");
    let (old, follower) = (ensemble.host(leader), ensemble.host((leader + 1) % 3));
    monitor.wait_for(&of("collector_restarts_total", hung), |restarts| restarts >= 2.0);
    monitor
        .wait_for(&format!("zk_server_role{{server=\"{old}\",role=\"leader\"}}"), |is| is == 1.0);
    monitor.wait_for(&of("lag", follower), |lag| lag == 0.0);
    assert_eq!(metric(monitor.http, "zk_ensemble_sessions"), None);
    // No write is needed to show it.
    monitor.wait_for(&of("epoch", old), |epoch| epoch >= 1.0);

    ensemble.kill(leader);
    monitor.wait_for("zk_ensemble_elections_total", |elections| elections >= 1.0);
    monitor.wait_for(&of("up", old), |up| up == 0.0);
    wait_until("it logs", || {
        std::fs::read_to_string(&monitor.log).unwrap().contains("was elected")
    });
    for words in ["no answer within 300ms", "4lw.commands.whitelist"] {
        wait_until(words, || get(monitor.http, "/", "").1.contains(words));
    }
    ensemble.start(leader).unwrap();
    monitor.wait_for(&of("lag", old), |lag| lag == 0.0);
    monitor.wait_for("zk_monitor_http_response_seconds_total", |seconds| seconds > 0.0);
}

#[tokio::test]
async fn jobs_are_followed_across_a_restart_and_flushed_at_the_end() {
    let (mut ensemble, _) = started(ensemble(1, "4lw.commands.whitelist=mntr"));
    let client = connect(ensemble.host(0)).await;
    for (path, data) in [("/q", ""), ("/q/a", ""), ("/q/a/old", "done")] {
        client.create(path, data.as_bytes(), &OPEN).await.unwrap();
    }
    let graphite = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = graphite.local_addr().unwrap().to_string();
    let mut monitor = Monitor::start(
        &all_hosts(&ensemble),
        &["--timeout", "1m", "--jobs", "/q/*", "--graphite", &to],
    );
    let received = std::thread::spawn(move || {
        let mut text = String::new();
        graphite.accept().unwrap().0.read_to_string(&mut text).map(|_| text).unwrap()
    });
    let of = |name: &str, state: &str| format!("zk_jobs_{name}{{path=\"/q/*\",state=\"{state}\"}}");
    monitor.wait_for(&of("present", "done"), |count| count == 1.0);
    monitor.wait_for("zk_ensemble_sessions", |sessions| sessions >= 2.0);
    client.create("/q/a/new", b"<b>\"a.b private", &OPEN).await.unwrap();
    monitor.wait_for(&of("present", "<b>\\\"a.b"), |count| count == 1.0);
    let page = get(monitor.http, "/", "").1;
    assert!(
        page.contains("&lt;b&gt;") && !page.contains("<b>") && !page.contains("private"),
        "{page}"
    );

    ensemble.start(0).unwrap();
    answered(async || client.set_data("/q/a/new", b"done", None).await).await.unwrap();
    monitor.wait_for(&of("present", "done"), |count| count == 2.0);
    client.delete("/q/a/old", None).await.unwrap();
    monitor.wait_for(&of("reached_total", "removed"), |count| count == 1.0);

    let kill = format!("kill -s TERM {}", monitor.process.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert!(monitor.process.wait().unwrap().success());
    let text = received.join().unwrap();
    assert!(text.ends_with('\n') && text.lines().all(|line| line.split(' ').count() == 3));
    for point in
        ["reached_total.done 1 ", "reached_total.removed 1 ", "stayed_total.%3Cb%3E%22a%2Eb 1 "]
    {
        assert!(text.contains(&format!("zookeeper.jobs.q_any.{point}")), "{point}");
    }
}
