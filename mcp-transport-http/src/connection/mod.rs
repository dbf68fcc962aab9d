//! Serves one TCP connection, and frees hyper's buffers while it is idle.
//!
//! A hyper connection keeps its read and write buffers for as long as it lives. With thousands of
//! open connections, most of them idle, those buffers are most of the server's memory. So under
//! such load the hyper connection is dropped between requests, and only the socket is kept.
//!
//! 1. [`serve`] waits on the bare [`Socket`] until there is something to read.
//! 2. It builds a hyper connection that borrows the socket, and lets that serve requests.
//! 3. Whenever hyper has to wait, the socket's [`RequestTimer`](timer::RequestTimer) tells whether
//!    the connection is idle: the last response is written, and nothing has been read since.
//! 4. If it is idle, and more than [`MAX_CONNECTIONS_WITH_BUFFERS`] are open, the hyper connection
//!    is dropped. With fewer, it is kept, because building another costs time.
//! 5. hyper may have read the start of the next request together with the last one. Those bytes are
//!    put back into the socket, and the loop returns to step 1.
//!
//! The listener uses only [`serve`] and [`Routes`].

mod socket;
mod timer;

use std::{future::poll_fn, pin::Pin, sync::Arc, task::Poll};

use axum::{Router, body::Body, extract::Request};
use bytes::Bytes;
use futures_util::{FutureExt, future::Either};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use mcp_server::CancellationToken;
use tokio::net::TcpStream;

use self::socket::Socket;
use crate::endpoint::Endpoint;

/// While more connections than this are open, each frees its buffers when it is idle.
const MAX_CONNECTIONS_WITH_BUFFERS: usize = 256;

/// What a listener serves. Each connection holds one `Arc` of it, so the reference count tells how
/// many are open.
pub(crate) struct Routes {
    /// The endpoint's path.
    pub(crate) path: String,
    pub(crate) endpoint: Arc<Endpoint>,
    /// Serves every other path.
    pub(crate) router: TowerToHyperService<Router>,
}

/// Why a hyper connection was dropped.
enum Ended {
    /// To free its buffers. The socket stays open, and `unparsed` is the start of its next request.
    Idle { unparsed: Bytes },
    /// The client left, a time limit passed, or the server is shutting down.
    Closed,
}

/// Serves requests until the connection closes. After `shutdown`, it finishes the current request.
pub(crate) async fn serve(stream: TcpStream, routes: Arc<Routes>, shutdown: CancellationToken) {
    // Without this, the kernel can delay a small event until the one before it is acknowledged.
    _ = stream.set_nodelay(true);
    let mut socket = Socket::new(stream, routes.endpoint.server.limits());
    while shutdown.run_until_cancelled(socket.wait_for_request()).await == Some(true) {
        // Boxed, so that this task does not keep room for hyper's state while the socket is idle.
        match Box::pin(serve_with_hyper(&mut socket, &routes, &shutdown)).await {
            Ended::Idle { unparsed } => socket.put_back(unparsed),
            Ended::Closed => return,
        }
    }
}

/// Builds one hyper connection on the socket, and runs it until it closes or should be dropped.
async fn serve_with_hyper(
    socket: &mut Socket,
    routes: &Arc<Routes>,
    shutdown: &CancellationToken,
) -> Ended {
    let timer = socket.timer();
    let service = service_fn(|request: Request<Incoming>| {
        timer.note_request();
        // The router would reach the same endpoint, but adds to the cost of every call.
        match request.uri().path() == routes.path {
            true => Either::Left(routes.endpoint.serve(request.map(Body::new)).map(Ok)),
            false => Either::Right(Box::pin(routes.router.call(request))),
        }
    });
    let mut connection =
        http1::Builder::new().timer(timer.clone()).serve_connection(TokioIo::new(socket), service);
    let should_free_buffers =
        || timer.is_idle() && Arc::strong_count(routes) > MAX_CONNECTIONS_WITH_BUFFERS;
    let is_still_open = poll_fn(|cx| match connection.poll_unpin(cx) {
        Poll::Ready(_) => Poll::Ready(false),
        Poll::Pending if should_free_buffers() => Poll::Ready(true),
        Poll::Pending => Poll::Pending,
    });
    match shutdown.run_until_cancelled(is_still_open).await {
        Some(true) => Ended::Idle { unparsed: connection.into_parts().read_buf },
        Some(false) => Ended::Closed,
        // The server is shutting down, so let the current request finish.
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            _ = (&mut connection).await;
            Ended::Closed
        }
    }
}
