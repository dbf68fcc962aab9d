//! The pages that say why a sign-in has not gone on.

use axum::{http::StatusCode, response::Response};
use maud::html;
use url::Url;

use crate::{
    Account,
    provider::{Provider, ProviderError},
    sign_in::Inner,
};

/// Each text in it is the cause, for whoever must put it right.
pub(crate) enum Notice {
    BadRequest(String),
    UnknownClient(String),
    /// The form or the callback has expired, was used before, or is from another browser.
    Stale,
    Declined,
    ProviderRefused,
    NotAdmitted(Box<Account>),
    Unavailable(String),
}

impl Notice {
    /// Logs the cause, which a user is not shown.
    pub(crate) fn of_provider(provider: &impl Provider, error: &ProviderError) -> Self {
        tracing::warn!(%error, "the provider did not complete a sign-in");
        if error.is_refused() {
            return Self::ProviderRefused;
        }
        Self::Unavailable(format!("{} gave no usable answer", provider.name()))
    }

    /// What the host is told, if the user follows the link back to it.
    pub(crate) fn error_code(&self) -> &'static str {
        match self {
            Self::Unavailable(_) => "temporarily_unavailable",
            _ => "access_denied",
        }
    }

    /// `back` is an address that tells the host of this outcome.
    pub(crate) fn show(&self, inner: &Inner, back: Option<&Url>) -> Response {
        let (status, title, advice) = self.wording();
        let content = html! {
            h1 { (title) }
            p { (advice) }
            dl {
                @match self {
                    Self::BadRequest(cause) | Self::UnknownClient(cause) | Self::Unavailable(cause) => {
                        dt { "Cause" }
                        dd { (with_code(cause)) }
                    }
                    Self::NotAdmitted(account) => {
                        dt { "Your account at " (inner.grants.provider.name()) }
                        dd {
                            @if let Some(name) = account.email().or(account.name()) { bdi { (name) } ", " }
                            "with the id " code { (account.id()) }
                            @if let Some(tenant) = account.tenant() { " in the tenant " code { (tenant) } }
                        }
                    }
                    _ => {}
                }
            }
            @if let Some(back) = back {
                a.button href=(back) { "Return to the app" }
                small { "at " (back.host_str().unwrap_or(back.scheme())) }
            }
        };
        super::page(inner, status, title, content)
    }

    fn wording(&self) -> (StatusCode, &'static str, &'static str) {
        match self {
            Self::BadRequest(_) => (
                StatusCode::BAD_REQUEST,
                "The app’s request is not valid",
                "Nothing was shared. If this happens again, tell the app’s makers the cause.",
            ),
            Self::UnknownClient(_) => (
                StatusCode::BAD_REQUEST,
                "This app is not accepted here",
                "Nothing was shared. In the app, remove this server and add it again.",
            ),
            Self::Stale => (
                StatusCode::BAD_REQUEST,
                "This sign-in cannot go on",
                "It has expired, was already used, or began in another browser. Start again from \
                 the app, with cookies allowed. If someone sent you this link, close the page.",
            ),
            Self::Declined => {
                (StatusCode::OK, "Sign-in cancelled", "The app has not been given access.")
            }
            Self::ProviderRefused => (
                StatusCode::BAD_REQUEST,
                "The sign-in was refused",
                "Your account’s provider did not complete it. Start again from the app.",
            ),
            Self::NotAdmitted(_) => (
                StatusCode::FORBIDDEN,
                "Your account has no access",
                "Ask this server’s operator to admit it, or sign in with another account.",
            ),
            Self::Unavailable(_) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "Sign-in is not possible just now",
                "Start again from the app in a moment.",
            ),
        }
    }
}

/// Shows the names in backticks as code.
fn with_code(cause: &str) -> maud::Markup {
    html! {
        @for (index, part) in cause.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
