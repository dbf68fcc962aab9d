//! Decides a request's revision, and turns away one that breaks that revision's rules.

use bytes::Bytes;
use mcp_protocol::{ErrorCode, ErrorObject, Revision, meta_key, method};

use super::{Inbound, Refusal, Routing, RoutingHeaders, envelope::RawRequest, request::Request};
use crate::{Entry, Server, Session, ToolError, json::string};

pub(super) fn request<'a>(
    server: &'a Server,
    frame: &'a Bytes,
    raw: &'a RawRequest<'a>,
    inbound: &'a Inbound<'a>,
) -> Request<'a> {
    let revision = older_revision(raw, inbound).unwrap_or(Revision::LATEST);
    Request { server, inbound, frame, snapshot: server.0.published.load(), raw, revision }
}

pub(super) fn admit(request: &Request<'_>) -> Result<(), ToolError> {
    if request.revision.has_handshake() {
        return Ok(());
    }
    check_modern(request).map_err(|error| ToolError::refused(error, Refusal::Invalid))
}

/// The request's revision if it is one with a handshake. A request is modern if its `_meta` or its
/// version header says so.
fn older_revision(raw: &RawRequest<'_>, inbound: &Inbound<'_>) -> Option<Revision> {
    let meta = &raw.params.meta;
    let header = inbound.headers.and_then(RoutingHeaders::protocol_version);
    if let Some(named) = meta.protocol_version {
        // `server/discover` lists the older revisions too, so a client may name one this way.
        let named = Revision::parse(&string(named)?).filter(|named| named.has_handshake())?;
        let agrees = header.is_none_or(|header| header == named.as_str());
        return agrees.then(|| inbound.session.as_ref().map_or(named, Session::revision));
    }
    // Some hosts send `initialize` with the header 2026-07-28, a revision that has no such method.
    let has_modern_header =
        header == Some(Revision::LATEST.as_str()) && raw.method != method::INITIALIZE;
    if meta.capabilities.is_some() || has_modern_header {
        return None;
    }
    // These two may come before the handshake.
    let is_early = matches!(&*raw.method, method::INITIALIZE | method::PING);
    inbound.handshake_revision().or(is_early.then_some(Revision::V2025_11_25))
}

/// Checks for missing fields, then the headers, then the version, so that a request with several
/// faults always gets the same error.
fn check_modern(request: &Request<'_>) -> Result<(), ErrorObject> {
    let (raw, meta) = (request.raw, &request.raw.params.meta);
    let lacks = |key: &str, kind: &str| {
        let message = format!(
            "`params._meta` needs {kind} `{key}`. A client before 2026-07-28 sends `initialize` first"
        );
        ErrorObject::new(ErrorCode::INVALID_PARAMS, message)
    };
    let header = request.inbound.headers.and_then(RoutingHeaders::protocol_version);
    // Nothing says that this client is a modern one, so advice on `_meta` would mislead it.
    if let (None, None, Some(named)) = (meta.protocol_version, meta.capabilities, header)
        && Revision::parse(named).is_none()
    {
        return Err(unsupported(named));
    }
    let version = (meta.protocol_version.and_then(string))
        .ok_or_else(|| lacks(meta_key::PROTOCOL_VERSION, "a string"))?;
    if !meta.capabilities.is_some_and(|json| json.starts_with('{')) {
        return Err(lacks(meta_key::CLIENT_CAPABILITIES, "an object"));
    }
    if let Some(headers) = request.inbound.headers {
        let name = match &*raw.method {
            method::TOOLS_CALL | method::PROMPTS_GET => raw.params.name.and_then(string),
            method::RESOURCES_READ => raw.params.uri.and_then(string),
            method::TASKS_GET | method::TASKS_UPDATE | method::TASKS_CANCEL => {
                raw.params.task_id.and_then(string)
            }
            _ => None,
        };
        let tool = name.as_deref().filter(|_| raw.method == method::TOOLS_CALL);
        let routing = Routing {
            protocol_version: &version,
            method: &raw.method,
            name: name.as_deref(),
            tool: tool.and_then(|name| {
                let tool = request.snapshot.tools.get(name)?;
                // Filters run only if there is a header to check.
                (!tool.header_params().is_empty() && request.caller().sees(Entry::new(name, tool)))
                    .then_some(tool)
            }),
            arguments: raw.params.arguments,
        };
        headers
            .check(&routing)
            .map_err(|message| ErrorObject::new(ErrorCode::HEADER_MISMATCH, message))?;
    }
    if version == Revision::LATEST.as_str() { Ok(()) } else { Err(unsupported(&version)) }
}

fn unsupported(version: &str) -> ErrorObject {
    let supported: Vec<_> = Revision::ALL.iter().map(|revision| revision.as_str()).collect();
    ErrorObject::unsupported_version(version, &supported)
}
