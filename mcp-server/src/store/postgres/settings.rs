//! Gives the parameters of a connection string their meaning, which is libpq's unless that is
//! unsafe: a server that is not on this machine must prove who it is, unless TLS is turned off.

use std::{error::Error, net::IpAddr, time::Duration};

use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};

use super::{SILENCE, TIMEOUT, tls::Tls, url};

/// Between keep-alive probes. The system's 75 s would delay the end of a dead connection.
const PROBE_PERIOD: Duration = Duration::from_secs(5);

/// What a connection string says.
pub(super) struct Settings {
    pub(super) servers: Vec<Server>,
    /// All that is the same for each of the servers. It names no host.
    pub(super) config: Config,
    pub(super) tls: Tls,
    /// A transaction pooler is between, so `LISTEN` cannot work.
    pub(super) is_pooled: bool,
}

/// One entry in the list of hosts.
#[derive(Debug, PartialEq)]
pub(super) struct Server {
    pub(super) host: Host,
    /// Saves looking the host up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

pub(super) fn parse(text: &str) -> Result<Settings, Box<dyn Error>> {
    let (head, parameters) = url::split(text)?;
    let (mut places, mut others) = (String::new(), String::new());
    let (mut tls, mut mode, mut is_pooled) = (Tls::default(), SslMode::Prefer, false);
    for (key, value) in &parameters {
        let file = || (!value.is_empty()).then(|| value.clone());
        match (key.as_str(), value.as_str()) {
            ("host" | "hostaddr" | "port", _) => places += &url::keyword(key, value),
            ("sslmode", _) => {
                (mode, tls.ignores_pinned_name) = (ssl_mode(value)?, value == "verify-ca")
            }
            ("ssl", "true") | ("requiressl", "1") => mode = SslMode::Require,
            ("sslrootcert", _) => tls.authorities = file().filter(|file| file != "system"),
            ("sslcert", _) => tls.certificate = file(),
            ("sslkey", _) => tls.key = file(),
            ("sslsni", "0" | "1") => tls.omits_sni = value == "0",
            ("ssl_min_protocol_version", "TLSv1.3") => tls.refuses_1_2 = true,
            ("ssl_max_protocol_version", "TLSv1.2") => tls.refuses_1_3 = true,
            ("pgbouncer", "true" | "false") => is_pooled = value == "true",
            ("keepalives_count", _) => others += &url::keyword("keepalives_retries", value),
            // It goes first, so that `application_name` replaces it.
            ("fallback_application_name", _) => {
                others.insert_str(0, &url::keyword("application_name", value));
            }
            _ if changes_nothing(key, value) => {}
            _ => match why_refused(key) {
                Some(reason) => return Err(format!("`{key}={value}` is refused: {reason}").into()),
                None => others += &url::keyword(key, value),
            },
        }
    }
    let (head, mut config): (Config, Config) = (head.parse()?, others.parse()?);
    let servers = servers([&head, &places.parse()?])?;
    if let (None, Some(user)) = (config.get_user(), head.get_user()) {
        config.user(user);
    }
    if let (None, Some(password)) = (config.get_password(), head.get_password()) {
        config.password(password);
    }
    if let (None, Some(name)) = (config.get_dbname(), head.get_dbname()) {
        config.dbname(name);
    }
    // `sslmode=prefer` falls back to plain text, which anyone on the network path can force.
    if mode == SslMode::Prefer {
        let is_plain = servers.iter().all(Server::is_local) && tls.certificate.is_none();
        mode = if is_plain { SslMode::Disable } else { SslMode::Require };
    }
    config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(TIMEOUT));
    config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(SILENCE));
    config.keepalives_idle(config.get_keepalives_idle().min(SILENCE));
    config.keepalives_interval(config.get_keepalives_interval().unwrap_or(PROBE_PERIOD));
    Ok(Settings { servers, config, tls, is_pooled })
}

fn ssl_mode(value: &str) -> Result<SslMode, String> {
    match value {
        "disable" => Ok(SslMode::Disable),
        "allow" | "prefer" => Ok(SslMode::Prefer),
        "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
        _ => Err(format!(
            "`sslmode={value}` is none of disable, allow, prefer, require, verify-ca and verify-full"
        )),
    }
}

/// Whether a parameter asks for what the store does anyway, or for nothing that bears on it.
fn changes_nothing(key: &str, value: &str) -> bool {
    match key {
        "target_session_attrs" => {
            ["any", "read-write", "primary", "prefer-standby"].contains(&value)
        }
        "gssencmode" => ["disable", "prefer"].contains(&value),
        "ssl_min_protocol_version" => ["TLSv1", "TLSv1.1", "TLSv1.2"].contains(&value),
        "ssl_max_protocol_version" => value == "TLSv1.3",
        "requiressl" => value == "0",
        "client_encoding" | "sslcompression" | "sslpassword" => true,
        "krbsrvname" | "gsslib" | "gssdelegation" => true,
        // Prisma's, which providers put in the URLs that they hand out.
        "connection_limit" | "pool_timeout" | "statement_cache_size" => true,
        "schema" => value == "public",
        _ => false,
    }
}

