//! What a call sends before its reply: progress, log messages, questions and notifications. It
//! stays small however slowly the client reads.

use std::{collections::VecDeque, task::Waker};

use mcp_protocol::{LoggingLevel, ProgressNotificationParams, ProgressToken, method};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::wire::Outgoing;

/// The bytes of unread log messages of one level. Each level has its own room, so that a flood of
/// debug messages cannot crowd out an error.
const LOG_BYTES: usize = 128 * 1024;

/// The lowest level of log message that a client wants.
#[derive(Clone, Copy)]
pub(super) enum LogThreshold {
    /// `None` if it wants none.
    Known(Option<LoggingLevel>),
    /// An older client set it in an earlier request. Finding it may take a read of the store, so
    /// that is done only if the handler logs.
    NotReadYet,
}

pub(crate) struct Outbox(Mutex<Inner>);

struct Inner {
    phase: Phase,
    queue: VecDeque<Queued>,
    /// The value, total and message that each [`Queued::Progress`] stands for.
    progress: VecDeque<(f64, Option<f64>, Option<String>)>,
    highest_progress: f64,
    threshold: LogThreshold,
    /// The bytes of queued log messages, by level.
    log_bytes: [usize; 8],
    reader: Option<Waker>,
}

enum Phase {
    Open,
    /// The work has ended. Its reply follows what is queued.
    Closed,
    /// The stream ends without waiting for the work: with this reply, or with none if the call was
    /// cancelled.
    EndedEarly(Option<Box<Outgoing>>),
}

enum Queued {
    Progress(ProgressToken),
    Log(LoggingLevel, Outgoing),
    /// The sender hears when the message is taken.
    Message(Outgoing, Option<oneshot::Sender<()>>),
}

/// What the reader finds in an outbox.
pub(crate) enum Taken {
    Message(Outgoing),
    Nothing,
    /// The next message is a log message, and the reader must first call
    /// [`set_log_level`](Outbox::set_log_level).
    NeedsLogLevel,
    /// The stream ends now, with this reply if there is one. The work's own reply is not to be
    /// sent.
    EarlyEnd(Option<Outgoing>),
}

impl Outbox {
    pub(super) fn new(threshold: LogThreshold) -> Self {
        Self(Mutex::new(Inner {
            phase: Phase::Open,
            queue: VecDeque::new(),
            progress: VecDeque::new(),
            highest_progress: f64::NEG_INFINITY,
            threshold,
            log_bytes: [0; 8],
            reader: None,
        }))
    }

    /// Makes a change if the outbox is open, and wakes the reader.
    fn change(&self, change: impl FnOnce(&mut Inner)) {
        let mut inner = self.0.lock();
        if !inner.is_open() {
            return;
        }
        change(&mut inner);
        let reader = inner.reader.take();
        drop(inner);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    /// Queues a report. If `most_unread` are there already, it replaces the newest.
    pub(crate) fn progress(
        &self,
        token: &ProgressToken,
        value: f64,
        total: Option<f64>,
        message: Option<&str>,
        most_unread: usize,
    ) {
        self.change(|inner| {
            if !value.is_finite() || value <= inner.highest_progress {
                return;
            }
            inner.highest_progress = value;
            let latest = (value, total.filter(|t| t.is_finite()), message.map(str::to_owned));
            if inner.progress.len() < most_unread {
                inner.queue.push_back(Queued::Progress(token.clone()));
            } else {
                inner.progress.pop_back();
            }
            inner.progress.push_back(latest);
        });
    }

    /// Queues a log message, which is encoded only if it is wanted and there is room.
    pub(crate) fn log(&self, level: LoggingLevel, encode: impl FnOnce() -> Option<Outgoing>) {
        let has_room = |inner: &Inner| {
            inner.is_open() && inner.wants(level) && inner.log_bytes[level as usize] < LOG_BYTES
        };
        // Encoding runs the author's `Serialize`, so it is done without the lock.
        let wanted = has_room(&self.0.lock());
        let Some(message) = wanted.then(encode).flatten() else { return };
        self.change(|inner| {
            inner.log_bytes[level as usize] += message.allocated();
            inner.queue.push_back(Queued::Log(level, message));
        });
    }

    pub(crate) fn set_log_level(&self, level: Option<LoggingLevel>) {
        self.0.lock().threshold = LogThreshold::Known(level);
    }

    /// Queues a message without waiting. The caller must limit how many it posts.
    pub(crate) fn post(&self, message: Outgoing) {
        self.change(|inner| inner.queue.push_back(Queued::Message(message, None)));
    }

    /// Sends a message, and waits until the transport has taken it. False if it never will.
    pub(crate) async fn send(&self, message: Outgoing) -> bool {
        let (taken, wait) = oneshot::channel();
        self.change(|inner| inner.queue.push_back(Queued::Message(message, Some(taken))));
        wait.await.is_ok()
    }

    /// Takes no more messages. The reader is not woken, since the end of the work does that.
    pub(super) fn close(&self) {
        let mut inner = self.0.lock();
        if inner.is_open() {
            inner.phase = Phase::Closed;
        }
    }

    /// Ends the stream with this reply, after what is queued.
    pub(super) fn end_early(&self, reply: Outgoing) {
        self.change(|inner| inner.phase = Phase::EndedEarly(Some(reply.into())));
    }

    /// Ends the stream at once, and drops whatever has not been read.
    pub(crate) fn discard(&self) {
        let mut inner = self.0.lock();
        inner.queue.clear();
        inner.phase = Phase::EndedEarly(None);
        let reader = inner.reader.take();
        drop(inner);
        reader.into_iter().for_each(Waker::wake);
    }

    /// Has `waker` hear of the first message or early end. It is for an outbox that no handler has
    /// yet, so only a cancellation can have come before.
    pub(crate) fn watch(&self, waker: Waker) {
        let mut inner = self.0.lock();
        if inner.is_open() {
            inner.reader = Some(waker);
        } else {
            drop(inner);
            waker.wake();
        }
    }

    /// Takes the next message. If there is nothing, `waker` hears when that changes.
    pub(crate) fn take(&self, waker: Option<&Waker>) -> Taken {
        let mut inner = self.0.lock();
        loop {
            let message = match inner.queue.pop_front() {
                None if let Phase::EndedEarly(reply) = &mut inner.phase => {
                    return Taken::EarlyEnd(reply.take().map(|reply| *reply));
                }
                None => {
                    inner.reader = waker.cloned();
                    return Taken::Nothing;
                }
                Some(log @ Queued::Log(..))
                    if matches!(inner.threshold, LogThreshold::NotReadYet) =>
                {
                    inner.queue.push_front(log);
                    return Taken::NeedsLogLevel;
                }
                Some(Queued::Log(level, message)) => {
                    inner.log_bytes[level as usize] -= message.allocated();
                    inner.wants(level).then_some(message)
                }
                Some(Queued::Progress(token)) => {
                    inner.progress.pop_front().map(|(value, total, text)| {
                        let mut params = ProgressNotificationParams::new(token, value);
                        (params.total, params.message) = (total, text);
                        Outgoing::notification(method::PROGRESS, params)
                    })
                }
                Some(Queued::Message(message, taken)) => {
                    _ = taken.map(|taken| taken.send(()));
                    Some(message)
                }
            };
            if let Some(message) = message {
                return Taken::Message(message);
            }
        }
    }
}

impl Inner {
    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    fn wants(&self, level: LoggingLevel) -> bool {
        match self.threshold {
            LogThreshold::Known(lowest) => lowest.is_some_and(|lowest| level >= lowest),
            LogThreshold::NotReadYet => true,
        }
    }
}
