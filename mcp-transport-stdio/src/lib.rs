//! Serves a Keel server on standard input and output, one JSON-RPC message to a line.
//!
//! This crate frames lines and guards the process's standard streams. Ids, cancellation and
//! back-pressure belong to [`mcp_server::Connection`].
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let server = mcp_server::Server::builder("example", "1.0.0").build()?;
//! mcp_transport_stdio::serve(server).await?;
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod lines;
mod panics;
mod reader;
mod signals;
mod standard;
mod streams;
mod writer;

use std::io::{self, IsTerminal, Write};

use mcp_server::{Connection, ProcessOwner, Server, TransportContext};
pub use streams::serve_streams;

use crate::{
    reader::{Reader, Stop},
    writer::Writer,
};

/// Serves the process's standard streams until input ends, output closes, or SIGTERM or SIGINT
/// comes; on Windows, Ctrl-C, Ctrl-Break or the closing of the console. Calls that are running then
/// get the drain time from the server's [`Limits`](mcp_server::Limits). Those signals stay caught
/// for the life of the process. The caller started the process, and so needs no scopes.
///
/// Unless the program has set a panic hook, panics are reported through [`mcp_server::stderr`].
///
/// On Unix the protocol gets private copies of the two streams. From the first poll on, whatever
/// the process or its children print goes to standard error, and they read nothing. On Windows
/// there is no such guard: print only to standard error, and give children their own streams.
///
/// On a runtime with worker threads, a quick tool that takes no `Ctx` may start on the thread that
/// read its request. That is inside the runtime, but in no task, so `tokio::task::try_id` gives
/// `None` there, and the runtime's `on_thread_start` has not run.
///
/// # Errors
///
/// If it is called twice in one process, or a stream fails in any way but being closed.
pub async fn serve(server: Server) -> io::Result<()> {
    if io::stdin().is_terminal() {
        let name = &server.info().name;
        let hint = "is an MCP server, waiting for JSON-RPC on standard input; add it to a host";
        _ = writeln!(io::stderr(), "{name} {hint}, or press Ctrl-C");
    }
    let terminated = signals::terminated()?;
    let (input, output) = standard::take()?;
    panics::replace_default_hook();
    let mut transport = TransportContext::new();
    transport.insert(ProcessOwner);
    let ((connection, outbound), limits) = (Connection::open(&server, transport), server.limits());
    let (writer, written) = Writer::new(output, outbound);
    let writer = StopWriting(writer);
    let reader = Reader::start(input, connection, writer.0.clone(), limits.message_bytes)?;
    let stop_reading = Stop(&reader);
    // Last, since the first reply most often does not need this thread.
    writer.0.clone().start()?;
    // A host that has stopped reading must not keep the process alive.
    let out_of_time = async {
        terminated.await;
        reader.stop(Connection::shut_down);
        tokio::time::sleep(limits.shutdown_drain.saturating_add(limits.cancel_grace)).await;
    };
    let written = tokio::select! {
        written = written => written.unwrap_or(Ok(())),
        () = out_of_time => Ok(()),
    };
    drop(stop_reading);
    if let Some(outbound) = writer.0.stop() {
        outbound.close().await;
    }
    _ = mcp_server::stderr().flush();
    unless_closed(reader.outcome()).and(unless_closed(written))
}

/// Cancels every call if the serving is dropped.
struct StopWriting(std::sync::Arc<Writer>);

impl Drop for StopWriting {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// A host that goes away is the ordinary end of a server.
fn unless_closed(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    result
        .or_else(|e| if matches!(e.kind(), BrokenPipe | ConnectionReset) { Ok(()) } else { Err(e) })
}
