//! What serving the standard streams and serving any other pair of streams have in common.

use std::io;

use mcp_server::{Connection, QuickCall, protocol::frame::Line};

/// How much output is collected for one write.
pub(crate) const WRITE_BUFFER_BYTES: usize = 64 * 1024;

/// Passes one line to the connection, and waits until it has room for another. `backlog` is how
/// many bytes of further input are waiting.
pub(crate) async fn pass_line(
    line: Line,
    connection: &mut Connection,
    backlog: usize,
) -> Option<QuickCall> {
    match line {
        Line::Whole(line) => connection.receive_in_place(line.into(), backlog).await,
        Line::Overlong { start, end } => {
            Box::pin(connection.receive_oversized(&start, &end)).await;
            None
        }
    }
}

/// Treats a stream that the peer has closed as success, since that is how a host ends a server.
pub(crate) fn ignore_closed(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    result
        .or_else(|e| if matches!(e.kind(), BrokenPipe | ConnectionReset) { Ok(()) } else { Err(e) })
}
