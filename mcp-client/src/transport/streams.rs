//! A duplex connection over a pair of byte streams, with one message on each line.

use std::{
    future::{pending, poll_fn, ready},
    io,
    pin::{Pin, pin},
    sync::Arc,
};

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, future::poll_immediate, stream};
use mcp_protocol::frame::{Line, Lines};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    runtime::Handle,
};
use tokio_util::sync::CancellationToken;

use super::{BoxFuture, Connection, Frames, Outgoing, Received, Transport};
use crate::{Error, ErrorKind, Limits, Outcome, rules::incoming::too_large};

/// A line that is this many times the limit is taken to have no end.
const ENDLESS_FACTOR: usize = 4;
const CLOSED: &str = "the server's input is closed";

type Reader = Pin<Box<dyn AsyncRead + Send>>;
type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// A connection over two streams with one message on each line, for a [`Transport`] such as a socket.
///
/// # Panics
///
/// Outside a tokio runtime, in which it writes the lines that must wait.
pub fn over_streams(
    from_server: impl AsyncRead + Send + 'static,
    to_server: impl AsyncWrite + Send + 'static,
    limits: &Limits,
) -> Box<dyn Connection> {
    let frames = read_lines(Box::pin(from_server), limits.clone(), Box::pin(pending()));
    Box::new(LineConnection::new(frames, Box::pin(to_server)))
}

/// Two streams that are already open.
pub(super) struct Streams(Mutex<Option<(Reader, Writer)>>);

impl Streams {
    pub(super) fn new(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> Self {
        Self(Mutex::new(Some((Box::pin(reader), Box::pin(writer)))))
    }
}

impl Transport for Streams {
    fn connect<'a>(
        &'a self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Connection>, Error>> {
        let streams =
            self.0.lock().take().ok_or_else(|| {
                Error::invalid("the streams have ended, and cannot be opened again")
            });
        Box::pin(ready(streams.map(|(reader, writer)| over_streams(reader, writer, limits))))
    }
}

pub(super) struct LineConnection {
    frames: Mutex<Option<Frames>>,
    /// `None` once it is closed. It is locked only for one poll, so closing never waits for a line.
    writer: Arc<Mutex<Option<Writer>>>,
    /// A line holds this until it is written whole.
    turn: Arc<tokio::sync::Mutex<()>>,
    closed: CancellationToken,
    runtime: Handle,
}

impl LineConnection {
    pub(super) fn new(frames: Frames, writer: Writer) -> Self {
        let (frames, writer) = (Mutex::new(Some(frames)), Arc::new(Mutex::new(Some(writer))));
        let (turn, closed) = Default::default();
        Self { frames, writer, turn, closed, runtime: Handle::current() }
    }

    fn close_input(&self) {
        let writer = self.writer.lock().take();
        self.closed.cancel();
        if let Some(mut writer) = writer {
            let _context = self.runtime.enter();
            // One half of a split socket closes only if it is told to. One poll is enough for that.
            writer.shutdown().now_or_never();
        }
    }
}

impl Drop for LineConnection {
    fn drop(&mut self) {
        self.close_input();
    }
}

impl Connection for LineConnection {
    fn is_duplex(&self) -> bool {
        true
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        Box::pin(async move {
            let (turn, writer) = (self.turn.clone().lock_owned().await, self.writer.clone());
            let mut writing = Box::pin(async move {
                let _turn = turn;
                write_line(&writer, message.bytes).await
            });
            // If the line must wait, a task writes it, so that a dropped call leaves no part of one.
            let written = match poll_immediate(&mut writing).await {
                Some(written) => Some(written),
                None => {
                    let rest = self.closed.clone().run_until_cancelled_owned(writing);
                    self.runtime.spawn(rest).await.ok().flatten()
                }
            };
            let closed = || Error::unknown(ErrorKind::Connection, CLOSED);
            written.unwrap_or_else(|| Err(closed())).map(|()| None)
        })
    }

    fn listen(&self) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        Box::pin(ready(Ok(self.frames.lock().take())))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.close_input();
        Box::pin(ready(()))
    }
}

async fn write_line(writer: &Mutex<Option<Writer>>, message: Bytes) -> Result<(), Error> {
    let mut line = message.chain(&b"\n"[..]);
    let length = line.remaining();
    let written = poll_fn(|cx| {
        let mut writer = writer.lock();
        let writer = writer.as_mut().ok_or_else(|| io::Error::other(CLOSED))?;
        // `line` keeps its place from one poll to the next.
        std::task::ready!(pin!(writer.write_all_buf(&mut line)).poll(cx))?;
        writer.as_mut().poll_flush(cx)
    });
    let written = written.await;
    written.map_err(|cause| {
        let outcome =
            if line.remaining() == length { Outcome::NeverSent } else { Outcome::Unknown };
        Error::new(
            ErrorKind::Connection,
            outcome,
            format_args!("writing to the server failed: {cause}"),
        )
    })
}

/// The frames end when the stream does, or when it has nothing ready and `given_up` is.
pub(super) fn read_lines(
    reader: Reader,
    limits: Limits,
    given_up: BoxFuture<'static, ()>,
) -> Frames {
    let lines = LineReader { reader, lines: Lines::new(limits.message_bytes), limits, given_up };
    Box::pin(stream::try_unfold(lines, async |mut lines| {
        Ok(lines.next().await?.map(|frame| (frame, lines)))
    }))
}

struct LineReader {
    reader: Reader,
    lines: Lines,
    limits: Limits,
    given_up: BoxFuture<'static, ()>,
}

impl LineReader {
    async fn next(&mut self) -> Result<Option<Received>, Error> {
        let mut read_for_line = 0_usize;
        loop {
            match self.lines.next() {
                Some(Line::Whole(line)) => return Ok(Some(Received::Frame(line.into()))),
                Some(Line::Overlong { start, end }) => {
                    return Ok(Some(Received::Oversized { start, end }));
                }
                None if self.lines.has_ended() => return Ok(None),
                None if read_for_line / ENDLESS_FACTOR > self.limits.message_bytes => {
                    return Err(too_large(&self.limits));
                }
                None => {}
            }
            let read = tokio::select! {
                biased;
                read = self.reader.read(self.lines.space()) => read,
                () = &mut self.given_up => Ok(0),
            };
            let count = read.map_err(|cause| {
                Error::unknown(
                    ErrorKind::Connection,
                    format_args!("reading from the server failed: {cause}"),
                )
            })?;
            self.lines.filled(count);
            read_for_line += count;
        }
    }
}