/// For a parameter with a value that [`parse`] has not accepted. To ignore one of these would make
/// a connection less safe than its owner expects, or put the tables in another place.
fn why_refused(key: &str) -> Option<&'static str> {
    Some(match key {
        "target_session_attrs" => "the store writes, so it needs `primary` or `read-write`",
        "gssencmode" => "GSSAPI is not supported, so use `disable` or `prefer`",
        "ssl_min_protocol_version" | "ssl_max_protocol_version" => "use `TLSv1.2` or `TLSv1.3`",
        "sslcrl" | "sslcrldir" => "revocation lists are not supported",
        "requirepeer" | "require_auth" => "that check is not supported",
        "passfile" | "service" => "such files are not read, so put their settings in the URL",
        "schema" => "use `options=-csearch_path%3DNAME`",
        "pgbouncer" => "use `true` or `false`",
        "ssl" | "requiressl" => "use `sslmode`",
        "sslsni" => "use `0` or `1`",
        _ => return None,
    })
}

/// Pairs the hosts, addresses and ports of a URL's head and of its parameters.
fn servers(parts: [&Config; 2]) -> Result<Vec<Server>, String> {
    let mut hosts = parts.map(Config::get_hosts).concat();
    let addresses = parts.map(Config::get_hostaddrs).concat();
    let ports = parts.map(Config::get_ports).concat();
    if hosts.is_empty() {
        hosts.extend(addresses.iter().map(|address| Host::Tcp(address.to_string())));
    }
    let count = hosts.len();
    if count == 0 {
        return Err("the URL names no host".into());
    }
    if ![0, count].contains(&addresses.len()) || ![0, 1, count].contains(&ports.len()) {
        let (addresses, ports) = (addresses.len(), ports.len());
        return Err(format!(
            "{count} hosts do not pair with {ports} ports and {addresses} addresses"
        ));
    }
    let servers = hosts.into_iter().enumerate().map(|(index, host)| Server {
        host,
        address: addresses.get(index).copied(),
        port: ports.get(index).or(ports.first()).copied().unwrap_or(5432),
    });
    Ok(servers.collect())
}

impl Server {
    fn is_local(&self) -> bool {
        let has_local_name = match &self.host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            #[cfg(unix)]
            Host::Unix(_) => true,
        };
        has_local_name && self.address.is_none_or(|address| address.is_loopback())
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
            ("postgres://a@db.example.com/b?sslmode=allow", SslMode::Require),
            ("postgres://a@db.example.com/b?requiressl=0", SslMode::Require),
            ("postgres://a@db.example.com/b?sslmode=prefer&sslrootcert=system", SslMode::Require),
            ("postgres://a@db.example.com/b?sslmode=disable", SslMode::Disable),
            ("postgres://a@localhost,db.example.com/b", SslMode::Require),
            ("host=db.example.com user=a", SslMode::Require),
            ("host=localhost hostaddr=192.0.2.1", SslMode::Require),
            ("hostaddr=192.0.2.1", SslMode::Require),
        ] {
            assert_eq!(parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn both_forms_give_the_same_settings() {
        for text in [
            r"postgres://a%40b:c?'%20\@one:1,two:2/d?sslmode=verify-ca",
            r"postgresql:///d?user=a@b&password=c?'%20\&host=one,two&port=1,2&sslmode=verify-ca",
            r" host = one,two port=1,2 user=a@b password='c?\' \\' dbname=d sslmode=verify-ca ",
        ] {
            let Settings { servers, config, tls, .. } = parse(text).unwrap();
            let expected = [("one", 1), ("two", 2)].map(|(name, port)| Server {
                host: Host::Tcp(name.into()),
                address: None,
                port,
            });
            assert_eq!(servers, expected, "{text}");
            assert_eq!(
                (config.get_user(), config.get_dbname()),
                (Some("a@b"), Some("d")),
                "{text}"
            );
            assert_eq!(config.get_password(), Some(&br"c?' \"[..]), "{text}");
            assert!(tls.ignores_pinned_name, "{text}");
        }
    }

    #[test]
    fn a_malformed_string_is_refused_and_not_quoted() {
        for text in [
            "host=a password='secret",
            "host=a password=my secret user=b",
            "postgres://a/b?secret",
            "postgres://a/b?=secret&channel_binding=require",
            "mysql://a:secret@b/c?d=e",
            "postgres://a:secret@/b",
            "host=a,b port=1,2,3 password=secret",
        ] {
            let refusal = parse(text).err().expect(text).to_string();
            assert!(!refusal.contains("secret"), "{refusal}");
        }
    }
}
