//! Carries resource updates between replicas, through one record that lists the latest.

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
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Server,
    server::Shared,
    store::{Key, POLL},
    token,
};

/// How many updates are listed, and how long a URI among them may be. A replica that has missed
/// more tells its subscribers that all they watch has changed.
const LISTED: usize = 256;
const URI_BYTES: usize = 1024;
const LIFE: Duration = Duration::from_secs(60 * 60);

#[derive(Default, Serialize, Deserialize)]
struct Feed {
    /// Tells this record from one that has expired, whose numbers it repeats.
    id: String,
    /// How many updates there have been.
    count: u64,
    /// The replica and URI of each of the latest. No URI stands for all.
    latest: VecDeque<(String, Option<String>)>,
}

pub(crate) struct Relay {
    replica: String,
    key: Key,
    unsent: Mutex<Unsent>,
    /// Whether `Unsent::runtime` is one that has served a request.
    has_serving_runtime: AtomicBool,
    follower: tokio::sync::Mutex<Weak<Follower>>,
}

#[derive(Default)]
struct Unsent {
    uris: BTreeSet<Option<String>>,
    is_sending: bool,
    /// Where updates are sent from. An update may come from an engine's runtime, which can be busy
    /// or stop, or from a thread with none, such as a file watcher's.
    runtime: Option<Handle>,
}

/// Delivers other replicas' updates for as long as a listener holds it.
pub(super) struct Follower {
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub(crate) fn new(records: &crate::store::Records) -> Self {
        Self {
            replica: token::random_id(),
            key: records.key("updates", &Value::Null, &Value::Null),
            unsent: Unsent { runtime: Handle::try_current().ok(), ..Unsent::default() }.into(),
            has_serving_runtime: false.into(),
            follower: Weak::new().into(),
        }
    }

    /// Called as a request begins to run. Its runtime is a better one to send from than the one
    /// that the server was built on, which may never run again.
    pub(crate) fn note_serving_runtime(&self) {
        if !self.has_serving_runtime.load(Relaxed) {
            self.unsent.lock().runtime = Handle::try_current().ok();
            self.has_serving_runtime.store(true, Relaxed);
        }
    }
}

impl Unsent {
    fn add(&mut self, uris: impl IntoIterator<Item = Option<String>>) {
        self.uris.extend(uris);
        if self.uris.len() > LISTED {
            self.uris = [None].into();
        }
    }
}

/// Never blocks. Updates that come while one write is under way share the next.
pub(crate) fn publish(server: &Server, uri: &str) {
    let Some(relay) = &server.0.relay else { return };
    relay.unsent.lock().add([(uri.len() <= URI_BYTES).then(|| uri.to_owned())]);
    // A runtime that has stopped drops the task at once. The caller's own is then tried.
    for _ in 0..2 {
        let mut unsent = relay.unsent.lock();
        if unsent.is_sending || unsent.uris.is_empty() {
            return;
        }
        let Some(runtime) = unsent.runtime.clone().or(Handle::try_current().ok()) else { return };
        (unsent.is_sending, unsent.runtime) = (true, Some(runtime.clone()));
        drop(unsent);
        runtime.spawn(send(Sending { server: Arc::downgrade(&server.0), uris: BTreeSet::new() }));
    }
}

/// The task that sends. If its runtime stops, this hands its updates back for the next one.
struct Sending {
    /// It points to nothing once the task has ended by itself.
    server: Weak<Shared>,
    /// What is being written.
    uris: BTreeSet<Option<String>>,
}

impl Drop for Sending {
    fn drop(&mut self) {
        let server = self.server.upgrade();
        let Some(relay) = server.as_ref().and_then(|server| server.relay.as_ref()) else { return };
        let mut unsent = relay.unsent.lock();
        unsent.add(mem::take(&mut self.uris));
        (unsent.is_sending, unsent.runtime) = (false, None);
        relay.has_serving_runtime.store(false, Relaxed);
    }
}

async fn send(mut sending: Sending) -> Option<()> {
    loop {
        let server = sending.server.upgrade()?;
        let relay = server.relay.as_ref()?;
        {
            let mut unsent = relay.unsent.lock();
            if unsent.uris.is_empty() {
                (unsent.is_sending, sending.server) = (false, Weak::new());
                return None;
            }
            sending.uris = mem::take(&mut unsent.uris);
        }
        let uris = &sending.uris;
        let append = |feed: Option<Feed>| {
            let mut feed =
                feed.unwrap_or_else(|| Feed { id: token::random_id(), ..Feed::default() });
            feed.count += uris.len() as u64;
            feed.latest.extend(uris.iter().map(|uri| (relay.replica.clone(), uri.clone())));
            feed.latest.drain(..feed.latest.len().saturating_sub(LISTED));
            Some(feed)
        };
        let written = server.records.update(&relay.key, LIFE, append).await;
        let uris = mem::take(&mut sending.uris);
        if let Err(error) = written {
            tracing::warn!(%error, "other replicas have not heard of an update yet");
            relay.unsent.lock().add(uris);
            tokio::time::sleep(POLL).await;
        }
    }
}

/// Every update from here on reaches this replica's listeners, until the result is dropped.
pub(super) async fn follow(server: &Server) -> Option<Arc<Follower>> {
    let relay = server.0.relay.as_ref()?;
    let mut shared = relay.follower.lock().await;
    if let Some(follower) = shared.upgrade() {
        return Some(follower);
    }
    let start = server.0.records.read::<Feed>(&relay.key).await.ok().map(Option::unwrap_or_default);
    let task = tokio::spawn(deliver(server.clone(), start.map(|feed| (feed.id, feed.count))));
    let follower = Arc::new(Follower { _task: AbortOnDropHandle::new(task) });
    *shared = Arc::downgrade(&follower);
    Some(follower)
}

/// `seen` is the feed's id and count, unless it could not be read.
async fn deliver(Server(server): Server, mut seen: Option<(String, u64)>) {
    let Some(relay) = &server.relay else { return };
    let mut watch = server.records.watch(&relay.key);
    loop {
        if let Ok(feed) = server.records.read::<Feed>(&relay.key).await {
            let Feed { id, count, latest } = feed.unwrap_or_default();
            let before = seen.map(|(known, count)| if known == id { count } else { 0 });
            let new = before.and_then(|before| usize::try_from(count.checked_sub(before)?).ok());
            match new.and_then(|new| latest.len().checked_sub(new)) {
                None => server.listeners.all_resources_updated(),
                Some(first) => {
                    for (_, uri) in latest.range(first..).filter(|(from, _)| *from != relay.replica)
                    {
                        match uri {
                            Some(uri) => server.listeners.resource_updated(uri),
                            None => server.listeners.all_resources_updated(),
                        }
                    }
                }
            }
            seen = Some((id, count));
        }
        _ = tokio::time::timeout(POLL, watch.hinted()).await;
    }
}
