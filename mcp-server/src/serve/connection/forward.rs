//! Runs the stream of one frame, and moves its messages to the connection's queue.

use std::{
    fmt,
    sync::atomic::Ordering::Relaxed,
    task::{Context, Poll, Waker},
};

use futures_util::{FutureExt, future::BoxFuture};

use super::{in_place::Stopwatch, parked};
use crate::{
    base::runtime,
    serve::{link::Admitted, methods::subscriptions, stream::ReplyStream},
    wire::Outgoing,
};

/// How often a tool is polled as it starts. The second poll ends one that only yielded, or whose wait
/// is over already, so that one which runs in place needs no task.
const FIRST_POLLS: u8 = 2;

/// A frame that has been accepted, and whose work has not begun.
pub(super) struct Forwarder {
    pub(super) stream: ReplyStream,
    /// Set for the call of a tool that is no task.
    pub(super) stopwatch: Option<Stopwatch>,
    pub(super) admitted: Admitted,
}

impl Forwarder {
    /// Runs it in a task, once it has its turn. Gives how many of the connection's frames now wait
    /// for a worker thread.
    pub(super) fn spawn(mut self) -> usize {
        let ahead = self.admitted.link().unpolled.fetch_add(1, Relaxed);
        runtime::spawn(async move {
            self.admitted.link().unpolled.fetch_sub(1, Relaxed);
            self.admitted.turn().await;
            if let Some(rest) = self.start() {
                rest.await;
            }
        });
        ahead + 1
    }

    /// Polls a tool up to [`FIRST_POLLS`] times. Gives what is left to do, if anything is.
    fn start(mut self) -> Option<BoxFuture<'static, ()>> {
        let Some(Stopwatch { pace, .. }) = &self.stopwatch else {
            return Some(self.forward(Poll::Pending).boxed());
        };
        if let Some(work) = self.stream.take_work() {
            let (call, pace) = (self.stream.calls()[0].clone(), pace.clone());
            let mut running = parked::run(call, work, self.forward(Poll::Pending).boxed()).boxed();
            return pace
                .time(|| poll_without_waker(|cx| running.poll_unpin(cx)))
                .is_pending()
                .then_some(running);
        }
        match pace.time(|| poll_without_waker(|cx| self.stream.poll_next(cx))) {
            Poll::Ready(last) if last.as_ref().is_none_or(Outgoing::is_reply) => {
                self.finish(last);
                None
            }
            first => Some(self.forward(first).boxed()),
        }
    }

    /// Moves all its messages to the connection. `first` is what a poll has given already.
    pub(super) async fn forward(mut self, first: Poll<Option<Outgoing>>) {
        let mut next = match first {
            Poll::Ready(first) => first,
            Poll::Pending => self.stream.next().await,
        };
        let has_streamed = next.as_ref().is_some_and(|message| !message.is_reply());
        while let Some(message) = next.take_if(|message| !message.is_reply()) {
            // The next is taken only when the transport has this one. Until then it stays in the
            // call's outbox, where newer progress replaces older.
            if self.admitted.link().send_and_wait(message).await {
                next = self.stream.next().await;
            }
        }
        // On a duplex connection, a server that ends a subscription must also cancel its request.
        // That comes after the reply, since a client ignores the reply to a cancelled request.
        if let Some(id) = self.stream.subscription_id().filter(|_| has_streamed && next.is_some()) {
            self.admitted.send_after_reply(subscriptions::cancellation(id));
        }
        self.finish(next);
    }

    fn finish(self, reply: Option<Outgoing>) {
        // The stopwatch is dropped before the reply is queued. Otherwise the client's next call
        // could see this one as running, and so not run in place.
        drop(self.stopwatch);
        self.admitted.finish(reply);
    }
}

/// No waker is needed, since whatever goes on with the call polls it again.
fn poll_without_waker<T>(mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    let cx = &mut Context::from_waker(Waker::noop());
    (0..FIRST_POLLS).map(|_| poll(cx)).find(Poll::is_ready).unwrap_or(Poll::Pending)
}

/// A call that is likely to end at once, from
/// [`Connection::receive_in_place`](crate::Connection::receive_in_place). Dropping it gives it a
/// task of its own, like any other.
#[must_use]
pub struct QuickCall(pub(super) Option<Forwarder>);

impl QuickCall {
    /// Runs the handler on this thread, which must be in the runtime's context, until it returns or
    /// waits for something else. The rest goes on in a task.
    ///
    /// The handler may yet take any time, so something else must be ready to take over the reading.
    pub fn start(mut self) {
        if let Some(rest) = self.0.take().and_then(Forwarder::start) {
            runtime::spawn(rest);
        }
    }
}

impl Drop for QuickCall {
    fn drop(&mut self) {
        if let Some(forwarder) = self.0.take() {
            forwarder.spawn();
        }
    }
}

impl fmt::Debug for QuickCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QuickCall").field(&self.0.as_ref().map(|it| &it.stream)).finish()
    }
}
