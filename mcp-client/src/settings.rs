//! What a client was built with.

use std::time::Duration;

use mcp_protocol::{
    ClientCapabilities, Implementation, JsonObject, Revision, TASKS_EXTENSION, meta_key,
};
use serde::Serialize;
use serde_json::json;

use crate::{Handlers, Limits, ServerInfo, wire_trace::WireTrace};

pub(crate) struct Settings {
    pub(crate) implementation: Implementation,
    pub(crate) handlers: Handlers,
    pub(crate) limits: Limits,
    pub(crate) time: TimeLimits,
    pub(crate) extensions: JsonObject,
    pub(crate) revision: Option<Revision>,
    pub(crate) known_server: Option<ServerInfo>,
    pub(crate) declares_tasks: bool,
    pub(crate) looks_up_tools: bool,
    pub(crate) checks_output: bool,
    pub(crate) trusts_hints: bool,
    pub(crate) has_spans: bool,
    pub(crate) wire_trace: WireTrace,
}

impl Settings {
    pub(crate) fn capabilities(
        &self,
        handlers: &Handlers,
        revision: Revision,
    ) -> ClientCapabilities {
        let mut capabilities = handlers.capabilities();
        let has_tasks = self.declares_tasks && revision.has_tasks();
        let tasks = has_tasks.then(|| (TASKS_EXTENSION.to_owned(), json!({})));
        for (name, settings) in tasks.into_iter().chain(self.extensions.clone()) {
            capabilities.extensions.get_or_insert_default().insert(name, settings);
        }
        capabilities
    }

    /// Describes the client, and takes the members that this replaces out of `meta`.
    pub(crate) fn describe(
        &self,
        meta: &mut JsonObject,
        handlers: &Handlers,
        revision: Revision,
    ) -> Description<'_> {
        for key in
            [meta_key::PROTOCOL_VERSION, meta_key::CLIENT_CAPABILITIES, meta_key::CLIENT_INFO]
        {
            meta.remove(key);
        }
        meta.extend(handlers.log_level.map(|level| (meta_key::LOG_LEVEL.into(), json!(level))));
        let capabilities = self.capabilities(handlers, revision);
        Description { revision: revision.as_str(), capabilities, client: &self.implementation }
    }
}

/// What a modern request says of its client, in its `_meta`.
#[derive(Serialize)]
pub(crate) struct Description<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    revision: &'static str,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: ClientCapabilities,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    client: &'a Implementation,
}

/// The time limits that a client or a call has set.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimeLimits {
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_time: Option<Duration>,
}

impl TimeLimits {
    /// A call's limits, or its client's if it sets none.
    pub(crate) fn or(self, client: Self) -> Self {
        let max_time = client.max_time.filter(|_| self.timeout.is_none());
        Self { timeout: self.timeout.or(client.timeout), max_time: self.max_time.or(max_time) }
    }

    /// How long a call may go without progress.
    pub(crate) fn idle(self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(60))
    }

    pub(crate) fn total(self) -> Duration {
        self.max_time.unwrap_or(self.idle().saturating_mul(10))
    }

    /// A task is meant to take long, so by default it gets a day.
    pub(crate) fn total_of_task(self) -> Duration {
        match self.timeout.or(self.max_time) {
            Some(_) => self.total(),
            None => Duration::from_secs(24 * 3600),
        }
    }
}
