//! What the stores on a database share: their format, versions and sweeping.

use std::time::Duration;

use super::StoreError;
use crate::base::{
    runtime::{self, OwnedTask},
    token,
};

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

pub(super) fn row_limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

/// Removes expired rows, at once and from then on. `sweep` gives how many it removed.
pub(super) fn sweeper<Sweep>(sweep: impl Fn() -> Sweep + Send + 'static) -> OwnedTask<()>
where
    Sweep: Future<Output = Result<usize, StoreError>> + Send,
{
    OwnedTask::new(runtime::spawn(async move {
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
