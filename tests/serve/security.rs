//! TLS and SASL.

use std::fs;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use zookeeper_client::{AuthId, SaslOptions};

use super::*;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    /// The server will trust `self`, and show a certificate from `issuer`.
    fn equip(&self, ensemble: &Ensemble, server: usize, issuer: &Authority) {
        let (certificate, key) = issuer.issue("server");
        let home = ensemble.home(server);
        fs::write(home.join("key.pem"), key.serialize_pem() + &certificate.pem()).unwrap();
        fs::write(home.join("trust.pem"), self.0.pem()).unwrap();
        let port = ensemble.ports[server].numbers[1];
        let stores = ["ssl", "ssl.quorum"].map(|prefix| {
            format!("{prefix}.keyStore.location=key.pem\n{prefix}.trustStore.location=trust.pem\n")
        });
        let secure = format!("secureClientPort={port}\nsecureClientPortAddress=127.0.0.1\n");
        configure(ensemble, server, |text| text + &secure + &stores.concat() + "sslQuorum=true\n");
    }

    /// Trusts `self`, and shows a certificate from `issuer`.
    fn client_config(&self, issuer: &Authority, name: &str) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let (certificate, key) = issuer.issue(name);
        #[allow(deprecated, reason = "it takes the provider that the server is built with")]
        let config = ClientConfig::builder().with_root_certificates(roots);
        config.with_client_auth_cert(vec![certificate.into()], key.into()).unwrap()
    }

    /// A client whose one connection is carried over TLS.
    async fn connect(&self, port: u16, issuer: &Authority, name: &str) -> Result<Client, Error> {
        let config = self.client_config(issuer, name);
        let entrance = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = entrance.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            let (mut plain, _) = entrance.accept().await?;
            let tcp = TcpStream::connect(("127.0.0.1", port)).await?;
            let name = "127.0.0.1".try_into().unwrap();
            let mut secure = TlsConnector::from(Arc::new(config)).connect(name, tcp).await?;
            tokio::io::copy_bidirectional(&mut plain, &mut secure).await
        });
        connector().with_fail_eagerly().connect(&host).await
    }
}

#[tokio::test]
async fn tls_carries_clients_and_servers_and_names_the_client() {
    let (ours, theirs, ensemble) = (Authority::new(), Authority::new(), ensemble(3, ""));
    ensemble.servers().for_each(|server| ours.equip(&ensemble, server, &ours));
    let (ensemble, leader) = started(ensemble);
    let [first, second] = [1, 2].map(|after| ensemble.ports[(leader + after) % 3].numbers[1]);

    let ann = ours.connect(first, &ours, "ann").await.unwrap();
    let large = vec![7; 1_000_000];
    ann.create("/own", &large, &CreateMode::Persistent.with_acls(Acls::creator_all()))
        .await
        .unwrap();
    assert_eq!(*ann.get_acl("/own").await.unwrap().0[0].auth_id(), AuthId::new("x509", "CN=ann"));
    for (name, expected) in [("ann", Ok(true)), ("bo", Err(Error::NoAuth))] {
        let client = ours.connect(second, &ours, name).await.unwrap();
        client.sync("/").await.unwrap();
        assert_eq!(client.get_data("/own").await.map(|(data, _)| data == large), expected);
    }
    assert!(ours.connect(first, &theirs, "ann").await.is_err());
}

#[tokio::test]
async fn our_own_client_speaks_tls_and_checks_the_server() {
    let (ours, theirs, ensemble) = (Authority::new(), Authority::new(), ensemble(1, ""));
    ours.equip(&ensemble, 0, &ours);
    let (ensemble, _) = started(ensemble);
    let connector =
        zoosim_client::Connector::new(&format!("127.0.0.1:{}", ensemble.ports[0].numbers[1]));

    let ann = connector.clone().tls(ours.client_config(&ours, "ann")).connect().await.unwrap();
    assert!(ann.who_am_i().await.unwrap().iter().any(|it| it.user == "CN=ann".into()));
    ann.set("/", vec![7; 1_000_000], None).await.unwrap();
    assert_eq!(ann.get("/").await.unwrap().0, vec![7; 1_000_000]);

    let wary = connector.tls(theirs.client_config(&ours, "ann"));
    let refusal = wary.session_timeout(Duration::from_secs(1)).connect().await.unwrap_err();
    assert!(matches!(refusal, zoosim_client::ConnectError::Unreachable { .. }), "{refusal}");
}

#[test]
fn a_server_with_a_foreign_certificate_stays_outside() {
    let (ours, theirs, mut ensemble) = (Authority::new(), Authority::new(), ensemble(3, ""));
    for server in [0, 1] {
        ours.equip(&ensemble, server, &ours);
        ensemble.start(server).unwrap();
    }
    ensemble.leader().unwrap();
    ours.equip(&ensemble, 2, &theirs);
    ensemble.start(2).unwrap();
    wait_for_log(&ensemble, 0, "invalid peer certificate");
    let state = zoosim_load::four_letters(ensemble.host(2), "srvr").unwrap();
    assert!(state.contains("not currently serving"), "{state}");
}

#[tokio::test]
async fn sasl_logs_in_the_users_of_the_jaas_file() {
    let ensemble = ensemble(1, "java.security.auth.login.config=jaas.conf");
    let jaas = "Server { org.apache.zookeeper.server.auth.DigestLoginModule required \
                user_ann=\"hunter2\"; };";
    fs::write(ensemble.home(0).join("jaas.conf"), jaas).unwrap();
    let (ensemble, _) = started(ensemble);
    let log_in = async |password| {
        let connector = connector().with_sasl(SaslOptions::digest_md5("ann", password));
        connector.with_fail_eagerly().connect(&all_hosts(&ensemble)).await
    };
    let ann = log_in("hunter2").await.unwrap();
    ann.create("/own", b"", &CreateMode::Persistent.with_acls(Acls::creator_all())).await.unwrap();
    assert_eq!(*ann.get_acl("/own").await.unwrap().0[0].auth_id(), AuthId::new("sasl", "ann"));
    assert_eq!(connect(ensemble.host(0)).await.get_data("/own").await, Err(Error::NoAuth));
    assert!(log_in("guess").await.is_err());
    assert!(!ensemble.output(0).contains("hunter2"));
}
