//! A client's settings.

use std::{fmt, sync::Arc, time::Duration};

use mcp_protocol::{Implementation, JsonObject, Revision};

use crate::{
    Client, Direction, Endpoint, Error, Handlers, Limits, ServerInfo,
    settings::{Settings, TimeLimits},
    wire_trace::WireTrace,
};

/// A client's settings. It begins at [`Client::builder`].
#[must_use]
pub struct ClientBuilder(Settings);

impl ClientBuilder {
    pub(crate) fn new(implementation: Implementation) -> Self {
        Self(Settings {
            implementation,
            handlers: Handlers::new(),
            limits: Limits::default(),
            time: TimeLimits::default(),
            extensions: JsonObject::new(),
            revision: None,
            known_server: None,
            declares_tasks: true,
            looks_up_tools: true,
            checks_output: true,
            trusts_hints: false,
            has_spans: true,
            wire_trace: WireTrace::default(),
        })
    }

    /// Answers the questions of every call. An older server learns only of these handlers'
    /// capabilities, and not of a [call's own](crate::Call::handlers).
    pub fn handlers(mut self, handlers: Handlers) -> Self {
        self.0.handlers = handlers;
        self
    }

    /// How long connecting may take, and a call without progress. The default is 60 s.
    /// `Duration::MAX` is no limit.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.0.time.timeout = Some(limit);
        self
    }

    /// How long a call may take in spite of progress. The default is ten times the
    /// [`timeout`](Self::timeout). If neither is set, a call that becomes a task gets a day.
    pub fn max_time(mut self, limit: Duration) -> Self {
        self.0.time.max_time = Some(limit);
        self
    }

    /// Changes the limits that the server is held to.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.0.limits);
        self
    }

    /// Speaks only this revision, or if it has a handshake, any older one that the server offers.
    pub fn revision(mut self, revision: Revision) -> Self {
        self.0.revision = Some(revision);
        self
    }

    /// Takes the server as described, and sends neither `server/discover` nor `initialize`. For an
    /// older revision, the transport must make the handshake itself.
    pub fn known_server(mut self, server: ServerInfo) -> Self {
        self.0.known_server = Some(server);
        self
    }

    /// Declares an extension, with its settings.
    pub fn extension(mut self, name: impl Into<String>, settings: JsonObject) -> Self {
        self.0.extensions.insert(name.into(), settings.into());
        self
    }

    /// Does not declare the Tasks extension, except where [handlers](Handlers::declare) do.
    pub fn without_tasks(mut self) -> Self {
        self.0.declares_tasks = false;
        self
    }

    /// Does not list the tools before it calls one. Calls then have no `Mcp-Param-*` headers and no
    /// call keys, and their results are not checked.
    pub fn without_tool_lookup(mut self) -> Self {
        self.0.looks_up_tools = false;
        self
    }

    /// Does not check results against their tools' output schemas.
    pub fn without_output_check(mut self) -> Self {
        self.0.checks_output = false;
        self
    }

    /// Opens no span for a call, and passes no trace context on.
    pub fn without_spans(mut self) -> Self {
        self.0.has_spans = false;
        self
    }

    /// Also resends a call whose outcome is unknown if its tool has `readOnlyHint` or
    /// `idempotentHint`. Nothing enforces those hints.
    pub fn trust_hints(mut self) -> Self {
        self.0.trusts_hints = true;
        self
    }

    /// Shows every message. Call keys, `requestState` and texts under names such as `password` and
    /// `token` are hidden, and headers are not shown. It must not block.
    pub fn on_wire(mut self, show: impl Fn(Direction, &str) + Send + Sync + 'static) -> Self {
        self.0.wire_trace = WireTrace(Some(Arc::new(show)));
        self
    }

    /// Connects, and finds the server's revision.
    ///
    /// # Errors
    ///
    /// If the server cannot be started or reached in time, refuses the client, or has no revision in
    /// common with it.
    pub async fn connect(self, endpoint: impl Into<Endpoint>) -> Result<Client, Error> {
        let client = self.build(endpoint);
        match client.server().await {
            Ok(_) => Ok(client),
            Err(error) => {
                client.close().await;
                Err(error)
            }
        }
    }

    /// A client that connects when it is first used.
    #[must_use]
    pub fn build(self, endpoint: impl Into<Endpoint>) -> Client {
        Client::new(self.0, endpoint.into())
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ClientBuilder").field(&self.0.implementation.name).finish()
    }
}
