//! A duplex transport's one client. This is the second of the two seams for transports.
//!
//! 1. [`Connection::receive`] serves a frame, as `Server::exchange` does. A reply that is at hand
//!    goes straight into the queue of the connection's `link`.
//! 2. A frame with work is counted against the connection's limits, and gets a task that moves its
//!    messages to that queue (`forward`). A quick call can skip the task (`in_place`).
//! 3. `receive` returns once the connection has room for another frame.
//! 4. Meanwhile the transport takes messages from the queue, through [`Outbound`].

mod changes;
mod forward;
mod in_place;
mod outbound;
mod parked;

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use forward::Forwarder;
pub use forward::QuickCall;
use in_place::Paces;
use mcp_protocol::frame::Frame;
pub use outbound::Outbound;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    exchange::serve_frame,
    inbound::Inbound,
    link::{Admitted, Link},
    stream::{Exchange, ReplyStream},
};
use crate::{
    base::{Drain, TransportContext, runtime},
    core::Server,
};

/// A reader that is well ahead of the worker threads pauses for a moment after this many requests.
/// The requests that it would queue are within the connection's limit, but the allocator would keep
/// their memory for the reader's thread long after they have ended.
const PAUSE_EVERY: usize = 64;

/// The receiving half of a duplex transport. The transport only frames bytes: it gives each frame
/// to [`receive`](Self::receive), and at the same time writes what [`Outbound`] gives.
///
/// Dropping it ends the input. Running calls then have
/// [`Limits::end_of_input_drain`](crate::Limits::end_of_input_drain) to finish, and the
/// `Outbound` ends after their replies.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
/// use mcp_server::{Connection, Server, TransportContext};
///
/// let server = Server::builder("empty", "1.0.0").build().unwrap();
/// let (mut connection, mut outbound) = Connection::open(&server, TransportContext::new());
/// connection.receive(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#.into()).await;
/// drop(connection);
///
/// let reply = outbound.next().await.unwrap();
/// assert_eq!(reply.into_string(), r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
/// assert!(outbound.next().await.is_none());
/// # });
/// ```
pub struct Connection {
    server: Server,
    inbound: Inbound<'static>,
    link: Arc<Link>,
    drain: Drain,
    /// An older client's stream of changes has been started.
    is_listening: bool,
    paces: Paces,
    /// No call runs in place on a runtime with one thread, whose handlers may rely on running
    /// there.
    has_workers: bool,
}

impl Connection {
    /// Begins to serve one client. Every request gets `transport` as its
    /// [`Ctx::transport`](crate::Ctx::transport).
    pub fn open(server: &Server, transport: TransportContext) -> (Self, Outbound) {
        let (link, drain) =
            (Arc::new(Link::new(server.limits())), Drain::new(CancellationToken::new()));
        let mut inbound = Inbound::new().transport(transport).drain(&drain);
        inbound.link = Some(link.clone());
        let has_workers = runtime::has_workers();
        server.take_up_tasks(&drain);
        let outbound = Outbound { link: link.clone(), drain: drain.clone() };
        (
            Self {
                server: server.clone(),
                inbound,
                link,
                drain,
                is_listening: false,
                paces: Paces::default(),
                has_workers,
            },
            outbound,
        )
    }

    /// Serves one frame, and returns when there is room for another. It never waits for a handler,
    /// but it does wait for the client to read, so the [`Outbound`] must be drained meanwhile.
    ///
    /// A blank frame is ignored. The frame is served at the first poll, so cancelling the future
    /// after that cancels only the wait for room.
    pub async fn receive(&mut self, frame: Bytes) {
        drop(self.receive_in_place(frame, 0).await);
        // Input that is always ready must not keep this task's other work from running.
        runtime::consume_budget().await;
    }

    /// Like [`receive`](Self::receive), but gives back a call that is likely to end at once.
    /// Starting it in the reader's thread saves waking another, which costs more than a small call.
    /// Unless the server has [`start_in_place`](crate::ServerBuilder::start_in_place), it is only
    /// ever the call of a tool with no `Ctx` and no middleware.
    ///
    /// `backlog` is the number of bytes of further input that are waiting already.
    pub async fn receive_in_place(&mut self, frame: Bytes, backlog: usize) -> Option<QuickCall> {
        if Frame::trim(&frame).is_empty() {
            return None;
        }
        match serve_frame(&self.server, &frame, &mut self.inbound).await {
            Exchange::Nothing => {}
            Exchange::Reply(reply) => self.link.send(reply),
            Exchange::Stream(stream) => {
                let mut forwarder = self.accept(stream, frame.len());
                let is_quick =
                    forwarder.stopwatch.as_ref().is_some_and(|it| it.expects_quick_call(backlog));
                let is_allowed =
                    forwarder.stream.is_silent() || self.server.handlers().start_in_place;
                if self.has_workers && is_allowed && is_quick && forwarder.admitted.try_turn() {
                    return Some(QuickCall(Some(forwarder)));
                }
                let waiting = forwarder.spawn();
                if self.has_workers
                    && waiting > 2 * PAUSE_EVERY
                    && waiting.is_multiple_of(PAUSE_EVERY)
                {
                    Box::pin(runtime::sleep(Duration::from_millis(1))).await;
                }
            }
        }
        if self.inbound.session.is_some() && !self.is_listening {
            self.is_listening = true;
            let (first_try, tried) = oneshot::channel();
            let (server, inbound) = (self.server.clone(), self.inbound.clone());
            runtime::spawn(changes::forward_changes(server, inbound, self.link.clone(), first_try));
            // Waits for the stream to open, so that the client hears of what its next request
            // changes.
            _ = tried.await;
        }
        self.link.room_to_read().await;
        None
    }

    /// Refuses a frame past [`Limits::message_bytes`](crate::Limits::message_bytes), of which the
    /// transport kept only a few hundred bytes from each end.
    pub async fn receive_oversized(&mut self, start: &[u8], end: &[u8]) {
        if let Some(refusal) = self.server.refuse_oversized(start, end, self.inbound.clone()).await
        {
            self.link.send(refusal);
        }
        self.link.room_to_read().await;
    }

    /// Ends the input because the server is stopping. Running calls get the longer
    /// [`Limits::shutdown_drain`](crate::Limits::shutdown_drain).
    pub fn shut_down(self) {
        self.drain.begin(self.server.limits().shutdown_drain);
    }

    /// Counts a frame against the connection's limits.
    fn accept(&mut self, stream: ReplyStream, frame_bytes: usize) -> Forwarder {
        let admitted = Admitted::new(&self.link, stream.calls(), frame_bytes);
        let stopwatch = stream.tool_name().map(|tool| self.paces.stopwatch(tool));
        Forwarder { stream, stopwatch, admitted }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.drain.begin(self.server.limits().end_of_input_drain);
        self.link.end_input();
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("server", &self.server).finish_non_exhaustive()
    }
}
