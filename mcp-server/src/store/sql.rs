//! What the stores on a database share: their format, versions, quota and sweeping.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{Key, StoreError};
use crate::base::{
    runtime::{self, Instant},
    token,
};

/// The version of the tables, kept in `keel_format`.
pub(super) const FORMAT: i32 = 1;
pub(super) const DEFAULT_QUOTA: u64 = 1024 * 1024 * 1024;
/// The most that one statement removes, so that it holds up no writer for long.
pub(super) const SWEPT_ROWS: i64 = 1000;
const SWEEP_PERIOD: Duration = Duration::from_secs(10);
/// How often a group is measured, on average, while it grows from nothing to its quota.
const MEASUREMENTS: u64 = 64;
/// How long a group that was found full is taken to stay so.
const FULL_TIME: Duration = Duration::from_secs(1);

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

/// Keeps each group near a size. An exact count would make all writers to a group queue for one
/// row, so a write measures its group only by chance, in proportion to its size.
#[derive(Default)]
pub(super) struct Quota {
    /// When each full group was found to be.
    full: Mutex<HashMap<String, Instant>>,
}

impl Quota {
    /// Refuses a new record in a full group. One that exists may always change, so that a call that
    /// has begun can end. `measure` gives the bytes of the group's live keys and values.
    pub(super) async fn admit(
        &self,
        quota: u64,
        (key, value): (&Key, &[u8]),
        expected: Option<u64>,
        measure: impl Future<Output = Result<i64, StoreError>>,
    ) -> Result<(), StoreError> {
        let size = (key.as_str().len() + value.len()) as u64;
        let found_full = self.full.lock().get(key.group()).copied();
        let is_due = match found_full {
            Some(at) => at.elapsed() >= FULL_TIME,
            None => u64::from_be_bytes(token::random()) % (quota / MEASUREMENTS).max(1) < size,
        };
        let is_full = if is_due { measure.await? as u64 >= quota } else { found_full.is_some() };
        match (is_due, is_full) {
            (true, true) => _ = self.full.lock().insert(key.group().to_owned(), Instant::now()),
            (true, false) => _ = self.full.lock().remove(key.group()),
            (false, _) => {}
        }
        if is_full && expected.is_none() { Err(StoreError::full(key)) } else { Ok(()) }
    }
}
