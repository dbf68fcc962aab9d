//! The methods that extensions add.

use std::collections::BTreeMap;

use mcp_protocol::ErrorCode;
use serde_json::value::RawValue;

use crate::{
    base::{ToolError, excerpt, json},
    core::{Entry, Handler},
    serve::{request::Request, rounds, stream::Exchange},
};

pub(crate) fn call(request: &Request<'_>) -> Result<Exchange, ToolError> {
    let (name, caller) = (&*request.raw.method, request.caller());
    let method = request.server.extensions().methods.get(name);
    let Some(method) = method.filter(|method| caller.sees(Entry::new(name, *method))) else {
        let message = format!("Method not found: {}", excerpt(name));
        return Err(ToolError::protocol(ErrorCode::METHOD_NOT_FOUND, message));
    };
    // `dispatch` has checked `params`. If they do not decode, they are absent, `null` or `[]`.
    let mut params: BTreeMap<String, Box<RawValue>> = request.params().unwrap_or_default();
    params.remove("_meta");
    rounds::start(
        request,
        name,
        Some(json::encode(&params).into()),
        Handler::Method(method.clone()),
    )
}
