//! Apache ZooKeeper's `admin.*` and `metricsProvider.*` keys.

use std::net::IpAddr;
use std::time::Duration;

use zoosim_http::{MAX_CONNECTIONS, Names};
use zoosim_server::config::{Address, Config, ConfigError, Properties};

use crate::tls::{Tls, TlsKeys};

const LOOPBACK: &str = "127.0.0.1";
const PROMETHEUS: &str = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider";
/// Apache's providers that publish nothing.
const SILENT: &str = "org.apache.zookeeper.metrics.impl.";

pub struct HttpKeys {
    pub(super) admin: Option<Door>,
    pub(super) metrics: Option<Door>,
    pub(super) command_url: String,
    pub(super) idle_timeout: Duration,
    pub(super) names: Names,
    pub(super) feed: bool,
    pub(super) snapshot: bool,
    /// Whether that word is allowed, which needs a count of descriptors at hand.
    pub(super) mntr: bool,
}

pub(super) struct Door {
    pub what: &'static str,
    pub address: Address,
    pub port_key: &'static str,
    pub port_given: bool,
    pub tls: Option<Tls>,
}

impl HttpKeys {
    /// A mistake in these keys closes the port that it concerns, and lets the server start.
    pub fn take(keys: &mut Properties, config: &Config, quorum_tls: &TlsKeys) -> HttpKeys {
        let own = config.membership.iter().filter_map(|all| all.members.get(&config.id));
        let own = own.flat_map(|member| member.quorum.iter().chain(&member.client));
        let mut names: Vec<_> =
            own.chain(&config.client_address).map(|own| own.host.clone()).collect();
        let listed = keys.text("admin.allowedHosts").unwrap_or_default();
        names.extend(listed.split(',').map(|name| name.trim().into()));
        let mut http = HttpKeys {
            admin: None,
            metrics: None,
            command_url: "/commands".into(),
            idle_timeout: Duration::from_secs(30),
            names: Names::new([], ""),
            feed: false,
            snapshot: false,
            mntr: config.words.iter().any(|word| word == "mntr" || word == "*"),
        };
        if let Err(error) = http.take_admin(keys, config, quorum_tls) {
            tracing::error!("going on without the admin server: {error}");
        }
        if let Err(error) = http.take_metrics(keys) {
            tracing::error!("going on without the metrics port: {error}");
        }
        names.extend(http.doors().map(|door| door.address.host.clone()));
        HttpKeys { names: Names::new(names, "admin.allowedHosts"), ..http }
    }

    /// The most file descriptors that HTTP callers can hold.
    pub fn descriptors(&self) -> usize {
        self.doors().count() * MAX_CONNECTIONS
    }

    fn doors(&self) -> impl Iterator<Item = &Door> {
        self.admin.iter().chain(&self.metrics)
    }

    fn take_admin(
        &mut self,
        keys: &mut Properties,
        config: &Config,
        tls: &TlsKeys,
    ) -> Result<(), ConfigError> {
        if !keys.flag("admin.enableServer", true)? {
            return Ok(());
        }
        let mut door =
            Door::take(keys, "the admin server", "admin.serverAddress", "admin.serverPort", 8080)?;
        if let Some(url) = keys.take("admin.commandURL", command_url)? {
            self.command_url = url;
        }
        if let Some(ms) = keys.number("admin.idleTimeout", 1..=u64::from(u32::MAX))? {
            self.idle_timeout = Duration::from_millis(ms);
        }
        // A port that was opened for metrics, or is less guarded than the clients', gives no data.
        let host = &door.address.host;
        let is_local = host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        self.feed = keys.flag("admin.feed.enabled", is_local && config.client_address.is_some())?;
        self.snapshot = keys.flag("admin.snapshot.enabled", true)?;
        let needs_certificate = keys.flag("admin.needClientAuth", false)?;
        if keys.flag("admin.forceHttps", false)? || needs_certificate {
            door.tls = Some(tls.for_https(needs_certificate).load()?);
        } else if keys.flag("admin.portUnification", false)? {
            tracing::warn!(
                "admin.portUnification: the port takes plain HTTP alone; see admin.forceHttps"
            );
        }
        self.admin = Some(door);
        Ok(())
    }

    fn take_metrics(&mut self, keys: &mut Properties) -> Result<(), ConfigError> {
        let class = keys.take("metricsProvider.className", |class| match class {
            PROMETHEUS => Ok(true),
            _ if class.starts_with(SILENT) => Ok(false),
            _ => Err(ConfigError(format!("the only provider is {PROMETHEUS}"))),
        })?;
        let (host_key, port_key) = ("metricsProvider.httpHost", "metricsProvider.httpPort");
        let door = Door::take(keys, "the metrics port", host_key, port_key, 7000)?;
        self.metrics = class.unwrap_or(door.port_given).then_some(door);
        Ok(())
    }
}

impl Door {
    fn take(
        keys: &mut Properties,
        what: &'static str,
        host_key: &str,
        port_key: &'static str,
        default_port: u16,
    ) -> Result<Door, ConfigError> {
        let given = keys.number(port_key, 0..=u16::MAX)?;
        let port = given.unwrap_or(default_port);
        let address = keys.take(host_key, |host| Address::new(host, port))?;
        let address = address.unwrap_or(Address { host: LOOPBACK.into(), port });
        Ok(Door { what, address, port_key, port_given: given.is_some(), tls: None })
    }
}

fn command_url(value: &str) -> Result<String, ConfigError> {
    let url = value.trim_end_matches('/');
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.".contains(c);
    let is_taken = ["/metrics", "/health", "/ready", "/feed"].contains(&url);
    if !url.starts_with('/') || !url.chars().all(is_plain) || is_taken {
        return Err(ConfigError(format!("expected a path such as /commands, but found {value:?}")));
    }
    Ok(url.into())
}
