//! The methods that extensions add.

use mcp_protocol::ErrorCode;

use crate::{
    base::{ToolError, excerpt, json},
    core::{Entry, Handler},
    serve::{request::Request, rounds, stream::Exchange},
};

pub(crate) fn call(request: &Request<'_>) -> Result<Exchange, ToolError> {
    let (name, caller) = (&*request.raw.method, request.caller());
    let method = request.server.extensions().methods.get(name);
    let Some(method) = method.filter(|method| caller.sees(Entry::new(name, method))) else {
        let message = format!("Method not found: {}", excerpt(name));
        return Err(ToolError::protocol(ErrorCode::METHOD_NOT_FOUND, message));
    };
    // `dispatch` has checked `params`. If they are no object, they are absent, `null` or `[]`.
    let params = request.raw.params.text.and_then(|all| json::without(all, |name| name == "_meta"));
    let params = params.unwrap_or_else(|| "{}".into());
    rounds::start(request, name, Some(params.into()), Handler::Method(method.clone()))
}
