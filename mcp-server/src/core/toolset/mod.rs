//! Toolsets: definitions that share a prefix, state, rules of access and middleware.
//!
//! A [`Toolset`] is what an author writes. Building a server turns each into a [`Mount`], which has
//! its settings together with those of the toolsets around it. The server's own definitions are a
//! toolset with no name.

mod mount;
#[cfg(feature = "search")]
pub(crate) mod search;
mod selection;
mod source;

use std::{fmt, sync::Arc, time::Duration};

use futures_util::TryFutureExt;
pub(crate) use mount::{Mount, Mounted, ROOT, flatten};
pub(crate) use selection::Narrowing;
pub use selection::{Selection, UnknownToolset};
pub(crate) use source::{Wanted, definitions_for};

use super::{
    access::Entry,
    call::{Next, Output},
    catalog::Catalog,
    ctx::Ctx,
    definition::{Handling, Prompt, Resource, ResourceTemplate, Tool},
    state::States,
};
use crate::base::ToolError;

type Filter = dyn Fn(&Ctx, Entry<'_>) -> bool + Send + Sync;
type Layer = dyn Fn(Ctx, Next) -> Handling<Output> + Send + Sync;
type Source = dyn Fn(Ctx, Option<&str>) -> Handling<Vec<Catalog>> + Send + Sync;

/// A group of definitions, for [`ServerBuilder::mount`](crate::ServerBuilder::mount).
///
/// Its settings cover all of it, nested toolsets too, in whatever order they are given. Its filters
/// and middleware see names without its own prefix or any outer one.
///
/// ```
/// use mcp_server::{Server, State, Tool, Toolset};
///
/// struct Host(&'static str);
///
/// let issues = |host| {
///     let tool = Tool::new("host", |host: State<Host>| async move { host.0 });
///     Toolset::new("issues").tool(tool).state(Host(host))
/// };
/// let server = Server::builder("forge", "1.0.0")
///     .mount(issues("example.com").prefix("public_"))
///     .mount(issues("corp.example").prefix("corp_").scopes(["corp"]))
///     .build()?;
/// # Ok::<(), mcp_server::BuildError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Toolset {
    /// `None` for the server's own definitions, and where a toolset only adds a prefix.
    name: Option<String>,
    prefix: String,
    contents: Contents,
    states: States,
    scopes: Vec<String>,
    filters: Vec<Arc<Filter>>,
    middleware: Vec<Arc<Layer>>,
    sources: Vec<Arc<Source>>,
    timeout: Option<Duration>,
    result_budget: Option<usize>,
    shared_rate: Option<(u32, Duration)>,
    /// The tools that stand in front of it. Empty unless it is searchable.
    search_tools: Vec<Tool>,
    nested: Vec<Self>,
}

/// The definitions that are directly in one toolset.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub(crate) tools: Vec<Tool>,
    pub(crate) prompts: Vec<Prompt>,
    pub(crate) resources: Vec<Resource>,
    pub(crate) templates: Vec<ResourceTemplate>,
    pub(crate) catalogs: Vec<Catalog>,
}

impl Toolset {
    /// An empty toolset. Its name, of ASCII letters, digits, `_` and `-`, is what a [`Selection`]
    /// chooses it by. Several may have the same.
    pub fn new(name: impl Into<String>) -> Self {
        Self::unnamed().name(name)
    }

    pub(crate) fn unnamed() -> Self {
        Self {
            name: None,
            prefix: String::new(),
            contents: Contents::default(),
            states: States::default(),
            scopes: Vec::new(),
            filters: Vec::new(),
            middleware: Vec::new(),
            sources: Vec::new(),
            timeout: None,
            result_budget: None,
            shared_rate: None,
            search_tools: Vec::new(),
            nested: Vec::new(),
        }
    }

