//! Lists registered definitions page by page, and makes the cursors.

use mcp_protocol::frame::string;
use serde::{Deserialize, Serialize};

use crate::{
    base::{ToolError, token},
    core::{Definition, Kind, Listing, Resource},
    serve::{request::Request, stream::Exchange},
};

/// Where a list goes on. It names a key rather than an offset, so a change to the list between two
/// pages skips and repeats nothing.
#[derive(Serialize, Deserialize)]
pub(super) enum Position {
    /// In this list of registered definitions, after this key.
    After(String, String),
    /// In this template's own list, at its own cursor.
    Within(String, String),
}

pub(super) fn position<D: Definition>(
    request: &Request<'_>,
) -> Result<Option<Position>, ToolError> {
    let Some(json) = request.raw.params.cursor.filter(|json| *json != r#""""#) else {
        return Ok(None);
    };
    let position = string(json).and_then(|cursor| token::unpack(&cursor));
    let fits = |position: &Position| match position {
        Position::After(list, _) => list == D::LIST,
        Position::Within(..) => D::LIST == Resource::LIST,
    };
    position.filter(fits).map(Some).ok_or_else(|| {
        ToolError::invalid_params("The cursor does not come from this list; start again without it")
    })
}

pub(super) fn after(position: Option<&Position>) -> Option<&str> {
    match position? {
        Position::After(_, key) => Some(key),
        Position::Within(..) => None,
    }
}

pub(super) fn cursor_after<D: Definition>(key: &str) -> String {
    token::pack(&Position::After(D::LIST.into(), key.into()))
}

pub(crate) fn list<D: Definition>(
    request: &Request<'_>,
    listing: &Listing<D>,
) -> Result<Exchange, ToolError> {
    let (server, position) = (request.server, position::<D>(request)?);
    let caller = request.caller();
    let page =
        listing.page(&caller, request.revision, after(position.as_ref()), server.lists().page_size);
    let next = page.more_after.map(cursor_after::<D>);
    let result = request.encoder().empty().list(D::LIST, &page.runs, next);
    Ok(Exchange::Reply(result.cache(caller.list_hint(listing, server.lists().ttl)).finish()))
}
