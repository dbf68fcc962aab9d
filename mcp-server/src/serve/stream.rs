//! The messages for one request, as a transport reads them.
//!
//! A request's *work* is a future whose value is the reply. What the handler sends before that,
//! such as progress, waits in the call's outbox. The stream gives those first, and then the reply.

use std::{
    any::Any,
    fmt,
    future::poll_fn,
    mem,
    panic::AssertUnwindSafe,
    slice,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_protocol::{LoggingLevel, RequestId};
use tokio::sync::oneshot;

use super::{
    audit::Report,
    batch::Batch,
    peer::Peer,
    supervise::{self, Role},
    telemetry::Observation,
};
use crate::{
    base::{
        ToolError, panic_error,
        runtime::{self, JoinHandle},
    },
    core::{Call, Invocation, Taken},
    wire::Outgoing,
};

/// What a server makes of one message. A transport must deal with each case, so none will be added.
#[derive(Debug)]
#[must_use]
pub enum Exchange {
    /// There is nothing to send, as for a notification or a response.
    Nothing,
    /// The reply was at hand.
    Reply(Outgoing),
    /// There is work to do, which starts when the stream is first polled.
    Stream(ReplyStream),
}

impl Exchange {
    /// Has its request reported when its reply is there. What has no reply is no request.
    pub(super) fn reported(mut self, report: Report) -> Self {
        match &mut self {
            Self::Reply(reply) => report.end(Some(reply)),
            Self::Stream(ReplyStream(StreamKind::Call(stream))) if stream.has_reply => {
                stream.report = report;
            }
            _ => report.discard(),
        }
        self
    }

    pub(super) fn of_batch(mut batch: Batch) -> Self {
        if batch.calls().is_empty() {
            batch.take_reply().map_or(Self::Nothing, Self::Reply)
        } else {
            Self::Stream(ReplyStream(StreamKind::Batch(batch.into())))
        }
    }
}

/// Notifications and questions for one request, and then its reply. If the request is cancelled,
/// the stream ends with no reply.
///
/// The handler never waits for the reader. Dropping the stream is hanging up, which cancels a
/// request of 2026-07-28. An older client's request runs on, since those cancel only by
/// notification. The stream needs a tokio runtime with its timer enabled.
pub struct ReplyStream(StreamKind);

enum StreamKind {
    Call(CallStream),
    Batch(Box<Batch>),
}

struct CallStream {
    call: Arc<Call>,
    peer: Option<Peer>,
    role: Role,
    work: Work,
    /// Set if the call is of a tool that is no task.
    tool: Option<Arc<Invocation>>,
    /// The work of a [silent](Invocation::is_silent) tool needs no task of its own: it sends nothing
    /// before its reply, so a slow reader cannot hold it up.
    is_silent: bool,
    /// Reads an older client's log level, once the handler has logged something.
    log_level: Option<BoxFuture<'static, Option<LoggingLevel>>>,
    report: Report,
    has_reply: bool,
    has_ended: bool,
}

enum Work {
    /// It has not begun, or runs whenever the stream is polled.
    Here(BoxFuture<'static, Option<Outgoing>>),
    Spawned(JoinHandle<Option<Outgoing>>),
    /// It was taken with [`ReplyStream::take_work`].
    Taken(oneshot::Receiver<Option<Outgoing>>),
    /// It gave this reply, which has not been read yet.
    Done(Option<Outgoing>),
}

impl ReplyStream {
    /// Like [`unboxed`](Self::unboxed), with one copy of the supervising code for all kinds of work.
    pub(super) fn new<W: Future<Output = Option<Outgoing>> + Send + 'static>(
        call: Arc<Call>,
        peer: Option<&Peer>,
        role: Role,
        work: impl FnOnce(Arc<Call>) -> W + Send + 'static,
    ) -> Self {
        let work: Box<dyn FnOnce(Arc<Call>) -> BoxFuture<'static, _> + Send> =
            Box::new(|call| work(call).boxed());
        Self::unboxed(call, peer, role, work)
    }

    /// A stream whose first poll starts `work`, under [`supervise`](supervise::supervise).
    pub(super) fn unboxed<W: Future<Output = Option<Outgoing>> + Send + 'static>(
        call: Arc<Call>,
        peer: Option<&Peer>,
        role: Role,
        work: impl FnOnce(Arc<Call>) -> W + Send + 'static,
    ) -> Self {
        let work = Box::pin(supervise::supervise(call.clone(), peer.cloned(), role, work));
        Self::of_work(call, peer, role, work)
    }

    /// A stream whose first poll starts `serving`. That gives a reply, or another stream of the same
    /// call, whose work this one then runs.
    pub(super) fn deferred(
        call: Arc<Call>,
        peer: Option<&Peer>,
        serving: impl Future<Output = Result<Exchange, ToolError>> + Send + 'static,
    ) -> Self {
        let own_call = call.clone();
        let work = async move {
            let reply = match serving.await {
                Ok(Exchange::Stream(stream)) => return stream.into_work()?.await,
                Ok(Exchange::Reply(reply)) => Some(reply),
                Ok(Exchange::Nothing) => None,
                Err(error) => Some(own_call.encoder().failure(error)),
            };
            own_call.end_with(reply.map(|reply| own_call.counted(reply)))
        };
        Self::of_work(call, peer, Role::Call, Box::pin(work))
    }

    /// The work of a call's stream that has not been polled.
    fn into_work(self) -> Option<BoxFuture<'static, Option<Outgoing>>> {
        let StreamKind::Call(mut stream) = self.0 else { return None };
        // Dropping it must not count as hanging up.
        stream.has_ended = true;
        let Work::Here(work) = mem::replace(&mut stream.work, Work::Done(None)) else {
            return None;
        };
        Some(work)
    }

    fn of_work(
        call: Arc<Call>,
        peer: Option<&Peer>,
        role: Role,
        work: BoxFuture<'static, Option<Outgoing>>,
    ) -> Self {
        let (work, peer) = (Work::Here(work), peer.cloned());
        Self(StreamKind::Call(CallStream {
            call,
            peer,
            role,
            work,
            tool: None,
            is_silent: false,
            log_level: None,
            report: Report::default(),
            has_reply: true,
            has_ended: false,
        }))
    }

    /// Marks it as the call of a tool that is no task, if there is one.
    pub(super) fn of_tool(mut self, tool: Option<Arc<Invocation>>) -> Self {
        if let StreamKind::Call(stream) = &mut self.0 {
            stream.is_silent = tool.as_deref().is_some_and(Invocation::is_silent);
            stream.tool = tool;
        }
        self
    }

    /// Gives the work that the first poll would spawn, for the caller to run to its end. The stream
    /// still gives all the messages.
    pub(super) fn take_work(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        let StreamKind::Call(stream) = &mut self.0 else { return None };
        let (work, call) = (stream.take_work()?, stream.call.clone());
        let (sender, receiver) = oneshot::channel();
        stream.work = Work::Taken(receiver);
        Some(AssertUnwindSafe(work).catch_unwind().map(move |outcome| {
            _ = sender.send(outcome.unwrap_or_else(|panic| Some(panic_reply(&call, &*panic))));
        }))
    }

    /// Runs the work in the request's span, and reports how it ended.
    pub(super) fn observed(mut self, observation: Observation) -> Self {
        if let StreamKind::Call(stream) = &mut self.0
            && let Work::Here(work) = mem::replace(&mut stream.work, Work::Done(None))
        {
            stream.work =
                Work::Here(observation.around(stream.call.clone(), stream.role, work).boxed());
        }
        self
    }

    /// For a stream that no request opened, so that not even an error may answer it.
    pub(super) fn without_reply(mut self) -> Self {
        if let StreamKind::Call(stream) = &mut self.0 {
            stream.has_reply = false;
        }
        self
    }

    /// Makes it one of a batch's calls. Each gets a task of its own, so that none holds up another.
    pub(super) fn add_to(self, batch: &mut Batch, report: Report) {
        if let StreamKind::Call(mut stream) = self.0 {
            stream.is_silent = false;
            let call = stream.call.clone();
            batch.add_call(
                call,
                futures_util::stream::poll_fn(move |cx| stream.poll_next(cx)),
                report,
            );
        }
    }

    /// Its one call, or those of its batch.
    pub(super) fn calls(&self) -> &[Arc<Call>] {
        match &self.0 {
            StreamKind::Call(stream) => slice::from_ref(&stream.call),
            StreamKind::Batch(batch) => batch.calls(),
        }
    }

    /// The id of the request, if it opened a subscription.
    pub(super) fn subscription_id(&self) -> Option<&RequestId> {
        let StreamKind::Call(stream) = &self.0 else { return None };
        (stream.role == Role::Subscription).then_some(&stream.call.id)
    }

    /// Whether it calls a [silent](Invocation::is_silent) tool.
    pub(super) fn is_silent(&self) -> bool {
        matches!(&self.0, StreamKind::Call(stream) if stream.is_silent)
    }

    /// The name of the tool, if it calls one that is no task.
    pub(super) fn tool_name(&self) -> Option<&str> {
        let StreamKind::Call(stream) = &self.0 else { return None };
        Some(&stream.tool.as_ref()?.name)
    }

    /// Polls for the next message. `futures::stream::poll_fn` makes a `Stream` of this.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        match &mut self.0 {
            StreamKind::Call(stream) => stream.poll_next(cx),
            StreamKind::Batch(batch) => batch.poll_next(cx),
        }
    }

    /// The next message, or `None` at the end. Safe to cancel.
    pub async fn next(&mut self) -> Option<Outgoing> {
        poll_fn(|cx| self.poll_next(cx)).await
    }
}

