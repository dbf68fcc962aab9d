//! Counts the large messages that clients have not read yet, against `Limits::http_reply_bytes`.

use axum::{http::StatusCode, response::Response};
use bytes::Bytes;
use mcp_server::{Budget, Outgoing, TransportContext};

use crate::response::refuse_at_limit;

/// One caller's way to the budget for unread messages.
pub(crate) struct Unread {
    budget: Budget,
    caller: TransportContext,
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
        refuse_at_limit(StatusCode::SERVICE_UNAVAILABLE, &reason, "http_reply_bytes")
    }

    /// The bytes to write. `None` if the caller has too much unread already.
    pub(crate) fn count(&self, mut message: Outgoing) -> Option<Bytes> {
        message.count_against(&self.budget, self.caller.get()).then(|| message.into_bytes())
    }
}
