//! Collects changes for each of this replica's subscribers. A slow subscriber gets repeated changes
//! as one, so what is kept for it stays small.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Updates that an older client's stream remembers before it counts everything as changed.
const UNFILTERED_UPDATES: usize = 256;

/// A flag for each list that can change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Lists {
    pub(crate) tools: bool,
    pub(crate) prompts: bool,
    pub(crate) resources: bool,
}

/// A server's listeners by topic, so that a change visits only those that it concerns. The number
/// is the address of the inbox, which tells apart the listeners to one topic.
#[derive(Default)]
pub(crate) struct Listeners(Mutex<BTreeMap<(Topic, usize), Arc<Inbox>>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    Lists,
    Resource(Arc<str>),
    /// For an older client. Any request of that client can change its subscriptions, so its stream
    /// hears of all resources and filters them itself.
    AnyResource,
}

struct Inbox {
    /// The lists that the listener wants to hear of.
    lists: Lists,
    changes: Mutex<Changes>,
    changed: Notify,
}

#[derive(Default, PartialEq)]
pub(crate) struct Changes {
    pub(crate) lists: Lists,
    pub(crate) uris: BTreeSet<Arc<str>>,
    /// Some updates were not recorded, so any resource may have changed.
    pub(crate) has_gap: bool,
}

impl Lists {
    pub(crate) const ALL: Self = Self { tools: true, prompts: true, resources: true };
}

impl Listeners {
    /// Begins to collect the changes to these lists and resources.
    pub(crate) fn register(
        self: &Arc<Self>,
        lists: Lists,
        resources: impl IntoIterator<Item = Topic>,
    ) -> Registration {
        let inbox = Arc::new(Inbox { lists, changes: Mutex::default(), changed: Notify::new() });
        let topics = resources.into_iter().chain([Topic::Lists]).collect();
        let registration = Registration { listeners: self.clone(), inbox, topics };
        self.0.lock().extend(registration.keys().map(|key| (key, registration.inbox.clone())));
        registration
    }

    pub(crate) fn lists_changed(&self, changed: Lists) {
        self.visit(Topic::Lists, |inbox, Changes { lists, .. }| {
            lists.tools |= changed.tools && inbox.lists.tools;
            lists.prompts |= changed.prompts && inbox.lists.prompts;
            lists.resources |= changed.resources && inbox.lists.resources;
        });
    }

    pub(crate) fn resource_updated(&self, uri: &str) {
        let uri: Arc<str> = uri.into();
        self.visit(Topic::Resource(uri.clone()), |_, changes| _ = changes.uris.insert(uri.clone()));
        self.visit(Topic::AnyResource, |_, changes| {
            changes.uris.insert(uri.clone());
            if changes.uris.len() > UNFILTERED_UPDATES {
                (changes.uris, changes.has_gap) = (BTreeSet::new(), true);
            }
        });
    }

    /// Tells every listener that all the resources it watches may have changed.
    pub(super) fn all_resources_updated(&self) {
        for ((topic, _), inbox) in self.0.lock().iter() {
            match topic {
                Topic::Lists => continue,
                Topic::Resource(uri) => drop(inbox.changes.lock().uris.insert(uri.clone())),
                Topic::AnyResource => inbox.changes.lock().has_gap = true,
            }
            inbox.changed.notify_one();
        }
    }

    /// Notes a change for each listener to a topic, and wakes those that have something to tell.
    fn visit(&self, topic: Topic, note: impl Fn(&Inbox, &mut Changes)) {
        for (_, inbox) in self.0.lock().range((topic.clone(), 0)..=(topic, usize::MAX)) {
            let mut changes = inbox.changes.lock();
            note(inbox, &mut changes);
            if *changes != Changes::default() {
                inbox.changed.notify_one();
            }
        }
    }
}

/// One listener. It collects changes until it is dropped.
pub(crate) struct Registration {
    listeners: Arc<Listeners>,
    inbox: Arc<Inbox>,
    topics: Vec<Topic>,
}

impl Registration {
    /// Waits for changes, and gives all since the last call. Safe to cancel.
    pub(crate) async fn next(&self) -> Changes {
        self.inbox.changed.notified().await;
        mem::take(&mut self.inbox.changes.lock())
    }

    /// Notes that `lists` and any resource may have changed.
    pub(crate) fn note_gap(&self, lists: Lists) {
        *self.inbox.changes.lock() = Changes { lists, uris: BTreeSet::new(), has_gap: true };
        self.inbox.changed.notify_one();
    }

    fn keys(&self) -> impl Iterator<Item = (Topic, usize)> {
        self.topics.iter().map(|topic| (topic.clone(), Arc::as_ptr(&self.inbox).addr()))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut listeners = self.listeners.0.lock();
        self.keys().for_each(|key| _ = listeners.remove(&key));
    }
}
