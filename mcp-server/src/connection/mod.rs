//! A duplex peer: ids, cancellation, the handshake and back-pressure. This is the second of the
//! two seams for transports, and is built on the first.

mod changes;
mod link;
mod outbound;
mod pump;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use bytes::Bytes;
pub(crate) use link::Link;
use link::{Calls, Objection};
use mcp_protocol::{RequestId, Revision};
pub use outbound::Outbound;
pub(crate) use pump::Pace;
use pump::Pump;
pub use pump::QuickCall;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::oneshot,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Drain, Exchange, Inbound, Outgoing, Server, ToolError, TransportContext,
    call::Call,
    exchange::{Batch, Frame, Message, invalid_request},
};

/// A reader that is well ahead of the workers pauses for a moment after this many requests. What it
/// queues is within the limit, but the allocator keeps that memory for the reader's thread alone.
const STRIDE: usize = 64;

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
    is_listening: bool,
    /// On a runtime with one thread, handlers may count on having that thread.
    has_workers: bool,
}

impl Connection {
    /// Begins to serve one peer. Every request gets `transport` as its
    /// [`Ctx::transport`](crate::Ctx::transport).
    pub fn open(server: &Server, transport: TransportContext) -> (Self, Outbound) {
        let (link, drain) = (Arc::new(Link::new(server)), Drain::new(CancellationToken::new()));
        let mut inbound = Inbound::new().transport(transport).drain(&drain);
        inbound.link = Some(link.clone());
        let has_workers =
            Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
        let outbound = Outbound { link: link.clone(), drain: drain.clone() };
        (
            Self { server: server.clone(), inbound, link, drain, is_listening: false, has_workers },
            outbound,
        )
    }

    /// Serves one frame, and returns when there is room for another. It never waits for a handler,
    /// but it does wait for the peer to read, so the [`Outbound`] must be drained meanwhile.
    ///
    /// A blank frame is ignored. The frame is served at the first poll, so cancelling the future
    /// after that cancels only the wait for room.
    pub async fn receive(&mut self, frame: Bytes) {
        drop(self.receive_in_place(frame, 0).await);
        // Input that is always ready must not keep this task's other work from running.
        tokio::task::coop::consume_budget().await;
    }

    /// Like [`receive`](Self::receive), but gives back a call that is likely to end at once.
    /// Starting it in the reader's thread saves waking another, which costs more than a small call.
    ///
    /// `backlog` is the number of bytes of further input that are waiting already.
    pub async fn receive_in_place(&mut self, frame: Bytes, backlog: usize) -> Option<QuickCall> {
        if Frame::trim(&frame).is_empty() {
            return None;
        }
        let revision = self.inbound.handshake_revision();
        let (exchange, calls) = match &mut Frame::parse(&frame, self.server.limits(), revision) {
            Frame::Single(message) => {
                let exchange = self.serve(&frame, message).await;
                let call = exchange.call().cloned();
                (exchange, Calls::Single(call))
            }
            Frame::Batch(messages) => Box::pin(self.serve_batch(&frame, messages)).await,
        };
        match exchange {
            Exchange::Nothing => {}
            Exchange::Reply(reply) => self.link.send(reply),
            Exchange::Stream(stream) => {
                let (admitted, load) =
                    self.link.admit(calls, frame.len(), stream.silent_tool().is_some());
                let mut pump = Pump { stream, admitted };
                if self.has_workers
                    && !load.is_full
                    && pump.is_worth_starting(load.is_alone && backlog == 0)
                    && pump.admitted.try_turn()
                {
                    return Some(QuickCall(Some(pump)));
                }
                let waiting = pump.spawn();
                if self.has_workers && waiting > 2 * STRIDE && waiting.is_multiple_of(STRIDE) {
                    Box::pin(tokio::time::sleep(Duration::from_millis(1))).await;
                }
            }
        }
        if self.inbound.session.is_some() && !self.is_listening {
            self.is_listening = true;
            let (first_try, tried) = oneshot::channel();
            let (server, inbound) = (self.server.clone(), self.inbound.clone());
            tokio::spawn(changes::tell(server, inbound, self.link.clone(), first_try));
            // So that the client hears of whatever its next request changes.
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

    async fn serve(&mut self, frame: &Bytes, message: &mut Message<'_>) -> Exchange {
        match message {
            Message::Cancel(id) => {
                self.link.cancel(id);
                return Exchange::Nothing;
            }
            Message::Request(request) => {
                if let Some(objection) = self.link.objection(&request.id) {
                    return self.refuse(&request.id, objection);
                }
            }
            _ => {}
        }
        let exchange = self.server.serve(frame, message, &self.inbound).await;
        if let Exchange::Reply(reply) = &exchange
            && let Some(session) = reply.session()
        {
            self.inbound.session = Some(session.clone());
        }
        exchange
    }

    /// A batch's calls are admitted together, so until then it keeps their ids itself.
    async fn serve_batch(&mut self, frame: &Bytes, messages: &[&str]) -> (Exchange, Calls) {
        let (mut batch, mut calls) = (Batch::new(self.server.limits()), Vec::new());
        let mut by_id = BTreeMap::<RequestId, Arc<Call>>::new();
        for message in messages {
            let exchange = match Message::parse(message, self.server.limits()) {
                Message::Request(request) if by_id.contains_key(&request.id) => {
                    self.refuse(&request.id, Objection::IdInFlight)
                }
                Message::Cancel(id) if let Some(call) = by_id.remove(&id) => {
                    call.cancel();
                    Exchange::Nothing
                }
                mut message => self.serve(frame, &mut message).await,
            };
            if let Some(call) = exchange.call() {
                by_id.insert(call.id.clone(), call.clone());
                calls.push(call.clone());
            }
            batch.add(exchange);
        }
        (batch.finish(), Calls::Batch(calls))
    }

    fn refuse(&self, id: &RequestId, objection: Objection) -> Exchange {
        let (id, limit) = (Some(id.clone()), self.server.limits().connection_bytes);
        Exchange::Reply(match objection {
            Objection::IdInFlight => invalid_request(
                id,
                "A request with this id is still in flight; use a new id for each",
            ),
            Objection::Full => {
                let message = format!("The connection is at its limit of {limit} queued bytes");
                Outgoing::failed(id, ToolError::busy(message), Revision::LATEST)
            }
        })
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
