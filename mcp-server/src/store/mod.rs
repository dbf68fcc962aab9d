//! Where requests leave things for one another.
//!
//! A [`Store`] holds the records of effects and tasks, the sealing key when none is configured, and
//! what a client before 2026-07-28 spreads over several HTTP requests: its log level,
//! subscriptions, answers and cancellations. A plain call never touches it.
//!
//! [`MemoryStore`] is the default. `SqliteStore` serves one machine across restarts, and
//! `PostgresStore` serves replicas. Each of those has a feature.

mod any;
mod hints;
mod key_list;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod queues;
mod quota;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod typed;

use std::{
    error::Error,
    fmt,
    hash::{Hash, Hasher},
    time::{Duration, SystemTime},
};

use crate::base::ToolError;

pub use any::AnyStore;
pub use hints::Hints;
pub(crate) use hints::{POLL, Watch, Woken};
pub(crate) use key_list::KeyList;
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use query::KeyQuery;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub(crate) use typed::Records;
#[cfg(feature = "testing")]
pub(crate) use typed::{decode, encode};

/// Versioned records that expire. Servers that share one act as replicas of each other.
///
/// The methods can be written as `async fn`. Their futures may be dropped at any await.
pub trait Store: Send + Sync + 'static {
    /// The record under a key, unless there is none or it has expired.
    fn get(&self, key: &Key) -> impl Future<Output = Result<Option<Record>, StoreError>> + Send;

    /// Writes a value that lives for `life`, if the key's record still has the version `expected`.
    /// `None` expects no record, and a `life` of zero removes it.
    ///
    /// Gives the new version if it wrote, which must by then be durable. A store with no room fails
    /// with [`StoreError::full`], and never evicts a live record.
    fn compare_and_set(
        &self,
        key: &Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> impl Future<Output = Result<Option<u64>, StoreError>> + Send;

    /// The time on the store's own clock, which all replicas share.
    fn now(&self) -> impl Future<Output = Result<SystemTime, StoreError>> + Send;

    /// Tells every replica, this one included, that a record changed, by calling
    /// [`Hints::deliver`] there. A hint may be lost, since waiters also poll each second.
    fn hint(&self, key: &Key) -> impl Future<Output = ()> + Send;

    /// This replica's waiters.
    fn hints(&self) -> &Hints;

    /// Lists whole keys, for operators and for unattended tasks. A store that leaves this out
    /// serves everything else, and fails here with an error that
    /// [says so](StoreError::is_unsupported).
    fn list_keys(
        &self,
        _query: &KeyQuery,
    ) -> impl Future<Output = Result<Vec<String>, StoreError>> + Send {
        let cause = "it cannot list its records, since it does not implement `Store::list_keys`";
        std::future::ready(Err(StoreError {
            kind: ErrorKind::Unsupported,
            ..StoreError::new(cause)
        }))
    }

    /// Whether records outlive the process.
    fn is_durable(&self) -> bool {
        true
    }
}

/// Names a record.
#[derive(Clone)]
pub struct Key {
    text: String,
    group_length: usize,
    is_upkeep: bool,
}

impl Key {
    /// The record `id` in a group.
    pub fn new(group: &str, id: &str) -> Self {
        Self { text: format!("{group}/{id}"), group_length: group.len(), is_upkeep: false }
    }

    /// The same key, for operations that must not wait behind those of handlers, such as the renewal
    /// of a lease.
    pub(crate) fn for_upkeep(&self) -> Self {
        Self { is_upkeep: true, ..self.clone() }
    }

    pub(crate) fn is_upkeep(&self) -> bool {
        self.is_upkeep
    }

    /// The whole key.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What a quota applies to: one kind of record, of one principal, on one server.
    pub fn group(&self) -> &str {
        &self.text[..self.group_length]
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.group_length) == (&other.text, other.group_length)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.text).finish()
    }
}

/// A stored value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The bytes that were written.
    pub value: Vec<u8>,
    /// Differs from that of every earlier write to the key, even one that has expired.
    pub version: u64,
}

impl Record {
    /// A record as a store found it.
    pub fn new(value: Vec<u8>, version: u64) -> Self {
        Self { value, version }
    }
}

/// A store could not be reached, is full, or cannot list.
#[derive(Debug)]
pub struct StoreError {
    cause: Box<dyn Error + Send + Sync>,
    kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ErrorKind {
    Failed,
    Full,
    Unsupported,
}

impl StoreError {
    /// Wraps the cause. It is logged, and never shown to a client.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { cause: cause.into(), kind: ErrorKind::Failed }
    }

    /// There is no room for this record.
    pub fn full(key: &Key) -> Self {
        Self {
            cause: format!("it has no room for more in `{}`", key.group()).into(),
            kind: ErrorKind::Full,
        }
    }

    /// Whether it is for lack of room.
    pub fn is_full(&self) -> bool {
        self.kind == ErrorKind::Full
    }

    /// Whether it is because the store lacks an optional method: [`list_keys`](Store::list_keys).
    pub fn is_unsupported(&self) -> bool {
        self.kind == ErrorKind::Unsupported
    }

    #[cfg(feature = "otel")]
    fn kind_name(&self) -> &'static str {
        match self.kind {
            ErrorKind::Failed => "failed",
            ErrorKind::Full => "full",
            ErrorKind::Unsupported => "unsupported",
        }
    }

    /// Logs the cause, and gives the error that tells a client to try again.
    pub(crate) fn into_refusal(self) -> ToolError {
        tracing::error!(error = %self, "a request needs the store");
        let refusal = |state: &str| {
            ToolError::busy(format!(
                "The server's store {state}; send the same request again later"
            ))
        };
        if self.is_full() {
            refusal("is full").at_limit("quota")
        } else {
            refusal("cannot be reached")
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store failed: {}", self.cause)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}
