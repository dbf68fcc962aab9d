//! An orderly end for the requests of one transport.

use std::{
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::base::runtime::{self, Instant};

/// Ends a transport's requests in good order.
///
/// Once its token fires, subscriptions end cleanly, and calls have
/// [`Limits::shutdown_drain`](crate::Limits::shutdown_drain) to finish. Those that do not are
/// answered with an error and cancelled, once any effect that they have begun has ended. A
/// transport passes it with each message, in [`Inbound::drain`](crate::Inbound::drain).
#[derive(Clone, Debug)]
pub struct Drain(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    token: CancellationToken,
    /// When it began, and how long it lasts.
    period: OnceLock<(Instant, Duration)>,
    calls: AtomicUsize,
    /// Set once `finished` waits. Until then a call that ends skips notifying `idle`, which takes a
    /// lock.
    is_awaited: AtomicBool,
    idle: Notify,
}

/// Counts as a call until it is dropped.
pub(crate) struct Tracked(Arc<Inner>);

impl Drop for Tracked {
    fn drop(&mut self) {
        if self.0.calls.fetch_sub(1, SeqCst) == 1 && self.0.is_awaited.load(SeqCst) {
            self.0.idle.notify_waiters();
        }
    }
}

impl Drain {
    /// A drain that begins when the token fires.
    pub fn new(token: CancellationToken) -> Self {
        Self(Arc::new(Inner { token, ..Inner::default() }))
    }

    /// Waits until the drain has begun and no call is left, including those whose client hung up.
    pub async fn finished(&self) {
        self.begun().await;
        self.0.is_awaited.store(true, SeqCst);
        let idle = pin!(self.0.idle.notified());
        if self.0.calls.load(SeqCst) > 0 {
            idle.await;
        }
    }

    pub(crate) fn begin(&self, length: Duration) {
        self.0.period.get_or_init(|| (Instant::now(), length));
        self.0.token.cancel();
    }

    pub(crate) async fn begun(&self) {
        self.0.token.cancelled().await;
    }

    /// Waits until calls must stop. `length` applies unless [`Self::begin`] gave another.
    pub(crate) async fn over(&self, length: Duration) {
        self.begun().await;
        let (began, length) = self.0.period.get_or_init(|| (Instant::now(), length));
        runtime::sleep(length.saturating_sub(began.elapsed())).await;
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.0.token.is_cancelled()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.0.period.get().is_some_and(|(began, length)| began.elapsed() >= *length)
    }

    pub(crate) fn track(&self) -> Tracked {
        self.0.calls.fetch_add(1, SeqCst);
        Tracked(self.0.clone())
    }
}
