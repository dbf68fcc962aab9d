//! Collects changes for each of a server's listeners. A slow one gets them coalesced.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    mem,
    sync::Arc,
};

use mcp_protocol::{JsonObject, NotificationParams, ResourceUpdatedNotificationParams, method};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Outgoing, Principal, access::Caller, call::Call, catalog::Snapshot};

/// Updates that an older client's stream remembers before it counts everything as changed.
const UNFILTERED_UPDATES: usize = 256;

/// A flag for each list that can change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Lists {
    pub(crate) tools: bool,
    pub(crate) prompts: bool,
    pub(crate) resources: bool,
}

/// A server's listeners by topic and address, so that a change visits only those it concerns.
#[derive(Default)]
pub(crate) struct Listeners(Mutex<BTreeMap<(Topic, usize), Arc<Inbox>>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Lists,
    Resource(Arc<str>),
    /// For an older client, whose URIs are in the store and are applied on the way out.
    AnyResource,
}

struct Inbox {
    lists: Lists,
    changes: Mutex<Changes>,
    changed: Notify,
}

#[derive(Default, PartialEq)]
pub(super) struct Changes {
    pub(super) lists: Lists,
    pub(super) uris: BTreeSet<Arc<str>>,
    /// Some updates were not recorded.
    pub(super) gap: bool,
}

impl Listeners {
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
                (changes.uris, changes.gap) = (BTreeSet::new(), true);
            }
        });
    }

    /// For when it is not known which have changed.
    pub(super) fn all_resources_updated(&self) {
        for ((topic, _), inbox) in self.0.lock().iter() {
            match topic {
                Topic::Lists => continue,
                Topic::Resource(uri) => drop(inbox.changes.lock().uris.insert(uri.clone())),
                Topic::AnyResource => inbox.changes.lock().gap = true,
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

/// Collects changes from its creation until it is dropped.
pub(super) struct Listener {
    pub(super) call: Arc<Call>,
    inbox: Arc<Inbox>,
    topics: Vec<Topic>,
    /// The lists that the client last heard of, if it may not see all of them.
    told: Option<Snapshot>,
}

impl Listener {
    pub(super) fn new(
        call: Arc<Call>,
        lists: Lists,
        resources: impl IntoIterator<Item = Topic>,
    ) -> Self {
        let inbox = Arc::new(Inbox { lists, changes: Mutex::default(), changed: Notify::new() });
        let topics = resources.into_iter().chain([Topic::Lists]).collect();
        let is_filtered = call.server.0.policy.is_filtered();
        let told = is_filtered.then(|| Snapshot::clone(&call.server.0.published.load()));
        let listener = Self { call, inbox, topics, told };
        let entries = listener.keys().map(|key| (key, listener.inbox.clone()));
        listener.call.server.0.listeners.0.lock().extend(entries);
        listener
    }

    fn keys(&self) -> impl Iterator<Item = (Topic, usize)> {
        self.topics.iter().map(|topic| (topic.clone(), Arc::as_ptr(&self.inbox).addr()))
    }

    /// For a listener that may have missed changes.
    pub(super) fn count_all_as_changed(&mut self) {
        let offers = self.call.server.0.offers;
        let lists = if offers.list_changes { self.inbox.lists } else { Lists::default() };
        *self.inbox.changes.lock() = Changes { lists, uris: BTreeSet::new(), gap: true };
        self.told.iter_mut().for_each(|told| *told = Snapshot::default());
        self.inbox.changed.notify_one();
    }

    /// The changes since the last call, or `None` once the stream should end. Safe to cancel.
    pub(super) async fn next(&self) -> Option<Changes> {
        let draining = async {
            match &self.call.drain {
                Some(drain) => drain.begun().await,
                None => pending().await,
            }
        };
        let expired = async {
            match self.call.transport.get().and_then(Principal::time_left) {
                Some(left) => tokio::time::sleep(left).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.call.cancellation.cancelled() => None,
            () = expired => None,
            () = draining => None,
            () = self.inbox.changed.notified() => Some(mem::take(&mut self.inbox.changes.lock())),
        }
    }

    /// Waits for the client to take each notification. What changes meanwhile is coalesced.
    pub(super) async fn tell(
        &mut self,
        mut lists: Lists,
        mut uris: Vec<&str>,
        meta: Option<&JsonObject>,
    ) {
        self.withhold(&mut lists, &mut uris);
        let lists = [
            (lists.tools, method::TOOLS_LIST_CHANGED),
            (lists.prompts, method::PROMPTS_LIST_CHANGED),
            (lists.resources, method::RESOURCES_LIST_CHANGED),
        ];
        for (changed, method) in lists {
            let mut params = NotificationParams::new();
            params.meta = meta.cloned();
            if changed {
                self.call.outbox.send(Outgoing::notification(method, params)).await;
            }
        }
        for uri in uris {
            let mut params = ResourceUpdatedNotificationParams::new(uri);
            params.meta = meta.cloned();
            self.call.outbox.send(Outgoing::notification(method::RESOURCE_UPDATED, params)).await;
        }
    }

    /// Takes out the changes to what the caller may not see or read.
    fn withhold(&mut self, lists: &mut Lists, uris: &mut Vec<&str>) {
        let (caller, now) = (Caller::of(&self.call), self.call.server.0.published.load());
        uris.retain(|uri| caller.may_hear(&now, uri));
        let Some(told) = &mut self.told else { return };
        // Only the lists at hand move on, since another may have changed a moment ago.
        lists.tools = lists.tools && caller.notices(&mut told.tools, &now.tools);
        lists.prompts = lists.prompts && caller.notices(&mut told.prompts, &now.prompts);
        lists.resources = lists.resources
            && caller.notices(&mut told.resources, &now.resources)
                | caller.notices(&mut told.templates, &now.templates);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut listeners = self.call.server.0.listeners.0.lock();
        self.keys().for_each(|key| _ = listeners.remove(&key));
    }
}
