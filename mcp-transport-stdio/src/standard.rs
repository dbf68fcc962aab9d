//! Takes the process's standard streams for the protocol alone.
//!
//! Reads and writes block, and are meant for this crate's own threads. That takes the fewest system
//! calls, and works for pipes, sockets, files and terminals alike. Tokio's `stdin` is not used,
//! because a read that waits in its blocking pool keeps the runtime from shutting down.

use std::{
    fs::File,
    io::{self, IoSlice, Read, Write},
    sync::atomic::{AtomicBool, Ordering},
};

/// A standard stream whose reads and writes block, even if its descriptor is non-blocking.
pub(crate) struct Stream(File);

/// Returns the input and the output. It fails if they have been taken before.
pub(crate) fn take() -> io::Result<(Stream, Stream)> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other("the standard streams are already being served"));
    }
    private_streams()
}

impl Stream {
    pub(crate) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry_until(Ready::ToRead, |mut file| file.read(buffer))
    }

    /// How many bytes can be read without blocking, or 0 if that is not known.
    pub(crate) fn available(&self) -> usize {
        #[cfg(unix)]
        if let Ok(count) = rustix::io::ioctl_fionread(&self.0) {
            return count.try_into().unwrap_or_default();
        }
        0
    }

    pub(crate) fn write_all(&self, mut parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        // Advancing by 0 drops leading empty parts. Writing only those would look like `WriteZero`.
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            match self.retry_until(Ready::ToWrite, |mut file| file.write_vectored(parts))? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => IoSlice::advance_slices(&mut parts, count),
            }
        }
        Ok(())
    }

    /// Writes as much as the stream takes without blocking, and gives how much that was. `None` if
    /// it takes nothing, fails, or cannot write so, as a terminal and an older kernel's pipe cannot.
    #[cfg(target_os = "linux")]
    pub(crate) fn write_at_once(&self, bytes: &[u8]) -> Option<usize> {
        use rustix::io::{ReadWriteFlags, pwritev2};
        const CURRENT_OFFSET: u64 = u64::MAX;
        pwritev2(&self.0, &[IoSlice::new(bytes)], CURRENT_OFFSET, ReadWriteFlags::NOWAIT).ok()
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn write_at_once(&self, _: &[u8]) -> Option<usize> {
        None
    }

    /// Repeats `attempt` until the stream is ready for it. Setting the stream to blocking mode
    /// would not do: a launcher such as `npx` shares that mode with the server, and may change it
    /// at any time.
    fn retry_until(
        &self,
        ready: Ready,
        mut attempt: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match attempt(&self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => wait(&self.0, ready)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Ready {
    ToRead,
    ToWrite,
}

#[cfg(unix)]
fn wait(file: &File, ready: Ready) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    let flags = match ready {
        Ready::ToRead => PollFlags::IN,
        Ready::ToWrite => PollFlags::OUT,
    };
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(file, flags)], None))?;
    Ok(())
}

/// Copies the two descriptors for the protocol, and then points standard input at `/dev/null` and
/// standard output at standard error. The copies are closed on `exec`, so no child inherits them.
#[cfg(unix)]
fn private_streams() -> io::Result<(Stream, Stream)> {
    use std::os::fd::AsFd;

    let stdin = Stream(io::stdin().as_fd().try_clone_to_owned()?.into());
    let stdout = Stream(io::stdout().as_fd().try_clone_to_owned()?.into());
    // Enlarge the pipes: a message that does not fit is sent in parts, and each part costs both
    // processes a wake-up.
    #[cfg(target_os = "linux")]
    for Stream(file) in [&stdin, &stdout] {
        use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};
        const PIPE_BYTES: usize = 256 * 1024;
        if fcntl_getpipe_size(file).is_ok_and(|size| size < PIPE_BYTES) {
            _ = fcntl_setpipe_size(file, PIPE_BYTES);
        }
    }
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok((stdin, stdout))
}

#[cfg(windows)]
fn wait(_: &File, _: Ready) -> io::Result<()> {
    Err(io::ErrorKind::WouldBlock.into())
}

#[cfg(windows)]
fn private_streams() -> io::Result<(Stream, Stream)> {
    use std::os::windows::io::AsHandle;

    let stdin = Stream(io::stdin().as_handle().try_clone_to_owned()?.into());
    Ok((stdin, Stream(io::stdout().as_handle().try_clone_to_owned()?.into())))
}
