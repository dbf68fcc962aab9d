//! The messages for one request, as a transport reads them.

use std::{
    fmt,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_protocol::{LoggingLevel, RequestId};
use tracing::Instrument;

use super::{Batch, Failure, Outgoing, telemetry::Observation};
use crate::{
    Tool,
    call::{Call, Handler, Invocation, Role, ThresholdNeeded, supervise},
};

/// Notifications and questions for one request, and then its reply. If the request is cancelled,
/// the stream ends with no reply.
///
/// The handler never waits for the reader. Dropping the stream is hanging up, which cancels a
/// request of 2026-07-28. An older client's request runs on, since those cancel only by
/// notification. The stream needs a tokio runtime with its timer enabled.
pub struct ReplyStream(Kind);

enum Kind {
    Call(CallStream),
    Batch(Box<Batch>),
}

struct CallStream {
    call: Arc<Call>,
    /// The work, until it finishes or moves to a task of its own.
    work: Option<BoxFuture<'static, ()>>,
    role: Role,
    /// Set if the work runs in the reader's task.
    in_place: Option<Arc<Invocation>>,
    outlives_hang_up: bool,
    has_reply: bool,
    threshold: Option<BoxFuture<'static, Option<LoggingLevel>>>,
    ended: bool,
}

impl ReplyStream {
    pub(super) fn new<Work: Future<Output = Option<Outgoing>> + Send + 'static>(
        call: Arc<Call>,
        role: Role,
        work: impl FnOnce(Arc<Call>) -> Work + Send + 'static,
    ) -> Self {
        let on_its_own = call.peer.as_ref().is_none_or(|peer| peer.link.is_none());
        Self(Kind::Call(CallStream {
            work: Some(Box::pin(supervise(call.clone(), role, work))),
            role,
            in_place: None,
            outlives_hang_up: call.revision.has_handshake() && on_its_own && role == Role::Call,
            has_reply: true,
            threshold: None,
            ended: false,
            call,
        }))
    }

    pub(super) fn batch(batch: Batch) -> Self {
        Self(Kind::Batch(Box::new(batch)))
    }

    /// Whether to run the work in the reader's task, which saves a task. That suits work which is
    /// alone on its stream and sends nothing before its reply, so that no reader can hold it up.
    pub(super) fn in_place(mut self, in_place: Option<Arc<Invocation>>) -> Self {
        if let Kind::Call(stream) = &mut self.0 {
            stream.in_place = in_place;
        }
        self
    }

    /// Runs the work in the request's span, and reports how it ended.
    pub(super) fn observed(mut self, observation: Observation) -> Self {
        if let Kind::Call(CallStream { call, work, role, .. }) = &mut self.0
            && let Some(inner) = work.take()
        {
            let (call, role) = (call.clone(), *role);
            *work = Some(Box::pin(async move {
                let mut inner = inner.instrument(observation.span.clone());
                // A task goes on after its request has ended.
                let is_done = poll_fn(|cx| match inner.poll_unpin(cx) {
                    Poll::Pending if call.is_task() => Poll::Ready(false),
                    poll => poll.map(|()| true),
                });
                let rest = (!is_done.await).then(|| {
                    let span = observation.task_span(&call);
                    inner.into_inner().instrument(span)
                });
                // Cancelling is how a client ends a subscription.
                let counts =
                    |it: &&Failure| role == Role::Call || !matches!(it, Failure::Cancelled);
                observation.end(call.ending.get().and_then(Option::as_ref).filter(counts));
                if let Some(task) = rest {
                    task.await;
                }
            }));
        }
        self
    }

    /// For a stream that no request opened, and so no error can answer.
    pub(super) fn without_reply(mut self) -> Self {
        if let Kind::Call(stream) = &mut self.0 {
            stream.has_reply = false;
        }
        self
    }

    /// The call behind a stream that is not a batch.
    pub(crate) fn call(&self) -> Option<&Arc<Call>> {
        match &self.0 {
            Kind::Call(stream) => Some(&stream.call),
            Kind::Batch(_) => None,
        }
    }

    /// The id of the request, if it opened a subscription.
    pub(crate) fn subscription_id(&self) -> Option<&RequestId> {
        let Kind::Call(stream) = &self.0 else { return None };
        (stream.role == Role::Subscription).then_some(&stream.call.id)
    }

    /// The tool, if the work runs in place.
    pub(crate) fn silent_tool(&self) -> Option<&Tool> {
        let Kind::Call(stream) = &self.0 else { return None };
        let Handler::Tool(tool) = &stream.in_place.as_ref()?.handler else { return None };
        Some(tool)
    }

    /// Polls for the next message. `futures::stream::poll_fn` makes a `Stream` of this.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        match &mut self.0 {
            Kind::Call(stream) => stream.poll_next(cx),
            Kind::Batch(batch) => batch.poll_next(cx),
        }
    }

    /// The next message, or `None` at the end. Safe to cancel.
    pub async fn next(&mut self) -> Option<Outgoing> {
        poll_fn(|cx| self.poll_next(cx)).await
    }
}

impl CallStream {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        if let Some(mut work) = self.work.take() {
            if self.in_place.is_none() {
                tokio::spawn(work);
            } else if work.poll_unpin(cx).is_pending() {
                self.work = Some(work);
            }
        }
        loop {
            match ready!(self.call.outbox.poll_next(cx)) {
                Ok(message) => {
                    self.ended = message.as_ref().is_none_or(Outgoing::is_reply);
                    return Poll::Ready(message.filter(|_| self.has_reply || !self.ended));
                }
                Err(ThresholdNeeded) => {
                    let lookup = self.threshold.get_or_insert_with(|| {
                        let peer = self.call.peer.clone();
                        Box::pin(async move { peer?.log_level().await.ok()? })
                    });
                    self.call.outbox.set_threshold(ready!(lookup.poll_unpin(cx)));
                }
            }
        }
    }
}

impl Drop for CallStream {
    fn drop(&mut self) {
        match (self.ended, self.outlives_hang_up) {
            (true, _) => {}
            (false, true) => self.call.outbox.discard(),
            (false, false) => self.call.cancel(),
        }
        // Unfinished work still gets its grace, or runs on for an older client.
        if let (Some(work), Ok(runtime)) = (self.work.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(work);
        }
    }
}

impl fmt::Debug for ReplyStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyStream").field("id", &self.call().map(|call| &call.id)).finish()
    }
}
