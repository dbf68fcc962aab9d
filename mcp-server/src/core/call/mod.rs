//! One request while its work runs.

mod effects;
mod invocation;
mod key;
mod middleware;
mod outbox;
mod output;
mod task;

use std::{
    fmt::Display,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use bytes::Bytes;
use effects::Effects;
pub(crate) use invocation::{Handler, Invocation};
pub(crate) use key::CallKey;
use mcp_protocol::{
    ClientCapabilities, ErrorCode, Implementation, LoggingLevel, ProgressToken, RequestId,
    RequestMeta, Revision, frame, meta_key,
};
pub use middleware::Next;
pub(crate) use outbox::Taken;
use outbox::{LogThreshold, Outbox};
pub use output::Output;
pub(crate) use task::tasks_extension;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::server::Server;
use crate::{
    base::{
        Budget, CallerId, Drain, Principal, Share, ToolError, TransportContext, runtime::Handle,
    },
    durable::{Lease, RunningTask},
    store::Key,
    wire::{Encoder, Failure, Outgoing, Session},
};

/// What a request's handler, its supervisor and its reply stream share. Each round of a modern
/// client's call is a request, and so has a `Call` of its own.
pub(crate) struct Call {
    pub(crate) server: Server,
    pub(crate) id: RequestId,
    pub(crate) revision: Revision,
    /// Set for an older client that has made a handshake.
    pub(crate) session: Option<Session>,
    pub(crate) transport: TransportContext,
    pub(crate) drain: Option<Drain>,
    /// Whether the transport can send anything before the reply.
    pub(crate) can_stream: bool,
    pub(crate) progress_token: Option<ProgressToken>,
    /// Set if the call has a copy of the little that it needs, and does not keep its frame.
    pub(crate) copied_bytes: Option<usize>,
    /// What its `_meta` and answers count against `Limits::parsed_bytes`.
    _parsed: Option<Share>,
    reply_budget: Option<Budget>,
    pub(crate) outbox: Outbox,
    pub(crate) effects: Effects,
    /// Set once the call is a task.
    pub(crate) task: OnceLock<Arc<RunningTask>>,
    /// The JSON text of `_meta`. It is decoded only if something looks at it.
    meta_json: Bytes,
    meta: OnceLock<Box<DecodedMeta>>,
    /// Decoded apart from the rest, since every question needs it.
    capabilities: OnceLock<Box<ClientCapabilities>>,
    /// Made only when something waits for it or fires it, which saves most calls an allocation.
    cancellation: OnceLock<CancellationToken>,
    /// Made only when something waits for the call to be dropped.
    on_drop: OnceLock<DropGuard>,
    has_timed_out: AtomicBool,
    is_repeat: AtomicBool,
    /// How it ended, for its span. Whatever ends it first sets this, to `None` for a success.
    failure: OnceLock<Option<Failure>>,
}

/// What a call takes from its transport and from its `_meta`.
#[derive(Default)]
pub(crate) struct CallSetup {
    pub(crate) session: Option<Session>,
    pub(crate) transport: TransportContext,
    pub(crate) drain: Option<Drain>,
    pub(crate) is_reply_only: bool,
    /// The JSON text of `_meta`.
    pub(crate) meta: Bytes,
    pub(crate) progress_token: Option<ProgressToken>,
    pub(crate) log_level: Option<LoggingLevel>,
    pub(crate) copied_bytes: Option<usize>,
    pub(crate) parsed: Option<Share>,
    pub(crate) reply_budget: Option<Budget>,
}

struct DecodedMeta {
    all: RequestMeta,
    client_info: Option<Implementation>,
}

impl Call {
    pub(crate) fn new(
        server: &Server,
        id: RequestId,
        revision: Revision,
        setup: CallSetup,
    ) -> Arc<Self> {
        let can_stream = !setup.is_reply_only;
        let threshold = match (&setup.session, setup.log_level) {
            _ if !can_stream => LogThreshold::Known(None),
            (Some(_), None) => LogThreshold::NotReadYet,
            (_, level) => LogThreshold::Known(level),
        };
        Arc::new(Self {
            server: server.clone(),
            id,
            revision,
            session: setup.session,
            transport: setup.transport,
            drain: setup.drain,
            can_stream,
            progress_token: setup.progress_token.filter(|_| can_stream),
            copied_bytes: setup.copied_bytes,
            _parsed: setup.parsed,
            reply_budget: setup.reply_budget,
            outbox: Outbox::new(threshold),
            effects: Effects::default(),
            task: OnceLock::new(),
            meta_json: setup.meta,
            meta: OnceLock::new(),
            capabilities: OnceLock::new(),
            cancellation: OnceLock::new(),
            on_drop: OnceLock::new(),
            has_timed_out: AtomicBool::new(false),
            is_repeat: AtomicBool::new(false),
            failure: OnceLock::new(),
        })
    }

    fn decoded_meta(&self) -> &DecodedMeta {
        self.meta.get_or_init(|| {
            let all: RequestMeta = serde_json::from_slice(&self.meta_json).unwrap_or_default();
            Box::new(DecodedMeta { client_info: all.client_info(), all })
        })
    }

    pub(crate) fn meta(&self) -> &RequestMeta {
        &self.decoded_meta().all
    }

    pub(crate) fn capabilities(&self) -> &ClientCapabilities {
        if let Some(session) = &self.session {
            return session.capabilities();
        }
        self.capabilities.get_or_init(|| {
            let mut declared = None;
            frame::members(str::from_utf8(&self.meta_json).unwrap_or_default(), |name, json| {
                if name == meta_key::CLIENT_CAPABILITIES {
                    declared = Some(json);
                }
            });
            // A key that is sent twice fails the first way.
            let decoded = declared.and_then(|json| serde_json::from_str(json).ok());
            decoded.or_else(|| self.meta().client_capabilities()).unwrap_or_default().into()
        })
    }

    pub(crate) fn client_info(&self) -> Option<&Implementation> {
        self.session
            .as_ref()
            .map_or_else(|| self.decoded_meta().client_info.as_ref(), Session::info)
    }

    pub(crate) fn principal(&self) -> Option<Arc<Principal>> {
        self.transport.get_shared()
    }

    pub(crate) fn caller_id(&self) -> CallerId {
        CallerId::of(self.transport.get())
    }

    pub(crate) fn encoder(&self) -> Encoder<'_> {
        Encoder { format: self.server.reply_format(), id: &self.id, revision: self.revision }
    }

    /// A handle to a record, which holds no lease yet.
    pub(crate) fn lease(&self, key: Key, runtime: Handle) -> Lease {
        Lease::new(self.server.storage(), key, self.drain.clone(), runtime)
    }

    /// Names the record of this caller's call or task with this id.
    pub(crate) fn record_key(&self, id: &str) -> Key {
        self.server.storage().call_key(self.transport.get(), id)
    }

    /// Fires when the handler should stop, for whatever reason.
    pub(crate) fn cancellation(&self) -> &CancellationToken {
        self.cancellation.get_or_init(CancellationToken::new)
    }

    pub(crate) fn dropped(&self) -> impl Future<Output = ()> + use<> {
        let guard = self.on_drop.get_or_init(|| CancellationToken::new().drop_guard());
        guard.token().clone().cancelled_owned()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancellation.get().is_some_and(CancellationToken::is_cancelled)
    }

    /// Cancels the handler because it is past the timeout of its tool or toolset.
    pub(crate) fn time_out(&self) {
        self.has_timed_out.store(true, SeqCst);
        self.cancellation().cancel();
    }

    pub(crate) fn has_timed_out(&self) -> bool {
        self.has_timed_out.load(SeqCst)
    }

    /// Notes that its reply is what an earlier copy of the request left in the store.
    pub(crate) fn note_repeat(&self) {
        self.is_repeat.store(true, SeqCst);
    }

    pub(crate) fn is_repeat(&self) -> bool {
        self.is_repeat.load(SeqCst)
    }

    /// Whether it was cancelled during a shutdown.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.is_cancelled() && self.is_draining() && !self.has_timed_out()
    }

    /// Whether its transport has begun to shut down.
    pub(crate) fn is_draining(&self) -> bool {
        self.drain.as_ref().is_some_and(Drain::has_begun)
    }

    /// Waits until its transport begins to shut down.
    pub(crate) async fn draining(&self) {
        match &self.drain {
            Some(drain) => drain.begun().await,
            None => std::future::pending().await,
        }
    }

    /// Whether the time that a shutdown gives it has run out.
    pub(crate) fn is_past_drain(&self) -> bool {
        self.drain.as_ref().is_some_and(Drain::is_over)
    }

    /// How it failed, if it has ended and did.
    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.failure.get()?.as_ref()
    }

    pub(crate) fn counted(&self, reply: Outgoing) -> Outgoing {
        self.encoder().counted(reply, self.reply_budget.as_ref(), self.transport.get())
    }

    /// Notes that the work has ended, and gives its reply back. Nothing more can be sent before it.
    pub(crate) fn end_with(&self, reply: Option<Outgoing>) -> Option<Outgoing> {
        _ = self.failure.set(reply.as_ref().and_then(Outgoing::failure).cloned());
        self.outbox.close();
        reply
    }

    /// Replies while the work goes on. Whatever the work gives later is not sent.
    pub(crate) fn reply_early(&self, reply: Outgoing) {
        _ = self.failure.set(reply.failure().cloned());
        self.outbox.end_early(reply);
    }

    /// Stops the call for a client that wants nothing more of it. A task goes on.
    pub(crate) fn cancel(&self) {
        _ = self.failure.set(Some(Failure::Cancelled));
        // The stream ends first. Otherwise a handler that returns on seeing the token could still
        // get its reply out.
        self.outbox.discard();
        if !self.is_task() {
            self.cancellation().cancel();
        }
    }

    /// Stops the call, and tells the client why.
    pub(crate) fn abort(&self, reason: impl Display) {
        let error = ToolError::protocol(ErrorCode::INTERNAL_ERROR, reason);
        let error = self.effects.mention_unknown_in_error(error);
        self.reply_early(self.encoder().failure(error));
        self.cancellation().cancel();
    }
}
