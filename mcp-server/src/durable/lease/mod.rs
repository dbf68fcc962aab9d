//! One attempt's right to run a call and write its journal.
//!
//! 1. A [`Lease`] begins as a handle that holds nothing. All changes to the record go through it.
//! 2. Each change reads the record, edits it, and writes it with compare-and-set. If another writer
//!    came between, all three are repeated (`writer`).
//! 3. A change takes the lease by putting this handle's random id in the record. Other attempts of
//!    the same call then wait.
//! 4. From then on, a background task renews the lease (`renewal`). If the process dies, the lease
//!    lapses after `Limits::lease_time`, and another attempt may take it.
//! 5. Releasing or dropping the handle frees the lease, in a task that outlives the handle.
//!
//! A write costs about as much as what it adds: steps that wait together share one
//! (`shared_write`), and a large record's contents move out of it while it is leased (`parts`).
//!
//! Compare-and-set alone keeps an effect from running twice. Time only decides when a holder that
//! has stopped renewing may be replaced.

mod parts;
mod renewal;
mod shared_write;
mod writer;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_protocol::{ErrorCode, ErrorObject};
pub(crate) use shared_write::SharedWrite;
use tokio_util::sync::CancellationToken;
pub(crate) use writer::RecordChange;

use super::{
    lease::writer::{OUTAGE_LEASE_TIMES, Writer},
    running_task::RunningTask,
    storage::Storage,
};
use crate::{
    base::{
        Drain,
        runtime::{self, Handle, JoinHandle},
    },
    replay::{ClaimOutcome, ReleaseReason, Status},
    store::{Key, POLL, StoreError},
};

/// One record, as one attempt sees it. Dropping it frees the lease, if it has taken it.
pub(crate) struct Lease {
    writer: Arc<Writer>,
    /// A change has put this holder in the record, so there is a lease to renew and to release.
    was_taken: AtomicBool,
    outcome_write: SharedWrite<()>,
}

impl Lease {
    /// `runtime` is the server's. The caller may be on the runtime of a `Local` engine, which a
    /// script can keep busy for longer than the lease lasts.
    pub(crate) fn new(
        storage: &Arc<Storage>,
        key: Key,
        drain: Option<Drain>,
        runtime: Handle,
    ) -> Self {
        Self {
            writer: Arc::new(Writer::new(storage.clone(), key, drain, runtime)),
            was_taken: AtomicBool::new(false),
            outcome_write: SharedWrite::default(),
        }
    }

    /// Saves the first read, for a record that was just found missing or whose id is new.
    pub(crate) fn assume_missing(self) -> Self {
        self.writer.assume_missing();
        self
    }

    /// Makes changes wait out a short outage of the store instead of failing. That is for a task,
    /// since no client will send its request again.
    pub(crate) fn wait_out_outages(&self) {
        self.writer.wait_out_outages();
    }

    /// Says that the record's task runs here. Renewals then write its progress, and fire
    /// `cancellation` once the task is cancelled or runs elsewhere.
    pub(crate) fn attach_task(&self, task: Arc<RunningTask>, cancellation: CancellationToken) {
        self.wait_out_outages();
        _ = self.writer.task.set((task, cancellation));
    }

    pub(crate) fn key(&self) -> &Key {
        &self.writer.key
    }

    /// The id that stands in the record while this has the lease.
    pub(crate) fn holder(&self) -> &str {
        &self.writer.holder
    }

    /// Applies `change` to the latest record, and writes the result if it differs. `change` runs
    /// again whenever another writer came between.
    pub(crate) async fn change<R: Send>(
        &self,
        mut change: impl FnMut(&mut RecordChange<'_>) -> R + Send,
    ) -> Result<R, StoreError> {
        let mut value = None;
        let noting = &mut |record: &mut RecordChange<'_>| {
            value = Some(change(record));
            // Before the write, since a write that seems to fail may still be stored.
            self.renew_if_taken(record);
        };
        self.writer.change_with_retries(self.writer.retry_lease_times(), noting).await?;
        Ok(value.expect("a change that succeeds has run"))
    }

