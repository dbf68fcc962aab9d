//! A bounded cache of values that expire. Concurrent requests for one key share one lookup.

use std::{hash::Hash, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use axum::BoxError;
use tokio::time::Instant;

const MAX_ENTRIES: usize = 10_000;
/// The longest that a request waits for a value. When a lookup fails, the next waiter runs its own,
/// so without this limit the last of many waiters would sit through all of their failures.
const MAX_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Cache<K, V>(quick_cache::sync::Cache<K, Entry<V>>);

#[derive(Clone)]
struct Entry<V> {
    inserted: Instant,
    lifetime: Duration,
    value: V,
}

impl<V> Entry<V> {
    fn is_fresh(&self) -> bool {
        self.inserted.elapsed() < self.lifetime
    }
}

/// Why a lookup left nothing in the cache.
enum NotCached {
    NoValue,
    Failed(BoxError),
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub(super) fn new() -> Self {
        Self(quick_cache::sync::Cache::new(MAX_ENTRIES))
    }

    pub(super) fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).filter(Entry::is_fresh).map(|entry| entry.value)
    }

    pub(super) fn insert(&self, key: K, lifetime: Duration, value: V) {
        self.0.insert(key, Entry { inserted: Instant::now(), lifetime, value });
    }

    /// Returns the cached value, or else runs `lookup`, which gives a value and its lifetime.
    /// `None` is not cached, so that made-up tokens cannot evict the entries of real users.
    pub(super) async fn get_or_fetch(
        &self,
        key: K,
        lookup: impl Future<Output = Result<Option<(Duration, V)>, BoxError>>,
    ) -> Result<Option<V>, BoxError> {
        self.0.remove_if(&key, |entry| !entry.is_fresh());
        let entry = self.0.get_or_insert_async(&key, async {
            match lookup.await {
                Ok(Some((lifetime, value))) => {
                    Ok(Entry { inserted: Instant::now(), lifetime, value })
                }
                Ok(None) => Err(NotCached::NoValue),
                Err(error) => Err(NotCached::Failed(error)),
            }
        });
        match tokio::time::timeout(MAX_WAIT, entry).await? {
            Ok(entry) => Ok(Some(entry.value)),
            Err(NotCached::NoValue) => Ok(None),
            Err(NotCached::Failed(error)) => Err(error),
        }
    }
}

/// Stands for a token in a cache's key, so that a memory dump does not reveal callers' tokens.
pub(super) type TokenDigest = [u8; 32];

pub(super) fn token_digest(token: &str) -> TokenDigest {
    digest(&SHA256, token.as_bytes()).as_ref().try_into().expect("32 bytes")
}