impl CallStream {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        // The work comes first: once it is done, all that it sent is in the outbox.
        let is_done = self.poll_work(cx).is_ready();
        let reply = loop {
            match self.call.outbox.take((!is_done).then(|| cx.waker())) {
                Taken::Message(message) => return Poll::Ready(Some(message)),
                Taken::NeedsLogLevel => ready!(self.poll_log_level(cx)),
                Taken::EarlyEnd(reply) => break reply,
                Taken::Nothing => match &mut self.work {
                    Work::Done(reply) => break reply.take(),
                    _ => return Poll::Pending,
                },
            }
        };
        self.has_ended = true;
        self.report.note_call(&self.call);
        mem::take(&mut self.report).end(reply.as_ref());
        Poll::Ready(reply.filter(|_| self.has_reply))
    }

    /// The work, if it has not begun and must run apart from the stream's reader.
    fn take_work(&mut self) -> Option<BoxFuture<'static, Option<Outgoing>>> {
        if !self.is_silent
            && matches!(self.work, Work::Here(_))
            && let Work::Here(work) = mem::replace(&mut self.work, Work::Done(None))
        {
            return Some(work);
        }
        None
    }

    fn poll_work(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(work) = self.take_work() {
            self.work = Work::Spawned(runtime::spawn(work));
        }
        let reply = match &mut self.work {
            Work::Here(work) => ready!(work.poll_unpin(cx)),
            // Any error but a panic means that the runtime is stopping.
            Work::Spawned(task) => ready!(task.poll_unpin(cx)).unwrap_or_else(|error| {
                Some(panic_reply(&self.call, &*error.try_into_panic().ok()?))
            }),
            Work::Taken(reply) => ready!(reply.poll_unpin(cx)).unwrap_or_default(),
            Work::Done(_) => return Poll::Ready(()),
        };
        self.work = Work::Done(reply);
        Poll::Ready(())
    }

    fn poll_log_level(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let reading = self.log_level.get_or_insert_with(|| {
            let peer = self.peer.clone();
            Box::pin(async move { peer?.log_level().await.ok()? })
        });
        reading.poll_unpin(cx).map(|level| self.call.outbox.set_log_level(level))
    }

    /// On HTTP, the older revisions say that a lost connection is no cancellation.
    fn outlives_hang_up(&self) -> bool {
        self.call.revision.has_handshake()
            && self.role == Role::Call
            && !matches!(self.peer, Some(Peer::Connected(_)))
    }
}

/// `supervise` catches a handler's panic, but not one in the `tracing` subscriber.
fn panic_reply(call: &Call, panic: &(dyn Any + Send)) -> Outgoing {
    call.encoder().failure(panic_error(panic))
}

impl Drop for CallStream {
    fn drop(&mut self) {
        match self.has_ended {
            true => {}
            false if self.outlives_hang_up() => self.call.outbox.discard(),
            false => self.call.cancel(),
        }
        // Unfinished work goes on: to its end for an older client, and otherwise for the time that
        // a cancelled handler has to tidy up.
        if let Work::Here(work) = mem::replace(&mut self.work, Work::Done(None)) {
            runtime::spawn_if_running(work);
        }
    }
}

impl fmt::Debug for ReplyStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = match &self.0 {
            StreamKind::Call(stream) => Some(&stream.call.id),
            StreamKind::Batch(_) => None,
        };
        f.debug_struct("ReplyStream").field("id", &id).finish()
    }
}
