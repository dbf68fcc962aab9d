//! How much a group of records may hold.
//!
//! A group that has reached its quota takes no new record. One that exists may go on growing until
//! the group has twice the quota, so that a call which has begun can record how it ended. After
//! that it may only change, which is enough to note that an effect happened, to fail a task, and
//! to free a lease that has no parts.

#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod measured;

#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(super) use measured::Quota;

/// How many quotas a group may hold through records that grow.
pub(super) const GROWTH_FACTOR: usize = 2;
/// A record counts as growing only when it needs another block of this size.
const BLOCK_BYTES: usize = 4096;

pub(super) fn grows(old_length: usize, new_length: usize) -> bool {
    new_length.div_ceil(BLOCK_BYTES) > old_length.div_ceil(BLOCK_BYTES)
}
