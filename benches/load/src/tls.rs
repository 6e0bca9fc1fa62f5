//! TLS for a comparison, with a certificate made for the occasion.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use rustls::{ClientConfig, RootCertStore};

use crate::{Ensemble, Error, Result};

/// Turns TLS on for servers that have not started, and gives the clients' side.
pub fn secure(ensemble: &Ensemble) -> Result<Arc<ClientConfig>> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).map_err(failed)?;
    for server in ensemble.servers() {
        let (home, port) = (ensemble.home(server), ensemble.ports[server].numbers[1]);
        fs::write(home.join("key.pem"), made.signing_key.serialize_pem() + &made.cert.pem())?;
        fs::write(home.join("trust.pem"), made.cert.pem())?;
        let mut zoo_cfg = fs::OpenOptions::new().append(true).open(home.join("zoo.cfg"))?;
        writeln!(zoo_cfg, "secureClientPort={port}\nsecureClientPortAddress=127.0.0.1")?;
        writeln!(zoo_cfg, "sslQuorum=true\nssl.clientAuth=none")?;
        writeln!(zoo_cfg, "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory")?;
        for keys in ["ssl", "ssl.quorum"] {
            writeln!(zoo_cfg, "{keys}.keyStore.location=key.pem")?;
            writeln!(zoo_cfg, "{keys}.trustStore.location=trust.pem")?;
        }
    }
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone()).map_err(failed)?;
    #[allow(deprecated, reason = "it takes the provider that the server is built with")]
    let config = ClientConfig::builder();
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()))
}

pub fn failed(error: impl std::error::Error) -> Error {
    Error::Failed(format!("TLS: {error}"))
}
