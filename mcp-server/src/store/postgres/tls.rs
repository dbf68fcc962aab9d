//! Decides which certificate of a server to trust, and shows the client's own.

use std::{error::Error, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{Certificate, der::Decode, ext::pkix::SubjectAltName};

/// What a connection string says of TLS. The strings are paths of PEM files.
#[derive(Default)]
pub(super) struct Tls {
    /// `None` means the system's.
    pub(super) authorities: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
    pub(super) ignores_pinned_name: bool,
    pub(super) omits_sni: bool,
    pub(super) refuses_1_2: bool,
    pub(super) refuses_1_3: bool,
}

impl Tls {
    /// Reads the files, unless TLS is off.
    pub(super) fn load(&self, is_on: bool) -> Result<MakeRustlsConnect, Box<dyn Error>> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let listed = self.authorities.as_deref().filter(|_| is_on).map(certificates).transpose()?;
        let mut roots = RootCertStore::empty();
        if let Some(listed) = &listed {
            roots.add_parsable_certificates(listed.iter().cloned());
        } else if is_on {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let verifier = Verifier {
            roots,
            ignores_pinned_name: self.ignores_pinned_name,
            pinned: listed.unwrap_or_default(),
            algorithms: provider.signature_verification_algorithms,
        };
        let versions =
            [(!self.refuses_1_3).then_some(&TLS13), (!self.refuses_1_2).then_some(&TLS12)];
        let versions: Vec<_> = versions.into_iter().flatten().collect();
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(|_| "`ssl_min_protocol_version` is above `ssl_max_protocol_version`")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (self.certificate.as_deref(), self.key.as_deref()) {
            (Some(certificate), key) if is_on => {
                let identity = identity(certificate, key.unwrap_or(certificate), &provider)?;
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            _ => builder.with_no_client_auth(),
        };
        config.enable_sni = !self.omits_sni;
        Ok(MakeRustlsConnect::new(config))
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{path} holds no certificate in PEM")),
        read => read.map_err(|error| format!("{path}: {error}")),
    }
}

fn identity(
    certificate: &str,
    key: &str,
    provider: &CryptoProvider,
) -> Result<SingleCertAndKey, Box<dyn Error>> {
    let chain = certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| format!("`sslkey` must be an unencrypted key in PEM; {key}: {error}"))?;
    let identity = CertifiedKey::new(chain, provider.key_provider.load_private_key(secret)?);
    // Any other error is left to the server, which also reads X.509 version 1 as rustls does not.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(format!("{key} is not the key of {certificate}").into());
    }
    Ok(identity.into())
}

#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// A server may show one of these itself. rustls alone would refuse the usual self-signed
    /// certificate, which is marked as an authority and has its host only in the common name.
    pinned: Vec<CertificateDer<'static>>,
    /// A certificate from an authority must always have the name, since an authority signs those
    /// of other servers too.
    ignores_pinned_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(shown)?;
        let needs_no_name = if self.pinned.contains(shown) {
            let pinned = Certificate::from_der(shown).map_err(|_| CertificateError::BadEncoding)?;
            check_dates(&pinned, now)?;
            self.ignores_pinned_name || is_named_only_by_common_name(&pinned, &name.to_str())
        } else {
            let (roots, all) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            false
        };
        if !needs_no_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// As in libpq, the common name counts only where there is no alternative name.
fn is_named_only_by_common_name(certificate: &Certificate, host: &str) -> bool {
    let (contents, wanted) = (&certificate.tbs_certificate, format!("CN={host}"));
    matches!(contents.get::<SubjectAltName>(), Ok(None))
        && contents.subject.0.iter().any(|part| part.to_string().eq_ignore_ascii_case(&wanted))
}
