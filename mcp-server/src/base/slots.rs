//! Counts the calls, streams and tasks that run at once.

use std::{
    ops::Deref,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::base::error::ToolError;

/// A count with a limit. A request that finds no slot is refused and never waits, so this needs no
/// semaphore.
pub(crate) struct Slots {
    taken: AtomicUsize,
    limit: usize,
    noun: &'static str,
}

/// Counts until it is dropped. It borrows its [`Slots`], or shares them.
pub(crate) struct Slot<S: Deref<Target = Slots>>(S);

impl Slots {
    pub(crate) fn new(limit: usize, noun: &'static str) -> Self {
        Self { taken: AtomicUsize::new(0), limit, noun }
    }

    pub(crate) fn take<S: Deref<Target = Self>>(slots: S) -> Result<Slot<S>, ToolError> {
        let slot = Slot(slots);
        let Self { taken, limit, noun } = &*slot.0;
        if taken.fetch_add(1, Relaxed) < *limit {
            return Ok(slot);
        }
        let message = format!("The server is at its limit of {limit} {noun}; try again shortly");
        Err(ToolError::busy(message))
    }
}

impl<S: Deref<Target = Slots>> Drop for Slot<S> {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Relaxed);
    }
}
