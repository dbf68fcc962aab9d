//! Serves a request that needs definitions from a toolset's source.
//!
//! The source is awaited first, and the request is then served with what it gave. A duplex
//! connection cannot stop reading meanwhile, so there both steps become the work of a stream.

use std::{borrow::Cow, sync::Arc};

use futures_util::future::BoxFuture;
use mcp_protocol::{frame::string, method};

use super::{
    era,
    message::RawRequest,
    methods::tools,
    request::Request,
    stream::{Exchange, ReplyStream},
};
use crate::{
    base::{Drain, ToolError},
    core::{Call, Wanted, definitions_for},
};

/// What serves a request once it has its definitions.
type ServeMethod = for<'a> fn(&'a Request<'a>) -> BoxFuture<'a, Result<Exchange, ToolError>>;

/// The name or URI that the request is for.
fn name<'a>(request: &Request<'a>) -> Cow<'a, str> {
    let text = |json: Option<&'a str>| json.and_then(string).unwrap_or_default();
    match &*request.raw.method {
        method::TOOLS_CALL => tools::inner_name(request, text(request.raw.params.name)),
        method::RESOURCES_READ => text(request.raw.params.uri),
        _ => text(request.raw.params.name),
    }
}

/// A task's tool is not named in the request, so `revive` asks for that by itself. A subscription
/// needs no source to begin, since each of its notifications is checked before it is sent.
fn wanted<'a>(request: &Request<'_>, name: &'a str) -> Option<Wanted<'a>> {
    Some(match &*request.raw.method {
        method::TOOLS_CALL => Wanted::Tool(name),
        method::TOOLS_LIST => Wanted::Tools(None),
        method::PROMPTS_GET => Wanted::Prompt(name),
        method::PROMPTS_LIST => Wanted::Prompts,
        method::RESOURCES_READ => Wanted::Resource(name),
        method::RESOURCES_LIST | method::RESOURCES_TEMPLATES_LIST => Wanted::Resources,
        method::COMPLETE => Wanted::All,
        _ => return None,
    })
}

pub(super) fn are_needed(request: &Request<'_>) -> bool {
    request.server.has_sources()
        && wanted(request, &name(request))
            .is_some_and(|it| it.needs_source(request.server, &request.snapshot))
}

pub(super) fn serve<'a>(
    request: &'a Request<'_>,
    serve_method: ServeMethod,
) -> BoxFuture<'a, Result<Exchange, ToolError>> {
    Box::pin(async move {
        let call = request.call_that_keeps_frame()?;
        let Some(inbound) = request.inbound.of_connection() else {
            return ask_and_serve(request, call, serve_method).await;
        };
        let (frame, revision) = (request.frame.clone(), request.revision);
        let (text, own_call) = (frame.slice_ref(request.raw.text.as_bytes()), call.clone());
        let serving = async move {
            let text = simdutf8::basic::from_utf8(&text).expect("cut from UTF-8");
            let raw =
                RawRequest::read(text, own_call.server.limits()).ok().expect("it was read before");
            let request = Request::new(&own_call.server, &frame, &raw, &inbound, revision);
            ask_and_serve(&request, own_call.clone(), serve_method).await
        };
        Ok(Exchange::Stream(ReplyStream::deferred(call, request.peer.as_ref(), serving)))
    })
}

async fn ask_and_serve(
    request: &Request<'_>,
    call: Arc<Call>,
    serve_method: ServeMethod,
) -> Result<Exchange, ToolError> {
    let (calls, name) = (&request.server.capacity().calls, name(request));
    let slot = match request.raw.params.request_state {
        Some(_) => calls.take_to_end(call.caller_id())?,
        None => calls.take(call.caller_id())?,
    };
    let _tracked = call.drain.as_ref().map(Drain::track);
    let asking = definitions_for(&call, wanted(request, &name).unwrap_or(Wanted::All));
    let snapshot = call
        .cancellation()
        .run_until_cancelled(asking)
        .await
        .ok_or_else(ToolError::cancelled)??;
    drop(slot);
    let request = request.continued(call, snapshot);
    // Only now is it known which of a tool's arguments must be in headers too.
    era::check(&request)?;
    serve_method(&request).await
}
