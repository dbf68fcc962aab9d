//! The services at which users have their accounts. [`GitHub`] and [`OpenId`] are built in; for
//! another, implement [`Provider`].

mod account;
mod any;
mod attempt;
mod endpoints;
mod github;
mod id_token;
mod openid;
#[cfg(test)]
mod tests;
mod tokens;

use std::{error::Error, fmt, io};

pub use self::{
    account::Account,
    any::AnyProvider,
    attempt::{Attempt, Callback},
    github::GitHub,
    openid::OpenId,
    tokens::Tokens,
};
pub(crate) use self::{account::StoredAccount, attempt::StoredAttempt, tokens::KeptTokens};
use crate::{Admit, BoxError};

/// An OAuth provider, of which this server is one client. Each async method gets 20 s.
pub trait Provider: Send + Sync + 'static {
    /// Tells it from any other provider or app, as its address and this server's client id do. A
    /// grant from another is not valid, so that no token goes to the wrong service.
    fn id(&self) -> String;

    /// What the pages call it, such as `GitHub`.
    fn name(&self) -> &str;

    /// What it is asked for. The consent page shows these. A grant that lacks one is not valid.
    fn requested_scopes(&self) -> &[String];

    /// Where the browser goes once the user has approved. It must pass on the attempt's redirect
    /// address and state, and should pass on its code challenge and nonce.
    fn authorization_url(
        &self,
        attempt: &Attempt,
    ) -> impl Future<Output = Result<String, ProviderError>> + Send;

    /// Redeems the code that the browser came back with, and finds whose it is.
    fn exchange(
        &self,
        attempt: &Attempt,
        callback: &Callback,
    ) -> impl Future<Output = Result<(Tokens, Account), ProviderError>> + Send;

    /// Redeems a refresh token. If the result has no new one, the old one is kept. Send only that
    /// one request, since a new refresh token is lost if this fails after it.
    fn refresh(
        &self,
        refresh_token: &str,
    ) -> impl Future<Output = Result<Tokens, ProviderError>> + Send;

    /// The account as it is now, or a refusal if the tokens no longer give access to it. It is
    /// called at each refresh by a host.
    fn account(
        &self,
        tokens: &Tokens,
        known: &Account,
    ) -> impl Future<Output = Result<Account, ProviderError>> + Send;

    /// Whether only a refresh shows that an account is still active, so that one must come before
    /// each call of [`account`](Self::account). Otherwise tokens are refreshed when they expire.
    fn checks_by_refreshing(&self) -> bool {
        false
    }

    /// Checks a rule of admission, at the [build](crate::SignInBuilder::build). A provider that
    /// wraps another should pass this on.
    ///
    /// # Errors
    ///
    /// With advice, if the rule does not name accounts as this provider does.
    fn check_rule(&self, _rule: &Admit) -> io::Result<()> {
        Ok(())
    }
}

/// Why a provider gave no tokens or no account. The cause is logged, so keep tokens out of it.
#[derive(Debug)]
pub struct ProviderError {
    cause: BoxError,
    is_refused: bool,
}

impl ProviderError {
    /// The provider says that this code, token or account is no longer good. That ends the grant.
    pub fn refused(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { cause: cause.into(), is_refused: true }
    }

    /// Anything else, such as an outage, a rate limit, or a wrong secret of this server's. The user
    /// stays signed in.
    pub fn unavailable(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { cause: cause.into(), is_refused: false }
    }

    /// Whether it was made with [`refused`](Self::refused).
    pub fn is_refused(&self) -> bool {
        self.is_refused
    }
}

impl fmt::Display for ProviderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Error for ProviderError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}
