//! The quota of a store on a database, which replicas fill together.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;

use super::{GROWTH_FACTOR, grows};
use crate::{
    base::{runtime::Instant, token},
    store::{Key, StoreError},
};

/// How often a group is measured, on average, while it grows from nothing to its quota.
const MEASUREMENTS: u64 = 64;
/// How long a group that was found full is taken to stay so.
const FULL_TIME: Duration = Duration::from_secs(1);

/// Keeps each group near a size. An exact count would make all writers to a group queue for one
/// row, so a write measures its group only by chance, in proportion to its size.
#[derive(Default)]
pub(in crate::store) struct Quota {
    /// When each full group was found to be, and its bytes then.
    full: Mutex<HashMap<String, (Instant, u64)>>,
}

impl Quota {
    /// Fails if the group has no room for this write. `measure` gives the bytes of the group's live
    /// keys and values, and `old_length` those of the key's value, or 0.
    pub(in crate::store) async fn admit(
        &self,
        quota: u64,
        (key, value): (&Key, &[u8]),
        expected: Option<u64>,
        measure: impl Future<Output = Result<i64, StoreError>>,
        old_length: impl Future<Output = Result<i64, StoreError>>,
    ) -> Result<(), StoreError> {
        let size = (key.as_str().len() + value.len()) as u64;
        let limit =
            if expected.is_some() { quota.saturating_mul(GROWTH_FACTOR as u64) } else { quota };
        let is_drawn = u64::from_be_bytes(token::random()) % (quota / MEASUREMENTS).max(1) < size;
        let found_full = self.full.lock().get(key.group()).copied();
        let bytes = match found_full {
            Some((at, bytes)) if at.elapsed() < FULL_TIME && (bytes >= limit || !is_drawn) => bytes,
            None if !is_drawn => return Ok(()),
            _ => self.note(key.group(), measure.await? as u64, quota),
        };
        if bytes >= limit && (expected.is_none() || grows(old_length.await? as usize, value.len()))
        {
            return Err(StoreError::full(key));
        }
        Ok(())
    }

    /// Remembers the measurement of a group that is full, and gives it back.
    fn note(&self, group: &str, bytes: u64, quota: u64) -> u64 {
        let mut full = self.full.lock();
        if bytes >= quota {
            full.insert(group.to_owned(), (Instant::now(), bytes));
        } else {
            full.remove(group);
        }
        bytes
    }
}
