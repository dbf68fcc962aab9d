//! An encoded message on its way to the client.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use mcp_protocol::{ErrorCode, ErrorObject, ErrorResponse, Notification, RequestId, Revision};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{failure::Failure, session::Session};
use crate::base::{Budget, Principal, Refusal, Share, ToolError, internal_error, json};

/// A reply up to this size fits in a socket's buffer, and is not worth counting.
pub(crate) const SMALL_BYTES: usize = 16 * 1024;

/// One JSON-RPC message for the client, as UTF-8 with no line break in it.
///
/// A reply of more than 16 KiB counts against [`Limits::calls`](crate::Limits::calls) until it is
/// dropped, so that a client cannot pile up replies by not reading them.
#[derive(Clone)]
pub struct Outgoing {
    json: Vec<u8>,
    is_reply: bool,
    /// Boxed, since a reply is moved many times, and a small success has none of them.
    details: Option<Box<Details>>,
}

#[derive(Clone, Default)]
struct Details {
    failure: Option<Failure>,
    refusal: Option<Refusal>,
    /// The name of the limit that caused the refusal.
    limit: Option<&'static str>,
    session: Option<Session>,
    slot: Option<Arc<Share>>,
    /// Its bytes, in a transport's budget.
    share: Option<Arc<Share>>,
}

impl Outgoing {
    /// The message.
    pub fn as_bytes(&self) -> &[u8] {
        &self.json
    }

