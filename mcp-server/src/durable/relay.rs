//! Carries resource updates between replicas, through one record in the store: the *feed*.
//!
//! 1. [`Relay::publish`] adds a URI to those that are unsent, and never blocks.
//! 2. A task appends all unsent URIs to the feed in one write, and ends when there are none.
//! 3. While a replica has subscribers, a task there reads the feed after each hint, and passes the
//!    new URIs of other replicas to its own listeners.

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::listeners::Listeners;
use crate::{
    base::{
        runtime::{self, Handle, OwnedTask},
        token,
    },
    store::{Key, POLL, Records},
};

/// How many updates the feed lists. A replica that has missed more tells its subscribers that all
/// they watch has changed.
const LISTED: usize = 256;
/// A longer URI is listed as an update of everything.
const URI_BYTES: usize = 1024;
const LIFE: Duration = Duration::from_secs(60 * 60);

/// The URI of a resource that changed. `None` means that any may have.
type Updated = Option<String>;

#[derive(Default, Serialize, Deserialize)]
struct Feed {
    /// A random id. After the record expires, a new feed counts from 0 again under another id.
    id: String,
    /// How many updates there have been.
    count: u64,
    /// The latest updates, each with the replica that it came from.
    latest: VecDeque<(String, Updated)>,
}

impl Feed {
    /// The index in `latest` of the first update that is new to a reader who last saw this id and
    /// count. `None` if some that it missed are no longer listed.
    fn first_unseen(&self, seen_id: &str, seen_count: u64) -> Option<usize> {
        let seen = if seen_id == self.id { seen_count } else { 0 };
        let unseen = usize::try_from(self.count.checked_sub(seen)?).ok()?;
        self.latest.len().checked_sub(unseen)
    }
}

pub(crate) struct Relay {
    records: Records,
    listeners: Arc<Listeners>,
    /// This replica's random id.
    replica: String,
    key: Key,
    unsent: Mutex<Unsent>,
    /// Whether `Unsent::serving` is set, so that a request can check that without the lock.
    has_serving_runtime: AtomicBool,
    follower: tokio::sync::Mutex<Weak<Follower>>,
}

/// The updates that are not in the feed yet, and the runtimes that could write them. An update can
/// come from any thread, with or without a runtime.
#[derive(Default)]
struct Unsent {
    uris: BTreeSet<Updated>,
    /// The runtimes on which a task is sending. Each may have one, so that a runtime which nobody
    /// drives holds up no other.
    senders: Vec<runtime::Id>,
    /// The runtime that serves requests. It is the first choice.
    serving: Option<Handle>,
    /// The runtime that the server was built on. It is the last choice, for a thread with no
    /// runtime, such as a file watcher's.
    building: Option<Handle>,
}

impl Unsent {
    fn add(&mut self, uris: impl IntoIterator<Item = Updated>) {
        self.uris.extend(uris);
        if self.uris.len() > LISTED {
            self.uris = [None].into();
        }
    }
}

/// Keeps the task that reads the feed running, until the last subscriber drops it.
pub(crate) struct Follower {
    _task: OwnedTask<()>,
}

impl Relay {
    pub(crate) fn new(records: &Records, listeners: &Arc<Listeners>) -> Arc<Self> {
        Arc::new(Self {
            records: records.clone(),
            listeners: listeners.clone(),
            replica: token::random_id(),
            key: records.key("updates", &Value::Null, &Value::Null),
            unsent: Unsent { building: Handle::try_current().ok(), ..Unsent::default() }.into(),
            has_serving_runtime: false.into(),
            follower: Weak::new().into(),
        })
    }

    /// Tells the other replicas of an update. Updates that come during a write share the next one.
    pub(crate) fn publish(self: &Arc<Self>, uri: &str) {
        self.unsent.lock().add([(uri.len() <= URI_BYTES).then(|| uri.to_owned())]);
        self.start_sending(Handle::try_current().ok());
    }

    /// Notes the current runtime as the one that serves requests. Each request calls this.
    pub(crate) fn note_serving_runtime(self: &Arc<Self>) {
        if !self.has_serving_runtime.load(Relaxed) {
            let mut unsent = self.unsent.lock();
            unsent.serving = Handle::try_current().ok();
            self.has_serving_runtime.store(true, Relaxed);
            drop(unsent);
            self.start_sending(None);
        }
    }

