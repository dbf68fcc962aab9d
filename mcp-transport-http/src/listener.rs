//! Accepts connections, and drains them at the end.

use std::{
    fmt,
    io::{self, Write},
    net::SocketAddr,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use futures_util::future::BoxFuture;
use hyper_util::service::TowerToHyperService;
use mcp_server::{CancellationToken, Limits};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    connection::{self, Routes},
    endpoint::Endpoint,
};

/// How many connections may wait to be accepted. With the default of 128, a burst overflows the
/// queue, and the dropped clients wait a second or more before they retry.
const BACKLOG: i32 = 4096;
/// The largest value that `TCP_USER_TIMEOUT` takes.
#[cfg(target_os = "linux")]
const MAX_TCP_USER_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// A bound address, from [`Http::bind`](crate::Http::bind). Clients can connect already, and are
/// answered once [`serve`](Self::serve) runs.
#[must_use]
pub struct Listener {
    pub(crate) socket: TcpListener,
    pub(crate) address: SocketAddr,
    pub(crate) path: String,
    pub(crate) endpoint: Arc<Endpoint>,
    /// Every route that is served, the endpoint included.
    pub(crate) router: Router,
    /// Once it is cancelled, `/ready` fails.
    pub(crate) shutdown: CancellationToken,
    /// The time between `shutdown` and `draining`.
    pub(crate) delay: Duration,
    /// Begins the drain. With no delay, it is the same token as `shutdown`.
    pub(crate) draining: CancellationToken,
    /// Ends when the process gets a signal. If it is `None`, `shutdown` ends the serving instead.
    pub(crate) signal: Option<BoxFuture<'static, ()>>,
}

impl Listener {
    /// The address, with the real port if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The endpoint's URL, for a client on this machine.
    pub fn url(&self) -> String {
        match self.address {
            any if any.ip().is_unspecified() => {
                format!("http://localhost:{}{}", any.port(), self.path)
            }
            address => format!("http://{address}{}", self.path),
        }
    }

    /// Serves until the shutdown, and for any [delay](crate::Http::shutdown_delay) after it. Then
    /// it stops accepting connections, ends subscriptions cleanly, and gives calls and other
    /// requests [`Limits::shutdown_drain`] to finish.
    pub async fn serve(self) {
        self.accept_and_drain().await;
    }

    /// Boxed, so that it is compiled here and not at each build of the user's crate.
    fn accept_and_drain(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let Self { socket, path, endpoint, router, shutdown, delay, draining, signal, .. } =
                self;
            let limits = endpoint.server.limits();
            endpoint.server.take_up_tasks(&endpoint.drain);
            let router = TowerToHyperService::new(router.with_state(()));
            let routes = Arc::new(Routes { path, endpoint: endpoint.clone(), router });
            let signal = signal.unwrap_or_else(|| Box::pin(shutdown.clone().cancelled_owned()));
            let mut stopping = pin!(async {
                signal.await;
                if !delay.is_zero() {
                    shutdown.cancel();
                    tokio::time::sleep(delay).await;
                }
            });
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    () = &mut stopping => break,
                    Some(_) = connections.join_next() => {}
                    accepted = socket.accept() => match accepted {
                        Ok((stream, _)) => {
                            // Polling a token takes its lock, so connections would contend for a shared
                            // one.
                            let draining = draining.child_token();
                            connections.spawn(connection::serve(stream, routes.clone(), draining));
                        }
                        // The usual cause is that the process is out of file descriptors, so pause to
                        // let some connections end.
                        Err(error) => {
                            tracing::warn!(%error, "cannot accept a connection");
                            tokio::time::sleep(Duration::from_millis(50)).await;
                        }
                    },
                }
            }
            drop(socket);
            draining.cancel();
            let mut wait_for_connections = async |limit| {
                let all = async { while connections.join_next().await.is_some() {} };
                _ = tokio::time::timeout(limit, all).await;
            };
            wait_for_connections(limits.shutdown_drain).await;
            endpoint.drain.finished().await;
            // Every call has ended. Give the last replies a moment to be written; a connection that is
            // still open after that has a client that does not read.
            wait_for_connections(limits.cancel_grace).await;
            _ = mcp_server::stderr().flush();
        })
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("url", &self.url()).finish_non_exhaustive()
    }
}

/// Sets the options of the listening socket. Accepted connections inherit its timeout.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn configure_socket(socket: &TcpListener, limits: &Limits) -> io::Result<()> {
    let socket = socket2::SockRef::from(socket);
    // The kernel closes a connection whose client reads nothing for this long, which frees the
    // reply that was waiting for it.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(limits.http_idle_time.min(MAX_TCP_USER_TIMEOUT)))?;
    socket.listen(BACKLOG)
}

/// Catches SIGTERM and SIGINT from now on, and returns a future that ends at the first of them.
#[cfg(unix)]
pub(crate) fn termination_signal() -> io::Result<BoxFuture<'static, ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(Box::pin(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }))
}

#[cfg(not(unix))]
pub(crate) fn termination_signal() -> io::Result<BoxFuture<'static, ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    let (mut interrupt, mut halt) = (ctrl_c()?, ctrl_break()?);
    let (mut close, mut shutdown) = (ctrl_close()?, ctrl_shutdown()?);
    Ok(Box::pin(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = halt.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    }))
}
