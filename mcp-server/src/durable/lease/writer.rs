//! Reads, edits and writes one record, with compare-and-set.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::parts::PartStore;
use crate::{
    base::{
        Drain,
        runtime::{self, Handle, Instant},
        token,
    },
    durable::{running_task::RunningTask, storage::Storage},
    replay::{CallRecord, ClaimOutcome},
    store::{Key, StoreError},
};

/// The pause before a failed write is tried again.
const RETRY: Duration = Duration::from_millis(200);
/// For how many lease times a release, or a write of a task, is retried. No client's request would
/// repeat those.
pub(super) const OUTAGE_LEASE_TIMES: u32 = 6;

/// What a lease shares with its background tasks.
pub(super) struct Writer {
    pub(super) storage: Arc<Storage>,
    pub(super) key: Key,
    /// The random id that stands in the record while this writer has the lease.
    pub(super) holder: String,
    pub(super) drain: Option<Drain>,
    pub(super) runtime: Handle,
    /// The record's task and its cancellation, if it runs here.
    pub(super) task: OnceLock<(Arc<RunningTask>, CancellationToken)>,
    /// By their claim's id. Every change applies them, until a write with them is confirmed.
    pub(super) outcomes: Mutex<BTreeMap<String, ClaimOutcome>>,
    pub(super) released: CancellationToken,
    waits_out_outages: AtomicBool,
    cache: Mutex<RecordCache>,
    parts: PartStore,
    /// Keeps this writer's own changes from conflicting. That saves retries, and safety does not
    /// depend on it.
    one_at_a_time: tokio::sync::Mutex<()>,
    /// The writes that are under way or gave an error. The store may still apply any of them.
    unconfirmed_writes: AtomicUsize,
}

/// Not generic, so that reading and writing are compiled once for all edits.
type Edit<'a> = &'a mut (dyn FnMut(&mut RecordChange<'_>) + Send);

/// A record, and its version if it exists.
type Versioned = (CallRecord, Option<u64>);

/// The record as it was last seen, which saves a read before each write.
#[derive(Default)]
struct RecordCache {
    record: Option<Versioned>,
    /// Goes up with each use, so that a slow change cannot put back an outdated record after a
    /// quicker one.
    uses: u64,
}

impl RecordCache {
    /// Empties the cache. The number is for [`put_back`](Self::put_back).
    fn take(&mut self) -> (Option<Versioned>, u64) {
        self.uses += 1;
        (self.record.take(), self.uses)
    }

    /// Keeps the record only if nothing else has used the cache since `taken_at`.
    fn put_back(&mut self, taken_at: u64, record: Versioned) {
        self.record = (self.uses == taken_at).then_some(record);
        self.uses += 1;
    }
}

/// A record that is being edited. If it differs afterwards, it is written.
pub(crate) struct RecordChange<'a> {
    pub(crate) record: &'a mut CallRecord,
    /// False if the store has no such record, and `record` is an empty one.
    pub(crate) exists: bool,
    /// Milliseconds on the store's clock.
    pub(crate) now: u64,
    writer: &'a Writer,
}

impl RecordChange<'_> {
    /// Whether the record names this attempt as its holder.
    pub(super) fn holds_lease(&self) -> bool {
        self.record.is_held_by(&self.writer.holder)
    }

    /// Whether this attempt has the lease, and has not begun to release it.
    pub(crate) fn is_mine(&self) -> bool {
        self.holds_lease() && !self.writer.released.is_cancelled()
    }

    /// Whether this attempt may take the lease.
    pub(crate) fn is_free(&self) -> bool {
        (self.holds_lease() || !self.record.is_leased(self.now))
            && !self.writer.released.is_cancelled()
    }

    /// Takes or renews the lease.
    pub(crate) fn take_lease(&mut self) {
        self.record.lease_to(&self.writer.holder, self.now, self.writer.storage.limits.lease_time);
    }
}

impl Writer {
    pub(super) fn new(
        storage: Arc<Storage>,
        key: Key,
        drain: Option<Drain>,
        runtime: Handle,
    ) -> Self {
        Self {
            parts: PartStore::new(&storage, &key, drain.clone(), &runtime),
            storage,
            key,
            holder: token::random_id(),
            drain,
            runtime,
            task: OnceLock::new(),
            outcomes: Mutex::default(),
            released: CancellationToken::new(),
            waits_out_outages: AtomicBool::new(false),
            cache: Mutex::default(),
            one_at_a_time: tokio::sync::Mutex::default(),
            unconfirmed_writes: AtomicUsize::new(0),
        }
    }

    pub(super) fn assume_missing(&self) {
        self.cache.lock().record = Some(Versioned::default());
    }

    /// Makes the next change read the record from the store.
    pub(super) fn forget_record(&self) {
        self.cache.lock().take();
    }

    pub(super) fn wait_out_outages(&self) {
        self.waits_out_outages.store(true, SeqCst);
    }

