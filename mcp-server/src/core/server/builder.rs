//! Gathers a server's definitions and settings, and checks them together.

use std::{fmt, sync::Arc, time::Duration};

use mcp_protocol::{Icon, Implementation};

use super::{Capacity, HandlerSettings, ListSettings, Parts, Server, TelemetrySettings, assemble};
use crate::{
    base::{Limits, ParsedArguments, Slots, Threads, ToolError},
    core::{
        access::{Entry, Policy, RateLimit, SharedRateLimit},
        audit::{AuditEvent, AuditListener},
        call::{Next, Output},
        catalog::Catalog,
        ctx::Ctx,
        definition::{BuildError, Fault, Prompt, Tool},
        extension::Extension,
        toolset::{ResourceDefinition, Toolset, flatten},
    },
    durable::{Listeners, Relay, Storage},
    replay::SealingKey,
    schema::{META, Mending},
    store::{MemoryStore, Records, Store},
    wire::ReplyFormat,
};

/// Builds a [`Server`]. Nothing is checked until [`build`](Self::build).
#[must_use]
pub struct ServerBuilder {
    info: Implementation,
    instructions: Option<String>,
    limits: Limits,
    handlers: HandlerSettings,
    lists: ListSettings,
    /// The server's own definitions, state, filters and middleware.
    root: Toolset,
    policy: Policy,
    rate: Option<(u32, Duration)>,
    shared_rate: Option<(u32, Duration)>,
    traces_payloads: bool,
    audits: Vec<Box<AuditListener>>,
    records: Option<Records>,
    keys: Option<Vec<SealingKey>>,
    extensions: Vec<Extension>,
}

impl ServerBuilder {
    pub(super) fn new(info: Implementation) -> Self {
        Self {
            info,
            instructions: None,
            limits: Limits::default(),
            handlers: HandlerSettings {
                mending: Mending::On,
                ignored_arguments: vec![META.to_owned()],
                has_named_meta: false,
                start_in_place: false,
            },
            lists: ListSettings { page_size: usize::MAX, ttl: Duration::ZERO },
            root: Toolset::unnamed(),
            policy: Policy::default(),
            rate: None,
            shared_rate: None,
            traces_payloads: false,
            audits: Vec::new(),
            records: None,
            keys: None,
            extensions: Vec::new(),
        }
    }

