//! Key stores and trust stores, in PEM, PKCS12 or JKS form.

use std::error::Error;

use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::pem::Pem;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const DER_SEQUENCE: u8 = 0x30;

#[derive(Default)]
pub struct Store {
    /// A private key, with its own certificate and then the issuers'.
    pub identity: Option<(PrivateKeyDer<'static>, Vec<CertificateDer<'static>>)>,
    /// What it vouches for as a trust store. As in Java, that includes the owner of each key.
    pub trusted: Vec<CertificateDer<'static>>,
}

impl Store {
    pub fn open(bytes: &[u8], password: &str) -> Result<Store, Box<dyn Error>> {
        let unreadable = |kind, error| format!("wrong password, or a damaged {kind} file: {error}");
        Ok(if bytes.starts_with(&JKS_MAGIC) {
            from_jks(bytes, password).map_err(|error| unreadable("JKS", error))?
        } else if bytes.starts_with(&[DER_SEQUENCE]) {
            from_pkcs12(bytes, password).map_err(|error| unreadable("PKCS12", error))?
        } else {
            from_pem(bytes, password).map_err(|error| unreadable("PEM", error))?
        })
    }

    fn add_key(&mut self, pkcs8: Vec<u8>, chain: Vec<CertificateDer<'static>>) {
        self.trusted.extend(chain.first().cloned());
        self.identity.get_or_insert((PrivateKeyDer::Pkcs8(pkcs8.into()), chain));
    }
}

fn from_jks(bytes: &[u8], password: &str) -> Result<Store, Box<dyn Error>> {
    // The library widens each byte to one of Java's characters.
    let password: Result<Vec<u8>, _> = password.chars().map(u8::try_from).collect();
    let password = password.map_err(|_| "the password must be Latin-1")?;
    let options = jks::KeyStoreOptions { ordered_aliases: true, ..Default::default() };
    let mut file = jks::KeyStore::with_options(options);
    file.load(bytes, &password)?;
    let mut store = Store::default();
    for alias in file.aliases() {
        if file.is_private_key_entry(&alias) {
            let entry = file.get_private_key_entry(&alias, &password)?;
            let chain = entry.certificate_chain.into_iter().map(|link| link.content.into());
            store.add_key(entry.private_key, chain.collect());
        } else {
            let entry = file.get_trusted_certificate_entry(&alias)?;
            store.trusted.push(entry.certificate.content.into());
        }
    }
    Ok(store)
}

fn from_pkcs12(bytes: &[u8], password: &str) -> Result<Store, Box<dyn Error>> {
    let file = p12_keystore::KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict)?;
    let der = |certificate: &p12_keystore::Certificate| certificate.as_der().to_vec().into();
    let mut store = Store::default();
    for (_, entry) in file.entries() {
        match entry {
            KeyStoreEntry::PrivateKeyChain(owned) => {
                store.add_key(owned.key().as_der().into(), owned.certs().iter().map(der).collect());
            }
            KeyStoreEntry::Certificate(certificate) => store.trusted.push(der(certificate)),
            KeyStoreEntry::Secret(_) => {}
        }
    }
    Ok(store)
}

fn from_pem(bytes: &[u8], password: &str) -> Result<Store, Box<dyn Error>> {
    let (mut key, mut certificates) = (None, Vec::new());
    for section in Pem::iter_from_buffer(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
    {
        let Pem { label, contents } = section?;
        match label.as_str() {
            "CERTIFICATE" => certificates.push(contents.into()),
            "ENCRYPTED PRIVATE KEY" => {
                let sealed = pkcs8::EncryptedPrivateKeyInfoRef::try_from(&contents[..])?;
                key = Some(sealed.decrypt(password)?.as_bytes().to_vec().try_into()?);
            }
            "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" => {
                key = Some(contents.try_into()?)
            }
            _ => {}
        }
    }
    Ok(Store { identity: key.map(|key| (key, certificates.clone())), trusted: certificates })
}
