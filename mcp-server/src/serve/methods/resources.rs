//! `resources/read`, and `resources/list` with what templates list.

use std::{pin::pin, sync::Arc};

use super::pages::{self, Position};
use crate::{
    base::{ToolError, json, token},
    core::{Call, Caller, Ctx, Entry, Handler, Kind, Reader, Resource, Snapshot, not_found},
    serve::{
        request::{Request, required},
        rounds,
        stream::{Exchange, ReplyStream},
        supervise::{Role, within_time_limit},
        timeout::within_timeout,
    },
    wire::{CacheHint, Outgoing},
};

pub(crate) fn read(request: &Request<'_>) -> Result<Exchange, ToolError> {
    let uri = required("uri", request.raw.params.uri)?;
    request.check_uris(&[&uri])?;
    let found = request.caller().resolve(&request.snapshot, &uri);
    let handler = match found.ok_or_else(|| not_found(&uri))?.1 {
        Reader::Resource(resource) => Handler::Resource(resource.clone()),
        Reader::Template(template, variables) => Handler::Template(template.clone(), variables),
    };
    rounds::start(request, &uri, request.keep(request.raw.params.arguments), handler)
}

pub(crate) fn list(request: &Request<'_>) -> Result<Exchange, ToolError> {
    if !request.snapshot.templates.entries().iter().any(|(_, template)| template.has_list()) {
        return pages::list(request, &request.snapshot.resources);
    }
    let position = pages::position::<Resource>(request)?;
    let (call, snapshot) = (request.call()?, Arc::clone(&request.snapshot));
    Ok(Exchange::Stream(ReplyStream::new(
        call,
        request.peer.as_ref(),
        Role::Call,
        |call| async move {
            let reply =
                within_time_limit(&call, pin!(with_templates(&call, &snapshot, position))).await;
            Some(reply.unwrap_or_else(|error| call.encoder().failure(error)))
        },
    )))
}

/// A page has the registered resources, and then each template's list, up to the first list that
/// has a further page. Some hosts read only the first page, so it holds as much as it can.
async fn with_templates(
    call: &Arc<Call>,
    snapshot: &Snapshot,
    position: Option<Position>,
) -> Result<Outgoing, ToolError> {
    let caller = Caller::of(call);
    let (mut runs, mut next, mut within) = (Vec::new(), None, None);
    match &position {
        Some(Position::Within(template, cursor)) => within = Some((template, cursor)),
        position => {
            let size = call.server.lists().page_size;
            let page = snapshot.resources.page(
                &caller,
                call.revision,
                pages::after(position.as_ref()),
                size,
            );
            (runs, next) = (page.runs, page.more_after.map(pages::cursor_after::<Resource>));
        }
    }
    let mut listed = Vec::new();
    for (key, template) in snapshot.templates.entries() {
        let entry = Entry::new(key, template);
        let is_past = next.is_some() || within.is_some_and(|(start, _)| key < start);
        // The resources that a template lists are its data, so listing them needs its scopes.
        if is_past || !caller.sees(entry) || !caller.holds(entry.scopes()) {
            continue;
        }
        let cursor = within.filter(|(start, _)| key == *start).map(|(_, cursor)| cursor.clone());
        let ctx = Ctx::without_rounds(call.clone()).within(template.mount().index);
        if let Some(page) = template.page(ctx, cursor) {
            let reply = |error| call.encoder().failure(error);
            let page = within_timeout(call, template.mount().timeout, reply, pin!(page)).await?;
            let seen = page.resources.into_iter().filter(|r| caller.sees(entry.at(&r.uri)));
            listed.extend(seen.map(|mut resource| {
                resource.mime_type = resource.mime_type.or(template.info().mime_type.clone());
                resource
            }));
            next = page.next.map(|cursor| token::pack(&Position::Within(key.clone(), cursor)));
        }
    }
    let listed = json::encode(&listed);
    runs.push(&listed[1..listed.len() - 1]);
    Ok(call.encoder().empty().list(Resource::LIST, &runs, next).cache(CacheHint::NONE).finish())
}
