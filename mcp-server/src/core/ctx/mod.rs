//! A handler's view of its request.

mod ask;
mod claim;
mod handoff;
mod keyed;
mod once;
mod operator_wait;
mod page;
mod persist;
mod save;
mod step;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

pub use ask::Elicitation;
pub use handoff::Handoff;
use mcp_protocol::{
    ClientCapabilities, Implementation, LoggingLevel, LoggingMessageNotificationParams,
    ProgressNotificationParams, ProgressToken, RequestId, RequestMeta, method,
};
pub use page::{Page, PageCursor};
use parking_lot::Mutex;
use save::Saving;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{
    access::Caller,
    call::{Call, Invocation},
    server::Server,
    state::State,
    toolset::{Mount, ROOT},
};
use crate::{
    base::{Principal, ToolError, TransportContext, ValueBudget, runtime::Handle},
    durable::Lease,
    replay::Attempt,
    schema::Mending,
    wire::Outgoing,
};

/// What a tool, resource or prompt knows of its request, and how it talks to the client. It is
/// cheap to clone.
///
/// # Handlers run again
///
/// A question that has no answer yet fails with "input required". Pass that on with `?`. Once the
/// client has answered, the handler runs again from the top, and this time the question gives its
/// answer. So ask before you change anything, keep a value that must not vary between runs in
/// [`memo`](Self::memo), and put an effect in [`once`](Self::once).
/// Questions that are awaited together, as by `tokio::join!`, share a round.
/// All of this is the same for every revision of the protocol.
#[derive(Clone)]
pub struct Ctx(Arc<Inner>, MountIndex);

/// The toolset whose state a context gives.
type MountIndex = usize;

struct Inner {
    call: Arc<Call>,
    /// The rounds that were completed before this attempt.
    round: u32,
    /// Lists, completions and extensions' methods have no rounds, since the protocol allows them
    /// none.
    can_ask: bool,
    attempt: Mutex<Attempt>,
    invocation: Option<Arc<Invocation>>,
    /// Set once the call has a record.
    lease: OnceLock<Lease>,
    /// Made when a step first needs the store.
    saving: OnceLock<Box<Saving>>,
    /// The server's runtime. A handler may move to that of a `Local` engine, where leases and the
    /// store's operations must not run.
    runtime: Option<Handle>,
}

impl Ctx {
    /// The context of one attempt. `lease` is set if the attempt goes on from a record.
    pub(crate) fn new(
        call: Arc<Call>,
        invocation: Option<Arc<Invocation>>,
        attempt: Option<Attempt>,
        lease: Option<Lease>,
    ) -> Self {
        let can_ask =
            attempt.is_some() && invocation.as_ref().is_none_or(|it| it.handler.can_ask());
        let attempt = attempt.unwrap_or_default();
        let (round, attempt) = (attempt.round(), attempt.into());
        let lease = lease.map(OnceLock::from).unwrap_or_default();
        let runtime = Handle::try_current().ok();
        let saving = OnceLock::new();
        let mount = invocation.as_ref().map_or(ROOT, |it| it.mount().index);
        Self(
            Arc::new(Inner { call, round, can_ask, attempt, invocation, lease, saving, runtime }),
            mount,
        )
    }

    /// The same context, with the state of another toolset.
    pub(crate) fn within(&self, mount: MountIndex) -> Self {
        Self(self.0.clone(), mount)
    }

    pub(crate) fn mount(&self) -> &Mount {
        &self.server().published().mounts[self.1]
    }

    #[cfg(feature = "search")]
    pub(crate) fn call(&self) -> &Arc<Call> {
        &self.0.call
    }

    /// For what cannot ask: lists, completions and filters.
    pub(crate) fn without_rounds(call: Arc<Call>) -> Self {
        Self::new(call, None, None, None)
    }

    pub(crate) fn mending(&self) -> Mending {
        self.server().handlers().mending
    }

    /// What the call's arguments may have in JSON values.
    pub(crate) fn budget(&self) -> ValueBudget {
        ValueBudget::new(self.server().limits().message_values)
    }

    pub(crate) fn ignored_arguments(&self) -> &[String] {
        &self.server().handlers().ignored_arguments
    }

    /// The request's JSON-RPC id.
    pub fn request_id(&self) -> &RequestId {
        &self.0.call.id
    }

    /// The revision of this request, such as `2026-07-28`.
    pub fn protocol_version(&self) -> &str {
        self.0.call.revision.as_str()
    }

    /// What the client declared for this request, or in its handshake.
    pub fn client_capabilities(&self) -> &ClientCapabilities {
        self.0.call.capabilities()
    }

    /// What the client calls itself. Never base a security decision on it.
    pub fn client_info(&self) -> Option<&Implementation> {
        self.0.call.client_info()
    }

    /// Whether the client declared the extension with this name.
    pub fn client_supports_extension(&self, name: &str) -> bool {
        self.client_capabilities().extension(name).is_some()
    }

    /// Who the transport authenticated. `None` on stdio, or without authorization.
    pub fn principal(&self) -> Option<Arc<Principal>> {
        self.0.call.principal()
    }

