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

mod in_place;
mod lines;
mod panics;
mod signals;
mod standard;
mod streams;

use std::io::{self, IsTerminal, Write};

use mcp_server::{Connection, ProcessOwner, Server, TransportContext};
pub use streams::serve_streams;

use crate::{in_place::IoThreads, lines::ignore_closed};

/// Serves the process's standard streams until input ends, output closes, or a signal arrives.
///
/// The signals are SIGTERM and SIGINT; on Windows, Ctrl-C, Ctrl-Break and the closing of the
/// console. They stay caught for the life of the process. After a signal or the end of input,
/// running calls get the drain time from the server's [`Limits`](mcp_server::Limits).
///
/// The client needs no scopes: it started the process, so it is trusted.
///
/// Unless the program has set a panic hook, panics are reported through [`mcp_server::stderr`].
///
/// On Unix the protocol gets private copies of the two streams, so that a stray print cannot
/// corrupt it. Once this future is first polled, whatever the process or its children print goes to
/// standard error, and their standard input is empty. On Windows there is no such guard: print only
/// to standard error, and give children their own streams.
///
/// On a runtime with worker threads, a quick tool with no `Ctx` and no middleware may start on the
/// thread that read its request. That thread is inside the runtime but outside any task, so
/// `tokio::task::try_id` returns `None` there, and the runtime's `on_thread_start` has not run.
/// [`start_in_place`](mcp_server::ServerBuilder::start_in_place) lets the other tools do so too.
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
    let streams = standard::take()?;
    panics::replace_default_hook();
    let mut transport = TransportContext::new();
    transport.insert(ProcessOwner);
    let (connection, limits) = (Connection::open(&server, transport), server.limits());
    let (threads, all_written) = IoThreads::start(streams, connection, limits.message_bytes)?;
    // After a signal the writing gets a deadline, so that a host which has stopped reading cannot
    // keep the process alive.
    let shutdown_deadline = async {
        terminated.await;
        threads.begin_shutdown();
        tokio::time::sleep(limits.shutdown_drain.saturating_add(limits.cancel_grace)).await;
    };
    let write_result = tokio::select! {
        result = all_written => result,
        () = shutdown_deadline => Ok(()),
    };
    let read_result = threads.finish().await;
    _ = mcp_server::stderr().flush();
    ignore_closed(read_result).and(ignore_closed(write_result))
}
