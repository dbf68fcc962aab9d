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
use tokio::runtime::{self, Handle};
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
    /// Whether `Unsent::serving` is set, so that a request need not take the lock.
    has_serving_runtime: AtomicBool,
    follower: tokio::sync::Mutex<Weak<Follower>>,
}

#[derive(Default)]
struct Unsent {
    uris: BTreeSet<Option<String>>,
    /// The runtimes on which a task is sending. One that is idle or busy holds up no other.
    senders: Vec<runtime::Id>,
    /// The runtime that serves requests, which is the one to send from.
    serving: Option<Handle>,
    /// The runtime that the server was built on, for a thread with none, such as a file watcher's.
    building: Option<Handle>,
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
            unsent: Unsent { building: Handle::try_current().ok(), ..Unsent::default() }.into(),
            has_serving_runtime: false.into(),
            follower: Weak::new().into(),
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
    start_sending(&server.0, relay, Handle::try_current().ok());
}

/// Called as each request begins to run.
pub(crate) fn note_serving_runtime(server: &Server) {
    let Some(relay) = &server.0.relay else { return };
    if !relay.has_serving_runtime.load(Relaxed) {
        let mut unsent = relay.unsent.lock();
        unsent.serving = Handle::try_current().ok();
        relay.has_serving_runtime.store(true, Relaxed);
        drop(unsent);
        start_sending(&server.0, relay, None);
    }
}

/// The caller's runtime is only the second choice, since it may be an engine's, which a script can
/// keep busy, and which can stop.
fn start_sending(server: &Arc<Shared>, relay: &Relay, callers: Option<Handle>) {
    let mut unsent = relay.unsent.lock();
    let Some(runtime) = unsent.serving.clone().or(callers).or(unsent.building.clone()) else {
        return;
    };
    if unsent.uris.is_empty() || unsent.senders.contains(&runtime.id()) {
        return;
    }
    unsent.senders.push(runtime.id());
    // A runtime that has stopped drops the task at once, and that takes the lock.
    drop(unsent);
    let (server, uris) = (Arc::downgrade(server), BTreeSet::new());
    runtime.spawn(send(Sending { server, runtime: runtime.id(), uris }));
}

/// The state of a task that sends. If its runtime stops, its updates go to another.
struct Sending {
    /// It points to nothing once the task has ended by itself.
    server: Weak<Shared>,
    runtime: runtime::Id,
    /// What is being written.
    uris: BTreeSet<Option<String>>,
}

impl Drop for Sending {
    fn drop(&mut self) {
        let Some(server) = self.server.upgrade() else { return };
        let Some(relay) = &server.relay else { return };
        let mut unsent = relay.unsent.lock();
        unsent.add(mem::take(&mut self.uris));
        unsent.senders.retain(|runtime| *runtime != self.runtime);
        unsent.serving.take_if(|runtime| runtime.id() == self.runtime);
        unsent.building.take_if(|runtime| runtime.id() == self.runtime);
        relay.has_serving_runtime.store(unsent.serving.is_some(), Relaxed);
        drop(unsent);
        start_sending(&server, relay, None);
    }
}

async fn send(mut sending: Sending) -> Option<()> {
    loop {
        let server = sending.server.upgrade()?;
        let relay = server.relay.as_ref()?;
        {
            let mut unsent = relay.unsent.lock();
            if unsent.uris.is_empty() {
                unsent.senders.retain(|runtime| *runtime != sending.runtime);
                sending.server = Weak::new();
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
