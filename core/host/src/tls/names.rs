//! Whom a certificate names: a subject for ACLs, and hosts to hold against the connection.

use std::io;
use std::net::IpAddr;

use tokio::net::lookup_host;
use x509_parser::asn1_rs::ToDer;
use x509_parser::prelude::{AttributeTypeAndValue, GeneralName, X509Certificate};

use super::trust::parse;

#[derive(Clone, Copy)]
pub struct NameCheck {
    pub reverse_dns: bool,
}

impl NameCheck {
    /// The certificate must name the IP address, or the host: the one dialled, or else DNS's.
    pub async fn verify(self, der: &[u8], ip: IpAddr, dialled: Option<&str>) -> io::Result<()> {
        let certificate = parse(der).map_err(io::Error::other)?;
        let (ips, hosts) = names(&certificate).map_err(io::Error::other)?;
        if ips.contains(&ip) {
            return Ok(());
        }
        let host = match dialled {
            None if self.reverse_dns => host_of(ip).await,
            _ => dialled.map(String::from),
        };
        if host.as_ref().is_some_and(|host| hosts.iter().any(|pattern| covers(pattern, host))) {
            return Ok(());
        }
        let host = host.unwrap_or(ip.to_string());
        Err(io::Error::other(format!("its certificate is for {hosts:?} and {ips:?}, not {host:?}")))
    }
}

/// The alternative names, or the common name if there are none.
fn names<'a>(
    certificate: &'a X509Certificate<'_>,
) -> Result<(Vec<IpAddr>, Vec<&'a str>), x509_parser::error::X509Error> {
    let (mut ips, mut hosts) = (Vec::new(), Vec::new());
    for name in certificate.subject_alternative_name()?.iter().flat_map(|e| &e.value.general_names)
    {
        match *name {
            GeneralName::DNSName(host) => hosts.push(host),
            GeneralName::IPAddress(bytes) => {
                ips.extend(<[u8; 4]>::try_from(bytes).map(IpAddr::from));
                ips.extend(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            }
            _ => {}
        }
    }
    if ips.is_empty() && hosts.is_empty() {
        hosts.extend(certificate.subject().iter_common_name().last().and_then(|n| n.as_str().ok()));
        ips.extend(hosts.iter().filter_map(|host| host.parse::<IpAddr>().ok()));
    }
    Ok((ips, hosts))
}

/// Whoever owns an address can give it any name, so the name has to lead back to it.
async fn host_of(ip: IpAddr) -> Option<String> {
    let host =
        tokio::task::spawn_blocking(move || dns_lookup::lookup_addr(&ip)).await.ok()?.ok()?;
    let confirmed = lookup_host((host.as_str(), 0)).await.ok()?.any(|found| found.ip() == ip);
    confirmed.then_some(host)
}

/// A leading `*` stands for one label.
fn covers(pattern: &str, host: &str) -> bool {
    let host = host.trim_end_matches('.');
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

/// The subject as Java's `X500Principal.getName` gives it (RFC 2253), since `x509` ACLs hold that.
pub fn subject(der: &[u8]) -> io::Result<String> {
    let certificate = parse(der).map_err(io::Error::other)?;
    let mut parts = Vec::new();
    for part in certificate.subject().iter() {
        parts.push(part.iter().map(attribute).collect::<io::Result<Vec<_>>>()?.join("+"));
    }
    parts.reverse();
    Ok(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> io::Result<String> {
    let oid = attribute.attr_type().to_id_string();
    let keyword = match oid.as_str() {
        "2.5.4.3" => "CN",
        "2.5.4.6" => "C",
        "2.5.4.7" => "L",
        "2.5.4.8" => "ST",
        "2.5.4.9" => "STREET",
        "2.5.4.10" => "O",
        "2.5.4.11" => "OU",
        "0.9.2342.19200300.100.1.1" => "UID",
        "0.9.2342.19200300.100.1.25" => "DC",
        other => other,
    };
    let mut text = format!("{keyword}=");
    match attribute.as_str() {
        Ok(value) if keyword != oid => {
            let inner = value.len() - value.trim_start_matches(' ').len()
                ..value.trim_end_matches(' ').len();
            for (at, c) in value.char_indices() {
                let special = ",=+<>#;\"\\".contains(c) || !inner.contains(&at);
                text.extend(special.then_some('\\').into_iter().chain([c]));
            }
        }
        _ => {
            let der = attribute.attr_value().to_der_vec().map_err(io::Error::other)?;
            text.push('#');
            text.extend(der.iter().map(|byte| format!("{byte:02x}")));
        }
    }
    Ok(text)
}
