//! The threads that read and write the standard streams, and that run quick calls in place.
//!
//! Waking another thread costs more than a small call does. A plain design wakes two for each call:
//! a worker to run it, and a writer to send its reply. Here the thread that reads a request also
//! runs the call and writes the reply. A handler or a write can block, though, so a second thread
//! stands by to take over the reading.
//!
//! 1. There are three threads: the *active* reader, the *standby* reader, and the writer thread.
//! 2. The active reader blocks until input arrives, and passes each line to the [`Connection`].
//! 3. The connection returns a [`QuickCall`](mcp_server::QuickCall) if the tool has been quick
//!    lately. It gives every other call a task on the runtime.
//! 4. Before the active reader runs a quick call, it *offers* the connection and the unread input
//!    to the standby, by storing them where both threads can reach them. Afterwards it takes them
//!    back. An offer costs a lock, and wakes the standby only if that was asleep.
//! 5. Once the lines are served, the active reader writes the replies that are ready, under another
//!    offer. Output that appears at other times, such as the reply from a task, is written by the
//!    thread that made it, as far as that cannot block. Only the rest wakes the writer thread.
//! 6. The standby checks the offer at a fixed interval. If it finds the same offer twice, the
//!    active reader is stuck, so the standby takes the offer and becomes the active reader. If no
//!    offer was made in an interval, it sleeps until the next one, so an idle server never wakes.
//! 7. When the stuck thread finishes, it finds its offer taken, and becomes the standby. Until then
//!    there is no standby, so every call gets a task and the active reader does no writing.
//!
//! The rest of the crate uses only [`IoThreads`].

mod reader;
mod writer;

use std::{io, sync::Arc};

use mcp_server::{Connection, Outbound};

use self::{
    reader::{Reader, StopOnDrop, StopReason},
    writer::Writer,
};
use crate::standard::Stream;

/// The running threads of one connection. Dropping it stops them, and cancels every call.
pub(crate) struct IoThreads {
    reader: StopOnDrop,
    writer: StopWritingOnDrop,
}

impl IoThreads {
    /// Starts to serve. The returned future ends once the last message is written, or a write
    /// fails.
    pub(crate) fn start(
        (input, output): (Stream, Stream),
        (connection, outbound): (Connection, Outbound),
        max_line_bytes: usize,
    ) -> io::Result<(Self, impl Future<Output = io::Result<()>>)> {
        let (writer, write_result) = Writer::new(output, outbound);
        let writer = StopWritingOnDrop(writer);
        let reader = Reader::start(input, connection, writer.0.clone(), max_line_bytes)?;
        // The writer thread starts last, because the reader usually writes the first reply itself.
        writer.0.clone().start_thread()?;
        Ok((Self { reader, writer }, async { write_result.await.unwrap_or(Ok(())) }))
    }

    /// Stops reading, and gives running calls the server's `shutdown_drain`. Writing goes on.
    pub(crate) fn begin_shutdown(&self) {
        self.reader.0.stop(StopReason::Shutdown);
    }

    /// Stops reading and writing, cancels the remaining calls, and waits for them to end. Returns
    /// the error that ended the reading, if there was one.
    pub(crate) async fn finish(self) -> io::Result<()> {
        self.reader.0.stop(StopReason::InputEnded);
        if let Some(outbound) = self.writer.0.stop() {
            outbound.close().await;
        }
        self.reader.0.result()
    }
}

/// Stopping the writer drops the [`Outbound`], which cancels every call.
struct StopWritingOnDrop(Arc<Writer>);

impl Drop for StopWritingOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
