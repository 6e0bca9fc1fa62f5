//! From the `ssl.*` keys to rustls's settings.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion};
use zoosim_server::config::{ConfigError, Properties};

use super::Tls;
use super::names::NameCheck;
use super::stores::Store;
use super::trust::{ClientAuth, Trust, parse};
use crate::settings::read;

type Failure = Box<dyn std::error::Error>;

/// The keys are always taken and checked. The stores are read only if they will be used.
#[derive(Clone)]
pub struct TlsKeys {
    prefix: &'static str,
    key_store: StoreKeys,
    trust_store: StoreKeys,
    versions: Vec<&'static SupportedProtocolVersion>,
    provider: CryptoProvider,
    client_auth: ClientAuth,
    needs_trust: bool,
    check_acceptors: Option<NameCheck>,
    check_dialers: Option<NameCheck>,
}

#[derive(Clone)]
struct StoreKeys {
    name: String,
    location: Option<String>,
    password: Option<String>,
    password_path: Option<String>,
}

impl TlsKeys {
    pub fn for_clients(keys: &mut Properties) -> Result<TlsKeys, ConfigError> {
        TlsKeys::take(keys, "ssl", false)
    }

    pub fn for_servers(keys: &mut Properties) -> Result<TlsKeys, ConfigError> {
        TlsKeys::take(keys, "ssl.quorum", true)
    }

    /// The admin server shows the certificate that other servers see, as Apache's does.
    pub fn for_https(&self, needs_certificate: bool) -> TlsKeys {
        let client_auth = if needs_certificate { ClientAuth::Need } else { ClientAuth::None };
        TlsKeys { client_auth, needs_trust: needs_certificate, check_dialers: None, ..self.clone() }
    }

    fn take(
        keys: &mut Properties,
        prefix: &'static str,
        quorum: bool,
    ) -> Result<Self, ConfigError> {
        let key = |name| format!("{prefix}.{name}");
        let modes =
            [("need", ClientAuth::Need), ("want", ClientAuth::Want), ("none", ClientAuth::None)];
        let client_auth = keys.choice(&key("clientAuth"), &modes)?.unwrap_or(ClientAuth::Need);
        let check = NameCheck { reverse_dns: keys.flag(&key("allowReverseDnsLookup"), quorum)? };
        let check = keys.flag(&key("hostnameVerification"), true)?.then_some(check);
        let check_dialers = keys.flag(&key("clientHostnameVerification"), quorum)?;

        let newest =
            keys.choice(&key("protocol"), &[("TLSv1.3", 2), ("TLS", 2), ("TLSv1.2", 1)])?;
        let versions = keys.take(&key("enabledProtocols"), |list| {
            let all = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)];
            select(all.map(|(name, version)| (name.into(), version)), list)
        })?;
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds fast")]
        let mut provider = rustls::crypto::ring::default_provider();
        let suites = keys.take(&key("ciphersuites"), |list| {
            let name = |suite| format!("{suite:?}").replace("TLS13_", "TLS_");
            select(provider.cipher_suites.iter().map(|suite| (name(suite.suite()), *suite)), list)
        })?;
        provider.cipher_suites = suites.unwrap_or(provider.cipher_suites);
        Ok(TlsKeys {
            prefix,
            key_store: StoreKeys::take(keys, key("keyStore"))?,
            trust_store: StoreKeys::take(keys, key("trustStore"))?,
            versions: versions.unwrap_or([&TLS12, &TLS13][..newest.unwrap_or(2)].into()),
            provider,
            client_auth,
            needs_trust: quorum || client_auth != ClientAuth::None,
            check_acceptors: check,
            check_dialers: check.filter(|_| check_dialers),
        })
    }

    pub fn load(self) -> Result<Tls, ConfigError> {
        let provider = Arc::new(self.provider);
        let identity = self.key_store.load(|store| identity(store, &provider))?;
        let mut trust = Trust::new(provider.clone(), self.client_auth);
        if self.needs_trust {
            self.trust_store.load(|store| trust.add(store.trusted))?;
        }
        let trust = Arc::new(trust);
        let mismatch = |error: rustls::Error| ConfigError(error.to_string()).at(self.prefix);
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)
            .map_err(mismatch)?
            .with_client_cert_verifier(trust.clone())
            .with_cert_resolver(identity.clone());
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(mismatch)?
            .dangerous()
            .with_custom_certificate_verifier(trust)
            .with_client_cert_resolver(identity);
        Ok(Tls {
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
            check_acceptors: self.check_acceptors,
            check_dialers: self.check_dialers,
        })
    }
}

impl StoreKeys {
    fn take(keys: &mut Properties, name: String) -> Result<StoreKeys, ConfigError> {
        // Java reads either of its two formats under either name, so the content decides.
        keys.choice(&format!("{name}.type"), &[("PEM", ()), ("PKCS12", ()), ("JKS", ())])?;
        Ok(StoreKeys {
            location: keys.text(&format!("{name}.location")),
            password: keys.text(&format!("{name}.password")),
            password_path: keys.text(&format!("{name}.passwordPath")),
            name,
        })
    }

    fn load<T>(&self, with: impl FnOnce(Store) -> Result<T, Failure>) -> Result<T, ConfigError> {
        let Some(location) = &self.location else {
            return Err(ConfigError(format!("{}.location is not set", self.name)));
        };
        let open = || {
            let password = match &self.password_path {
                Some(path) => String::from_utf8(read(Path::new(path))?)?,
                None => self.password.clone().unwrap_or_default(),
            };
            with(Store::open(&read(Path::new(location))?, password.trim_end_matches(['\r', '\n']))?)
        };
        open().map_err(|error| ConfigError(format!("{} {location}: {error}", self.name)))
    }
}

fn identity(store: Store, provider: &CryptoProvider) -> Result<Arc<SingleCertAndKey>, Failure> {
    let (key, chain) = store.identity.ok_or("it holds no private key")?;
    let key = provider.key_provider.load_private_key(key)?;
    // rustls has this check too, but not for version 1 certificates.
    let own = parse(chain.first().ok_or("its private key has no certificate")?)?;
    if key.public_key().is_some_and(|public| public.as_ref() != own.public_key().raw) {
        return Err("its first certificate does not belong to its private key".into());
    }
    Ok(Arc::new(CertifiedKey::new(chain, key).into()))
}

/// Those of `supported` that a comma-separated list names.
fn select<T>(
    supported: impl IntoIterator<Item = (String, T)>,
    list: &str,
) -> Result<Vec<T>, ConfigError> {
    let listed = |name: &str| list.split(',').any(|item| item.trim().eq_ignore_ascii_case(name));
    let (chosen, rest): (Vec<_>, Vec<_>) = supported.into_iter().partition(|(n, _)| listed(n));
    if chosen.is_empty() {
        let names: Vec<_> = rest.into_iter().map(|(name, _)| name).collect();
        return Err(ConfigError(format!("expected at least one of {}", names.join(", "))));
    }
    Ok(chosen.into_iter().map(|(_, item)| item).collect())
}
