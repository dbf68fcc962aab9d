//! A bounded cache of values that expire, where those who want the same one share its lookup.

use std::{hash::Hash, time::Duration};

use tokio::time::Instant;

use crate::bearer::Cause;

const ENTRIES: usize = 10_000;
/// After a lookup fails, the next waiter makes its own. This ends such a queue.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Cache<K, V>(quick_cache::sync::Cache<K, Entry<V>>);

#[derive(Clone)]
struct Entry<V> {
    made: Instant,
    life: Duration,
    value: V,
}

impl<V> Entry<V> {
    fn is_fresh(&self) -> bool {
        self.made.elapsed() < self.life
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub(super) fn new() -> Self {
        Self(quick_cache::sync::Cache::new(ENTRIES))
    }

    pub(super) fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).filter(Entry::is_fresh).map(|entry| entry.value)
    }

    pub(super) fn insert(&self, key: K, life: Duration, value: V) {
        self.0.insert(key, Entry { made: Instant::now(), life, value });
    }

    /// The cached value, or else the one that `lookup` gives with its life. `None` is not kept, so
    /// that strangers cannot push out the entries of users.
    pub(super) async fn fill(
        &self,
        key: K,
        lookup: impl Future<Output = Result<Option<(Duration, V)>, Cause>>,
    ) -> Result<Option<V>, Cause> {
        self.0.remove_if(&key, |entry| !entry.is_fresh());
        let entry = self.0.get_or_insert_async(&key, async {
            let (life, value) = lookup.await.map_err(Some)?.ok_or(None)?;
            Ok::<_, Option<Cause>>(Entry { made: Instant::now(), life, value })
        });
        match tokio::time::timeout(PATIENCE, entry).await? {
            Ok(entry) => Ok(Some(entry.value)),
            Err(failure) => failure.map_or(Ok(None), Err),
        }
    }
}
