//! The ways in which checking a token can fail.

use axum::BoxError;

/// Why a token is rejected. The text is for the log; the client is never told.
#[derive(Clone, Copy)]
pub(super) enum Rejection {
    Invalid(&'static str),
    /// The token lacks a claim, and is otherwise valid. Introspection may supply the claim.
    Incomplete(&'static str),
}

pub(super) enum VerifyError {
    /// The token is bad, so the client gets 401.
    Rejected(Rejection),
    /// The token cannot be checked just now, so the client gets 503.
    Unavailable(BoxError),
}

impl From<Rejection> for VerifyError {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

impl From<BoxError> for VerifyError {
    fn from(error: BoxError) -> Self {
        Self::Unavailable(error)
    }
}
