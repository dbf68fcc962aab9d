//! A store whose kind is chosen at run time.

use std::{
    any::Any,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

#[cfg(feature = "otel")]
use std::sync::LazyLock;

use futures_util::future::{BoxFuture, poll_immediate};

use super::{Hints, Key, KeyQuery, MemoryStore, Record, Store, StoreError};
#[cfg(feature = "otel")]
use crate::base::metrics::Durations;
use crate::base::runtime::{self, OwnedTask};

/// After this, a store that hangs counts as one that is down.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Any [`Store`], as one type. Clones are handles to the same store. An operation that takes over
/// 5 s fails.
#[derive(Clone)]
pub struct AnyStore {
    store: Arc<dyn Erased>,
    /// It is a [`MemoryStore`], most of whose operations end at their first poll.
    is_in_memory: bool,
    /// Made at the first operation, since the meter provider may be set after the store is opened.
    #[cfg(feature = "otel")]
    durations: Arc<LazyLock<Durations>>,
}

impl AnyStore {
    /// Wraps a store, unless it is an `AnyStore` already.
    pub fn new(store: impl Store) -> Self {
        let wrapped = (&store as &dyn Any).downcast_ref::<Self>().cloned();
        wrapped.unwrap_or_else(|| Self {
            is_in_memory: (&store as &dyn Any).is::<MemoryStore>(),
            store: Arc::new(store),
            #[cfg(feature = "otel")]
            durations: Arc::new(LazyLock::new(Durations::of_store)),
        })
    }

    /// Runs an operation, and times it under this name.
    #[cfg_attr(not(feature = "otel"), expect(unused_variables))]
    fn run<T: Send + 'static>(
        &self,
        name: &'static str,
        mut operation: Operation<'static, T>,
    ) -> Operation<'_, T> {
        Box::pin(async move {
            #[cfg(feature = "otel")]
            let timer = self.durations.start([("keel.store.operation", Some(name))]);
            // So that a loop of operations lets other tasks run.
            runtime::consume_budget().await;
            let at_once =
                if self.is_in_memory { poll_immediate(&mut operation).await } else { None };
            let outcome = match at_once {
                Some(outcome) => outcome,
                None => in_own_task(operation).await,
            };
            #[cfg(feature = "otel")]
            timer.stop([(
                "error.type",
                outcome.as_ref().err().map(|error| error.kind_name().into()),
            )]);
            outcome
        })
    }
}

/// Runs an operation in a task of its own, within the time limit. Otherwise a handler that stopped
/// polling an operation would keep its database connection, or its place in a queue, from others.
async fn in_own_task<T: Send + 'static>(operation: Operation<'static, T>) -> Result<T, StoreError> {
    let task = OwnedTask::new(runtime::spawn(runtime::timeout(TIMEOUT, operation)));
    let outcome = task.await.map_err(StoreError::new)?;
    outcome.map_err(|_| StoreError::new(format!("no answer came in {TIMEOUT:?}")))?
}

impl Store for AnyStore {
    fn get(&self, key: &Key) -> impl Future<Output = Result<Option<Record>, StoreError>> + Send {
        let (store, key) = (self.store.clone(), key.clone());
        self.run("get", Box::pin(async move { store.get(&key).await }))
    }

    fn compare_and_set(
        &self,
        key: &Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> impl Future<Output = Result<Option<u64>, StoreError>> + Send {
        let (store, key) = (self.store.clone(), key.clone());
        self.run(
            "compare_and_set",
            Box::pin(async move { store.compare_and_set(&key, expected, value, life).await }),
        )
    }

    fn now(&self) -> impl Future<Output = Result<SystemTime, StoreError>> + Send {
        let store = self.store.clone();
        self.run("now", Box::pin(async move { store.now().await }))
    }

    async fn hint(&self, key: &Key) {
        _ = runtime::timeout(TIMEOUT, self.store.hint(key)).await;
    }

    fn hints(&self) -> &Hints {
        self.store.hints()
    }

    fn list_keys(
        &self,
        query: &KeyQuery,
    ) -> impl Future<Output = Result<Vec<String>, StoreError>> + Send {
        let (store, query) = (self.store.clone(), query.clone());
        self.run("list_keys", Box::pin(async move { store.list_keys(&query).await }))
    }

    fn is_durable(&self) -> bool {
        self.store.is_durable()
    }
}

impl fmt::Debug for AnyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyStore").finish_non_exhaustive()
    }
}

type Operation<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// [`Store`] in a form that can stand behind a pointer.
trait Erased: Send + Sync {
    fn get<'a>(&'a self, key: &'a Key) -> Operation<'a, Option<Record>>;
    fn compare_and_set<'a>(
        &'a self,
        key: &'a Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> Operation<'a, Option<u64>>;
    fn now(&self) -> Operation<'_, SystemTime>;
    fn hint<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, ()>;
    fn hints(&self) -> &Hints;
    fn list_keys<'a>(&'a self, query: &'a KeyQuery) -> Operation<'a, Vec<String>>;
    fn is_durable(&self) -> bool;
}

impl<S: Store> Erased for S {
    fn get<'a>(&'a self, key: &'a Key) -> Operation<'a, Option<Record>> {
        Box::pin(Store::get(self, key))
    }

    fn compare_and_set<'a>(
        &'a self,
        key: &'a Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> Operation<'a, Option<u64>> {
        Box::pin(Store::compare_and_set(self, key, expected, value, life))
    }

    fn now(&self) -> Operation<'_, SystemTime> {
        Box::pin(Store::now(self))
    }

    fn hint<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, ()> {
        Box::pin(Store::hint(self, key))
    }

    fn hints(&self) -> &Hints {
        Store::hints(self)
    }

    fn list_keys<'a>(&'a self, query: &'a KeyQuery) -> Operation<'a, Vec<String>> {
        Box::pin(Store::list_keys(self, query))
    }

    fn is_durable(&self) -> bool {
        Store::is_durable(self)
    }
}
