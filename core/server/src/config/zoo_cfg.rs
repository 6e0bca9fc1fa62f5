//! From the keys of `zoo.cfg` to a `Config`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::error::{ConfigError, ensure, fail, number};
use super::foreign_keys::UNSUPPORTED_MESSAGE;
use super::membership_text::{items, port, version};
use super::{Address, Config, Limits, Membership, Properties, ServerId, jaas};
use crate::clients::Word;

/// Gives a file's content, or an error that names the file.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Result<Vec<u8>, ConfigError>;

/// Timeouts are 32-bit milliseconds on the wire.
const MAX_MS: i64 = i32::MAX as i64;
const MAX_COUNT: usize = i32::MAX as usize;

impl Config {
    /// Takes the server's keys, and reads the files that they lead to.
    pub fn from_properties(
        keys: &mut Properties,
        data_dir: &Path,
        read: ReadFile<'_>,
    ) -> Result<Config, ConfigError> {
        let default = Config::default();
        let tick = keys.number("tickTime", 1..=MAX_MS / 20)?.map_or(default.tick, millis);
        let mut session_timeout = |key, ticks: u32| {
            let given = keys.number(key, -1..=MAX_MS)?.filter(|&ms| ms > 0);
            Ok::<_, ConfigError>(given.map_or(tick * ticks, millis))
        };
        let min_session_timeout = session_timeout("minSessionTimeout", 2)?;
        let max_session_timeout = session_timeout("maxSessionTimeout", 20)?;
        ensure!(
            min_session_timeout <= max_session_timeout,
            "minSessionTimeout ({min_session_timeout:?}) is above maxSessionTimeout \
             ({max_session_timeout:?})"
        );
        let reap_interval = keys.number("znode.container.checkIntervalMs", 1..=MAX_MS)?;
        let skip_acl = keys.choice("skipACL", &[("yes", true), ("no", false), ("false", false)])?;
        let super_users = keys.take_all(|key| key.split('.').next() == Some("superuser"));
        let mut config = Config {
            client_address: listen_address(keys, "clientPort")?,
            secure_client_address: listen_address(keys, "secureClientPort")?,
            quorum_listen_on_all_ips: keys.flag("quorumListenOnAllIPs", false)?,
            multi_address: keys.flag("multiAddress.enabled", false)?,
            tick,
            init_limit: keys.number("initLimit", 1..=1_000_000)?.unwrap_or(default.init_limit),
            sync_limit: keys.number("syncLimit", 1..=1_000_000)?.unwrap_or(default.sync_limit),
            min_session_timeout,
            max_session_timeout,
            reap_interval: reap_interval.map_or(default.reap_interval, millis),
            reconfig_enabled: keys.flag("reconfigEnabled", false)?,
            standalone_enabled: keys.flag("standaloneEnabled", true)?,
            read_only_mode: keys.flag("readonlymode.enabled", false)?,
            extended_types: keys.flag("extendedTypesEnabled", false)?,
            enforce_quota: keys.flag("enforceQuota", false)?,
            skip_acl: skip_acl.unwrap_or(false),
            super_digest: keys.text("DigestAuthenticationProvider.superDigest"),
            sasl_users: sasl_users(keys, read)?,
            sasl_super_users: super_users.into_iter().map(|(_, entry)| entry.value).collect(),
            x509_super_user: keys.text("X509AuthenticationProvider.superUser"),
            required_auth: required_auth(keys)?,
            words: words(keys),
            limits: limits(keys)?,
            ..default
        };
        if let Some(membership) = membership(keys, config.multi_address, read)? {
            config.join(membership, data_dir, read)?;
        }
        ensure!(
            config.membership.is_some()
                || config.client_address.is_some()
                || config.secure_client_address.is_some(),
            "clientPort is not set"
        );
        Ok(config)
    }

    fn join(
        &mut self,
        membership: Membership,
        data_dir: &Path,
        read: ReadFile<'_>,
    ) -> Result<(), ConfigError> {
        if self.standalone_enabled && membership.voters().count() == 1 {
            ensure!(
                membership.members.len() == 1,
                "one participant with observers needs standaloneEnabled=false"
            );
            return membership.members.values().try_for_each(|own| self.serve_at(&own.client));
        }
        let file = data_dir.join("myid");
        self.id = my_id(&read(&file)?).map_err(|error| error.at(file.display()))?;
        match membership.members.get(&self.id) {
            Some(own) => self.serve_at(&own.client)?,
            // It was removed, or it waits to be added.
            None if self.reconfig_enabled => {}
            None => fail!("{} says {}, but there is no server.{1}", file.display(), self.id),
        }
        self.membership = Some(membership);
        Ok(())
    }

    /// Adopts the client address of this server's own `server.N` line, unless that is wider.
    fn serve_at(&mut self, listed: &Option<Address>) -> Result<(), ConfigError> {
        let Some(listed) = listed else { return Ok(()) };
        let given = self.client_address.get_or_insert_with(|| listed.clone());
        let hosts_agree = given.host == listed.host || given.is_wildcard() || listed.is_wildcard();
        ensure!(
            hosts_agree && given.port == listed.port,
            "clientPort says {given}, but this server's own server line says {listed}"
        );
        if given.is_wildcard() {
            given.clone_from(listed);
        }
        Ok(())
    }
}

fn millis(ms: i64) -> Duration {
    Duration::from_millis(ms.unsigned_abs())
}

fn my_id(bytes: &[u8]) -> Result<ServerId, ConfigError> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    number(text.trim_start().split(['\r', '\n']).next().unwrap_or_default())
}

