//! Runs a connection's requests, and moves their messages to its [`Outbound`](super::Outbound).

use std::{
    fmt,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};

use super::link::Admitted;
use crate::{Outgoing, ReplyStream, subscription};

/// Up to this, a call takes less time than handing it to another thread would.
const QUICK: Duration = Duration::from_micros(25);
/// Up to this, a call runs in place if nothing else is waiting.
const BRIEF: Duration = Duration::from_millis(1);

/// How long a tool's last calls on a connection ran before they first waited or returned.
#[derive(Debug, Default)]
pub(crate) struct Pace(AtomicU8);

impl Pace {
    const BRIEF: u8 = 0;
    const SLOW: u8 = 1;
    /// Each further quick call in a row adds one.
    const QUICK: u8 = 2;
    /// After 16 of them, one brief call is more likely an interrupt's doing than the tool's.
    const STEADY: u8 = Self::QUICK + 15;

    fn time<T>(&self, first_poll: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let output = first_poll();
        self.note(began.elapsed());
        output
    }

    fn note(&self, time: Duration) {
        let pace = match self.0.load(Relaxed) {
            pace if time <= QUICK => (pace + 1).clamp(Self::QUICK, Self::STEADY),
            Self::STEADY if time <= BRIEF => Self::QUICK,
            _ if time <= BRIEF => Self::BRIEF,
            _ => Self::SLOW,
        };
        self.0.store(pace, Relaxed);
    }

    fn is_worth_starting(&self, is_alone: bool) -> bool {
        match self.0.load(Relaxed) {
            Self::SLOW => false,
            Self::BRIEF => is_alone,
            _ => true,
        }
    }
}

/// A request that has been accepted, and has not begun.
pub(super) struct Pump {
    pub(super) stream: ReplyStream,
    pub(super) admitted: Admitted,
}

impl Pump {
    /// Whether its reader would most likely lose nothing by starting it itself.
    pub(super) fn is_worth_starting(&self, is_alone: bool) -> bool {
        self.stream.silent_tool().is_some_and(|tool| tool.pace().is_worth_starting(is_alone))
    }

    /// Gives how many of the connection's requests now wait for a worker.
    pub(super) fn spawn(self) -> usize {
        let ahead = self.admitted.link().unpolled.fetch_add(1, Relaxed);
        tokio::spawn(self.run());
        ahead + 1
    }

    /// Runs it up to its first wait. `None` if that was all of it.
    fn start(mut self) -> Option<BoxFuture<'static, ()>> {
        let first = match self.stream.silent_tool() {
            Some(tool) => {
                let (tool, cx) = (tool.clone(), &mut Context::from_waker(Waker::noop()));
                tool.pace().time(|| self.stream.poll_next(cx))
            }
            None => Poll::Pending,
        };
        match first {
            Poll::Ready(last) if last.as_ref().is_none_or(Outgoing::is_reply) => {
                self.admitted.finish(last);
                None
            }
            first => Some(self.forward(first).boxed()),
        }
    }

    async fn run(mut self) {
        self.admitted.link().unpolled.fetch_sub(1, Relaxed);
        self.admitted.turn().await;
        if let Some(rest) = self.start() {
            rest.await;
        }
    }

    /// Moves its messages to the connection, after the result of its first poll.
    pub(super) async fn forward(mut self, first: Poll<Option<Outgoing>>) {
        let mut next = match first {
            Poll::Ready(first) => first,
            Poll::Pending => self.stream.next().await,
        };
        let has_streamed = next.as_ref().is_some_and(|message| !message.is_reply());
        while let Some(message) = next.take_if(|message| !message.is_reply()) {
            // One unread message for each request, so that the rest coalesce where they are made.
            if self.admitted.link().send_and_wait(message).await {
                next = self.stream.next().await;
            }
        }
        // On a shared channel, the server that ends a subscription must also cancel its request.
        // That comes second, since a client ignores the result of a cancelled request.
        if let Some(id) = self.stream.subscription_id().filter(|_| has_streamed && next.is_some()) {
            self.admitted.send_after_reply(subscription::cancellation(id));
        }
        self.admitted.finish(next);
    }
}

/// A call that is likely to end at once, from
/// [`Connection::receive_in_place`](crate::Connection::receive_in_place). Dropping it gives it a
/// task of its own, like any other.
#[must_use]
pub struct QuickCall(pub(super) Option<Pump>);

impl QuickCall {
    /// Runs the handler on this thread, which must be in the runtime's context, until it returns or
    /// first waits. The rest goes on in a task.
    ///
    /// The handler may yet take any time, so something else must be ready to take over the reading.
    pub fn start(mut self) {
        if let Some(rest) = self.0.take().and_then(Pump::start) {
            tokio::spawn(rest);
        }
    }
}

impl Drop for QuickCall {
    fn drop(&mut self) {
        self.0.take().map(Pump::spawn);
    }
}

impl fmt::Debug for QuickCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QuickCall").field(&self.0.as_ref().map(|pump| &pump.stream)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the next call would start in place: among others, and alone.
    fn after(quick_calls: usize, then: &[Duration]) -> (bool, bool) {
        let pace = Pace::default();
        (0..quick_calls).for_each(|_| pace.note(QUICK));
        then.iter().for_each(|time| pace.note(*time));
        (pace.is_worth_starting(false), pace.is_worth_starting(true))
    }

    #[test]
    fn only_a_steady_tool_is_forgiven_and_only_one_brief_call() {
        assert_eq!(after(0, &[]), (false, true));
        assert_eq!(after(1, &[]), (true, true));
        assert_eq!(after(15, &[BRIEF]), (false, true));
        assert_eq!(after(16, &[BRIEF]), (true, true));
        assert_eq!(after(1000, &[BRIEF, BRIEF]), (false, true));
        assert_eq!(after(1000, &[BRIEF, QUICK, BRIEF]), (false, true));
        assert_eq!(after(1000, &[2 * BRIEF]), (false, false));
        assert_eq!(after(0, &[2 * BRIEF, QUICK]), (true, true));
    }
}