    /// Gives it another name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds several tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.contents.tools.extend(tools);
        self
    }

    /// Adds a prompt.
    pub fn prompt(mut self, prompt: Prompt) -> Self {
        self.contents.prompts.push(prompt);
        self
    }

    /// Adds a [`Resource`] or a [`ResourceTemplate`].
    pub fn resource(mut self, resource: impl ResourceDefinition) -> Self {
        resource.add_to(&mut self);
        self
    }

    /// Adds a catalog's definitions, now and as they change.
    pub fn catalog(mut self, catalog: &Catalog) -> Self {
        self.contents.catalogs.push(catalog.clone());
        self
    }

    /// Nests another toolset in this one.
    pub fn mount(mut self, toolset: Self) -> Self {
        self.nested.push(toolset);
        self
    }

    /// Adds definitions that depend on the caller, such as a tenant's own tools.
    ///
    /// `source` is awaited for each request that may need them, for up to
    /// [`Limits::source_time`](crate::Limits::source_time), and its error fails that request. So
    /// keep each caller's catalog, and give a clone of it. A definition that clashes with an
    /// earlier one, or lacks its state, is left out and logged.
    pub fn source<F, Fut>(self, source: F) -> Self
    where
        F: Fn(Ctx) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Catalog, ToolError>> + Send + 'static,
    {
        self.source_by_name(move |ctx, _| source(ctx).map_ok(|catalog| vec![catalog]))
    }

    /// Like [`source`](Self::source), for any number of catalogs, of which the first wins a clash.
    /// If the request is for one tool or prompt, `source` gets its name without the toolset's
    /// prefix, and may leave out the catalogs that cannot have it.
    pub fn source_by_name<F, Fut>(mut self, source: F) -> Self
    where
        F: Fn(Ctx, Option<&str>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<Catalog>, ToolError>> + Send + 'static,
    {
        self.sources.push(Arc::new(move |ctx, name| Box::pin(source(ctx, name))));
        self
    }

    /// Provides the value that its handlers get as [`State<T>`](crate::State), ahead of any that an
    /// outer toolset or the server has.
    pub fn state<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.shared_state(Arc::new(value))
    }

    /// Like [`state`](Self::state), for a value that is used elsewhere too. It is found as a `T`.
    pub fn shared_state<T: Send + Sync + 'static>(mut self, value: Arc<T>) -> Self {
        self.states.insert(value);
        self
    }

    /// Sets what comes before the names of its tools and prompts, such as `"gh_"`. URIs stay as
    /// they are.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Requires all of these scopes of a caller, besides each definition's own.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Like [`ServerBuilder::visible`](crate::ServerBuilder::visible), for its own definitions.
    pub fn visible(
        mut self,
        filter: impl Fn(&Ctx, Entry<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.filters.push(Arc::new(filter));
        self
    }

    /// Like [`ServerBuilder::around`](crate::ServerBuilder::around), for its own definitions. It
    /// runs inside the middleware of outer toolsets.
    pub fn around<F, Fut>(mut self, middleware: F) -> Self
    where
        F: Fn(Ctx, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        self.middleware.push(Arc::new(move |ctx, next| Box::pin(middleware(ctx, next))));
        self
    }

    /// Like [`Tool::timeout`], for each of its handlers, completers and lists. Of several that apply,
    /// the shortest counts.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Like [`ServerBuilder::result_budget`](crate::ServerBuilder::result_budget), in place of the
    /// budget of an outer toolset or the server.
    pub fn result_budget(mut self, bytes: usize) -> Self {
        self.result_budget = Some(bytes);
        self
    }

    /// Like [`ServerBuilder::shared_rate_limit`](crate::ServerBuilder::shared_rate_limit), for the
    /// requests that call, get or read one of its definitions. Those of outer toolsets and of the
    /// server apply too.
    pub fn shared_rate_limit(mut self, requests: u32, period: Duration) -> Self {
        self.shared_rate = Some((requests, period));
        self
    }
}

impl fmt::Debug for Toolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Toolset");
        shown.field("name", &self.name).field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

/// A [`Resource`] or a [`ResourceTemplate`].
pub trait ResourceDefinition: sealed::Add {}

mod sealed {
    pub trait Add {
        fn add_to(self, toolset: &mut super::Toolset);
    }
}

impl ResourceDefinition for Resource {}

impl sealed::Add for Resource {
    fn add_to(self, toolset: &mut Toolset) {
        toolset.contents.resources.push(self);
    }
}

impl ResourceDefinition for ResourceTemplate {}

impl sealed::Add for ResourceTemplate {
    fn add_to(self, toolset: &mut Toolset) {
        toolset.contents.templates.push(self);
    }
}