    /// Whether the caller holds this scope, or one that implies it. Whoever started a stdio server
    /// holds every scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.server().policy().grants(self.transport(), scope)
    }

    /// Fails unless the caller holds these scopes, for a need that depends on the arguments. Passed
    /// on with `?`, the error is the same as for a definition's own scopes: on HTTP a 403, from
    /// which the client steps up and calls again.
    ///
    /// Call it first. Once progress or a question has begun the response, or the call is a task,
    /// the client gets only the error.
    ///
    /// ```
    /// # fn check(ctx: &mcp_server::Ctx, amount: u32) -> Result<(), mcp_server::ToolError> {
    /// if amount > 1000 {
    ///     ctx.require_scopes(["refunds:large"])?;
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn require_scopes(
        &self,
        scopes: impl IntoIterator<Item: Into<String>>,
    ) -> Result<(), ToolError> {
        // The refusal names the definition's own scopes too, so that the client's new token has all
        // that the call needs.
        let own = self.0.invocation.as_ref().map(|invocation| invocation.entry().scopes());
        let mut needed = own.unwrap_or_default().to_vec();
        needed.extend(scopes.into_iter().map(Into::into));
        needed.sort_unstable();
        needed.dedup();
        Caller::of(&self.0.call).authorize_untrusted(&needed)
    }

    /// Whether the resource with this fixed URI exists for the caller, as
    /// [`visible`](crate::ServerBuilder::visible) decides. A filter must not call this.
    pub fn sees_resource(&self, uri: &str) -> bool {
        Caller::of(&self.0.call).find(&self.server().snapshot().resources, uri).is_some()
    }

    /// The values that the transport attached.
    pub fn transport(&self) -> &TransportContext {
        &self.0.call.transport
    }

    /// The request's `_meta`, which is empty if it had none.
    pub fn meta(&self) -> &RequestMeta {
        self.0.call.meta()
    }

    /// The state of this type, from the innermost [toolset](crate::Toolset::state) that has one, or
    /// else from the [server](crate::ServerBuilder::state).
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        self.mount().states.get()
    }

    /// The server, for [`Server::resource_updated`].
    pub fn server(&self) -> &Server {
        &self.0.call.server
    }

    /// Fires when the request is cancelled or runs out of time. The handler then has
    /// [`Limits::cancel_grace`](crate::Limits::cancel_grace) to tidy up before it is dropped.
    pub fn cancellation(&self) -> &CancellationToken {
        self.0.call.cancellation()
    }

    /// Whether [`cancellation`](Self::cancellation) has fired.
    pub fn is_cancelled(&self) -> bool {
        self.0.call.is_cancelled()
    }

    /// Waits until the request is over, however it ends, and no clone of its context is left. For a
    /// client before 2026-07-28, one request lasts through all of a call's rounds.
    pub fn request_ended(&self) -> impl Future<Output = ()> + use<> {
        self.0.call.dropped()
    }

    /// Whether the call was cancelled because its server is shutting down. A resumable task then goes
    /// on in another process, so its handler should not undo its work.
    pub fn is_interrupted(&self) -> bool {
        self.0.call.is_interrupted()
    }

    /// The token under which the client wants to hear of progress.
    pub fn progress_token(&self) -> Option<&ProgressToken> {
        self.0.call.progress_token.as_ref()
    }

    /// Whether progress would reach the client.
    pub fn wants_progress(&self) -> bool {
        self.progress_token().is_some() || self.0.call.is_task()
    }

    /// Reports progress, if the client wants it.
    ///
    /// It never blocks: a slow reader gets only the latest value, and always before the result.
    /// The first value counts even if it is 0. Later ones that do not increase are ignored. In a
    /// task it becomes the status message.
    pub fn progress(&self, progress: f64, total: impl Into<Option<f64>>) {
        self.report(progress, total.into(), None, 1);
    }

    /// Like [`progress`](Self::progress), with a note on what is happening.
    pub fn progress_message(
        &self,
        progress: f64,
        total: impl Into<Option<f64>>,
        message: impl AsRef<str>,
    ) {
        self.report(progress, total.into(), Some(message.as_ref()), 1);
    }

    /// Like [`progress`](Self::progress), for a report of another server. Several of those can
    /// arrive together, so up to 16 wait for the reader before one replaces another.
    pub fn forward_progress(&self, report: ProgressNotificationParams) {
        self.report(report.progress, report.total, report.message.as_deref(), 16);
    }

    fn report(&self, progress: f64, total: Option<f64>, message: Option<&str>, most_unread: usize) {
        match (self.0.call.task.get(), self.progress_token()) {
            (Some(task), _) => task.progress(progress, total, message),
            (None, Some(token)) => {
                self.0.call.outbox.progress(token, progress, total, message, most_unread)
            }
            (None, None) => {}
        }
    }

    /// Sends the client a log message, if it asked for this level or a lower one.
    ///
    /// It never blocks. Messages are dropped while 128 KiB of their level are unread.
    #[deprecated = "the specification deprecates logging to the client; use `tracing`"]
    pub fn log(&self, level: LoggingLevel, data: impl Serialize) {
        self.0.call.outbox.log(level, || {
            let data = serde_json::to_value(data)
                .inspect_err(|error| tracing::warn!(%error, "a log message is not JSON"))
                .ok()?;
            let params = LoggingMessageNotificationParams::new(level, data);
            Some(Outgoing::notification(method::MESSAGE, params))
        });
    }

    /// Like [`log`](Self::log), for a message of another server, with its logger and `_meta`.
    pub fn forward_log(&self, message: LoggingMessageNotificationParams) {
        let level = message.level;
        self.0.call.outbox.log(level, || Some(Outgoing::notification(method::MESSAGE, message)));
    }
}

impl fmt::Debug for Ctx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ctx")
            .field("request_id", self.request_id())
            .field("protocol_version", &self.protocol_version())
            .field("input_round", &self.0.round)
            .finish_non_exhaustive()
    }
}
