//! A rate limit that all replicas share.
//!
//! The store has a *bucket* for each caller, which holds up to the limit and refills steadily. A
//! replica draws a batch of requests from it, and admits those with no further round trip.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    rate::{FEW_CALLERS, RateLimit},
    too_many_requests,
};
use crate::{
    base::{
        CallerId, Principal, ToolError, TransportContext,
        runtime::{self, Instant},
    },
    core::server::Server,
    store::{Records, StoreError},
};

/// The limit is this many batches. More would be more exact, and take more round trips.
const BATCHES: u32 = 50;
/// How long a request waits for the store.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long the store is left alone after it has failed.
const OUTAGE: Duration = Duration::from_secs(5);

pub(crate) struct SharedRateLimit {
    /// Tells it from the server's other limits, and is the same on every replica.
    name: Value,
    requests: u32,
    period: Duration,
    callers: Mutex<Callers>,
    /// When the store last failed.
    failed: Mutex<Option<Instant>>,
    /// What counts meanwhile.
    alone: RateLimit,
}

#[derive(Default)]
struct Callers {
    /// The lock makes a caller's requests wait for one draw, and not each make its own.
    batches: HashMap<CallerId, Arc<tokio::sync::Mutex<Option<Batch>>>>,
    /// The size of the table after lapsed batches were last removed.
    size_after_cleaning: usize,
}

/// What this replica last drew for one caller. It lapses after one period.
struct Batch {
    drawn: Instant,
    left: u32,
    /// How long after `drawn` the bucket may hold a whole batch again.
    refill_time: Duration,
}

/// The names of its fields are part of the stored format. A caller without one has used nothing.
#[derive(Default, Serialize, Deserialize)]
struct Bucket {
    /// How many requests were missing from it at `at`.
    used: f64,
    /// Milliseconds on the store's clock.
    at: u64,
}

impl SharedRateLimit {
    /// `place` says what it is a limit of. `None` if the numbers have a [fault](RateLimit::fault).
    pub(crate) fn new(place: &str, requests: u32, period: Duration) -> Option<Self> {
        let (alone, (callers, failed)) = (RateLimit::new(requests, period)?, Default::default());
        let name = json!([place, requests, period.as_nanos().to_string()]);
        Some(Self { name, requests, period, callers, failed, alone })
    }

    /// Counts a request, or refuses it.
    pub(crate) fn admit<'a>(
        &'a self,
        server: &'a Server,
        transport: &'a TransportContext,
    ) -> BoxFuture<'a, Result<(), ToolError>> {
        Box::pin(async move {
            let checked = self.check(&server.storage().records, transport.get()).await;
            checked.map_err(|wait| too_many_requests(wait).at_limit("shared_rate_limit"))
        })
    }

    /// Counts a request, or gives the time until one may be allowed.
    async fn check(&self, records: &Records, caller: Option<&Principal>) -> Result<(), Duration> {
        let mut held = self.batch_of(CallerId::of(caller)).lock_owned().await;
        let holds = |batch: &&mut Batch| {
            batch.drawn.elapsed() < if batch.left > 0 { self.period } else { batch.refill_time }
        };
        let batch = match held.as_mut().filter(holds) {
            Some(batch) => batch,
            None => match self.draw_unless_down(records, caller).await {
                Some(batch) => held.insert(batch),
                None => return self.alone.check(&Principal::identity(caller)),
            },
        };
        let wait = || batch.refill_time.saturating_sub(batch.drawn.elapsed());
        batch.left = batch.left.checked_sub(1).ok_or_else(wait)?;
        Ok(())
    }

    fn batch_of(&self, caller: CallerId) -> Arc<tokio::sync::Mutex<Option<Batch>>> {
        let mut callers = self.callers.lock();
        if callers.batches.len() > FEW_CALLERS.max(2 * callers.size_after_cleaning) {
            let is_live = |batch: &Batch| batch.drawn.elapsed() < self.period;
            callers
                .batches
                .retain(|_, it| it.try_lock().map_or(true, |it| it.as_ref().is_some_and(is_live)));
            callers.size_after_cleaning = callers.batches.len();
        }
        callers.batches.entry(caller).or_default().clone()
    }

    async fn draw_unless_down(
        &self,
        records: &Records,
        caller: Option<&Principal>,
    ) -> Option<Batch> {
        if self.failed.lock().is_some_and(|failed| failed.elapsed() < OUTAGE) {
            return None;
        }
        let drawn = runtime::timeout(PATIENCE, self.draw(records, caller)).await;
        let drawn = drawn.map_err(StoreError::new).flatten().inspect_err(|error| {
            tracing::warn!(%error, "a shared rate limit is counted by this replica alone");
            *self.failed.lock() = Some(Instant::now());
        });
        drawn.ok()
    }

    async fn draw(
        &self,
        records: &Records,
        caller: Option<&Principal>,
    ) -> Result<Batch, StoreError> {
        let (key, now) =
            (records.key("rate", &Principal::identity(caller), &self.name), records.now().await?);
        let (limit, size) = (f64::from(self.requests), f64::from((self.requests / BATCHES).max(1)));
        let per_second = limit / self.period.as_secs_f64();
        let (mut drawn, mut used) = (0.0, 0.0);
        let take = |bucket: Option<Bucket>| {
            let bucket = bucket.unwrap_or_default();
            let refilled =
                Duration::from_millis(now.saturating_sub(bucket.at)).as_secs_f64() * per_second;
            used = (bucket.used - refilled).max(0.0);
            drawn = (limit - used).floor().clamp(0.0, size);
            used += drawn;
            (drawn > 0.0).then_some(Bucket { used, at: now.max(bucket.at) })
        };
        records.update(&key, self.period, take).await?;
        let lacking = (size - (limit - used)).max(0.0);
        let refill_time = Duration::try_from_secs_f64(lacking / per_second).unwrap_or(self.period);
        Ok(Batch { drawn: Instant::now(), left: drawn as u32, refill_time })
    }
}
