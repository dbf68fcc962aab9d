//! The queue of messages that a duplex transport writes.

use std::{
    fmt,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use crate::{base::Drain, serve::link::Link, wire::Outgoing};

/// The sending half of a [`Connection`](crate::Connection): the messages to write, one to a frame.
///
/// It ends once the input has ended and every request is done. Drop it if the client is gone, which
/// cancels all that still runs.
pub struct Outbound {
    pub(super) link: Arc<Link>,
    pub(super) drain: Drain,
}

impl Outbound {
    /// The next message, or `None` at the end. Safe to cancel.
    pub async fn next(&mut self) -> Option<Outgoing> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Polls for the next message. `futures::stream::poll_fn` makes a `Stream` of this.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        self.link.take(Some(cx.waker()))
    }

    /// The next message if it is ready now, so that a transport can write several at once.
    pub fn try_next(&mut self) -> Option<Outgoing> {
        match self.link.take(None) {
            Poll::Ready(message) => message,
            Poll::Pending => None,
        }
    }

    /// Like dropping it, but waits for cancelled handlers to tidy up. Call it before the process
    /// exits.
    pub async fn close(self) {
        let drain = self.drain.clone();
        drop(self);
        drain.begin(Duration::ZERO);
        drain.finished().await;
    }
}

impl Drop for Outbound {
    fn drop(&mut self) {
        self.link.close();
    }
}

impl fmt::Debug for Outbound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbound").finish_non_exhaustive()
    }
}
