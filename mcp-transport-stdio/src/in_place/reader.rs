//! The active reader and the standby, and how they swap roles. The parent module explains the
//! steps.

use std::{
    io,
    pin::pin,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use futures_util::future::poll_immediate;
use mcp_server::{CancellationToken, Connection, protocol::frame::Lines};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::Handle;

use super::writer::Writer;
use crate::{lines::pass_line, standard::Stream};

/// How often the standby checks the offer. A stuck call delays input by one to two intervals.
const CHECK_INTERVAL: Duration = Duration::from_millis(2);
/// Asking how much input is waiting takes a system call, so the reader asks only after it has been
/// busy for this long.
const BACKLOG_CHECK_AFTER: Duration = Duration::from_micros(50);
/// Handlers run on these threads, and tokio does not reveal its workers' stack size. This is the
/// size of the main thread's stack on Linux.
const STACK_BYTES: usize = 8 * 1024 * 1024;

/// What the two reading threads share.
pub(super) struct Reader {
    input: Stream,
    writer: Arc<Writer>,
    runtime: Handle,
    handover: Mutex<Handover>,
    wake_standby: Condvar,
    stopped: CancellationToken,
    failure: OnceLock<io::Error>,
}

/// What a thread needs in order to be the active reader.
struct ReadState {
    connection: Box<Connection>,
    lines: Box<Lines>,
}

/// Where the active reader leaves its [`ReadState`] while it does something that can block.
struct Handover {
    /// `Some` during an offer, and also while the active reader waits for input, so that
    /// [`Reader::stop`] can end the connection at once.
    connection: Option<Box<Connection>>,
    /// `Some` only during an offer: while the active reader runs a call or writes.
    lines: Option<Box<Lines>>,
    /// Counts the offers, so that the standby can tell one long offer from several short ones.
    offer_count: u64,
    standby: Standby,
    /// Set by [`Reader::stop`]. If the active reader holds the connection at that moment, it ends
    /// the connection itself when it next comes here.
    stop_reason: Option<StopReason>,
}

/// What the thread that is not the active reader is doing.
#[derive(Clone, Copy, PartialEq)]
enum Standby {
    /// It must be woken for the next offer.
    Asleep,
    /// It checks the offer every [`CHECK_INTERVAL`].
    Watching,
    /// It is still in the call or write that cost it the active role, so it cannot take over.
    Stuck,
}

/// Why reading stops. That decides how long running calls get to finish.
#[derive(Clone, Copy)]
pub(super) enum StopReason {
    /// The input ended or failed, or nothing more can be written.
    InputEnded,
    /// A signal asked the process to end.
    Shutdown,
}

impl StopReason {
    fn end(self, connection: Connection) {
        match self {
            Self::InputEnded => drop(connection),
            Self::Shutdown => connection.shut_down(),
        }
    }
}

impl Reader {
    /// Starts the active reader and the standby.
    pub(super) fn start(
        input: Stream,
        connection: Connection,
        writer: Arc<Writer>,
        max_line_bytes: usize,
    ) -> io::Result<StopOnDrop> {
        let handover = Handover {
            connection: None,
            lines: None,
            offer_count: 0,
            standby: Standby::Watching,
            stop_reason: None,
        };
        let reader = StopOnDrop(Arc::new(Self {
            input,
            writer,
            runtime: Handle::current(),
            handover: Mutex::new(handover),
            wake_standby: Condvar::new(),
            stopped: CancellationToken::new(),
            failure: OnceLock::new(),
        }));
        let lines = Lines::new(max_line_bytes).into();
        reader.0.spawn_thread(Some(ReadState { connection: connection.into(), lines }))?;
        reader.0.spawn_thread(None)?;
        Ok(reader)
    }

    /// Stops reading, and ends the connection. Only the first reason counts. A thread that is
    /// blocked on the input cannot be interrupted, so this does not wait for the threads to end.
    pub(super) fn stop(&self, reason: StopReason) {
        let mut handover = self.handover.lock();
        let reason = *handover.stop_reason.get_or_insert(reason);
        let connection = handover.connection.take();
        drop(handover);
        self.stopped.cancel();
        self.writer.delegate_to_thread();
        self.wake_standby.notify_one();
        if let Some(connection) = connection {
            reason.end(*connection);
        }
    }

    /// The error that ended the reading, if there was one.
    pub(super) fn result(&self) -> io::Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }

    /// The thread begins as the active reader if it is given the state, and otherwise as the
    /// standby.
    fn spawn_thread(self: &Arc<Self>, mut initial: Option<ReadState>) -> io::Result<()> {
        let (this, span) = (self.clone(), tracing::Span::current());
        let run = move || {
            let _context = (this.runtime.enter(), span.enter());
            // However this thread ends, even by a panic, the connection must end too.
            let _stop = StopOnDrop(this.clone());
            while let Some(state) = initial.take().or_else(|| this.run_as_standby()) {
                this.run_as_active(state);
                this.writer.delegate_to_thread();
            }
        };
        thread::Builder::new().name("stdin".into()).stack_size(STACK_BYTES).spawn(run).map(drop)
    }

    /// Serves lines, writes replies and reads more, until the standby takes over or reading stops.
    /// It always returns `None`; the `Option` lets `?` leave the loop in those two cases.
    fn run_as_active(&self, mut state: ReadState) -> Option<()> {
        let mut waiting_bytes = 0;
        loop {
            self.writer.suspend_wakeups();
            let (began, has_input) = (Instant::now(), state.lines.backlog() > 0);
            state = self.runtime.block_on(self.serve_lines(state, waiting_bytes))?;
            // Input that arrives before the replies are written shows that the host sends calls
            // concurrently. The connection is told of it with the next lines, so that it can give
            // longer calls to the workers instead of running them here one after another.
            let was_busy = has_input && began.elapsed() > BACKLOG_CHECK_AFTER;
            waiting_bytes = if was_busy { self.input.available() } else { 0 };
            if self.writer.resume_wakeups() {
                state = self.run_under_offer(state, || self.writer.try_write())?;
                self.writer.delegate_to_thread();
            }
            if state.lines.has_ended() {
                self.stop(StopReason::InputEnded);
            }
            state = self.read_more(state)?;
        }
    }

    /// Blocks until more input arrives. Returns `None` if reading has stopped.
    fn read_more(&self, ReadState { connection, mut lines }: ReadState) -> Option<ReadState> {
        drop(self.store_connection(connection)?);
        match self.input.read(lines.space()) {
            Ok(count) => lines.filled(count),
            Err(error) => {
                _ = self.failure.set(error);
                self.stop(StopReason::InputEnded);
            }
        }
        Some(ReadState { connection: self.handover.lock().connection.take()?, lines })
    }

    /// Passes each complete line to the connection, and runs the quick calls that it returns.
    /// `waiting_bytes` is how much more input is known to be waiting in the stream.
    async fn serve_lines(&self, mut state: ReadState, waiting_bytes: usize) -> Option<ReadState> {
        while let Some(line) = state.lines.next() {
            let quick_call = {
                let backlog = state.lines.backlog() + waiting_bytes;
                let mut passing = pin!(pass_line(line, &mut state.connection, backlog));
                if let Some(quick_call) = poll_immediate(&mut passing).await {
                    quick_call
                } else {
                    // The connection may be waiting for its queue of replies to drain. This thread
                    // cannot write while it waits, so the writer thread must.
                    self.writer.delegate_to_thread();
                    let Some(quick_call) = self.stopped.run_until_cancelled(passing).await else {
                        break;
                    };
                    quick_call
                }
            };
            if let Some(call) = quick_call {
                state = self.run_under_offer(state, || call.start())?;
            }
        }
        Some(state)
    }

    /// Offers `state` to the standby, runs `job`, which may block, and takes `state` back. Returns
    /// `None` if the standby took over meanwhile, or reading has stopped.
    ///
    /// If the standby is stuck, nothing could take over, so `job` is dropped instead of run. A
    /// dropped quick call gets a task, and output that is not written here is left to the writer
    /// thread.
    fn run_under_offer(&self, state: ReadState, job: impl FnOnce()) -> Option<ReadState> {
        let mut handover = self.store_connection(state.connection)?;
        match handover.standby {
            Standby::Watching => {}
            Standby::Asleep => _ = self.wake_standby.notify_one(),
            Standby::Stuck => {
                let connection = handover.connection.take()?;
                drop(handover);
                return Some(ReadState { connection, lines: state.lines });
            }
        }
        handover.lines = Some(state.lines);
        handover.standby = Standby::Watching;
        handover.offer_count += 1;
        drop(handover);
        job();
        // If the standby took over, it makes no offer until this thread has become the standby. So
        // an offer that is found here is this thread's own.
        self.handover.lock().take_offer()
    }

    /// Stores the connection in the handover, and returns the held lock. If reading has stopped, it
    /// ends the connection instead, and returns `None`.
    fn store_connection(&self, connection: Box<Connection>) -> Option<MutexGuard<'_, Handover>> {
        let mut handover = self.handover.lock();
        if let Some(reason) = handover.stop_reason {
            drop(handover);
            reason.end(*connection);
            return None;
        }
        handover.connection = Some(connection);
        Some(handover)
    }

    /// Waits until one offer has stood for a whole interval, and takes it. Returns `None` if
    /// reading stops first.
    fn run_as_standby(&self) -> Option<ReadState> {
        let mut handover = self.handover.lock();
        handover.standby = Standby::Watching;
        while handover.stop_reason.is_none() {
            let offers_before = handover.offer_count;
            self.wake_standby.wait_for(&mut handover, CHECK_INTERVAL);
            if handover.offer_count != offers_before {
                continue;
            }
            if let Some(state) = handover.take_offer() {
                // The roles have swapped, so this now describes the thread that made the offer.
                handover.standby = Standby::Stuck;
                return Some(state);
            }
            handover.standby = Standby::Asleep;
            self.wake_standby.wait_while(&mut handover, |handover| {
                handover.standby == Standby::Asleep && handover.stop_reason.is_none()
            });
        }
        None
    }
}

impl Handover {
    fn take_offer(&mut self) -> Option<ReadState> {
        Some(ReadState { lines: self.lines.take()?, connection: self.connection.take()? })
    }
}

/// Stops the reader when it is dropped. If a panic drops it, that becomes the reader's error.
pub(super) struct StopOnDrop(pub(super) Arc<Reader>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if thread::panicking() {
            _ = self.0.failure.set(io::Error::other("the thread that reads requests panicked"));
        }
        self.0.stop(StopReason::InputEnded);
    }
}
