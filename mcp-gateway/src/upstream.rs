//! An upstream's settings.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use mcp_client::{ClientBuilder, Endpoint};
use mcp_server::{Ctx, ToolError, Toolset};

use crate::Upstreams;

type EndpointOfCaller =
    dyn Fn(Ctx) -> BoxFuture<'static, Result<Endpoint, ToolError>> + Send + Sync;
type ClientSetup = dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync;

/// Another server, and how a gateway offers it. Settings name a tool as that server does.
#[must_use]
pub struct Upstream {
    pub(crate) name: String,
    pub(crate) address: Address,
    pub(crate) prefix: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) tools: ToolSettings,
    pub(crate) is_guarded: bool,
    pub(crate) is_lazy: bool,
    pub(crate) has_single_user: bool,
    pub(crate) exclusive: Option<usize>,
    pub(crate) max_principals: usize,
    pub(crate) idle_time: Duration,
    pub(crate) answer_time: Duration,
    pub(crate) start_time: Duration,
    pub(crate) timeout: Option<Duration>,
    pub(crate) client_setups: Vec<Box<ClientSetup>>,
}

pub(crate) enum Address {
    Shared(Endpoint),
    PerPrincipal(Arc<EndpointOfCaller>),
}

#[derive(Default)]
pub(crate) struct ToolSettings {
    pub(crate) only: Option<HashSet<String>>,
    pub(crate) except: HashSet<String>,
    pub(crate) names: HashMap<String, String>,
    pub(crate) descriptions: HashMap<String, String>,
    pub(crate) has_portable_schemas: bool,
    pub(crate) mends_arguments: bool,
    pub(crate) confirms_writes: bool,
}

impl Upstream {
    /// A server that all callers share, with the endpoint's credentials. Its name, of ASCII letters,
    /// digits, `_` and `-`, is for logs, errors and selections, and is part of a call's journal. So
    /// replicas must agree on it.
    pub fn new(name: impl Into<String>, endpoint: impl Into<Endpoint>) -> Self {
        Self::at(name.into(), Address::Shared(endpoint.into()))
    }

    /// A server that each principal has to itself: its own process or session, lists and
    /// credentials. Callers with no principal count as one.
    ///
    /// `endpoint` runs at a principal's first request. It runs again once the connection has been
    /// idle or has failed, the upstream has answered 401, or the caller's own token has expired.
    pub fn per_principal<F, Fut>(name: impl Into<String>, endpoint: F) -> Self
    where
        F: Fn(Ctx) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Endpoint, ToolError>> + Send + 'static,
    {
        Self::at(name.into(), Address::PerPrincipal(Arc::new(move |ctx| Box::pin(endpoint(ctx)))))
    }

    fn at(name: String, address: Address) -> Self {
        Self {
            name,
            address,
            prefix: String::new(),
            scopes: Vec::new(),
            tools: ToolSettings::default(),
            is_guarded: false,
            is_lazy: false,
            has_single_user: false,
            exclusive: None,
            max_principals: 256,
            idle_time: Duration::from_secs(600),
            answer_time: Duration::from_secs(600),
            start_time: Duration::from_secs(4),
            timeout: None,
            client_setups: Vec::new(),
        }
    }

    /// Its tools, prompts and resources, for [`mount`](mcp_server::ServerBuilder::mount). Inside a
    /// runtime this starts it, unless it is [lazy](Self::lazy). It is closed when the server is
    /// dropped. To wait for that, or to pass on its skills, put it in [`Upstreams`].
    pub fn toolset(self) -> Toolset {
        let (name, upstreams) = (self.name.clone(), Upstreams::new());
        // A toolset's name has the same rule, so the server's build reports a bad one.
        _ = upstreams.insert(self);
        upstreams.toolset(name)
    }

    /// Sets what comes before the names of its tools and prompts. Among [`Upstreams`], this takes
    /// the place of [`Toolset::prefix`].
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Requires all of these scopes of a caller, for its skills too. A caller who lacks them still
    /// finds a shared upstream in lists, and so can step up.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Offers only these tools.
    pub fn only_tools(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tools.only.get_or_insert_default().extend(tools.into_iter().map(Into::into));
        self
    }

