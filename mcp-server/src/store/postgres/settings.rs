//! Reads a connection URL, and decides on TLS.

use std::{error::Error, net::IpAddr, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::TIMEOUT;

/// How soon a dead connection is noticed.
const SILENCE: Duration = Duration::from_secs(20);

pub(super) fn parse(url: &str) -> Result<(Config, MakeRustlsConnect), Box<dyn Error>> {
    // Providers hand out URLs with libpq's options for certificates, which tokio-postgres refuses.
    let (mut plain, query) =
        url.split_once('?').map_or((url.into(), ""), |(a, b)| (format!("{a}?"), b));
    let mut authorities = None;
    for option in query.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("sslrootcert", "system")) => {}
            Some(("sslrootcert", path)) => {
                authorities = Some(percent_decode_str(path).decode_utf8()?)
            }
            Some(("sslmode", "verify-ca" | "verify-full")) => plain += "sslmode=require&",
            _ => plain.extend([option, "&"]),
        }
    }
    let mut config: Config = plain.parse()?;
    // `sslmode=prefer` falls back to plain text, which anyone on the network path can force.
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_near = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(if is_near { SslMode::Disable } else { SslMode::Require });
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(TIMEOUT));
    config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(SILENCE));
    config.keepalives_idle(config.get_keepalives_idle().min(SILENCE));

    let mut roots = RootCertStore::empty();
    if let Some(path) = authorities {
        let read =
            CertificateDer::pem_file_iter(&*path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        roots.add_parsable_certificates(read.map_err(|error| format!("{path}: {error}"))?);
    } else if config.get_ssl_mode() != SslMode::Disable {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok((config, MakeRustlsConnect::new(tls.with_no_client_auth())))
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls_unasked() {
        for (url, mode) in [
            ("postgres://a@localhost/b", SslMode::Disable),
            ("postgres://a@127.0.0.1/b?application_name=c&sslmode=verify-full", SslMode::Require),
            ("postgres://a@db.example.com/b", SslMode::Require),
            ("postgres://a@db.example.com/b?sslmode=prefer&sslrootcert=system", SslMode::Require),
            ("postgres://a@db.example.com/b?sslmode=disable", SslMode::Disable),
            ("host=db.example.com user=a", SslMode::Require),
        ] {
            assert_eq!(parse(url).unwrap().0.get_ssl_mode(), mode, "{url}");
        }
    }
}
