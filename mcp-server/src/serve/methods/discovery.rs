//! `server/discover` and `initialize`: what the server tells a client that it offers.

use mcp_protocol::{
    DiscoverResult, InitializeResult, JsonObject, ListCapability, ResourcesCapability, Revision,
    ServerCapabilities,
};

use crate::{
    base::ToolError,
    core::{Server, tasks_extension},
    serve::{request::Request, stream::Exchange},
    wire::{CacheHint, Encoder, Session},
};

pub(crate) fn discover(request: &Request<'_>) -> Exchange {
    // Only the newest revision has this result, so it takes that form whoever asks.
    let (server, revision) = (request.server, Revision::LATEST);
    let versions: Vec<_> = Revision::ALL.iter().map(Revision::to_string).collect();
    let mut result = DiscoverResult::new(versions, capabilities_of(server, revision));
    result.instructions = server.instructions().map(str::to_owned);
    let writer = Encoder { revision, ..request.encoder() }.result(&result);
    Exchange::Reply(writer.cache(CacheHint::public(server.lists().ttl)).finish())
}

pub(crate) fn initialize(request: &Request<'_>) -> Result<Exchange, ToolError> {
    let (server, session) = (request.server, Session::negotiate(request.params()?));
    let revision = session.revision();
    let mut result = InitializeResult::new(
        revision.as_str(),
        capabilities_of(server, revision),
        server.info().clone(),
    );
    result.instructions = server.instructions().map(str::to_owned);
    let reply = Encoder { revision, ..request.encoder() }.result(&result).finish();
    Ok(Exchange::Reply(reply.with_session(session)))
}

fn capabilities_of(server: &Server, revision: Revision) -> ServerCapabilities {
    let offers = server.offers();
    let mut extensions = server.extensions().declared.clone();
    if offers.tasks && revision.has_tasks() {
        extensions.extend(tasks_extension());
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
