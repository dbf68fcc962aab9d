//! Tells a request, a notification and a response apart, in one pass over the text.

use std::borrow::Cow;

use super::{
    ReadError,
    json::{MAX_DEPTH, read_error, string, visit_members, walk_members},
};
use crate::{
    RequestId,
    scan::{Cursor, Walk},
};

/// How far from each end of an unreadable message its id is looked for.
pub(super) const SALVAGE_BYTES: usize = 1024;

/// A JSON-RPC message, whose parameters or result are still JSON text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// It expects a response.
    Request {
        /// What the response carries back.
        id: RequestId,
        /// One of [`method`](crate::method), or an extension's.
        method: Cow<'a, str>,
        /// Any kind of value but `null`, which counts as absent.
        params: Option<&'a str>,
    },
    /// It is never answered.
    Notification {
        /// As for a request.
        method: Cow<'a, str>,
        /// As for a request.
        params: Option<&'a str>,
    },
    /// It answers a request.
    Response {
        /// The request's id, unless it is missing or malformed.
        id: Option<RequestId>,
        /// Its `error` if that is there and not `null`, and otherwise its `result`.
        outcome: Result<&'a str, &'a str>,
    },
}

impl<'a> Message<'a> {
    /// Reads a message that may nest `max_depth` levels deep.
    ///
    /// `visit_param` gets the name and the JSON text of each member of `params` on the way, which
    /// saves a second pass over large arguments. What it got means nothing if this fails.
    pub fn read(
        text: &'a str,
        max_depth: usize,
        visit_param: impl FnMut(&str, &'a str),
    ) -> Result<Self, ReadError> {
        let mut envelope = Envelope::default();
        envelope.fill(text, max_depth, visit_param).map_err(|stop| read_error(stop, text))?;
        let id = envelope.id.and_then(RequestId::from_json);
        if envelope.is_response() {
            let outcome = envelope.error.map_or(Ok(envelope.result.unwrap_or("null")), Err);
            return Ok(Self::Response { id, outcome });
        }
        let Some(method) = envelope.method.and_then(string) else {
            return Err(ReadError::NoMethod(id));
        };
        let params = envelope.params;
        match id {
            None if envelope.id.is_some() => Err(ReadError::BadId),
            None => Ok(Self::Notification { method, params }),
            Some(id) if envelope.jsonrpc.and_then(string).is_some_and(|it| it == "2.0") => {
                Ok(Self::Request { id, method, params })
            }
            Some(id) => Err(ReadError::BadVersion(id)),
        }
    }
}

/// What the two ends of a message say of it, when it is too broken, deep or large to read whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Salvaged {
    /// It may be a request, and its sender may wait for a reply with this id.
    Request(Option<RequestId>),
    /// It is plainly a notification.
    Notification,
    /// It is plainly a response.
    Response(Option<RequestId>),
}

impl Salvaged {
    /// Looks at the first and the last 1,024 bytes. For a message that is at hand whole, pass it as
    /// both.
    pub fn from_ends(start: &[u8], end: &[u8]) -> Self {
        let start = String::from_utf8_lossy(&start[..start.len().min(SALVAGE_BYTES)]);
        let start = start.trim_start_matches('\u{feff}').trim_ascii_start();
        let mut envelope = Envelope::default();
        _ = envelope.fill(start, MAX_DEPTH, |_, _| {});
        // A number that runs up to the cut may have had more digits.
        let id = match envelope.id.filter(|id| end_of(id, start) < start.len()) {
            Some(id) => RequestId::from_json(id),
            None => id_at_end(end),
        };
        let is_notification = envelope.method.is_some_and(|it| it.starts_with("\"notifications/"));
        match id {
            id if envelope.is_response() => Self::Response(id),
            None if is_notification => Self::Notification,
            id => Self::Request(id),
        }
    }
}

/// The TypeScript SDK writes the id last. It is the outermost object's id if what follows it closes
/// just one object.
fn id_at_end(end: &[u8]) -> Option<RequestId> {
    let end = String::from_utf8_lossy(&end[end.len().saturating_sub(SALVAGE_BYTES)..]);
    let end = end.trim_ascii_end();
    // After a backslash, the quote is inside a longer key such as `"a\"id"`.
    let mut keys = end.rmatch_indices(r#""id""#).filter(|(at, _)| !end[..*at].ends_with('\\'));
    keys.find_map(|(at, _)| {
        let rest = format!("{{{}", &end[at..]);
        let mut envelope = Envelope::default();
        envelope.fill(&rest, MAX_DEPTH, |_, _| {}).ok()?;
        RequestId::from_json(envelope.id?)
    })
}

/// The JSON text of a message's members. `null` counts as absent, except for `id`, where it makes
/// an invalid request and not a notification.
#[derive(Default)]
struct Envelope<'a> {
    jsonrpc: Option<&'a str>,
    id: Option<&'a str>,
    method: Option<&'a str>,
    params: Option<&'a str>,
    result: Option<&'a str>,
    error: Option<&'a str>,
    /// The key `result` or `error` was seen, even if its value was cut off.
    has_outcome_key: bool,
}

impl<'a> Envelope<'a> {
    /// Keeps the members that came before a syntax error.
    fn fill(
        &mut self,
        text: &'a str,
        max_depth: usize,
        mut visit_param: impl FnMut(&str, &'a str),
    ) -> Walk {
        let mut cursor = Cursor::new(text, max_depth);
        walk_members(&mut cursor, |name, cursor| {
            self.has_outcome_key |= matches!(name, "result" | "error");
            let value = cursor.span(|cursor| match name {
                "params" => visit_members(cursor, &mut visit_param),
                _ => cursor.skip(),
            })?;
            let unless_null = Some(value).filter(|value| *value != "null");
            match name {
                "id" => self.id = Some(value),
                "jsonrpc" => self.jsonrpc = unless_null,
                "method" => self.method = unless_null,
                "params" => self.params = unless_null,
                "result" => self.result = unless_null,
                "error" => self.error = unless_null,
                _ => {}
            }
            Ok(())
        })?;
        cursor.end()
    }

    fn is_response(&self) -> bool {
        self.has_outcome_key && self.method.is_none()
    }
}

/// Where a slice of `text` ends in it.
fn end_of(slice: &str, text: &str) -> usize {
    slice.as_ptr().addr() - text.as_ptr().addr() + slice.len()
}