fn listen_address(keys: &mut Properties, port_key: &str) -> Result<Option<Address>, ConfigError> {
    let number = keys.take(port_key, |value| (value != "0").then(|| port(value)).transpose())?;
    let number = number.flatten();
    let given = keys.take(&format!("{port_key}Address"), |host| match number {
        Some(number) => Address::new(host, number),
        None => fail!("{port_key} is not set"),
    })?;
    Ok(given.or(number.map(|port| Address { host: Address::ANY_HOST.into(), port })))
}

fn sasl_users(
    keys: &mut Properties,
    read: ReadFile<'_>,
) -> Result<Option<BTreeMap<String, String>>, ConfigError> {
    let mut sasl_provider = false;
    for (_, entry) in keys.take_all(|key| key.starts_with("authprovider.")) {
        let class = entry.value.strip_prefix("org.apache.zookeeper.server.auth.");
        match class.and_then(|class| class.strip_suffix("AuthenticationProvider")) {
            Some("SASL") => sasl_provider = true,
            Some("Digest" | "IP" | "X509") => {}
            _ => return Err(entry.blame(ConfigError(UNSUPPORTED_MESSAGE.into()))),
        }
    }
    let section = keys.text("sasl.serverconfig").unwrap_or("Server".into());
    let key = "java.security.auth.login.config";
    let users = keys.take(key, |value| {
        // To Java, a second `=` means that this file stands alone.
        let path = value.trim_start_matches('=').trim_start_matches("file:");
        jaas::users(path, &read(Path::new(path))?, &section)
    })?;
    if users == Some(None) {
        keys.warn(key, format_args!("the file has no section {section:?}, so SASL has no users"));
    }
    Ok(users.flatten().or(sasl_provider.then(BTreeMap::new)))
}

fn required_auth(keys: &mut Properties) -> Result<Vec<String>, ConfigError> {
    let enforced = keys.flag("enforce.auth.enabled", false)?;
    let schemes = keys.take("enforce.auth.schemes", |value| {
        let known = |scheme| ["digest", "ip", "sasl", "x509"].contains(&scheme);
        ensure!(items(value).all(known), "expected digest, ip, sasl or x509, but found {value:?}");
        Ok(items(value).map(String::from).collect::<Vec<_>>())
    })?;
    if keys.flag("sessionRequireClientSASLAuth", false)? {
        return Ok(vec!["sasl".into()]);
    }
    let schemes = schemes.filter(|_| enforced).unwrap_or_default();
    ensure!(!enforced || !schemes.is_empty(), "enforce.auth.enabled needs enforce.auth.schemes");
    Ok(schemes)
}

fn words(keys: &mut Properties) -> Vec<String> {
    let key = "4lw.commands.whitelist";
    let listed = keys.text(key).unwrap_or_default().to_ascii_lowercase();
    if let Some(stray) = items(&listed).find(|&word| word != "*" && word.parse::<Word>().is_err()) {
        keys.warn(key, format_args!("{stray:?} is no four-letter word; set them apart by commas"));
    }
    items(&listed).map(String::from).collect()
}

fn limits(keys: &mut Properties) -> Result<Limits, ConfigError> {
    let mut limits = Limits::default();
    for (key, limit, range) in [
        ("jute.maxbuffer", &mut limits.max_request, 1024..=1 << 30),
        ("maxClientCnxns", &mut limits.max_connections_per_address, 0..=MAX_COUNT),
        ("maxCnxns", &mut limits.max_connections, 0..=MAX_COUNT),
        ("globalOutstandingLimit", &mut limits.outstanding_requests, 1..=MAX_COUNT),
    ] {
        *limit = keys.number(key, range)?.unwrap_or(*limit);
    }
    if let Some(mb) = keys.number("maxWatchMemoryInMb", 1..=1usize << 24)? {
        limits.watch_bytes = mb << 20;
    }
    if let Some(count) = keys.number("snapCount", 1..=MAX_COUNT as u64)? {
        limits.snap_count = count.max(2);
    }
    if let Some(kb) = keys.number("snapSizeLimitInKb", -1..=1i64 << 40)? {
        limits.snap_bytes = if kb > 0 { kb.unsigned_abs() << 10 } else { 1 << 50 };
    }
    if let Some(kb) = keys.number("preAllocSize", 1..=1u64 << 22)? {
        limits.log_size = kb << 10;
    }
    if let Some(count) = keys.number("autopurge.snapRetainCount", 0..=MAX_COUNT)? {
        limits.snapshots_kept = count.max(3);
    }
    limits.purge = keys.number("autopurge.purgeInterval", 0..=MAX_COUNT)? != Some(0);
    Ok(limits)
}

fn membership(
    keys: &mut Properties,
    multi_address: bool,
    read: ReadFile<'_>,
) -> Result<Option<Membership>, ConfigError> {
    let mut membership = Membership::default();
    let mut entries = keys.take_all(Membership::owns_key);
    if let Some(path) = keys.text("dynamicConfigFile") {
        if let Some((_, entry)) = entries.first() {
            return Err(entry.blame(ConfigError(format!("this line belongs in {path}"))));
        }
        let mut dynamic = Properties::default();
        dynamic.add_file(&path, &read(Path::new(&path))?)?;
        entries = dynamic.take_all(|_| true);
        ensure!(!entries.is_empty(), "{path} names no server");
        let suffix = path.rsplit_once(".dynamic.").and_then(|(_, hex)| version(hex).ok());
        membership.version = suffix.unwrap_or_default();
    }
    for (key, entry) in &entries {
        membership.set(key, &entry.value).map_err(|error| entry.blame(error))?;
        if entry.value.contains('|') && !multi_address {
            return Err(entry.blame(ConfigError("this needs multiAddress.enabled=true".into())));
        }
    }
    if entries.is_empty() {
        return Ok(None);
    }
    membership.validate()?;
    Ok(Some(membership))
}