    /// The caller's runtime is only the second choice, since it may be that of a `Local` engine,
    /// which a script can keep busy, and which can stop.
    fn start_sending(self: &Arc<Self>, callers: Option<Handle>) {
        let mut unsent = self.unsent.lock();
        let Some(runtime) = unsent.serving.clone().or(callers).or(unsent.building.clone()) else {
            return;
        };
        if unsent.uris.is_empty() || unsent.senders.contains(&runtime.id()) {
            return;
        }
        unsent.senders.push(runtime.id());
        // Unlocked first: a runtime that has stopped drops the task at once, and `Sending::drop`
        // takes the lock.
        drop(unsent);
        let sending =
            Sending { relay: Arc::downgrade(self), runtime: runtime.id(), uris: BTreeSet::new() };
        runtime.spawn(sending.run());
    }

    /// Every update from here on reaches this replica's listeners, until the result is dropped.
    pub(crate) async fn follow(self: &Arc<Self>) -> Arc<Follower> {
        let mut shared = self.follower.lock().await;
        if let Some(follower) = shared.upgrade() {
            return follower;
        }
        let start = self.records.read::<Feed>(&self.key).await.ok().map(Option::unwrap_or_default);
        let task = runtime::spawn(self.clone().deliver(start.map(|feed| (feed.id, feed.count))));
        let follower = Arc::new(Follower { _task: OwnedTask::new(task) });
        *shared = Arc::downgrade(&follower);
        follower
    }

    /// `seen` is the feed's id and count as last read, or `None` if that read failed.
    async fn deliver(self: Arc<Self>, mut seen: Option<(String, u64)>) {
        let mut watch = self.records.watch(&self.key);
        loop {
            if let Ok(feed) = self.records.read::<Feed>(&self.key).await {
                let feed = feed.unwrap_or_default();
                match seen.and_then(|(id, count)| feed.first_unseen(&id, count)) {
                    None => self.listeners.all_resources_updated(),
                    Some(first) => {
                        for (_, uri) in
                            feed.latest.range(first..).filter(|(from, _)| *from != self.replica)
                        {
                            match uri {
                                Some(uri) => self.listeners.resource_updated(uri),
                                None => self.listeners.all_resources_updated(),
                            }
                        }
                    }
                }
                seen = Some((feed.id, feed.count));
            }
            watch.wait_to_read_again().await;
        }
    }
}

/// A task that writes to the feed. If its runtime stops, `Drop` hands its updates to another.
struct Sending {
    /// Emptied when the task ends by itself, so that `Drop` then does nothing.
    relay: Weak<Relay>,
    runtime: runtime::Id,
    /// What is being written.
    uris: BTreeSet<Updated>,
}

impl Sending {
    async fn run(mut self) {
        while let Some(relay) = self.relay.upgrade() {
            {
                let mut unsent = relay.unsent.lock();
                if unsent.uris.is_empty() {
                    unsent.senders.retain(|runtime| *runtime != self.runtime);
                    self.relay = Weak::new();
                    return;
                }
                self.uris = mem::take(&mut unsent.uris);
            }
            let uris = &self.uris;
            let append = |feed: Option<Feed>| {
                let mut feed =
                    feed.unwrap_or_else(|| Feed { id: token::random_id(), ..Feed::default() });
                feed.count += uris.len() as u64;
                feed.latest.extend(uris.iter().map(|uri| (relay.replica.clone(), uri.clone())));
                feed.latest.drain(..feed.latest.len().saturating_sub(LISTED));
                Some(feed)
            };
            let written = relay.records.update(&relay.key, LIFE, append).await;
            let uris = mem::take(&mut self.uris);
            if let Err(error) = written {
                tracing::warn!(%error, "other replicas have not heard of an update yet");
                relay.unsent.lock().add(uris);
                runtime::sleep(POLL).await;
            }
        }
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        let Some(relay) = self.relay.upgrade() else { return };
        let mut unsent = relay.unsent.lock();
        unsent.add(mem::take(&mut self.uris));
        unsent.senders.retain(|runtime| *runtime != self.runtime);
        unsent.serving.take_if(|runtime| runtime.id() == self.runtime);
        unsent.building.take_if(|runtime| runtime.id() == self.runtime);
        relay.has_serving_runtime.store(unsent.serving.is_some(), Relaxed);
        drop(unsent);
        relay.start_sending(None);
    }
}
