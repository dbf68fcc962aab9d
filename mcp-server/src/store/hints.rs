//! Wakes those who wait for a record to change.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::base::runtime;

/// How soon a waiter notices a change whose hint was lost.
pub(crate) const POLL: Duration = Duration::from_secs(1);

/// The waiters of one replica. A [`Store`](super::Store) owns one, and delivers its hints to it.
#[derive(Debug, Default)]
pub struct Hints(Mutex<HashMap<String, watch::Sender<()>>>);

impl Hints {
    /// Wakes whoever waits for the record with this key.
    pub fn deliver(&self, key: &str) {
        if let Some(waiters) = self.0.lock().get(key) {
            waiters.send_replace(());
        }
    }

    pub(crate) fn watch(&self, key: &str) -> Watch<'_> {
        let receiver = self.0.lock().entry(key.to_owned()).or_default().subscribe();
        Watch { hints: self, key: key.to_owned(), receiver: Some(receiver) }
    }
}

/// Receives the hints for one key, from its creation on.
pub(crate) struct Watch<'a> {
    hints: &'a Hints,
    key: String,
    receiver: Option<watch::Receiver<()>>,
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
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut waiters = self.hints.0.lock();
        self.receiver = None;
        if waiters.get(&self.key).is_some_and(watch::Sender::is_closed) {
            waiters.remove(&self.key);
        }
    }
}
