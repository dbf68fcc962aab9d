//! A store that counts what passes through it. Unlike times, these counts do not depend on how busy
//! the machine is.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use mcp_server::store::{AnyStore, Hints, Key, Record, Store, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Clones share their counts.
#[derive(Clone)]
pub(super) struct Meter {
    store: AnyStore,
    counts: Arc<Mutex<Counts>>,
}

#[derive(Default)]
struct Counts {
    groups: HashMap<String, Usage>,
    /// The size of each record's value.
    sizes: HashMap<Key, usize>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct Usage {
    pub(super) reads: usize,
    /// Whether they succeeded or not, as with `written_bytes`.
    pub(super) writes: usize,
    pub(super) written_bytes: usize,
    /// Of the values that have not been removed, even if they have expired.
    pub(super) stored_bytes: usize,
}

impl Usage {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            reads: self.reads + other.reads,
            writes: self.writes + other.writes,
            written_bytes: self.written_bytes + other.written_bytes,
            stored_bytes: self.stored_bytes + other.stored_bytes,
        }
    }
}

impl Meter {
    pub(super) fn new(store: impl Store) -> Self {
        Self { store: AnyStore::new(store), counts: Arc::default() }
    }

    /// By [`Key::group`], which tells callers apart.
    pub(super) fn usage(&self) -> HashMap<String, Usage> {
        self.counts().groups.clone()
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().expect("counting does not panic")
    }
}

impl Counts {
    fn of(&mut self, key: &Key) -> &mut Usage {
        self.groups.entry(key.group().into()).or_default()
    }

    fn note_write(&mut self, key: &Key, size: usize) {
        let usage = self.of(key);
        usage.writes += 1;
        usage.written_bytes += size;
    }

    fn note_stored(&mut self, key: &Key, size: usize) {
        let replaced = self.sizes.insert(key.clone(), size).unwrap_or(0);
        let usage = self.of(key);
        usage.stored_bytes = usage.stored_bytes + size - replaced;
    }
}

impl Store for Meter {
    async fn get(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        self.counts().of(key).reads += 1;
        self.store.get(key).await
    }

    async fn compare_and_set(
        &self,
        key: &Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> Result<Option<u64>, StoreError> {
        let size = value.len();
        self.counts().note_write(key, size);
        let version = self.store.compare_and_set(key, expected, value, life).await?;
        if version.is_some() {
            self.counts().note_stored(key, if life.is_zero() { 0 } else { size });
        }
        Ok(version)
    }

    async fn now(&self) -> Result<SystemTime, StoreError> {
        self.store.now().await
    }

    async fn hint(&self, key: &Key) {
        self.store.hint(key).await;
    }

    fn hints(&self) -> &Hints {
        self.store.hints()
    }

    fn is_durable(&self) -> bool {
        self.store.is_durable()
    }
}
