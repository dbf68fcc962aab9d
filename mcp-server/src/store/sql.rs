//! What the stores on a database share: their format, versions, queues and sweeping.

use std::{sync::Arc, time::Duration};

use tokio_util::task::AbortOnDropHandle;

use super::{Key, StoreError};
use crate::base::{Turn, Turns, runtime, token};

/// The version of the tables, kept in `keel_format`.
pub(super) const FORMAT: i32 = 1;
pub(super) const DEFAULT_QUOTA: u64 = 1024 * 1024 * 1024;
/// The most that one statement removes, so that it holds up no writer for long.
pub(super) const SWEPT_ROWS: i64 = 1000;
const SWEEP_PERIOD: Duration = Duration::from_secs(10);

pub(super) fn check_format(found: i32) -> Result<(), StoreError> {
    if found == FORMAT {
        return Ok(());
    }
    Err(StoreError::new(format!(
        "its tables have format {found}, and this program reads format {FORMAT}; update the program"
    )))
}

/// Versions are random. A counter would restart when the row expires, and repeat an old version.
pub(super) fn new_version() -> i64 {
    i64::from_be_bytes(token::random())
}

/// A life in milliseconds, cut to what a database's dates can hold.
pub(super) fn millis(life: Duration) -> i64 {
    life.min(Duration::from_secs(1000 * 365 * 24 * 60 * 60)).as_nanos().div_ceil(1_000_000) as i64
}

/// Removes expired rows, at once and from then on. `sweep` gives how many it removed.
pub(super) fn sweeper<Sweep>(sweep: impl Fn() -> Sweep + Send + 'static) -> AbortOnDropHandle<()>
where
    Sweep: Future<Output = Result<usize, StoreError>> + Send,
{
    AbortOnDropHandle::new(runtime::spawn(async move {
        loop {
            match sweep().await {
                Ok(rows) if rows as i64 == SWEPT_ROWS => continue,
                Ok(_) => {}
                Err(error) => tracing::warn!(%error, "expired records were not removed"),
            }
            runtime::sleep(SWEEP_PERIOD).await;
        }
    }))
}

/// Shares a database's connections among callers. Each group of records has a queue of its own, and
/// a second one for [upkeep](Key::for_upkeep).
pub(super) struct Queues(Arc<Turns<(String, bool)>>);

impl Queues {
    /// `open` operations may be under way for any groups, and on top of those `each` for each queue.
    pub(super) fn new(open: usize, each: usize) -> Self {
        Self(Turns::new(open, usize::MAX, each))
    }

    /// Waits until an operation on this key may ask for a connection.
    pub(super) async fn turn(&self, key: &Key) -> Turn<(String, bool)> {
        self.0.take((key.group().to_owned(), key.is_upkeep)).await
    }
}
