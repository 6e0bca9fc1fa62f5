//! Reads the configuration from disk: the server's, and the host's own folders and TLS.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use zoosim_server::config::{Config, ConfigError, Properties};

use crate::http::HttpKeys;
use crate::tls::{Tls, TlsKeys};

/// The most that a configuration file or key store may hold.
const MAX_FILE: u64 = 4 << 20;

const WITHOUT_A_FILE: &[u8] = b"dataDir=zoosim-data\nclientPort=2181\nclientPortAddress=127.0.0.1";

pub struct Settings {
    pub(crate) config: Config,
    pub(crate) zoo_cfg: Option<PathBuf>,
    pub(crate) data_dir: PathBuf,
    pub(crate) log_dir: PathBuf,
    /// Whether imported data must have the digest that Apache recorded.
    pub(crate) check_digest: bool,
    pub(crate) http: HttpKeys,
    pub(crate) client_tls: Option<Tls>,
    pub(crate) quorum_tls: Option<Tls>,
}

impl Settings {
    /// Reads `$JVMFLAGS`, `$SERVER_JVMFLAGS` and the file, and logs the keys that it passes over.
    /// With no file the server is standalone, on 127.0.0.1:2181, in `./zoosim-data`.
    pub fn load(zoo_cfg: Option<&Path>) -> Result<Settings, ConfigError> {
        let mut keys = Properties::default();
        for name in ["SERVER_JVMFLAGS", "JVMFLAGS"] {
            let flags = std::env::var_os(name).unwrap_or_default();
            keys.add_jvm_flags(&format!("${name}"), &flags.to_string_lossy());
        }
        match zoo_cfg {
            Some(path) => keys.add_file(&path.to_string_lossy(), &read(path)?)?,
            None => keys.add_file("the defaults", WITHOUT_A_FILE)?,
        }
        let data_dir =
            keys.take("dataDir", folder)?.ok_or(ConfigError("dataDir is not set".into()))?;
        let log_dir = keys.take("dataLogDir", folder)?.unwrap_or(data_dir.clone());
        let config = Config::from_properties(&mut keys, data_dir.as_ref(), &read)?;
        let listen_backlog =
            keys.number("clientPortListenBacklog", -1..=i32::MAX)?.filter(|&n| n > 0);
        let client_tls = TlsKeys::for_clients(&mut keys)?;
        let quorum_tls = TlsKeys::for_servers(&mut keys)?;
        let check_digest = keys.flag("digest.enabled", true)?;
        let ssl_quorum = keys.flag("sslQuorum", false)?;
        let http = HttpKeys::take(&mut keys, &config, &quorum_tls);
        for warning in keys.finish()? {
            tracing::warn!("{warning}");
        }
        let secure_clients = config.secure_client_address.is_some();
        if config.client_address.is_none() && !secure_clients {
            tracing::warn!("clientPort is not set");
        }
        Ok(Settings {
            zoo_cfg: zoo_cfg.map(Path::to_owned),
            data_dir: PathBuf::from(&data_dir),
            log_dir: PathBuf::from(&log_dir),
            config: Config { listen_backlog, data_dir, log_dir, ..config },
            check_digest,
            http,
            client_tls: secure_clients.then(|| client_tls.load()).transpose()?,
            quorum_tls: ssl_quorum.then(|| quorum_tls.load()).transpose()?,
        })
    }
}

/// Taken as it stands, such a value would name a new, empty folder beside the real one.
fn folder(value: &str) -> Result<String, ConfigError> {
    if value.starts_with(['"', '\'']) || value.contains(" #") || value.contains("\t#") {
        return Err(ConfigError(format!("expected a path with no quotes or comment: {value:?}")));
    }
    Ok(value.into())
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    let problem = match File::open(path).and_then(|f| f.take(MAX_FILE + 1).read_to_end(&mut bytes))
    {
        Ok(count) if count as u64 <= MAX_FILE => return Ok(bytes),
        Ok(_) => format!("it is larger than {} MiB", MAX_FILE >> 20),
        Err(error) => error.to_string(),
    };
    Err(ConfigError(format!("cannot read {}: {problem}", path.display())))
}
