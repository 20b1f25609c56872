//! How far a connection trusts its server.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use skep_model::{Result, error};

#[derive(Clone, Default)]
pub(crate) struct Tls {
    pub check: Check,
    /// A PEM file of the certificates to trust, in place of the system's.
    pub authority: Option<PathBuf>,
}

/// Each asks for more than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Check {
    Off,
    #[default]
    IfOffered,
    Encrypted,
    Authority,
    Host,
}

impl Tls {
    /// The certificates to trust. There are none if the server's is not checked.
    pub fn trusted(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.authority {
            _ if self.check < Check::Authority => Ok(Vec::new()),
            Some(path) => (CertificateDer::pem_file_iter(path).and_then(Iterator::collect))
                .map_err(|cause| error!(Invalid, "{}: {cause}", path.display())),
            None => Ok(rustls_native_certs::load_native_certs().certs),
        }
    }

    pub fn client_config(&self) -> Result<ClientConfig> {
        let provider = crypto::CryptoProvider::get_default().cloned();
        let provider = provider.ok_or_else(|| error!(Internal, "no TLS provider is installed"))?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| error!(Internal, "TLS: {cause}"))?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted()?);
        let algorithms = builder.crypto_provider().signature_verification_algorithms;
        let verifier = Arc::new(Verifier { check: self.check, roots, algorithms });
        Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if self.check >= Check::Authority {
            let (shown, all) = (ParsedCertificate::try_from(shown)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&shown, &self.roots, chain, now, all)?;
            if self.check == Check::Host {
                verify_server_name(&shown, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, shown, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, shown, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
