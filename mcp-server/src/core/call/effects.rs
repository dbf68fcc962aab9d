//! The `once` steps that a call has under way.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

/// Counts a call's running effects. While there is one, the handler is not dropped, and its
/// questions wait, since either would cut the effect short.
#[derive(Default)]
pub(crate) struct Effects {
    running: AtomicUsize,
    out_of_time: AtomicBool,
    changed: Notify,
}

/// Counts as a running effect until it is dropped.
pub(crate) struct RunningEffect<'a>(&'a Effects);

impl Effects {
    pub(crate) fn begin(&self) -> RunningEffect<'_> {
        self.running.fetch_add(1, SeqCst);
        RunningEffect(self)
    }

    pub(crate) fn are_running(&self) -> bool {
        self.running.load(SeqCst) > 0 && !self.out_of_time.load(SeqCst)
    }

    /// Makes the running effects count as ended, because the handler is past its time limit.
    pub(crate) fn stop_waiting(&self) {
        self.out_of_time.store(true, SeqCst);
        self.changed.notify_waiters();
    }

    /// Waits until none is running. If none is, it is ready at its first poll.
    pub(crate) async fn settled(&self) {
        while self.are_running() {
            let changed = Box::pin(self.changed.notified());
            if self.are_running() {
                changed.await;
            }
        }
    }
}

impl Drop for RunningEffect<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
        self.0.changed.notify_waiters();
    }
}