    /// The message, without a copy. A large reply counts until these bytes are dropped.
    pub fn into_bytes(self) -> Bytes {
        struct Owner(Outgoing);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }
        let is_counted =
            self.details.as_ref().is_some_and(|it| it.slot.is_some() || it.share.is_some());
        if is_counted { Bytes::from_owner(Owner(self)) } else { self.json.into() }
    }

    /// The message, for a transport whose frames are text.
    pub fn into_string(self) -> String {
        String::from_utf8(self.json).expect("JSON is UTF-8")
    }

    /// Whether this is the reply, and so the last message for its request.
    pub fn is_reply(&self) -> bool {
        self.is_reply
    }

    /// Why the request was turned away, if it was. An ordinary error of a method is no refusal.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.details.as_ref()?.refusal.as_ref()
    }

    /// The session that this reply to `initialize` begins. The transport passes it with the
    /// client's later messages, in [`Inbound::session`](crate::Inbound::session).
    pub fn session(&self) -> Option<&Session> {
        self.details.as_ref()?.session.as_ref()
    }

    /// Counts a message of more than 16 KiB against a transport's budget, until it is dropped. Since
    /// the message exists already, it may pass the limit, until the caller holds the whole limit or
    /// all callers together hold twice as much. Past that it gives false. No message is counted
    /// twice.
    #[must_use]
    pub fn count_against(&mut self, budget: &Budget, caller: Option<&Principal>) -> bool {
        if self.json.len() <= SMALL_BYTES {
            return true;
        }
        let counted = &mut self.details.get_or_insert_default().share;
        if counted.is_some() {
            return true;
        }
        let mut share = budget.share(caller);
        if share.overdraw(self.json.len()) {
            *counted = Some(share.into());
        } else {
            tracing::warn!(bytes = self.json.len(), "a message is dropped: too many are unread");
        }
        counted.is_some()
    }

    /// The bytes that it takes in memory, which can be twice its length.
    pub(crate) fn allocated(&self) -> usize {
        self.json.capacity()
    }

    pub(crate) fn reply(json: Vec<u8>) -> Self {
        Self { json: escape_unicode_line_breaks(json), is_reply: true, details: None }
    }

    pub(crate) fn message(message: &impl Serialize) -> Self {
        Self { is_reply: false, ..Self::reply(json::encode(message)) }
    }

    pub(crate) fn notification(method: &str, params: impl Serialize) -> Self {
        Self::message(&Notification::new(method, params))
    }

    pub(crate) fn error(id: Option<RequestId>, error: ErrorObject) -> Self {
        let failure = Some(Failure::of(&error));
        Self::reply(json::encode(&ErrorResponse::new(id, error))).with_failure(failure)
    }

    /// The reply to a message that is no valid request.
    pub(crate) fn invalid_request(id: Option<RequestId>, message: impl Into<String>) -> Self {
        Self::error(id, ErrorObject::new(ErrorCode::INVALID_REQUEST, message))
            .with_refusal(Refusal::Invalid)
    }

    /// The JSON-RPC error for a failure, and its refusal if it is one.
    pub(crate) fn failed(id: Option<RequestId>, error: ToolError, revision: Revision) -> Self {
        let (refusal, limit) = (error.refusal().cloned(), error.limit());
        let error = error.into_error_object(revision);
        let refusal = refusal.or(match error.code {
            // An older client takes an HTTP error status to mean that its session has ended.
            _ if revision.has_handshake() => None,
            ErrorCode::METHOD_NOT_FOUND => Some(Refusal::UnknownMethod),
            ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => Some(Refusal::Invalid),
            _ => None,
        });
        Self::error(id, error).with_refusal(refusal).at_limit(limit)
    }

    /// The JSON text of a reply's result, or its error.
    pub(crate) fn outcome(&self) -> Result<String, ErrorObject> {
        #[derive(Deserialize)]
        struct Reply<'a> {
            #[serde(borrow)]
            result: Option<&'a RawValue>,
            error: Option<ErrorObject>,
        }
        match serde_json::from_slice(&self.json) {
            Ok(Reply { result: Some(result), .. }) => Ok(result.get().to_owned()),
            Ok(Reply { error: Some(error), .. }) => Err(error),
            _ => Err(internal_error(&"an error's data nests too deeply to be stored")),
        }
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.details.as_ref()?.failure.as_ref()
    }

    pub(crate) fn with_failure(self, failure: Option<Failure>) -> Self {
        self.with_detail(|it| &mut it.failure, failure)
    }

    pub(crate) fn with_refusal(self, refusal: impl Into<Option<Refusal>>) -> Self {
        self.with_detail(|it| &mut it.refusal, refusal.into())
    }

    pub(crate) fn at_limit(self, limit: impl Into<Option<&'static str>>) -> Self {
        self.with_detail(|it| &mut it.limit, limit.into())
    }

    pub(crate) fn limit(&self) -> Option<&'static str> {
        self.details.as_ref()?.limit
    }

    /// Keeps its call's slot if it is large, and otherwise frees the slot.
    pub(crate) fn holding(self, slot: Option<Share>) -> Self {
        let slot = slot.filter(|_| self.json.len() > SMALL_BYTES);
        self.with_detail(|it| &mut it.slot, slot.map(Arc::new))
    }

    pub(crate) fn with_share(self, share: Option<Share>) -> Self {
        self.with_detail(|it| &mut it.share, share.map(Arc::new))
    }

    pub(crate) fn with_session(self, session: Session) -> Self {
        self.with_detail(|it| &mut it.session, Some(session))
    }

    fn with_detail<T>(
        mut self,
        detail: fn(&mut Details) -> &mut Option<T>,
        value: Option<T>,
    ) -> Self {
        if value.is_some() || self.details.is_some() {
            *detail(self.details.get_or_insert_default()) = value;
        }
        self
    }
}

/// The message of the error that replaces a reply which is past a transport's budget.
pub(crate) fn no_room_for_reply(budget: &Budget) -> String {
    format!("The server is at its limit of {} bytes of unread replies", budget.limit())
}

/// Escapes U+0085, U+2028 and U+2029. JSON allows them in a string, but the line readers of
/// JavaScript and Python take them for the end of a line.
fn escape_unicode_line_breaks(json: Vec<u8>) -> Vec<u8> {
    let (mut escaped, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr2_iter(0xC2, 0xE2, &json) {
        let (escape, length) = match json[at..] {
            [0xC2, 0x85, ..] => (br"\u0085", 2),
            [0xE2, 0x80, 0xA8, ..] => (br"\u2028", 3),
            [0xE2, 0x80, 0xA9, ..] => (br"\u2029", 3),
            _ => continue,
        };
        escaped.extend_from_slice(&json[copied..at]);
        escaped.extend_from_slice(escape);
        copied = at + length;
    }
    if copied == 0 {
        return json;
    }
    escaped.extend_from_slice(&json[copied..]);
    escaped
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.json))
    }
}
