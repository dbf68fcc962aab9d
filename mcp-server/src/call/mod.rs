//! One request while it runs, and the rounds of questions that make it a call.
//!
//! [`journal`] has the rules of replay, free of I/O. [`rounds`] runs attempts against them, and
//! hands open questions to a carrier: [`sealed`] for 2026-07-28, [`live`] for older clients, or
//! a task. A call with an effect, like a task, also has a [`record`], which a [`lease`] guards.

mod cancellation;
mod effects;
mod invocation;
pub(crate) mod journal;
mod keys;
mod lease;
mod live;
mod middleware;
mod outbox;
pub(crate) mod record;
pub(crate) mod recorded;
pub(crate) mod rounds;
mod sealed;
mod supervise;
mod watchdog;

use std::{
    fmt::Display,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
pub use invocation::Output;
pub(crate) use invocation::{Handler, Invocation};
pub(crate) use keys::Keys;
pub use keys::SealingKey;
pub(crate) use lease::{Change, Lease, within};
use mcp_protocol::{
    ClientCapabilities, ErrorCode, Implementation, ProgressToken, RequestId, RequestMeta, Revision,
};
pub(crate) use middleware::Layer;
pub use middleware::Next;
pub(crate) use outbox::{Outbox, Threshold, ThresholdNeeded};
pub(crate) use supervise::{Role, supervise};
pub(crate) use watchdog::Watchdog;

use crate::{
    Drain, Inbound, Outgoing, Principal, Server, ToolError, TransportContext,
    exchange::{
        Encoder, Failure,
        request::{self, Asked},
    },
    peer::Peer,
    task::Detached,
};

/// What a request's handler, its supervisor and its reply stream share.
pub(crate) struct Call {
    pub(crate) server: Server,
    pub(crate) id: RequestId,
    pub(crate) revision: Revision,
    /// Set for an older client that made a handshake.
    pub(crate) peer: Option<Peer>,
    pub(crate) transport: TransportContext,
    pub(crate) drain: Option<Drain>,
    /// Whether the transport can send anything before the reply.
    pub(crate) can_stream: bool,
    pub(crate) progress_token: Option<ProgressToken>,
    pub(crate) meta: LazyMeta,
    pub(crate) outbox: Outbox,
    pub(crate) cancellation: cancellation::Cancellation,
    pub(crate) effects: effects::Effects,
    /// Set once the call is a task, and no longer its request's to stop.
    pub(crate) task: OnceLock<Box<Detached>>,
    /// Set by whatever ends the call first.
    pub(crate) ending: OnceLock<Option<Failure>>,
}

/// A request's `_meta`, decoded only if a handler looks at it.
#[derive(Default)]
pub(crate) struct LazyMeta {
    json: Bytes,
    decoded: OnceLock<Box<(RequestMeta, ClientCapabilities, Option<Implementation>)>>,
}

impl LazyMeta {
    pub(crate) fn new(json: Bytes) -> Self {
        Self { json, decoded: OnceLock::new() }
    }

    fn get(&self) -> &(RequestMeta, ClientCapabilities, Option<Implementation>) {
        self.decoded.get_or_init(|| {
            let meta: RequestMeta = serde_json::from_slice(&self.json).unwrap_or_default();
            let (capabilities, info) = (meta.client_capabilities(), meta.client_info());
            Box::new((meta, capabilities.unwrap_or_default(), info))
        })
    }
}

impl Call {
    pub(crate) fn meta(&self) -> &RequestMeta {
        &self.meta.get().0
    }

    pub(crate) fn capabilities(&self) -> &ClientCapabilities {
        self.peer.as_ref().map_or_else(|| &self.meta.get().1, |peer| peer.session.capabilities())
    }

    pub(crate) fn client_info(&self) -> Option<&Implementation> {
        self.peer.as_ref().map_or_else(|| self.meta.get().2.as_ref(), |peer| peer.session.info())
    }

    pub(crate) fn principal(&self) -> Option<Arc<Principal>> {
        self.transport.get_shared()
    }

    pub(crate) fn encoder(&self) -> Encoder<'_> {
        Encoder { server: &self.server.0, id: &self.id, revision: self.revision }
    }

    pub(crate) fn is_task(&self) -> bool {
        self.task.get().is_some()
    }

    /// Whether a shutdown has told it to stop.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.cancellation.is_cancelled() && self.is_draining()
    }

    /// Whether its transport has begun to shut down.
    pub(crate) fn is_draining(&self) -> bool {
        self.drain.as_ref().is_some_and(Drain::has_begun)
    }

    /// Whether the time that a shutdown gives it has run out.
    pub(crate) fn is_past_drain(&self) -> bool {
        self.drain.as_ref().is_some_and(Drain::is_over)
    }

    /// A call for a task that this request takes up. It has this one's caller, and the task's
    /// `_meta`.
    pub(crate) fn for_task(&self, meta: Bytes, task: Detached) -> Arc<Self> {
        let mut inbound = Inbound::new().transport(self.transport.clone()).reply_only();
        inbound.drain.clone_from(&self.drain);
        let asked = Asked { meta, ..Asked::default() };
        let call = request::call(&self.server, &inbound, self.id.clone(), self.revision, asked);
        _ = call.task.set(task.into());
        call
    }

    /// Ends the call's stream, with a reply if there is one.
    pub(crate) fn finish(&self, reply: Option<Outgoing>) {
        _ = self.ending.set(reply.as_ref().and_then(Outgoing::failure).cloned());
        self.outbox.finish(reply);
    }

    /// Stops the call for a client that wants nothing more of it.
    pub(crate) fn cancel(&self) {
        _ = self.ending.set(Some(Failure::Cancelled));
        // In this order, or the handler could see the token and get its reply out.
        self.outbox.discard();
        if !self.is_task() {
            self.cancellation.cancel();
        }
    }

    /// Stops the call, and tells the client why.
    pub(crate) fn abort(&self, reason: impl Display) {
        let error = ToolError::protocol(ErrorCode::INTERNAL_ERROR, reason);
        self.finish(Some(self.encoder().failure(error)));
        self.cancellation.cancel();
    }
}
