//! Writes to the standard output: on the thread that made a message when it can, and otherwise on
//! the writer thread.

use std::{
    io::{self, IoSlice},
    mem,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
};

use mcp_server::{Outbound, Outgoing};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{lines::WRITE_BUFFER_BYTES, standard::Stream};

/// A message this long is written without being copied. Shorter ones are copied into a buffer, so
/// that several share one system call.
const LARGE_MESSAGE_BYTES: usize = 8 * 1024;

pub(super) struct Writer {
    /// `None` once stopped. Never locked during a write: a write can block for ever, and
    /// [`Self::stop`] must not.
    outbound: Mutex<Option<Outbound>>,
    /// Locked from taking messages until they are written, so that two threads cannot reorder them.
    /// `None` once the writing has ended.
    output: Mutex<Option<Output>>,
    signal: Arc<OutputSignal>,
    /// `signal`, in the form that [`Outbound::poll_next`] takes.
    waker: Waker,
}

struct Output {
    stream: Stream,
    /// Messages that were taken and not yet written. Then comes `unbuffered`, if that is ready.
    buffer: Vec<u8>,
    unbuffered: Poll<Option<Outgoing>>,
    result: oneshot::Sender<io::Result<()>>,
}

/// Records that a message is ready, and has it written.
#[derive(Default)]
struct OutputSignal {
    has_output: AtomicBool,
    /// While this is set, no other thread writes or is woken, because the active reader will check
    /// `has_output` soon.
    is_suspended: AtomicBool,
    writer_thread: OnceLock<Thread>,
    writer: Weak<Writer>,
}

impl OutputSignal {
    fn wake_thread(&self) {
        self.writer_thread.get().inspect(|thread| thread.unpark());
    }
}

impl Wake for OutputSignal {
    fn wake(self: Arc<Self>) {
        self.has_output.store(true, SeqCst);
        if !self.is_suspended.load(SeqCst)
            && !self.writer.upgrade().is_some_and(|writer| writer.write_at_once())
        {
            self.wake_thread();
        }
    }
}

impl Writer {
    /// The receiver gets the result of the writing, after the last message or the first failure.
    pub(super) fn new(
        stream: Stream,
        outbound: Outbound,
    ) -> (Arc<Self>, oneshot::Receiver<io::Result<()>>) {
        let (result, receiver) = oneshot::channel();
        let output = Output { stream, buffer: Vec::new(), unbuffered: Poll::Pending, result };
        let writer = Arc::new_cyclic(|writer| {
            // `outbound` has no waker until it is first polled, so assume that it has output.
            let (has_output, writer) = (true.into(), writer.clone());
            let signal = Arc::new(OutputSignal { has_output, writer, ..OutputSignal::default() });
            Self {
                outbound: Mutex::new(Some(outbound)),
                output: Mutex::new(Some(output)),
                waker: signal.clone().into(),
                signal,
            }
        });
        (writer, receiver)
    }

    pub(super) fn start_thread(self: Arc<Self>) -> io::Result<()> {
        let run = move || {
            _ = self.signal.writer_thread.set(thread::current());
            while self.write(&mut self.output.lock()) {
                thread::park();
            }
        };
        thread::Builder::new().name("stdout".into()).spawn(run).map(drop)
    }

    /// Keeps other threads from writing new output, because the caller means to write it. Follow
    /// this with [`Self::resume_wakeups`] or [`Self::delegate_to_thread`].
    pub(super) fn suspend_wakeups(&self) {
        self.signal.is_suspended.store(true, SeqCst);
    }

    /// Lets other threads write new output again. Returns whether output is waiting already; the
    /// caller must then write it, or call [`Self::delegate_to_thread`].
    pub(super) fn resume_wakeups(&self) -> bool {
        self.signal.is_suspended.store(false, SeqCst);
        self.signal.has_output.load(SeqCst)
    }

    /// Leaves waiting output to the writer thread, and new output to other threads.
    pub(super) fn delegate_to_thread(&self) {
        if self.resume_wakeups() {
            self.signal.wake_thread();
        }
    }

    /// Writes every message that is ready, unless another thread is writing.
    pub(super) fn try_write(&self) {
        self.output.try_lock().map(|mut output| self.write(&mut output));
    }

    /// Takes no more messages. The first call returns the `Outbound`, for the caller to close.
    pub(super) fn stop(&self) -> Option<Outbound> {
        let outbound = self.outbound.lock().take();
        self.signal.wake_thread();
        outbound
    }

    /// Writes every message that is ready, and reports the result if the writing has ended. Returns
    /// whether more messages can follow.
    fn write(&self, output: &mut Option<Output>) -> bool {
        let Some(open) = output else { return false };
        let Poll::Ready(result) = self.poll_write(open) else { return true };
        _ = output.take().map(|output| output.result.send(result));
        false
    }

    /// Writes the messages that are ready, if that cannot block. Returns whether it did.
    fn write_at_once(&self) -> bool {
        let Some(mut output) = self.output.try_lock() else { return false };
        let Some(output) = output.as_mut() else { return false };
        self.gather(output);
        output.unbuffered.is_pending()
            && output.stream.write_at_once(&output.buffer).is_some_and(|written| {
                output.buffer.drain(..written);
                output.buffer.is_empty()
            })
    }

    /// `Pending` once no message is ready, and `Ready` after the last message or a failure.
    fn poll_write(&self, output: &mut Output) -> Poll<io::Result<()>> {
        loop {
            self.gather(output);
            let unbuffered = mem::replace(&mut output.unbuffered, Poll::Pending);
            let parts: [&[u8]; 3] = match &unbuffered {
                Poll::Ready(Some(message)) => [&output.buffer, message.as_bytes(), b"\n"],
                _ => [&output.buffer, b"", b""],
            };
            output.stream.write_all(&mut parts.map(IoSlice::new))?;
            output.buffer.clear();
            if std::task::ready!(unbuffered).is_none() {
                return Poll::Ready(Ok(()));
            }
        }
    }

    /// Takes ready messages into the buffer, up to the first that does not fit there.
    fn gather(&self, Output { buffer, unbuffered, .. }: &mut Output) {
        self.signal.has_output.store(false, SeqCst);
        let cx = &mut Context::from_waker(&self.waker);
        let mut outbound = self.outbound.lock();
        while unbuffered.is_pending() {
            match outbound.as_mut().map_or(Poll::Ready(None), |it| it.poll_next(cx)) {
                Poll::Ready(Some(message))
                    if message.as_bytes().len() < LARGE_MESSAGE_BYTES
                        && buffer.len() < WRITE_BUFFER_BYTES =>
                {
                    buffer.extend_from_slice(message.as_bytes());
                    buffer.push(b'\n');
                }
                Poll::Pending => return,
                other => *unbuffered = other,
            }
        }
    }
}
