//! Finds the primary among the hosts of a connection string.
//!
//! tokio-postgres can go through several hosts too, but its time limit covers only TCP's handshake.
//! It would wait for ever at a host that accepts a connection and then says nothing.

use std::{collections::HashMap, error::Error, net::IpAddr, time::Duration};

use parking_lot::Mutex;
use tokio::{net::lookup_host, sync::Notify};
use tokio_postgres::{
    Client, Config, Connection, Socket,
    config::{Host, LoadBalanceHosts, SslMode},
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    TIMEOUT,
    settings::{Server, Settings},
};
use crate::{
    base::{
        Chain,
        runtime::{self, Instant},
        token,
    },
    store::StoreError,
};

/// A host or address that failed this long ago has its usual place in the order again.
const FAILURE_LIFE: Duration = Duration::from_secs(3600);

type Connected =
    (Client, Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>);

pub(super) struct Connector {
    servers: Vec<Server>,
    config: Config,
    tls: MakeRustlsConnect,
    /// When each host or address failed, if its last attempt did. Those are tried last, so that a
    /// silent one does not delay every new connection.
    failures: Mutex<HashMap<String, Instant>>,
    /// Signalled when a server that was the primary is found to be read-only or silent.
    pub(super) primary_lost: Notify,
}

impl Connector {
    pub(super) fn new(
        Settings { servers, config, tls, .. }: Settings,
    ) -> Result<Self, Box<dyn Error>> {
        let tls = tls.load(config.get_ssl_mode() != SslMode::Disable)?;
        Ok(Self { servers, config, tls, failures: Mutex::default(), primary_lost: Notify::new() })
    }

    /// Connects to the first server that takes writes. Each address has its own time limit.
    pub(super) async fn connect(&self) -> Result<Connected, StoreError> {
        let (mut errors, label) = (Vec::new(), |server: &&Server| label(server, None));
        for server in self.in_order(self.servers.iter().collect(), label) {
            let connected = self.connect_to(server, &mut errors).await;
            self.note(label(&server), connected.is_some());
            if let Some(connected) = connected {
                return Ok(connected);
            }
        }
        Err(StoreError::new(errors.join("; ")))
    }

    async fn connect_to(&self, server: &Server, errors: &mut Vec<String>) -> Option<Connected> {
        let addresses = self.within_limit(addresses(server)).await;
        let addresses =
            addresses.map_err(|error| errors.push(format!("{}: {error}", label(server, None))));
        for address in self.in_order(addresses.ok()?, |&address| label(server, address)) {
            let config = self.config_for(server, address);
            let outcome = self.within_limit(config.connect(self.tls.clone())).await;
            self.note(label(server, address), outcome.is_ok());
            match outcome {
                Ok(connected) => return Some(connected),
                Err(error) => errors.push(format!("{}: {error}", label(server, address))),
            }
        }
        None
    }

    fn config_for(&self, server: &Server, address: Option<IpAddr>) -> Config {
        let mut config = self.config.clone();
        match &server.host {
            Host::Tcp(name) => config.host(name),
            // As in libpq, `sslmode` does not apply to a Unix socket.
            #[cfg(unix)]
            Host::Unix(folder) if address.is_none() => {
                config.host_path(folder).ssl_mode(SslMode::Disable)
            }
            #[cfg(unix)]
            Host::Unix(folder) => config.host_path(folder),
        };
        if let Some(address) = address {
            config.hostaddr(address);
        }
        config.port(server.port);
        config
    }

    async fn within_limit<T, E: Error + 'static>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, String> {
        let limit = self.config.get_connect_timeout().copied().unwrap_or(TIMEOUT);
        let outcome = runtime::timeout(limit, work).await;
        let outcome = outcome.map_err(|_| format!("no answer came in {limit:?}"))?;
        outcome.map_err(|error| Chain(&error).to_string())
    }

    fn in_order<T>(&self, mut places: Vec<T>, label: impl Fn(&T) -> String) -> Vec<T> {
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            places.sort_by_cached_key(|_| u64::from_be_bytes(token::random()));
        }
        let mut failures = self.failures.lock();
        failures.retain(|_, at| at.elapsed() < FAILURE_LIFE);
        places.sort_by_cached_key(|place| failures.get(&label(place)).copied());
        places
    }

    fn note(&self, label: String, has_connected: bool) {
        let mut failures = self.failures.lock();
        if has_connected {
            failures.remove(&label);
        } else {
            failures.insert(label, Instant::now());
        }
    }
}

/// A name is looked up each time, since a failover may move it. A Unix socket has `None`.
async fn addresses(server: &Server) -> std::io::Result<Vec<Option<IpAddr>>> {
    Ok(match (&server.host, server.address) {
        (Host::Tcp(name), None) => {
            lookup_host((name.as_str(), server.port)).await?.map(|it| Some(it.ip())).collect()
        }
        (_, address) => vec![address],
    })
}

/// Names a server, or one of its addresses.
fn label(server: &Server, address: Option<IpAddr>) -> String {
    let host = match &server.host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    };
    match address.or(server.address).map(|it| it.to_string()).filter(|it| *it != host) {
        Some(address) => format!("{host} ({address}) port {}", server.port),
        None => format!("{host} port {}", server.port),
    }
}
