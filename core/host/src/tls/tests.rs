use std::fs;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SigningKey};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use zoosim_server::config::{ConfigError, Properties};

use super::*;

struct Party {
    params: CertificateParams,
    key: KeyPair,
    certificate: rcgen::Certificate,
}

impl Party {
    /// Signed by `issuer`, or by itself.
    fn new(name: &str, issuer: Option<&Party>, edit: impl Fn(&mut CertificateParams)) -> Party {
        let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        edit(&mut params);
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate = match issuer {
            Some(by) => params.signed_by(&key, &Issuer::from_params(&by.params, &by.key)),
            None => params.self_signed(&key),
        };
        Party { certificate: certificate.unwrap(), params, key }
    }

    fn authority(name: &str) -> Party {
        Party::new(name, None, |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))
    }

    fn pem(&self) -> Vec<u8> {
        (self.key.serialize_pem() + &self.certificate.pem()).into()
    }

    /// Its key and certificate, with the version taken out and signed again by `signer`.
    fn pem_of_version_1(&self, signer: &Party) -> Vec<u8> {
        let wrap = |tag: u8, body: &[u8]| match u8::try_from(body.len()).unwrap() {
            short @ ..128 => [&[tag, short], body].concat(),
            long => [&[tag, 0x81, long], body].concat(),
        };
        let parsed = trust::parse(self.certificate.der()).unwrap();
        // After the header come five bytes of version, and the public key ends what version 1 has.
        let (whole, key) = (parsed.tbs_certificate.as_ref(), parsed.public_key().raw);
        let end = whole.windows(key.len()).position(|part| part == key).unwrap() + key.len();
        let body = wrap(0x30, &whole[2 + usize::from(whole[1] & 0x7f) + 5..end]);
        let ecdsa_with_sha256 = wrap(0x30, &wrap(6, &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2]));
        let signature = wrap(3, &[vec![0], signer.key.sign(&body).unwrap()].concat());
        let parts = [body, ecdsa_with_sha256, signature].concat();
        let der = [&[0x30, 0x82], &(parts.len() as u16).to_be_bytes(), &parts[..]].concat();
        assert_eq!(trust::parse(&der).unwrap().version(), x509_parser::x509::X509Version::V1);
        (self.key.serialize_pem() + &pem::encode(&pem::Pem::new("CERTIFICATE", der))).into()
    }

    fn pkcs12(&self) -> Vec<u8> {
        use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
        let key = PrivateKey::from_der(self.key.serialized_der()).unwrap();
        let chain = [Certificate::from_der(self.certificate.der()).unwrap()];
        let mut store = KeyStore::new();
        store.add_entry("a", KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new("a", key, chain)));
        store.writer("secret").write().unwrap()
    }

    fn jks(&self) -> Vec<u8> {
        let content = self.certificate.der().to_vec();
        let entry = jks::PrivateKeyEntry {
            creation_time: std::time::UNIX_EPOCH,
            private_key: self.key.serialize_der(),
            certificate_chain: vec![jks::Certificate { cert_type: "X509".into(), content }],
        };
        let (mut store, mut bytes) = (jks::KeyStore::new(), Vec::new());
        store.set_private_key_entry("a", entry, b"secret").unwrap();
        store.store(&mut bytes, b"secret").unwrap();
        bytes
    }
}

fn load(key_store: &[u8], trusted: &Party, more: &str) -> Result<Tls, ConfigError> {
    load_trusting(key_store, trusted.certificate.pem().as_bytes(), more)
}

fn load_trusting(key_store: &[u8], trust_store: &[u8], more: &str) -> Result<Tls, ConfigError> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("key"), key_store).unwrap();
    fs::write(dir.path().join("trust"), trust_store).unwrap();
    let text = format!(
        "ssl.quorum.keyStore.location={0}/key\nssl.quorum.keyStore.password=secret\n\
         ssl.quorum.trustStore.location={0}/trust\nssl.quorum.allowReverseDnsLookup=false\n{more}",
        dir.path().display()
    );
    let mut keys = Properties::default();
    keys.add_file("zoo.cfg", text.as_bytes())?;
    TlsKeys::for_servers(&mut keys)?.load()
}

/// The subject that the acceptor sees, if a byte gets through.
async fn meet(dialer: &Tls, host: &str, acceptor: &Tls) -> Option<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let dial = async {
        let tcp = TcpStream::connect(listener.local_addr()?).await?;
        let mut stream = dialer.connect(tcp, host).await?;
        stream.write_u8(7).await?;
        stream.flush().await?;
        stream.read_u8().await
    };
    let accept = async {
        let (mut stream, subject) = acceptor.accept(listener.accept().await?.0).await?;
        assert_eq!(stream.read_u8().await?, 7);
        io::Result::Ok(subject.unwrap_or_default())
    };
    tokio::join!(dial, accept).1.ok()
}

#[tokio::test]
async fn every_kind_of_store_gives_an_identity() {
    let ca = Party::authority("ca");
    let party =
        Party::new("a, b", Some(&ca), |p| p.distinguished_name.push(DnType::OrganizationName, "o"));
    for (store, protocol) in [(party.pem(), "1.2"), (party.pkcs12(), "1.3"), (party.jks(), "1.3")] {
        let tls = load(&store, &ca, &format!("ssl.quorum.protocol=TLSv{protocol}")).unwrap();
        assert_eq!(meet(&tls, "127.0.0.1", &tls).await.unwrap(), "O=o,CN=a\\, b");
    }
}

