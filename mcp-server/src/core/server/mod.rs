//! The server: the parts that all of its requests share.

mod assemble;
mod builder;
#[cfg(feature = "otel")]
mod gauges;
mod operate;

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

pub use builder::ServerBuilder;
use mcp_protocol::Implementation;

use super::{
    access::{Entry, Policy},
    audit::AuditListener,
    catalog::{DefinitionsSnapshot, Published, Snapshot},
    extension::Extensions,
    toolset::{Mount, Narrowing, Selection, UnknownToolset},
};
use crate::{
    base::{Limits, ParsedArguments, Slots, Threads, runtime::Watchdog},
    durable::{Follower, Listeners, Lists, Relay, Storage},
    schema::Mending,
    wire::ReplyFormat,
};

/// An MCP server, ready for any transport. Clones are handles to the same server.
#[derive(Clone)]
pub struct Server(Arc<Parts>, Option<Arc<Narrowing>>);

/// A handle that does not keep its server alive, for something that the server itself holds.
#[derive(Clone, Debug, Default)]
pub struct WeakServer(Weak<Parts>, Option<Arc<Narrowing>>);

impl WeakServer {
    /// The server, unless every other handle to it is gone.
    pub fn upgrade(&self) -> Option<Server> {
        Some(Server(self.0.upgrade()?, self.1.clone()))
    }
}

/// Only `core` and `serve` know the server. `durable` gets a [`Storage`], and `wire` a
/// [`ReplyFormat`].
struct Parts {
    info: Implementation,
    instructions: Option<String>,
    offers: Offers,
    limits: Limits,
    lists: ListSettings,
    handlers: HandlerSettings,
    policy: Policy,
    capacity: Capacity,
    telemetry: TelemetrySettings,
    published: Arc<Published>,
    /// The mounts that have a source.
    sourced: Vec<Arc<Mount>>,
    reply_format: ReplyFormat,
    storage: Arc<Storage>,
    listeners: Arc<Listeners>,
    /// Set if the server has resources, and a store that other replicas may share.
    relay: Option<Arc<Relay>>,
    /// Held by the one transport that looks for unattended tasks.
    taking_up: tokio::sync::Mutex<()>,
}

/// What the server advertises. It never changes, because clients remember it.
#[derive(Clone, Copy)]
pub(crate) struct Offers {
    pub(crate) tools: bool,
    pub(crate) prompts: bool,
    pub(crate) resources: bool,
    pub(crate) completions: bool,
    pub(crate) list_changes: bool,
    pub(crate) tasks: bool,
}

/// How lists of registered definitions are sent.
#[derive(Clone, Copy)]
pub(crate) struct ListSettings {
    pub(crate) page_size: usize,
    pub(crate) ttl: Duration,
}

/// What happens between a request and its handler.
pub(crate) struct HandlerSettings {
    pub(crate) mending: Mending,
    pub(crate) ignored_arguments: Vec<String>,
    /// The author named `_meta` among them. It is ignored by default too, but then still counts
    /// where arguments are compared.
    pub(crate) has_named_meta: bool,
    /// A tool that is not silent may start in place too.
    pub(crate) start_in_place: bool,
}

/// Counts what runs at once.
pub(crate) struct Capacity {
    pub(crate) calls: Slots,
    pub(crate) streams: Slots,
    pub(crate) tasks: Slots,
    pub(crate) threads: Threads,
    pub(crate) parsed: ParsedArguments,
    pub(crate) watchdog: Watchdog,
}

pub(crate) struct TelemetrySettings {
    /// Whether spans hold a tool's arguments and result.
    pub(crate) traces_payloads: bool,
    pub(crate) audits: Vec<Box<AuditListener>>,
    #[cfg(feature = "otel")]
    pub(crate) durations: crate::base::metrics::Durations,
    #[cfg(feature = "otel")]
    pub(crate) refusals: crate::base::metrics::Refusals,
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

    /// Its definitions at this moment, as for a reference page or a test. No filter is asked, and
    /// no [source](crate::Toolset::source).
    pub fn definitions(&self) -> DefinitionsSnapshot {
        DefinitionsSnapshot(self.clone(), Arc::clone(&self.snapshot()))
    }

    /// A handle to the same server that serves only a part of it. What is left out is hidden, in
    /// lists and calls alike, and no further selection brings it back.
    ///
    /// ```
    /// use mcp_server::{Selection, Server, Toolset};
    ///
    /// let server = Server::builder("forge", "1.0.0").mount(Toolset::new("issues")).build()?;
    /// let narrow = server.select(&Selection::new().toolsets(["issues"]).read_only(true))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the selection names a toolset that this handle does not show.
    pub fn select(&self, selection: &Selection) -> Result<Self, UnknownToolset> {
        Ok(Self(
            self.0.clone(),
            Narrowing::new(&self.0.published.mounts, self.1.as_ref(), selection)?,
        ))
    }