    /// Sets the name that people see.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.info.title = Some(title.into());
        self
    }

    /// Says what the server is for.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.info.description = Some(description.into());
        self
    }

    /// Sets the server's home page.
    pub fn website_url(mut self, url: impl Into<String>) -> Self {
        self.info.website_url = Some(url.into());
        self
    }

    /// Adds an icon. Every result of 2026-07-28 repeats it, so prefer a URL to a `data:` URI.
    pub fn icon(mut self, icon: Icon) -> Self {
        self.info.icons.get_or_insert_default().push(icon);
        self
    }

    /// Advises the model on using the server. Hosts often put this in the system prompt.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Provides the value that handlers get as [`State<T>`](crate::State). A second of one type
    /// replaces the first, with a warning; to use both, give each to a [`Toolset`].
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.root = self.root.state(value);
        self
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.root = self.root.tool(tool);
        self
    }

    /// Adds a prompt.
    pub fn prompt(mut self, prompt: Prompt) -> Self {
        self.root = self.root.prompt(prompt);
        self
    }

    /// Adds a [`Resource`](crate::Resource) or a [`ResourceTemplate`](crate::ResourceTemplate).
    pub fn resource(mut self, resource: impl ResourceDefinition) -> Self {
        self.root = self.root.resource(resource);
        self
    }

    /// Adds a toolset.
    pub fn mount(mut self, toolset: Toolset) -> Self {
        self.root = self.root.mount(toolset);
        self
    }

    /// Serves a catalog's definitions, now and as they change. The server then advertises every
    /// kind of definition, and that its lists change.
    pub fn catalog(self, catalog: &Catalog) -> Self {
        self.catalog_with_prefix("", catalog)
    }

    /// Serves a catalog with `prefix`, such as `"plugin_"`, before the names of its tools and
    /// prompts. URIs stay as they are.
    pub fn catalog_with_prefix(self, prefix: impl Into<String>, catalog: &Catalog) -> Self {
        self.mount(Toolset::unnamed().prefix(prefix).catalog(catalog))
    }

    /// Adds an [`Extension`], such as [`Apps`](crate::apps::Apps).
    pub fn extension(mut self, extension: impl Into<Extension>) -> Self {
        let mut extension = extension.into();
        let setup = std::mem::take(&mut extension.setup);
        self.extensions.push(extension);
        setup.into_iter().fold(self, |builder, setup| setup(builder))
    }

    /// Lets whoever holds the scope `broad` use what needs any of `narrow`, or what those imply.
    pub fn scope_implies(
        mut self,
        broad: &str,
        narrow: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        for scope in narrow {
            self.policy.hierarchy.insert(broad.to_owned(), scope.into());
        }
        self
    }

    /// Decides what exists for a caller. An entry that a filter refuses is left out of lists, is
    /// unknown to calls and completion, and sends no notification. Lists and resources are then
    /// never cached as public.
    ///
    /// A filter runs for every entry of a list, so keep it quick. With several, all must agree.
    ///
    /// ```
    /// let builder = mcp_server::Server::builder("shop", "1.0.0")
    ///     .visible(|ctx, entry| !entry.name().starts_with("admin_") || ctx.has_scope("admin"));
    /// ```
    pub fn visible(
        mut self,
        filter: impl Fn(&Ctx, Entry<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.root = self.root.visible(filter);
        self
    }

    /// Wraps each attempt to call a tool, get a prompt, read a resource or use an extension's
    /// method, once the caller has been found to have its scopes. The first one added is the
    /// outermost.
    ///
    /// It can refuse with an error, change or replace the [`Output`], and use the whole [`Ctx`],
    /// though around an extension's method it cannot ask. An attempt that ends in a question usually
    /// gives an error that [`is_input_required`](ToolError::is_input_required).
    ///
    /// ```
    /// let builder = mcp_server::Server::builder("shop", "1.0.0").around(|ctx, next| async move {
    ///     let name = next.entry().name().to_owned();
    ///     let outcome = next.run().await;
    ///     tracing::info!("{:?} called {name}: ok={}", ctx.principal(), outcome.is_ok());
    ///     outcome
    /// });
    /// ```
    pub fn around<F, Fut>(mut self, middleware: F) -> Self
    where
        F: Fn(Ctx, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        self.root = self.root.around(middleware);
        self
    }

    /// Keeps the text of each tool's result within this many bytes, at least 1,000. A token is about
    /// three or four bytes, and some hosts refuse a result of more than 25,000.
    ///
    /// The model gets the first part, and a cursor for the tool `read_more`, which this adds. The
    /// rest is kept in the store for that caller, for [`Limits::result_life`]. Images and links are
    /// not counted. Structured content with a schema stays whole, and only its text is cut.
    pub fn result_budget(mut self, bytes: usize) -> Self {
        self.root = self.root.result_budget(bytes);
        self
    }

    /// Allows each principal this many requests in a period, in a burst or spread out. Further ones
    /// are refused with the time to wait.
    ///
    /// Every request counts, and so does each round of a call. Anonymous callers share one
    /// allowance, and each replica counts for itself, unlike for
    /// [`shared_rate_limit`](Self::shared_rate_limit).
    pub fn rate_limit(mut self, requests: u32, period: Duration) -> Self {
        self.rate = Some((requests, period));
        self
    }

    /// Like [`rate_limit`](Self::rate_limit), but all replicas together allow that many.
    ///
    /// A replica draws a fiftieth of `requests` from the store at a time, and at least one. So each
    /// replica can leave a caller short by up to that much, or carry that much over from the period
    /// before. While the store is down, or takes over a second, each replica counts for itself.
    pub fn shared_rate_limit(mut self, requests: u32, period: Duration) -> Self {
        self.shared_rate = Some((requests, period));
        self
    }

    /// Calls `listener` once for every finished request, with what its client got. That includes
    /// what [middleware](Self::around) never sees: refusals, hidden tools, panics, and results past
    /// a limit. Each round of a call is a request.
    ///
    /// It runs just before the reply is sent, so it must not block.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// let builder = mcp_server::Server::builder("shop", "1.0.0").audit(|event| {
    ///     _ = writeln!(mcp_server::stderr(), "{}", serde_json::json!(event));
    /// });
    /// ```
    pub fn audit(mut self, listener: impl Fn(&AuditEvent<'_>) + Send + Sync + 'static) -> Self {
        self.audits.push(Box::new(listener));
        self
    }

    /// Whether a tool call's span holds its arguments and result. Off by default, since they can be
    /// personal or secret.
    pub fn trace_payloads(mut self, trace: bool) -> Self {
        self.traces_payloads = trace;
        self
    }

    /// Splits lists of registered definitions into pages. By default each comes whole, since some
    /// hosts never ask for a second page.
    pub fn page_size(mut self, size: usize) -> Self {
        self.lists.page_size = size;
        self
    }

    /// Lets clients reuse `server/discover` and lists of registered definitions for this long. By
    /// default they are never fresh.
    pub fn list_ttl(mut self, ttl: Duration) -> Self {
        self.lists.ttl = ttl;
        self
    }

    /// Whether to mend a tool's argument, or an answer to a form, that misses its schema but can
    /// mean only one thing, such as `"25"` for a number. On by default.
    pub fn mend_arguments(mut self, mend: bool) -> Self {
        self.handlers.mending = if mend { Mending::On } else { Mending::Off };
        self
    }

    /// Names fields that a host adds to the arguments of every call, such as `toolCallId`. A tool
    /// or prompt never sees one, unless it has a parameter of that name. `_meta` is always among
    /// them.
    ///
    /// They also play no part when two rounds of a call, or two calls under
    /// [`once_for`](Ctx::once_for), are compared. For the rounds of an input that takes unknown
    /// fields, that holds for `_meta` only if it is named here.
    pub fn ignore_arguments(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        for name in names.into_iter().map(Into::into) {
            self.handlers.has_named_meta |= name == META;
            self.handlers.ignored_arguments.push(name);
        }
        self
    }

    /// Whether a quick tool that takes a [`Ctx`], or has middleware, may start on the thread that
    /// read its request, as other quick tools do on stdio. That nearly halves the CPU of a small call.
    ///
    /// Off by default, since that thread is not one of the runtime's workers: `tokio::task::id`
    /// panics there, and the runtime's `on_thread_start` has not run.
    pub fn start_in_place(mut self, start: bool) -> Self {
        self.handlers.start_in_place = start;
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Makes an unattended task end at once if an effect's outcome is unknown.
    #[cfg(feature = "testing")]
    pub(crate) fn without_operator(mut self) -> Self {
        self.limits.unknown_life = Duration::ZERO;
        self
    }

    /// Replaces the default [`MemoryStore`]. Servers with the same name and store are replicas.
    pub fn store(mut self, store: impl Store) -> Self {
        self.records = Some(Records::new(store, &self.info.name));
        self
    }

    /// Sets the keys for the state that a client carries between rounds. The first seals, and all
    /// of them open.
    ///
    /// To rotate, give every replica the new key in second place, then move it first, and drop the
    /// old one after [`Limits::state_life`]. Without this setting, the server keeps a key in its
    /// store and rotates it daily.
    pub fn sealing_keys(mut self, keys: impl IntoIterator<Item = SealingKey>) -> Self {
        self.keys = Some(keys.into_iter().collect());
        self
    }

    /// Checks everything, and reports all faults together.
    pub fn build(mut self) -> Result<Server, BuildError> {
        self.policy.rate = self.rate.and_then(|(count, period)| RateLimit::new(count, period));
        self.policy.shared_rate =
            self.shared_rate.and_then(|(count, period)| SharedRateLimit::new("", count, period));
        let mut faults = self.setting_faults();
        let toolsets = flatten(self.root, &mut faults);
        let (offers, listeners) = (assemble::offers(&toolsets), Arc::new(Listeners::default()));
        let published = assemble::publish(toolsets, self.extensions, &listeners, &mut faults);
        BuildError::check(faults)?;

        let mounts = published.mounts.iter();
        let sourced: Vec<_> = mounts.clone().filter(|it| !it.sources.is_empty()).cloned().collect();
        self.policy.is_filtered =
            !sourced.is_empty() || mounts.clone().any(|it| !it.filters.is_empty());
        let shared_store = self.records.as_ref().filter(|_| offers.resources);
        let relay = shared_store.map(|records| Relay::new(records, &listeners));
        let records =
            self.records.unwrap_or_else(|| Records::new(MemoryStore::new(), &self.info.name));
        let parts = Arc::new(Parts {
            reply_format: ReplyFormat::new(&self.info, &self.limits),
            storage: Arc::new(Storage::new(records, self.keys, &self.limits)),
            capacity: Capacity {
                calls: Slots::new(self.limits.calls, "calls"),
                streams: Slots::new(self.limits.streams, "streams"),
                tasks: Slots::new(self.limits.tasks, "tasks"),
                threads: Threads::new(self.limits.threads),
                parsed: ParsedArguments::new(self.limits.parsed_bytes, self.limits.message_values),
                watchdog: Default::default(),
            },
            telemetry: TelemetrySettings {
                traces_payloads: self.traces_payloads,
                audits: self.audits,
                #[cfg(feature = "otel")]
                durations: crate::base::metrics::Durations::of_requests(),
                #[cfg(feature = "otel")]
                refusals: crate::base::metrics::Refusals::new(),
            },
            info: self.info,
            instructions: self.instructions,
            offers,
            limits: self.limits,
            lists: self.lists,
            handlers: self.handlers,
            policy: self.policy,
            published,
            sourced,
            listeners,
            relay,
            taking_up: Default::default(),
        });
        #[cfg(feature = "otel")]
        super::gauges::register(&parts);
        Ok(Server(parts, None))
    }

    fn setting_faults(&self) -> Vec<Fault> {
        let limits = self.limits.faults().into_iter();
        let mut faults: Vec<_> = limits.map(|text| Fault::new("setting", "limits", text)).collect();
        if self.lists.page_size == 0 {
            faults.push(Fault::new("setting", "page_size", "a page holds at least one entry"));
        }
        for (name, rate) in [("rate_limit", self.rate), ("shared_rate_limit", self.shared_rate)] {
            faults.extend(
                rate.and_then(RateLimit::fault).map(|text| Fault::new("setting", name, text)),
            );
        }
        let scopes = self.policy.hierarchy.faults();
        faults.extend(scopes.map(|text| Fault::new("setting", "scope_implies", text)));
        let keys = self.keys.as_deref().and_then(SealingKey::fault);
        faults.extend(keys.map(|text| Fault::new("setting", "sealing_keys", text)));
        faults
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("info", &self.info).finish_non_exhaustive()
    }
}
