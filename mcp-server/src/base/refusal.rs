//! The reasons for turning a request away.

use std::time::Duration;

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
