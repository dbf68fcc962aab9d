//! A TCP stream that outlives the hyper connections built on it, and reports its reads and writes
//! to its timer.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use mcp_server::Limits;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::timer::RequestTimer;

pub(super) struct Socket {
    stream: TcpStream,
    /// Bytes that an earlier hyper connection read but did not parse. Reads return these first.
    unparsed: Vec<u8>,
    timer: RequestTimer,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, limits: &Limits) -> Self {
        Self { stream, unparsed: Vec::new(), timer: RequestTimer::new(limits) }
    }

    pub(super) fn timer(&self) -> RequestTimer {
        self.timer.clone()
    }

    /// Makes `unparsed` the next bytes to be read. They are copied, because `Bytes` would keep the
    /// whole of hyper's read buffer alive.
    pub(super) fn put_back(&mut self, unparsed: Bytes) {
        self.unparsed = unparsed.to_vec();
    }

    /// Waits until there is something to read. Returns false if the time limit passes first.
    pub(super) async fn wait_for_request(&self) -> bool {
        let mut timeout = self.timer.begin_wait();
        poll_fn(|cx| {
            if !self.unparsed.is_empty() || self.stream.poll_read_ready(cx).is_ready() {
                return Poll::Ready(true);
            }
            Pin::new(&mut timeout).poll(cx).map(|()| false)
        })
        .await
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unparsed.is_empty() {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        } else {
            let count = self.unparsed.len().min(buffer.remaining());
            buffer.put_slice(self.unparsed.drain(..count).as_slice());
        }
        self.timer.note_read();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        self.timer.note_write(&poll);
        poll
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
