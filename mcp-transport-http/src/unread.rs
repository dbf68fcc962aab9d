//! Counts the large messages that clients have not read yet, against `Limits::http_reply_bytes`.

use axum::{http::StatusCode, response::Response};
use bytes::Bytes;
use mcp_server::{Budget, Outgoing, Share, TransportContext};

use crate::response::refuse;

/// A message up to this size is not counted. A connection's own buffers are as large.
pub(crate) const SMALL_BYTES: usize = 16 * 1024;

/// One caller's way to the budget for unread messages.
pub(crate) struct Unread {
    budget: Budget,
    caller: TransportContext,
}

/// A message that counts until the last of it has been written.
struct CountedMessage {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for CountedMessage {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Unread {
    pub(crate) fn new(budget: &Budget, caller: &TransportContext) -> Self {
        Self { budget: budget.clone(), caller: caller.clone() }
    }

    /// Whether the caller may start more work, whose reply could be large too.
    pub(crate) fn has_room(&self) -> bool {
        self.budget.has_room_for(self.caller.get())
    }

    pub(crate) fn refusal(&self) -> Response {
        let reason = format!(
            "The server is at its limit of {} bytes of unread replies",
            self.budget.limit()
        );
        refuse(StatusCode::SERVICE_UNAVAILABLE, &reason)
    }

    /// The bytes to write. `None` if the caller has too much unread already.
    pub(crate) fn count(&self, message: Outgoing) -> Option<Bytes> {
        let bytes = message.into_bytes();
        if bytes.len() <= SMALL_BYTES {
            return Some(bytes);
        }
        let mut share = self.budget.share(self.caller.get());
        if !share.overdraw(bytes.len()) {
            tracing::warn!(bytes = bytes.len(), "a message is dropped: too many are unread");
            return None;
        }
        Some(Bytes::from_owner(CountedMessage { bytes, _share: share }))
    }
}
