//! An encoded message on its way to the client.

use std::{fmt, time::Duration};

use bytes::Bytes;
use mcp_protocol::{ErrorCode, ErrorObject, ErrorResponse, Notification, RequestId, Revision};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Failure;
use crate::{Session, ToolError, error::internal_error, json};

/// One JSON-RPC message for the client, as UTF-8 with no line break in it.
#[derive(Clone)]
pub struct Outgoing {
    json: Vec<u8>,
    is_reply: bool,
    failure: Option<Failure>,
    refusal: Option<Refusal>,
    session: Option<Session>,
}

/// Why a request was turned away, for a transport that can say so outside the message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// It is malformed, in the wrong revision, or lacks a capability. HTTP's 400.
    Invalid,
    /// Its method does not exist, in a revision that says so with HTTP's 404.
    UnknownMethod,
    /// It is too large. HTTP's 413.
    TooLarge,
    /// The server is at a limit. HTTP's 503.
    Busy,
    /// It needs a [`Principal`](crate::Principal), and has none that is valid. HTTP's 401.
    Unauthenticated,
    /// Its caller lacks a scope. HTTP's 403.
    #[non_exhaustive]
    InsufficientScope {
        /// All the scopes that the request needs. None holds a space, a quote or a backslash.
        needed: Vec<String>,
    },
    /// Its caller is past the rate limit. HTTP's 429.
    #[non_exhaustive]
    RateLimited {
        /// How long until a request is allowed.
        retry_after: Duration,
    },
    /// It came with a [session id](crate::Inbound::session_id) that no Keel server made, so its
    /// client must make a new handshake. HTTP's 404.
    UnknownSession,
}

impl Outgoing {
    /// The message.
    pub fn as_bytes(&self) -> &[u8] {
        &self.json
    }

    /// The message, without a copy.
    pub fn into_bytes(self) -> Bytes {
        self.json.into()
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
        self.refusal.as_ref()
    }

    /// The session that this reply to `initialize` begins. The transport passes it with the
    /// client's later messages, in [`Inbound::session`](crate::Inbound::session).
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    /// What it takes in memory, which can be twice its length.
    pub(crate) fn allocated(&self) -> usize {
        self.json.capacity()
    }

    pub(crate) fn reply(json: Vec<u8>) -> Self {
        Self {
            json: escape_unicode_line_breaks(json),
            is_reply: true,
            failure: None,
            refusal: None,
            session: None,
        }
    }

    pub(crate) fn message(message: &impl Serialize) -> Self {
        Self { is_reply: false, ..Self::reply(json::encode(message)) }
    }

    pub(crate) fn notification(method: &str, params: impl Serialize) -> Self {
        Self::message(&Notification::new(method, params))
    }

    pub(crate) fn error(id: Option<RequestId>, error: ErrorObject) -> Self {
        let failure = Some(Failure::of(&error));
        Self::reply(json::encode(&ErrorResponse::new(id, error))).failing(failure)
    }

    /// The JSON-RPC error for a failure, and its refusal if it is one.
    pub(crate) fn failed(id: Option<RequestId>, error: ToolError, revision: Revision) -> Self {
        let refusal = error.refusal().cloned();
        let error = error.into_error_object(revision);
        let refusal = refusal.or(match error.code {
            // To an older client, an HTTP error means that it must start over.
            _ if revision.has_handshake() => None,
            ErrorCode::METHOD_NOT_FOUND => Some(Refusal::UnknownMethod),
            ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => Some(Refusal::Invalid),
            _ => None,
        });
        Self::error(id, error).refusing(refusal)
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
        self.failure.as_ref()
    }

    pub(crate) fn failing(self, failure: Option<Failure>) -> Self {
        Self { failure, ..self }
    }

    pub(crate) fn refusing(mut self, refusal: impl Into<Option<Refusal>>) -> Self {
        self.refusal = refusal.into();
        self
    }

    pub(crate) fn beginning(mut self, session: Session) -> Self {
        self.session = Some(session);
        self
    }
}

/// JSON allows these three in a string, but the line readers of JavaScript and Python split at
/// them.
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
