//! Whether the trust store vouches for a certificate.
//!
//! Chains are webpki's to judge. Java accepts two more kinds, both common around ZooKeeper: a
//! certificate that is itself in the trust store, and a version 1 certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use webpki::KeyUsage;
use x509_parser::prelude::{ASN1Time, X509Certificate, X509Version};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClientAuth {
    None,
    Want,
    Need,
}

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    /// One for each of `certificates`.
    anchors: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
    client_auth: ClientAuth,
}

pub fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Error> {
    let parsed = x509_parser::parse_x509_certificate(der);
    Ok(parsed.map_err(|_| CertificateError::BadEncoding)?.1)
}

impl Trust {
    pub fn new(provider: Arc<CryptoProvider>, client_auth: ClientAuth) -> Trust {
        let algorithms = provider.signature_verification_algorithms;
        Trust { certificates: Vec::new(), anchors: RootCertStore::empty(), algorithms, client_auth }
    }

    pub fn add(
        &mut self,
        certificates: Vec<CertificateDer<'static>>,
    ) -> Result<(), Box<dyn std::error::Error>> {
        if certificates.is_empty() {
            return Err("it holds no trusted certificate".into());
        }
        for certificate in certificates {
            self.anchors.add(certificate.clone())?;
            self.certificates.push(certificate);
        }
        Ok(())
    }

    fn verify(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
        usage: KeyUsage,
    ) -> Result<(), Error> {
        let parsed = parse(own)?;
        let time = ASN1Time::from_timestamp(now.as_secs() as i64);
        if !time.is_ok_and(|time| parsed.validity().is_valid_at(time)) {
            return Err(CertificateError::Expired.into());
        }
        if self.certificates.contains(own) {
            return Ok(());
        }
        // A server's own certificate in the trust store does not make it an authority.
        let (signers, anchors): (Vec<_>, Vec<_>) =
            (self.certificates.iter().zip(&self.anchors.roots))
                .filter_map(|(der, anchor)| Some((parse(der).ok()?, anchor.clone())))
                .filter(|(signer, _)| {
                    // Version 1 cannot say whether it is an authority. One that another issued is not.
                    let is_root = signer.subject().as_raw() == signer.issuer().as_raw();
                    signer.is_ca() || (signer.version() == X509Version::V1 && is_root)
                })
                .unzip();
        if parsed.version() == X509Version::V1 {
            let signed = signers.iter().zip(&anchors).any(|(signer, anchor)| {
                anchor.name_constraints.is_none()
                    && signer.subject().as_raw() == parsed.issuer().as_raw()
                    && parsed.verify_signature(Some(signer.public_key())).is_ok()
            });
            return signed.then_some(()).ok_or(CertificateError::UnknownIssuer.into());
        }
        let chain = webpki::EndEntityCert::try_from(own).and_then(|own| {
            let algorithms = self.algorithms.all;
            own.verify_for_usage(algorithms, &anchors, issuers, now, usage, None, None).map(drop)
        });
        chain.map_err(|error| CertificateError::Other(OtherError(Arc::new(error))).into())
    }

    // rustls's own two checks of a handshake signature refuse version 1 certificates.

    fn verify_tls12(
        &self,
        message: &[u8],
        certificate: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key);
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .find(|algorithm| {
                key.verify_signature(**algorithm, message, signed.signature()).is_ok()
            })
            .map(|_| HandshakeSignatureValid::assertion())
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13(
        &self,
        message: &[u8],
        certificate: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }
}

fn public_key(certificate: &[u8]) -> Result<SubjectPublicKeyInfoDer<'_>, Error> {
    Ok(parse(certificate)?.tbs_certificate.subject_pki.raw.into())
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls12(message, certificate, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls13(message, certificate, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ClientCertVerifier for Trust {
    fn offer_client_auth(&self) -> bool {
        self.client_auth != ClientAuth::None
    }

    fn client_auth_mandatory(&self) -> bool {
        self.client_auth == ClientAuth::Need
    }

    /// With no hint, a client offers the certificate that it has.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(own, issuers, now, KeyUsage::client_auth())?;
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!();
}

impl ServerCertVerifier for Trust {
    /// `Tls::connect` checks the name.
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(own, issuers, now, KeyUsage::server_auth())?;
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}