    fn renew_if_taken(&self, record: &RecordChange<'_>) {
        if record.holds_lease() && !self.was_taken.swap(true, SeqCst) {
            self.writer.runtime.spawn(renewal::keep_renewing(self.writer.clone()).boxed());
        }
    }

    /// Applies `change` now, and again each time that the record may have changed, until it gives a
    /// value.
    pub(crate) async fn wait_for<R: Send>(
        &self,
        mut change: impl FnMut(&mut RecordChange<'_>) -> Option<R> + Send,
    ) -> Result<R, StoreError> {
        let mut watch = self.writer.storage.records.watch(self.key());
        loop {
            if let Some(value) = self.change(&mut change).await? {
                return Ok(value);
            }
            watch.wait_to_read_again().await;
            self.writer.forget_record();
        }
    }

    /// Cancels the record's task. Gives whether it had yet to end, or `None` if there is none.
    pub(crate) async fn cancel_task(&self) -> Result<Option<bool>, StoreError> {
        let cancel = |change: &mut RecordChange<'_>| {
            let had_ended = change.record.has_ended_task();
            change.record.task.as_mut()?.end(Status::Cancelled, change.now);
            Some(!had_ended)
        };
        self.change(cancel).await
    }

    /// Notes how a claim ended, without waiting. The next write includes it, even the release.
    pub(crate) fn queue_outcome(&self, outcome: ClaimOutcome) {
        self.writer.outcomes.lock().insert(outcome.claim.clone(), outcome);
    }

    /// Writes the queued outcomes. If the store stays down for one lease time, they are left to a
    /// later write. If it is full, they lose their values, which would fail every later write too.
    pub(crate) fn write_outcomes(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let writer = self.writer.clone();
            let write = async move {
                // Every change applies the queued outcomes, so this one need do nothing more.
                let (lease_times, no_edit) = (1, &mut |_: &mut RecordChange<'_>| ());
                let mut written = writer.change_with_retries(lease_times, no_edit).await;
                if written.as_ref().is_err_and(StoreError::is_full) {
                    writer.outcomes.lock().values_mut().for_each(ClaimOutcome::drop_value);
                    written = writer.change_with_retries(lease_times, no_edit).await;
                }
                if let Err(error) = written {
                    tracing::warn!(%error, "the outcome of an effect is not recorded yet");
                }
            };
            self.outcome_write.run(&self.writer.runtime, write).await;
        })
    }

    /// Frees the lease, and waits a moment for that to be written. Only the first release counts.
    pub(crate) fn release(&self, reason: ReleaseReason) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if let Some(writing) = self.begin_release(reason) {
                _ = runtime::timeout(POLL, writing).await;
            }
        })
    }

    /// Like [`release`](Self::release), for a caller that cannot wait.
    pub(crate) fn begin_release(&self, reason: ReleaseReason) -> Option<JoinHandle<()>> {
        let is_first = !self.writer.released.is_cancelled();
        self.writer.released.cancel();
        (is_first && self.was_taken.load(SeqCst)).then(|| {
            // A shutdown waits for this write, so that it leaves no lease behind.
            let (writer, tracked) =
                (self.writer.clone(), self.writer.drain.as_ref().map(Drain::track));
            self.writer.runtime.spawn(
                async move {
                    write_release(&writer, reason).await;
                    drop(tracked);
                }
                .boxed(),
            )
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.begin_release(ReleaseReason::NothingToKeep);
    }
}

async fn write_release(writer: &Writer, reason: ReleaseReason) {
    let write = async |reason: ReleaseReason| {
        let release = &mut |change: &mut RecordChange<'_>| {
            change.record.release(&writer.holder, reason.clone(), change.now);
        };
        writer.change_with_retries(OUTAGE_LEASE_TIMES, release).await
    };
    let mut outcome = write(reason).await;
    if outcome.as_ref().is_err_and(StoreError::is_full) {
        // This smaller write fails a task. For any other call it only frees the lease.
        let message = "The task ran, but the server's store has no room for its outcome";
        let error = ErrorObject::new(ErrorCode::INTERNAL_ERROR, message);
        outcome = write(ReleaseReason::TaskEnded(Err(error))).await;
    }
    if let Err(error) = outcome {
        tracing::warn!(%error, "a lease is left to lapse");
    }
}
