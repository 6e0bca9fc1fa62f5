//! Our own client. With `ZOOSIM_TEST_HOSTS` set to a connect string, the tests that call `servers`
//! run against those, which must be fresh and have these tests' settings.

mod tour;

use std::fs;
use std::time::Duration;

use zoosim_client::{ConnectError, Connector, CreateMode, Ending, Error, ErrorCode, State};
use zoosim_load::Ensemble;
use zoosim_test::{Application, Test};

use super::{PATIENCE, all_hosts, ensemble, started};
use tour::tour;

const SASL: &str = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider\n\
                    java.security.auth.login.config=jaas.conf\n";
const JAAS: &str = "Server { org.apache.zookeeper.server.auth.DigestLoginModule required \
                    user_ann=\"hunter2\"; };";

/// A connect string, and the servers behind it if they are this test's own.
fn servers(size: usize, settings: &str) -> (String, Option<Ensemble>) {
    if let Ok(hosts) = std::env::var("ZOOSIM_TEST_HOSTS") {
        return (hosts, None);
    }
    let ensemble = ensemble(size, &format!("{SASL}{settings}"));
    ensemble.servers().for_each(|it| fs::write(ensemble.home(it).join("jaas.conf"), JAAS).unwrap());
    let (ensemble, _) = started(ensemble);
    (all_hosts(&ensemble), Some(ensemble))
}

fn connector(hosts: &str) -> Connector {
    Connector::new(hosts).session_timeout(PATIENCE)
}

#[tokio::test]
async fn every_operation_works_on_real_servers() {
    let settings = "extendedTypesEnabled=true\nznode.container.checkIntervalMs=100";
    let (hosts, _running) = servers(3, settings);
    let zk = connector(&hosts).connect().await.unwrap();
    let toured = zk.timeout(PATIENCE, tokio::spawn(tour(zk.clone()))).await;
    toured.unwrap().unwrap().unwrap();
}

#[test]
fn every_operation_works_in_the_simulator() {
    let application = Application::<()>::new("tour")
        .actors("tourist", 1, async |zk, _| Ok(tour(zk).await?))
        .must_finish("tourist");
    let test =
        Test::new(application).scenario("faults.episodes = 0\nensemble.reap_interval = '1s'");
    let report = test.seeds(0..10).out(env!("CARGO_TARGET_TMPDIR")).search();
    assert!(report.failure().is_none(), "{report}");
}

#[tokio::test]
async fn the_membership_changes_and_a_session_outlives_its_server() {
    let (mut ensemble, leader) = started(ensemble(3, "reconfigEnabled=true\nskipACL=yes"));
    let zk = connector(&format!("{}/app", ensemble.host(leader))).connect().await.unwrap();
    let lines: Vec<_> = ensemble.servers().map(|server| ensemble.line(server)).collect();
    let (leaver, lines) = ((leader + 1) % 3, lines.iter().map(String::as_str).collect::<Vec<_>>());
    let members = |config: (zoosim_client::Bytes, _)| config.0.split(|&it| it == b'\n').count() - 1;

    let (_, first) = zk.config().await.unwrap();
    assert_eq!(members(zk.reconfig(&[], &[leaver as u64 + 1], None).await.unwrap()), 2);
    let stale = zk.reconfig(&[lines[leaver]], &[], first.mzxid).await;
    assert_eq!(stale, Err(Error::Refused(ErrorCode::BadVersion)));
    ensemble.leader().unwrap();
    assert_eq!(members(zk.set_members(&lines, None).await.unwrap()), 3);

    zk.ensure_path("/").await.unwrap();
    zk.create("/own", "", CreateMode::Ephemeral).await.unwrap();
    ensemble.kill(leader);
    assert_eq!(zk.exists("/own").await, Err(Error::ConnectionLoss));
    assert_eq!(zk.state(), State::Connecting);
    ensemble.start(leader).unwrap();
    assert_eq!(zk.retry(|| zk.ephemerals("/")).await.unwrap(), ["/own"]);
}

#[tokio::test]
async fn a_session_that_stood_still_has_expired_and_a_new_one_works() {
    #[tokio::main(flavor = "current_thread")]
    async fn wait_until_gone(hosts: String, path: String) {
        let zk = connector(&hosts).connect().await.unwrap();
        if let (Some(_), mut watch) = zk.exists_and_watch(&path).await.unwrap() {
            zk.timeout(PATIENCE, watch.changed()).await.unwrap().unwrap();
        }
    }

    let (hosts, _running) = servers(1, "minSessionTimeout=2000");
    let zk = Connector::new(&hosts).session_timeout(Duration::from_secs(2)).start().unwrap();
    let create = || zk.create("/own-", "", CreateMode::EphemeralSequential);
    let (path, _) = zk.retry(create).await.unwrap();
    // This blocks the runtime's one thread, and so keeps the client from pinging.
    std::thread::spawn(|| wait_until_gone(hosts, path)).join().unwrap();
    assert_eq!(zk.ended().await, Ending::Expired);
    assert_eq!(zk.get("/").await, Err(Error::SessionExpired));
    let next = zk.new_session();
    next.connected().await.unwrap();
    assert_ne!(next.session_id(), zk.session_id());
}

#[tokio::test]
async fn sasl_logs_in_on_each_connection() {
    let (hosts, _running) = servers(1, "");
    let ann = connector(&hosts).sasl("ann", "hunter2").connect().await.unwrap();
    ann.switch_server();
    let identities = ann.who_am_i().await.unwrap();
    assert!(identities.iter().any(|it| it.scheme == "sasl".into() && it.user == "ann".into()));
    let guess = connector(&hosts).sasl("ann", "guess").connect().await;
    assert!(matches!(guess, Err(ConnectError::Session(Error::AuthFailed))), "{guess:?}");
}

#[tokio::test]
async fn connecting_to_nobody_names_the_hosts() {
    let never_started = ensemble(1, "");
    let hosts = all_hosts(&never_started);
    let connector = Connector::new(&hosts).session_timeout(Duration::from_millis(200));
    let error = connector.connect().await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("no server of {hosts} opened a session")), "{error}");
}
