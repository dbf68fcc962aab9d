//! Takes the process's standard streams for the protocol alone.
//!
//! They are read and written by threads of our own. That costs the fewest system calls, works for
//! pipes, sockets, files and terminals alike, and unlike tokio's blocking pool does not keep the
//! runtime from shutting down.

use std::{
    fs::File,
    io::{self, IoSlice, Read, Write},
    sync::atomic::{AtomicBool, Ordering},
};

/// A stream that waits until it can be read or written.
pub(crate) struct Stream(File);

/// The input and the output.
pub(crate) fn take() -> io::Result<(Stream, Stream)> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other("the standard streams are already being served"));
    }
    private_streams()
}

impl Stream {
    pub(crate) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when(Ready::ToRead, |mut file| file.read(buffer))
    }

    /// How much could be read at once, or 0 if that is not known.
    pub(crate) fn available(&self) -> usize {
        #[cfg(unix)]
        if let Ok(count) = rustix::io::ioctl_fionread(&self.0) {
            return count.try_into().unwrap_or_default();
        }
        0
    }

    pub(crate) fn write_all(&self, mut parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        // This also drops the empty parts at the front.
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            match self.when(Ready::ToWrite, |mut file| file.write_vectored(parts))? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => IoSlice::advance_slices(&mut parts, count),
            }
        }
        Ok(())
    }

    /// A launcher such as `npx` shares its streams with the server, along with their mode, and may
    /// make them non-blocking at any time. So the mode is left alone.
    fn when(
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

/// The copies are closed on `exec`, so no child inherits them.
#[cfg(unix)]
fn private_streams() -> io::Result<(Stream, Stream)> {
    use std::os::fd::AsFd;

    let stdin = Stream(io::stdin().as_fd().try_clone_to_owned()?.into());
    let stdout = Stream(io::stdout().as_fd().try_clone_to_owned()?.into());
    // A message that does not fit its pipe goes in parts, and each costs both sides a wake-up.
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
