//! Serves a pair of asynchronous streams.

use std::{future::pending, io, pin::pin};

use mcp_server::{Connection, Outbound, Server, TransportContext, protocol::frame::Lines};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};

use crate::lines::{WRITE_BUFFER_BYTES, ignore_closed, pass_line};

/// Serves any pair of streams, such as the halves of a socket, until input ends or output closes.
/// It installs no signal handler. The peer is not authenticated, so a request that needs scopes is
/// refused.
///
/// # Errors
///
/// If a stream fails in any way but being closed.
pub async fn serve_streams(
    server: Server,
    input: impl AsyncRead,
    output: impl AsyncWrite,
) -> io::Result<()> {
    let (connection, mut outbound) = Connection::open(&server, TransportContext::new());
    let mut read_result = Ok(());
    let reading = async {
        read_result = read(input, connection, server.limits().message_bytes).await;
        pending().await
    };
    let write_result = tokio::select! {
        write_result = write(output, &mut outbound) => write_result,
        never = reading => never,
    };
    outbound.close().await;
    ignore_closed(read_result).and(ignore_closed(write_result))
}

async fn read(input: impl AsyncRead, mut connection: Connection, limit: usize) -> io::Result<()> {
    let (mut input, mut lines) = (pin!(input), Lines::new(limit));
    while !lines.has_ended() {
        let count = input.read(lines.space()).await?;
        lines.filled(count);
        for line in &mut lines {
            // Dropping a quick call gives it a task. Running it here could block the reading, and
            // there is no standby thread to take over.
            drop(pass_line(line, &mut connection, 0).await);
            tokio::task::coop::consume_budget().await;
        }
    }
    Ok(())
}

/// Writes messages until there are no more. Messages that are ready at once share one flush.
async fn write(output: impl AsyncWrite, outbound: &mut Outbound) -> io::Result<()> {
    let mut output = pin!(BufWriter::with_capacity(WRITE_BUFFER_BYTES, output));
    while let Some(first) = outbound.next().await {
        let mut next = Some(first);
        while let Some(message) = next {
            output.write_all(message.as_bytes()).await?;
            output.write_all(b"\n").await?;
            next = outbound.try_next();
        }
        output.flush().await?;
    }
    output.shutdown().await
}