#[test]
fn a_bad_store_is_named() {
    let (a, b) = (Party::authority("a"), Party::authority("b"));
    let wrong_password = "ssl.quorum.keyStore.password=other";
    for (store, more, words) in [
        (a.jks(), wrong_password, "wrong password"),
        (a.pkcs12(), wrong_password, "wrong password"),
        (a.certificate.pem().into(), "", "no private key"),
        ((a.key.serialize_pem() + &b.certificate.pem()).into(), "", "does not belong"),
        (a.pem(), "ssl.quorum.ciphersuites=TLS_RSA_WITH_RC4_128_MD5", "TLS_AES_128_GCM_SHA256"),
    ] {
        let message = load(&store, &a, more).err().unwrap().0;
        assert!(message.contains("ssl.quorum.") && message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn both_sides_refuse_a_certificate_that_does_not_hold() {
    let (ca, impostor) = (Party::authority("ca"), Party::authority("ca"));
    let good = load(&Party::new("good", Some(&ca), |_| {}).pem(), &ca, "").unwrap();
    for bad in [
        Party::new("forged", Some(&impostor), |_| {}),
        Party::new("self-signed", None, |_| {}),
        Party::new("expired", Some(&ca), |p| p.not_after = rcgen::date_time_ymd(2001, 1, 1)),
        Party::new("elsewhere", Some(&ca), |p| p.subject_alt_names.clear()),
    ] {
        let bad = load(&bad.pem(), &ca, "").unwrap();
        assert_eq!(meet(&bad, "127.0.0.1", &good).await, None);
        assert_eq!(meet(&good, "127.0.0.1", &bad).await, None);
    }
}

#[tokio::test]
async fn a_trusted_certificate_vouches_for_itself_alone() {
    let pinned = Party::new("pinned", None, |_| {});
    let own = load(&pinned.pem(), &pinned, "").unwrap();
    assert_eq!(meet(&own, "127.0.0.1", &own).await.unwrap(), "CN=pinned");
    let child = load(&Party::new("child", Some(&pinned), |_| {}).pem(), &pinned, "").unwrap();
    assert_eq!(meet(&child, "127.0.0.1", &own).await, None);
}

#[tokio::test]
async fn the_common_name_stands_in_for_alternative_names() {
    let ca = Party::authority("ca");
    let party = Party::new("*.zk.test", Some(&ca), |params| params.subject_alt_names.clear());
    let tls = load(&party.pem(), &ca, "ssl.quorum.clientHostnameVerification=false").unwrap();
    assert!(meet(&tls, "One.zk.test", &tls).await.is_some());
    for host in ["zk.test", "a.b.zk.test", "127.0.0.1"] {
        assert_eq!(meet(&tls, host, &tls).await, None, "{host}");
    }
    let lax = load(&party.pem(), &ca, "ssl.quorum.hostnameVerification=false").unwrap();
    assert!(meet(&lax, "zk.test", &lax).await.is_some());
}

#[tokio::test]
async fn a_version_1_certificate_needs_the_authority_s_signature() {
    let (ca, impostor) = (Party::authority("ca"), Party::authority("ca"));
    let old = Party::new("127.0.0.1", Some(&ca), |_| {});
    for protocol in ["ssl.quorum.protocol=TLSv1.2", "ssl.quorum.protocol=TLSv1.3"] {
        let good = load(&old.pem_of_version_1(&ca), &ca, protocol).unwrap();
        let forged = load(&old.pem_of_version_1(&impostor), &ca, protocol).unwrap();
        assert_eq!(meet(&good, "127.0.0.1", &good).await.unwrap(), "CN=127.0.0.1");
        assert_eq!(meet(&forged, "127.0.0.1", &good).await, None);
    }
}

#[tokio::test]
async fn a_trusted_version_1_leaf_is_no_authority() {
    let ca = Party::authority("ca");
    let alice = Party::new("alice", Some(&ca), |_| {});
    let (trusted, admin) = (alice.pem_of_version_1(&ca), Party::new("admin", Some(&alice), |_| {}));
    let acceptor =
        load_trusting(&trusted, &trusted, "ssl.quorum.hostnameVerification=false").unwrap();
    let forger =
        load_trusting(&admin.pem(), &trusted, "ssl.quorum.hostnameVerification=false").unwrap();
    assert_eq!(meet(&acceptor, "127.0.0.1", &acceptor).await.unwrap(), "CN=alice");
    assert_eq!(meet(&forger, "127.0.0.1", &acceptor).await, None);
}

#[tokio::test]
async fn a_certificate_is_useless_without_its_key() {
    let ca = Party::authority("ca");
    let (owner, thief) = (Party::new("owner", Some(&ca), |_| {}), KeyPair::generate().unwrap());
    for version in [&rustls::version::TLS12, &rustls::version::TLS13] {
        let acceptor = load(&owner.pem(), &ca, "").unwrap();
        let provider = acceptor.acceptor.config().crypto_provider().clone();
        let key = provider.key_provider.load_private_key(thief.serialize_der().try_into().unwrap());
        let stolen = CertifiedKey::new(vec![owner.certificate.der().clone()], key.unwrap());
        let mut roots = rustls::RootCertStore::empty();
        roots.add(ca.certificate.der().clone()).unwrap();
        let config = rustls::ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(roots)
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(stolen)));
        let dialer = Tls { connector: Arc::new(config).into(), ..acceptor.clone() };
        assert_eq!(meet(&dialer, "127.0.0.1", &acceptor).await, None);
    }
}