    /// Leaves these tools out.
    pub fn except_tools(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tools.except.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Offers a tool under another name, which still gets the prefix.
    pub fn rename(mut self, tool: impl Into<String>, name: impl Into<String>) -> Self {
        self.tools.names.insert(tool.into(), name.into());
        self
    }

    /// Replaces a tool's description.
    pub fn describe(mut self, tool: impl Into<String>, description: impl Into<String>) -> Self {
        self.tools.descriptions.insert(tool.into(), description.into());
        self
    }

    /// Rewrites its tools' schemas with [`Portable`](mcp_server::Portable), so that every host takes
    /// them.
    pub fn portable_schemas(mut self) -> Self {
        self.tools.has_portable_schemas = true;
        self
    }

    /// Mends a call's arguments and checks them against the tool's schema, as for a tool of Keel's
    /// own. Otherwise they pass as they are.
    pub fn mend_arguments(mut self) -> Self {
        self.tools.mends_arguments = true;
        self
    }

    /// Asks the user before each call of a tool that the upstream does not mark as read-only. A
    /// client that cannot show a form cannot call those.
    pub fn confirm_writes(mut self) -> Self {
        self.tools.confirms_writes = true;
        self
    }

    /// Keeps a resent round, or a resend with a call key, from reaching the upstream twice, and
    /// tells clients that they may resend. Each leg of a call, up to a question or the result, is
    /// one [`once`](Ctx::once). Read-only tools are not guarded.
    ///
    /// The server needs a durable [store](mcp_server::ServerBuilder::store), which its replicas
    /// share. Nothing checks that. With a store in memory, the guard knows only of the calls that
    /// this process has served since it started.
    pub fn guard(self) -> Self {
        Self { is_guarded: true, ..self }
    }

    /// Runs up to `count` calls at once, and for a server before 2026-07-28, each on a process or
    /// session of its own. On stdio such a server cannot say which call is asking, so this is what
    /// lets its questions through while other calls run. A further call waits for 2 s, and is then
    /// refused. A `count` of 0 is taken as 1.
    pub fn exclusive(self, count: usize) -> Self {
        Self { exclusive: Some(count.max(1)), ..self }
    }

    /// Starts it at the first request that needs it.
    pub fn lazy(self) -> Self {
        Self { is_lazy: true, ..self }
    }

    /// Says that all callers are one person, as on stdio. A shared server before 2026-07-28 is then
    /// told that it may ask for roots, and to open a URL.
    pub fn single_user(self) -> Self {
        Self { has_single_user: true, ..self }
    }

    /// How many principals may have a connection [of their own](Self::per_principal) at once. 256.
    pub fn max_principals(self, count: usize) -> Self {
        Self { max_principals: count, ..self }
    }

    /// How long a principal's [own](Self::per_principal) connection stays open with no call and no
    /// subscription. 10 min.
    pub fn idle_time(self, limit: Duration) -> Self {
        Self { idle_time: limit, ..self }
    }

    /// How long the request of a server before 2026-07-28 stays open while the user is asked.
    /// 10 min.
    pub fn answer_time(self, limit: Duration) -> Self {
        Self { answer_time: limit, ..self }
    }

    /// How long requests wait for its first lists, counted from its start. After that they are
    /// served without it, and clients are told when it is there. 4 s.
    ///
    /// Keep it below the server's [`source_time`](mcp_server::Limits::source_time). Otherwise a slow
    /// start fails the requests that wait for it.
    pub fn start_time(self, limit: Duration) -> Self {
        Self { start_time: limit, ..self }
    }

    /// How long a request to it may go without progress. The default is 10 min for a call, and 60 s
    /// for all else.
    ///
    /// [`Toolset::timeout`] differs: it limits a handler's whole time, in spite of progress. Both
    /// apply. A timeout that is set through [`client`](Self::client) replaces this one for all but
    /// calls.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Changes the settings of its clients, such as their [revision](ClientBuilder::revision) or
    /// limits. Leave their handlers alone.
    pub fn client(
        mut self,
        setup: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.client_setups.push(Box::new(setup));
        self
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.address, Address::Shared(_))
    }

    /// Whether this caller is one of several principals on the same connection.
    pub(crate) fn is_shared_by(&self, ctx: &Ctx) -> bool {
        self.is_shared() && !self.has_single_user && ctx.principal().is_some()
    }

    pub(crate) fn admits(&self, ctx: &Ctx) -> bool {
        self.scopes.iter().all(|scope| ctx.has_scope(scope))
    }
}

/// Leaves out the endpoint, which may hold secrets.
impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").field("name", &self.name).finish_non_exhaustive()
    }
}
