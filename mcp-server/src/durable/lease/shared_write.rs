//! Lets one write serve all the steps that wait for it.

use std::{future::pending, panic, sync::Arc};

use futures_util::{
    FutureExt,
    future::{BoxFuture, WeakShared},
};
use parking_lot::Mutex;
use tracing::Instrument;

use crate::base::runtime::{Handle, OwnedTask};

/// Writes of one kind, one at a time. All who come while one is under way share the next, so steps
/// that are awaited together need two writes, however many they are.
pub(crate) struct SharedWrite<T>(Arc<Inner<T>>);

struct Inner<T> {
    /// The write that has not begun, for as long as anyone waits for it.
    next: Mutex<Option<WeakShared<BoxFuture<'static, T>>>>,
    under_way: tokio::sync::Mutex<()>,
}

impl<T> Default for SharedWrite<T> {
    fn default() -> Self {
        Self(Arc::new(Inner { next: Mutex::default(), under_way: tokio::sync::Mutex::default() }))
    }
}

impl<T: Clone + Send + Sync + 'static> SharedWrite<T> {
    /// Gives the outcome of a write that begins after this call: `write`, or another caller's. So
    /// each `write` must include all that is waiting to be written when it begins.
    ///
    /// It runs in a task of its own, so that a caller who stops polling holds up no other. It is
    /// dropped once nobody waits for it.
    pub(crate) async fn run(
        &self,
        runtime: &Handle,
        write: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let shared = {
            let mut next = self.0.next.lock();
            let shared = next.as_ref().and_then(WeakShared::upgrade);
            let shared = shared.unwrap_or_else(|| self.spawn(runtime, write).shared());
            *next = shared.downgrade();
            shared
        };
        shared.await
    }

    fn spawn(
        &self,
        runtime: &Handle,
        write: impl Future<Output = T> + Send + 'static,
    ) -> BoxFuture<'static, T> {
        let inner = self.0.clone();
        let in_turn = async move {
            let _turn = inner.under_way.lock().await;
            inner.next.lock().take();
            write.await
        };
        let task = OwnedTask::new(runtime.spawn(in_turn.in_current_span()));
        Box::pin(async move {
            match task.await {
                Ok(outcome) => outcome,
                Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
                // The runtime is shutting down.
                Err(_) => pending().await,
            }
        })
    }
}
