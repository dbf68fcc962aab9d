//! Wakes those who wait for a record to change.

use std::{collections::HashMap, panic::UnwindSafe, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::base::runtime;

/// How soon a waiter notices a change whose hint was lost.
pub(crate) const POLL: Duration = Duration::from_secs(1);

/// The waiters of one replica. A [`Store`](super::Store) owns one, and delivers its hints to it.
#[derive(Debug, Default)]
pub struct Hints(Mutex<HashMap<String, Waiters>>);

// The lock of a poller guards no data, so a panic can leave nothing half changed.
impl UnwindSafe for Hints {}

/// Those who wait for one record.
#[derive(Debug, Default)]
struct Waiters {
    hint: watch::Sender<()>,
    /// Held by the one whose turn it is to poll.
    poller: Arc<tokio::sync::Mutex<()>>,
}

impl Hints {
    /// Wakes whoever waits for the record with this key.
    pub fn deliver(&self, key: &str) {
        if let Some(waiters) = self.0.lock().get(key) {
            waiters.hint.send_replace(());
        }
    }

    pub(crate) fn watch(&self, key: &str) -> Watch<'_> {
        let mut all = self.0.lock();
        let waiters = all.entry(key.to_owned()).or_default();
        let (receiver, poller) = (Some(waiters.hint.subscribe()), waiters.poller.clone());
        Watch { hints: self, key: key.to_owned(), receiver, poller }
    }
}

/// Receives the hints for one key, from its creation on.
pub(crate) struct Watch<'a> {
    hints: &'a Hints,
    key: String,
    receiver: Option<watch::Receiver<()>>,
    poller: Arc<tokio::sync::Mutex<()>>,
}

/// Why a waiter should read its record again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Woken {
    ByHint,
    /// It polls for all the record's waiters. If it finds a change, it must
    /// [wake the others](Watch::wake_others).
    ToPoll,
}

impl Watch<'_> {
    /// Safe to cancel.
    pub(crate) async fn hinted(&mut self) {
        if let Some(receiver) = &mut self.receiver {
            // The sender stays in the map for as long as it has a receiver.
            _ = receiver.changed().await;
        }
    }

    /// Waits until the record may have changed: for a hint, or for [`POLL`] in case one was lost.
    pub(crate) async fn wait_to_read_again(&mut self) {
        _ = runtime::timeout(POLL, self.hinted()).await;
    }

    /// Like [`wait_to_read_again`](Self::wait_to_read_again), but the record's waiters take turns to
    /// poll. So it is read once in each `period`, however many they are.
    pub(crate) async fn wait_with_others(&mut self, period: Duration) -> Woken {
        let poller = self.poller.clone();
        let turn = async {
            let _turn = poller.lock().await;
            runtime::sleep(period).await;
        };
        tokio::select! {
            biased;
            () = self.hinted() => Woken::ByHint,
            () = turn => Woken::ToPoll,
        }
    }

    /// Gives this replica's waiters a hint. That includes this one, which may then read once more.
    pub(crate) fn wake_others(&self) {
        self.hints.deliver(&self.key);
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut waiters = self.hints.0.lock();
        self.receiver = None;
        if waiters.get(&self.key).is_some_and(|waiters| waiters.hint.is_closed()) {
            waiters.remove(&self.key);
        }
    }
}
