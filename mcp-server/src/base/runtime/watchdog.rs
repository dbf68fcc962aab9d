//! Keeps a runtime's sockets and timers going while a handler blocks its thread.
//!
//! One of tokio's idle workers waits for I/O and timers, and the others sleep until they are given
//! a task. If that one worker wakes up and blocks in a handler, nothing waits for I/O any more, and
//! every other call stalls although threads are idle. So while any handler is being polled, a
//! thread spawns an empty task at each tick. That wakes a sleeping worker, which then takes over
//! the waiting.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use super::{Handle, OwnThread, has_workers};

/// The longest that a stall lasts.
const TICK: Duration = Duration::from_millis(8);

const AWAKE: usize = 1;
const ONE_POLL: usize = 2;

/// Its thread goes to sleep at the first tick that finds no poll, so an idle server never wakes.
#[derive(Default)]
pub(crate) struct Watchdog {
    /// The number of polls in progress, and in the lowest bit whether the thread watches them.
    state: Arc<AtomicUsize>,
    /// Started when it is first needed. `None` if the system has no thread to give.
    thread: OnceLock<Option<OwnThread>>,
}

impl Watchdog {
    /// Runs one poll of a handler. `poll` must catch panics, or the count is never lowered.
    pub(crate) fn watch<T>(&self, poll: impl FnOnce() -> T) -> T {
        // Outside a task, the thread is not one of tokio's workers, so blocking it stalls nothing.
        if tokio::task::try_id().is_none() {
            return poll();
        }
        let is_asleep = self.state.fetch_add(ONE_POLL, Relaxed) & AWAKE == 0;
        if is_asleep && self.state.fetch_or(AWAKE, Relaxed) & AWAKE == 0 {
            self.wake();
        }
        let output = poll();
        self.state.fetch_sub(ONE_POLL, Relaxed);
        output
    }

    fn wake(&self) {
        let (state, runtime) = (self.state.clone(), Handle::current());
        // A runtime with one thread has no sleeper to wake.
        if has_workers()
            && let Some(thread) = self.thread.get_or_init(|| OwnThread::start("keel-watchdog").ok())
        {
            thread.queue(move || {
                thread::sleep(TICK);
                while state.compare_exchange(AWAKE, 0, Relaxed, Relaxed).is_err() {
                    runtime.spawn(async {});
                    thread::sleep(TICK);
                }
            });
        }
    }
}
