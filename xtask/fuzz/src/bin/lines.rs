//! However its bytes are chunked, a stream is served as its lines would be one by one.
//!
//! The input is the stream. In it `~` stands for 500 letters, and the first `^` for 65,000, so that
//! a short input passes the size limit and the read buffer.

#![no_main]

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use keel_fuzz::{check, limited, run};
use mcp_server::{Connection, Server, TransportContext};
use tokio::io::{AsyncRead, ReadBuf};

const MAX_BYTES: usize = 1100;

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(fuzz(input)));

async fn fuzz(input: &[u8]) {
    let stream = stretch(input);
    let server = limited(|limits| limits.message_bytes = MAX_BYTES).build().unwrap();

    let whole = served(&server, &stream[..]).await;
    let sizes = input.iter().map(|byte| 1 << (byte % 10)).cycle();
    assert_eq!(served(&server, Chunked { rest: &stream, sizes }).await, whole);
    if let Some(expected) = line_by_line(&server, &stream).await {
        assert_eq!(whole, expected);
    }
}

fn stretch(input: &[u8]) -> Vec<u8> {
    let (mut stream, mut long) = (Vec::new(), Some(65_000));
    for &byte in input {
        match byte {
            b'~' if stream.len() < 70_000 => stream.resize(stream.len() + 500, b'x'),
            b'^' => stream.resize(stream.len() + long.take().unwrap_or(1), b'x'),
            _ => stream.push(byte),
        }
    }
    stream
}

/// The lines of output, sorted, since replies come in any order.
async fn served(server: &Server, input: impl AsyncRead) -> Vec<String> {
    let mut output = Vec::new();
    mcp_transport_stdio::serve_streams(server.clone(), input, &mut output).await.unwrap();
    let output = String::from_utf8(output).unwrap();
    assert!(output.is_empty() || output.ends_with('\n'), "{output}");
    let mut lines: Vec<_> = output.split_terminator('\n').map(String::from).collect();
    lines.iter().for_each(|line| drop(check(line)));
    lines.sort();
    lines
}

/// `None` if only the space at its end takes a line past the limit, when either outcome is right.
async fn line_by_line(server: &Server, stream: &[u8]) -> Option<Vec<String>> {
    let (mut connection, mut outbound) = Connection::open(server, TransportContext::new());
    for line in stream.split_inclusive(|byte| *byte == b'\n') {
        let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        let frame = match line.trim_ascii_end() {
            trimmed if bare.len() <= MAX_BYTES => trimmed,
            trimmed if trimmed.len() <= MAX_BYTES => return None,
            _ => line.strip_suffix(b"\n").unwrap_or(line),
        };
        connection.receive(frame.to_vec().into()).await;
    }
    drop(connection);
    let mut lines = Vec::new();
    while let Some(message) = outbound.next().await {
        lines.push(message.into_string());
    }
    lines.sort();
    Some(lines)
}

struct Chunked<'a, S> {
    rest: &'a [u8],
    sizes: S,
}

impl<S: Iterator<Item = usize> + Unpin> AsyncRead for Chunked<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let size = self.sizes.next().unwrap_or(1).min(self.rest.len()).min(buffer.remaining());
        buffer.put_slice(self.rest.split_off(..size).unwrap());
        Poll::Ready(Ok(()))
    }
}
