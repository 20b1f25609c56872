//! TLS settings: the server's certificate, and which certificates Skep believes as a client.

use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ConfigBuilder, ConfigSide, DigitallySignedStruct, RootCertStore, ServerConfig,
    SignatureScheme, WantsVerifier, WantsVersions,
};
use skep_model::{Result, bail, error};
use tokio_rustls::TlsAcceptor;

use crate::config::TlsFiles;
use crate::local_files::read_text;

pub type Certificate = CertificateDer<'static>;

#[expect(deprecated, reason = "the post-quantum provider needs a far longer build")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Must come before an HTTP client is built: reqwest has no cryptography of its own.
pub fn install_tls_provider() {
    _ = provider().install_default();
}

fn versions<S: ConfigSide>(
    builder: ConfigBuilder<S, WantsVersions>,
) -> ConfigBuilder<S, WantsVerifier> {
    builder.with_safe_default_protocol_versions().expect("the provider has TLS 1.2 and 1.3")
}

/// The certificates of a PEM file. There is at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    match Certificate::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => bail!(Invalid, "{} holds no certificate in PEM form", path.display()),
        Err(cause) => bail!(Invalid, "{}: {cause}", path.display()),
    }
}

/// What the server shows its clients.
pub struct Identity {
    config: ServerConfig,
    pub certificate: Certificate,
}

impl Identity {
    pub fn read(files: &TlsFiles) -> Result<Self> {
        let chain = read_certificates(&files.certificate)?;
        // The parser's error may quote a line of the key.
        let key =
            PrivateKeyDer::from_pem_slice(read_text(&files.key)?.as_bytes()).map_err(|_| {
                error!(
                    Invalid,
                    "{} holds no unencrypted private key in PEM form",
                    files.key.display()
                )
            })?;
        let certificate = chain[0].clone();
        let config = versions(ServerConfig::builder_with_provider(provider().into()))
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let config = config.map_err(|cause| {
            let (certificate, key) = (files.certificate.display(), files.key.display());
            error!(Invalid, "{certificate} cannot be used with the key in {key}: {cause}")
        })?;
        Ok(Self { config, certificate })
    }

    /// `application` is the port's protocol, by its name in ALPN if it has one.
    pub fn acceptor(&self, application: Option<&str>) -> TlsAcceptor {
        let mut config = self.config.clone();
        config.alpn_protocols.extend(application.map(Vec::from));
        Arc::new(config).into()
    }
}

/// A client that believes these certificates, and those that they signed, and no others.
pub fn trusting(certificates: Vec<Certificate>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    let signed =
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build();
    let signed =
        signed.map_err(|_| error!(Invalid, "none of the certificates to trust is valid"))?;
    let verifier = Arc::new(Trusted { certificates, signed });
    Ok(versions(ClientConfig::builder_with_provider(provider().into()))
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}

/// The usual rules refuse a server that shows the very certificate that is trusted, when that is
/// marked as an authority's (as `openssl req -x509` marks it) or was signed by another.
#[derive(Debug)]
struct Trusted {
    certificates: Vec<Certificate>,
    signed: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Trusted {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.certificates.contains(shown) {
            return Ok(ServerCertVerified::assertion());
        }
        self.signed.verify_server_cert(shown, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signed.supported_verify_schemes()
    }
}