    /// For how many lease times an ordinary change is tried while the store fails.
    pub(super) fn retry_lease_times(&self) -> u32 {
        if self.waits_out_outages.load(SeqCst) { OUTAGE_LEASE_TIMES } else { 0 }
    }

    /// Tries a change for up to `lease_times` times the length of a lease. It gives up at once if
    /// the store is full, or a shutdown's time has run out.
    pub(super) fn change_with_retries<'a>(
        &'a self,
        lease_times: u32,
        change: Edit<'a>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let began = Instant::now();
            let patience = self.storage.limits.lease_time.saturating_mul(lease_times);
            loop {
                let is_stopping = self.drain.as_ref().is_some_and(Drain::is_over);
                match runtime::within(&self.runtime, self.change(&self.key, change)).await {
                    Err(error)
                        if !error.is_full() && !is_stopping && began.elapsed() < patience =>
                    {
                        runtime::sleep(RETRY).await;
                    }
                    outcome => return outcome,
                }
            }
        })
    }

    /// Makes one change, and repeats it until no other writer comes between. It fails at the
    /// store's first error. `key` is the record's, and may be marked as upkeep.
    pub(super) fn change<'a>(
        &'a self,
        key: &'a Key,
        change: Edit<'a>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            // The wait is limited because the lock may be held by a future that its handler has stopped
            // polling.
            let _lock = runtime::timeout(RETRY, self.one_at_a_time.lock()).await;
            loop {
                // The cache stays empty if this write fails or is dropped, so the next change reads.
                let (cached, taken_at) = self.cache.lock().take();
                let Some(((before, version), now)) = self.read(key, cached).await? else {
                    continue;
                };
                let mut record = before.clone();
                let outcomes = self.apply_outcomes(&mut record);
                let exists = version.is_some();
                change(&mut RecordChange { record: &mut record, exists, now, writer: self });
                // An unconfirmed write that is applied after the release would take the lease again.
                // Writing even an unchanged record gives it a new version, so that write then fails.
                let needs_new_version =
                    self.released.is_cancelled() && self.unconfirmed_writes.load(SeqCst) > 0;
                if record == before && !needs_new_version {
                    self.cache.lock().put_back(taken_at, (record, version));
                    return Ok(());
                }
                // Others wait only for a free lease, or for a change to the task.
                let wakes_others = record.lease.is_none() || record.task != before.task;
                let written = self.write(key, version, &mut record, now).await?;
                if written.is_some() {
                    outcomes.iter().for_each(|claim| _ = self.outcomes.lock().remove(claim));
                    self.parts.note_written(&before, &record);
                    self.cache.lock().put_back(taken_at, (record, written));
                    if wakes_others {
                        self.storage.records.hint(key).await;
                    }
                    return Ok(());
                }
            }
        })
    }

    /// The record and the store's time. The record has its parts if this writer holds its lease or
    /// may take it. `None` if another writer has removed those meanwhile.
    async fn read(
        &self,
        key: &Key,
        cached: Option<Versioned>,
    ) -> Result<Option<(Versioned, u64)>, StoreError> {
        let records = &self.storage.records;
        let from_store = async || {
            let (record, version) = records.get::<CallRecord>(key).await?.unzip();
            Ok::<_, StoreError>((record.unwrap_or_default(), version))
        };
        let (mut record, version) = match cached {
            Some(cached) => cached,
            None => from_store().await?,
        };
        let now = records.now().await?;
        let may_take = !record.is_leased(now) && !record.has_ended_task();
        if let Some(last) = record.unread_part()
            && (may_take || record.is_held_by(&self.holder))
        {
            match Box::pin(self.parts.read(key, last)).await? {
                Some(parts) => record.parts = parts,
                None if from_store().await?.1 != version => return Ok(None),
                None => return Err(StoreError::new("it has lost a part of a record")),
            }
        }
        Ok(Some(((record, version), now)))
    }

    /// Gives the ids of the claims whose outcomes it applied.
    fn apply_outcomes(&self, record: &mut CallRecord) -> Vec<String> {
        let outcomes = self.outcomes.lock();
        outcomes.values().for_each(|outcome| record.end_claim(outcome));
        outcomes.keys().cloned().collect()
    }

    /// Writes the record if the store still has `version` of it, and gives the new version.
    async fn write(
        &self,
        key: &Key,
        version: Option<u64>,
        record: &mut CallRecord,
        now: u64,
    ) -> Result<Option<u64>, StoreError> {
        let is_held = record.is_held_by(&self.holder);
        let new_part =
            if is_held { Box::pin(self.parts.shrink(key, record, now)).await? } else { None };
        self.unconfirmed_writes.fetch_add(1, SeqCst);
        let life = self.storage.life_of(record);
        let written = self.storage.records.put(key, version, record, life).await;
        // After any other error the record may have been stored, and then needs its new part.
        if written.as_ref().map_or_else(StoreError::is_full, Option::is_none) {
            self.parts.remove(new_part.as_slice());
        }
        written.inspect(|_| _ = self.unconfirmed_writes.fetch_sub(1, SeqCst))
    }
}
