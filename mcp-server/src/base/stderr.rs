//! Standard error, for a process whose host may never read it.
//!
//! A write to a full pipe waits until someone reads, and many hosts never do. So one thread does
//! the writing, and is the only one that can be held up.

use std::{
    fmt,
    io::{self, Write},
    mem, thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

/// The most that waits for the writing thread.
const BACKLOG_BYTES: usize = 256 * 1024;
/// How long a caller waits for its line to be written, if no other line is waiting. That keeps the
/// line in its place among other output, and from being lost if the process exits.
const LINE_WAIT: Duration = Duration::from_millis(10);
const FLUSH_WAIT: Duration = Duration::from_millis(100);

static BACKLOG: Mutex<Backlog> =
    Mutex::new(Backlog { text: Vec::new(), dropped: 0, is_writing: false, has_thread: false });
static TEXT_ADDED: Condvar = Condvar::new();
static ALL_WRITTEN: Condvar = Condvar::new();

struct Backlog {
    text: Vec<u8>,
    /// How many lines came after `text`, and found no room.
    dropped: u64,
    is_writing: bool,
    has_thread: bool,
}

impl Backlog {
    fn is_busy(&mut self) -> bool {
        self.is_writing || !self.text.is_empty()
    }
}

/// A writer to standard error that does not hold up its caller when nobody reads. Keel's own
/// reports go through it, and so should a server's log:
///
/// ```text
/// tracing_subscriber::fmt().with_writer(mcp_server::stderr).init();
/// ```
pub fn stderr() -> Stderr {
    Stderr(())
}

/// The writer that [`stderr`] gives.
///
/// Each `write` or `write!` counts as a line, and is kept or dropped whole. Lines are dropped while
/// 256 KiB are waiting, and their number is written once standard error is read again. `flush`
/// waits for at most 100 ms. Neither ever fails.
#[derive(Debug)]
pub struct Stderr(());

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut backlog = BACKLOG.lock();
        if backlog.text.len() >= BACKLOG_BYTES {
            backlog.dropped += 1;
            return Ok(line.len());
        }
        let is_first = !backlog.is_busy();
        backlog.text.extend_from_slice(line);
        if !backlog.has_thread {
            let thread = thread::Builder::new().name("stderr".into());
            backlog.has_thread = thread.spawn(write_backlog).is_ok();
        }
        TEXT_ADDED.notify_one();
        if is_first {
            ALL_WRITTEN.wait_while_for(&mut backlog, Backlog::is_busy, LINE_WAIT);
        }
        Ok(line.len())
    }

    fn write_fmt(&mut self, line: fmt::Arguments<'_>) -> io::Result<()> {
        self.write_all(line.to_string().as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        ALL_WRITTEN.wait_while_for(&mut BACKLOG.lock(), Backlog::is_busy, FLUSH_WAIT);
        Ok(())
    }
}

fn write_backlog() {
    loop {
        let mut backlog = BACKLOG.lock();
        backlog.is_writing = false;
        ALL_WRITTEN.notify_all();
        TEXT_ADDED.wait_while(&mut backlog, |backlog| backlog.text.is_empty());
        backlog.is_writing = true;
        let (mut text, dropped) = (mem::take(&mut backlog.text), mem::take(&mut backlog.dropped));
        drop(backlog);
        if dropped > 0 {
            _ = writeln!(text, "{dropped} lines were dropped, since standard error was not read");
        }
        _ = io::stderr().write_all(&text);
    }
}
