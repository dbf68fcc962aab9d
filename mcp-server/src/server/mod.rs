//! The server: what all of its requests share.

mod builder;

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

pub use builder::{ResourceDefinition, ServerBuilder};
use mcp_protocol::{
    Implementation, JsonObject, ListCapability, ResourcesCapability, Revision, ServerCapabilities,
};

use crate::{
    Entry, Limits,
    access::Policy,
    call::{Keys, Layer, Watchdog},
    catalog::Published,
    extension::Extensions,
    schema::Mending,
    slots::Slots,
    state::States,
    store::Records,
    subscription::{Listeners, Relay, relay},
    task,
};

/// An MCP server, ready for any transport. Clones are handles to the same server.
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) info: Implementation,
    /// `info` as JSON, which every result of 2026-07-28 carries.
    pub(crate) info_json: Vec<u8>,
    pub(crate) instructions: Option<String>,
    pub(crate) offers: Offers,
    pub(crate) limits: Limits,
    pub(crate) mending: Mending,
    pub(crate) ignored_arguments: Vec<String>,
    pub(crate) page_size: usize,
    pub(crate) list_ttl: Duration,
    pub(crate) states: States,
    pub(crate) extensions: Extensions,
    pub(crate) policy: Policy,
    pub(crate) middleware: Vec<Layer>,
    pub(crate) published: Published,
    pub(crate) listeners: Listeners,
    /// Set if the store may have other replicas.
    pub(crate) relay: Option<Relay>,
    pub(crate) records: Records,
    pub(crate) keys: Keys,
    pub(crate) call_slots: Slots,
    pub(crate) stream_slots: Slots,
    pub(crate) task_slots: Arc<Slots>,
    pub(crate) watchdog: Watchdog,
    pub(crate) traces_payloads: bool,
    #[cfg(feature = "otel")]
    pub(crate) durations: crate::exchange::otel::Durations,
}

/// What the server advertises. It never changes, because clients keep it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offers {
    pub(crate) tools: bool,
    pub(crate) prompts: bool,
    pub(crate) resources: bool,
    pub(crate) completions: bool,
    pub(crate) list_changes: bool,
    pub(crate) tasks: bool,
}

impl Shared {
    pub(crate) fn capabilities(&self, revision: Revision) -> ServerCapabilities {
        let offers = self.offers;
        let mut extensions = self.extensions.declared.clone();
        if offers.tasks && !revision.has_handshake() {
            extensions.extend(task::extension());
        }
        let mut list = ListCapability::new();
        list.list_changed = offers.list_changes.then_some(true);
        let mut resources = ResourcesCapability::new().subscribe(true);
        resources.list_changed = list.list_changed;

        let mut capabilities = ServerCapabilities::new().logging(JsonObject::new());
        capabilities.tools = offers.tools.then(|| list.clone());
        capabilities.prompts = offers.prompts.then_some(list);
        capabilities.resources = offers.resources.then_some(resources);
        capabilities.completions = offers.completions.then(JsonObject::new);
        capabilities.extensions = Some(extensions).filter(|all| !all.is_empty());
        capabilities
    }
}

impl Server {
    /// Starts a server with this name and version. Replicas must have the same name, since stored
    /// records and sealed state are bound to it.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> ServerBuilder {
        ServerBuilder::new(Implementation::new(name, version))
    }

    /// What the server tells clients about itself.
    pub fn info(&self) -> &Implementation {
        &self.0.info
    }

    /// Its advice for the model.
    pub fn instructions(&self) -> Option<&str> {
        self.0.instructions.as_deref()
    }

    /// Its limits, some of which a transport enforces.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The scopes that its definitions need at this moment, in order. A transport that cannot
    /// authenticate should refuse to start unless there are none.
    pub fn scopes(&self) -> Vec<String> {
        let (snapshot, methods) = (self.0.published.load(), self.0.extensions.methods.iter());
        let entries = snapshot.entries().chain(methods.map(|(name, it)| Entry::new(name, it)));
        let scopes: BTreeSet<_> = entries.flat_map(|entry| entry.scopes()).collect();
        scopes.into_iter().cloned().collect()
    }

    /// Tells the subscribers to a resource, on every replica, that its contents changed. It never
    /// blocks. A handler reaches it through [`Ctx::server`](crate::Ctx::server).
    pub fn resource_updated(&self, uri: impl AsRef<str>) {
        self.0.listeners.resource_updated(uri.as_ref());
        relay::publish(self, uri.as_ref());
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("info", &self.0.info).finish_non_exhaustive()
    }
}