    /// A handle that does not keep it alive.
    pub fn downgrade(&self) -> WeakServer {
        WeakServer(Arc::downgrade(&self.0), self.1.clone())
    }

    /// Says that a [source](crate::Toolset::source) may now give other definitions. Each subscriber
    /// on this replica has the sources asked again, and is told if its own lists have changed.
    pub fn sources_changed(&self) {
        self.0.listeners.lists_changed(Lists::ALL);
    }

    /// The scopes that its definitions need at this moment, in order. A transport that cannot
    /// authenticate should refuse to start unless there are none.
    pub fn scopes(&self) -> Vec<String> {
        let (snapshot, methods) = (self.snapshot(), self.extensions().methods.iter());
        let entries = snapshot.entries().chain(methods.map(|(name, it)| Entry::new(name, it)));
        let of_entries =
            entries.filter(|entry| self.shows(*entry)).flat_map(|entry| entry.scopes());
        let scopes: BTreeSet<_> = of_entries
            .chain(
                self.mounts_with_sources()
                    .filter(|it| self.shows_mount(it))
                    .flat_map(|it| &it.scopes),
            )
            .collect();
        scopes.into_iter().cloned().collect()
    }

    /// Tells the subscribers to a resource, on every replica, that its contents changed. It never
    /// blocks. A handler reaches it through [`Ctx::server`](crate::Ctx::server).
    pub fn resource_updated(&self, uri: impl AsRef<str>) {
        self.0.listeners.resource_updated(uri.as_ref());
        if let Some(relay) = self.relay() {
            relay.publish(uri.as_ref());
        }
    }
}

/// The parts, for the rest of the crate.
impl Server {
    /// The definitions as they are at this moment.
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.0.published.load()
    }

    pub(crate) fn published(&self) -> &Published {
        &self.0.published
    }

    pub(crate) fn has_sources(&self) -> bool {
        !self.0.sourced.is_empty()
    }

    pub(crate) fn mounts_with_sources(&self) -> impl Iterator<Item = &Arc<Mount>> {
        self.0.sourced.iter()
    }

    pub(crate) fn shows_mount(&self, mount: &Mount) -> bool {
        self.1.as_ref().is_none_or(|narrowing| narrowing.shows_mount(mount))
    }

    /// Whether this handle's selection leaves the entry in.
    pub(crate) fn shows(&self, entry: Entry<'_>) -> bool {
        self.1.as_ref().is_none_or(|narrowing| narrowing.shows(entry))
    }

    /// Whether every request has the same definitions, apart from a tool's own conditions.
    pub(crate) fn is_same_for_all(&self) -> bool {
        self.1.is_none() && !self.0.policy.is_filtered
    }

    pub(crate) fn extensions(&self) -> &Extensions {
        &self.0.published.extensions
    }

    pub(crate) fn offers(&self) -> Offers {
        self.0.offers
    }

    pub(crate) fn lists(&self) -> ListSettings {
        self.0.lists
    }

    pub(crate) fn handlers(&self) -> &HandlerSettings {
        &self.0.handlers
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.0.policy
    }

    pub(crate) fn capacity(&self) -> &Capacity {
        &self.0.capacity
    }

    pub(crate) fn telemetry(&self) -> &TelemetrySettings {
        &self.0.telemetry
    }

    pub(crate) fn reply_format(&self) -> &ReplyFormat {
        &self.0.reply_format
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.0.storage
    }

    pub(crate) fn listeners(&self) -> &Arc<Listeners> {
        &self.0.listeners
    }

    pub(crate) fn relay(&self) -> Option<&Arc<Relay>> {
        self.0.relay.as_ref()
    }

    /// Waits until no other handle looks for unattended tasks. One with a selection looks beside
    /// the others, since it takes up only what it shows.
    pub(crate) async fn turn_to_take_up_tasks(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        if self.1.is_some() { None } else { Some(self.0.taking_up.lock().await) }
    }

    /// Has the resource updates of other replicas reach this one's listeners, until the result is
    /// dropped.
    pub(crate) async fn follow_replicas(&self) -> Option<Arc<Follower>> {
        Some(self.relay()?.follow().await)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("info", &self.0.info).finish_non_exhaustive()
    }
}
