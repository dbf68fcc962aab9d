//! Accepts connections, and drains them at the end.

use std::{
    fmt,
    io::{self, Write},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use axum::{Router, routing::get};
use futures_util::future::BoxFuture;
use hyper_util::service::TowerToHyperService;
use mcp_server::{CancellationToken, Limits};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    connection::{self, Site},
    endpoint::Endpoint,
};

/// With the default of 128, the clients of a burst wait a second or more to send again.
const BACKLOG: i32 = 4096;
#[cfg(target_os = "linux")]
const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// A bound address, from [`Http::bind`](crate::Http::bind). Clients can connect already, and are
/// answered once it serves.
#[must_use]
pub struct Listener {
    pub(crate) socket: TcpListener,
    pub(crate) address: SocketAddr,
    pub(crate) path: String,
    pub(crate) endpoint: Arc<Endpoint>,
    /// The endpoint, and what is served beside it.
    pub(crate) router: Router,
    pub(crate) shutdown: CancellationToken,
    pub(crate) signalled: Option<BoxFuture<'static, ()>>,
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

    /// Serves until the shutdown. Then it accepts no more, ends subscriptions cleanly, and gives
    /// calls [`Limits::shutdown_drain`] to finish.
    pub async fn serve(self) {
        let Self { socket, path, endpoint, mut router, shutdown, signalled, .. } = self;
        let limits = endpoint.server.limits();
        // A load balancer asks by address, so this route is outside the host policy.
        if path != "/health" {
            router = router.route("/health", get(async || "ok"));
        }
        let router = TowerToHyperService::new(router.with_state(()));
        let site = Arc::new(Site { path, endpoint: endpoint.clone(), router });
        let mut stopping =
            signalled.unwrap_or_else(|| Box::pin(shutdown.clone().cancelled_owned()));
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = &mut stopping => break,
                Some(_) = connections.join_next() => {}
                accepted = socket.accept() => match accepted {
                    Ok((stream, _)) => {
                        // Each poll locks the token, so each connection has its own.
                        connections.spawn(connection::serve(stream, site.clone(), shutdown.child_token()));
                    }
                    // Most often the process is out of descriptors, until some connections end.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                },
            }
        }
        drop(socket);
        shutdown.cancel();
        let mut closed = async |limit| {
            let all = async { while connections.join_next().await.is_some() {} };
            _ = tokio::time::timeout(limit, all).await;
        };
        closed(limits.shutdown_drain).await;
        endpoint.drain.finished().await;
        // Past this, only clients that do not read are left.
        closed(limits.cancel_grace).await;
        _ = mcp_server::stderr().flush();
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("url", &self.url()).finish_non_exhaustive()
    }
}

/// Connections inherit these settings.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn tune(socket: &TcpListener, limits: &Limits) -> io::Result<()> {
    let socket = socket2::SockRef::from(socket);
    // The kernel closes a connection that takes no data for this long, which frees its reply.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(limits.http_idle_time.min(LONGEST_TIMEOUT)))?;
    socket.listen(BACKLOG)
}

#[cfg(unix)]
pub(crate) fn signalled() -> io::Result<BoxFuture<'static, ()>> {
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
pub(crate) fn signalled() -> io::Result<BoxFuture<'static, ()>> {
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
