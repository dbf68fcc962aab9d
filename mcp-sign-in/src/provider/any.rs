//! A provider that is chosen at run time.

use std::{fmt, io, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::timeout;

use super::{Account, Attempt, Callback, GitHub, OpenId, Provider, ProviderError, Tokens};
use crate::{Admit, invalid_setting};

/// Longer than one request to a provider, and shorter than a lease.
const METHOD_TIME: Duration = Duration::from_secs(20);

/// Any [`Provider`], as one type. An async method that panics or takes too long counts as an outage.
#[derive(Clone)]
pub struct AnyProvider(Arc<dyn Erased>);

impl AnyProvider {
    /// Wraps a provider.
    pub fn new(provider: impl Provider) -> Self {
        Self(Arc::new(provider))
    }

    /// The built-in provider that a flag or a file names, which is also asked for `scopes`. The
    /// name is `github`, `github:URL` for GitHub Enterprise, `google`, `entra:TENANT`, or the
    /// issuer of an OpenID provider.
    ///
    /// # Errors
    ///
    /// If the name is none of those, or as [`OpenId::discover`].
    pub async fn named(
        name: &str,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
        scopes: impl IntoIterator<Item: Into<String>>,
    ) -> io::Result<Self> {
        let (id, secret) = (client_id, client_secret);
        Ok(match name.split_once(':').unwrap_or((name, "")) {
            ("github", "") => Self::new(GitHub::new(id, secret)?.scopes(scopes)),
            ("github", url) => Self::new(GitHub::enterprise(url, id, secret)?.scopes(scopes)),
            ("google", "") => Self::new(OpenId::google(id, secret).await?.scopes(scopes)),
            ("entra", tenant) => Self::new(OpenId::entra(tenant, id, secret).await?.scopes(scopes)),
            ("http" | "https", _) => {
                Self::new(OpenId::discover(name, id, secret).await?.scopes(scopes))
            }
            _ => {
                return Err(invalid_setting(format!(
                    "`{name}` is no provider; write `github`, `github:URL`, `google`, \
                     `entra:TENANT`, or an OpenID issuer's URL"
                )));
            }
        })
    }
}

async fn guarded<T>(
    method: impl Future<Output = Result<T, ProviderError>>,
) -> Result<T, ProviderError> {
    match timeout(METHOD_TIME, AssertUnwindSafe(method).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(ProviderError::unavailable("the provider's code panicked")),
        Err(_) => Err(ProviderError::unavailable(format!("no answer came in {METHOD_TIME:?}"))),
    }
}

impl Provider for AnyProvider {
    fn id(&self) -> String {
        self.0.id()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn requested_scopes(&self) -> &[String] {
        self.0.requested_scopes()
    }

    async fn authorization_url(&self, attempt: &Attempt) -> Result<String, ProviderError> {
        guarded(async { self.0.authorization_url(attempt).await }).await
    }

    async fn exchange(
        &self,
        attempt: &Attempt,
        callback: &Callback,
    ) -> Result<(Tokens, Account), ProviderError> {
        guarded(async { self.0.exchange(attempt, callback).await }).await
    }

    async fn refresh(&self, refresh_token: &str) -> Result<Tokens, ProviderError> {
        guarded(async { self.0.refresh(refresh_token).await }).await
    }

    async fn account(&self, tokens: &Tokens, known: &Account) -> Result<Account, ProviderError> {
        guarded(async { self.0.account(tokens, known).await }).await
    }

    fn checks_by_refreshing(&self) -> bool {
        self.0.checks_by_refreshing()
    }

    fn check_rule(&self, rule: &Admit) -> io::Result<()> {
        self.0.check_rule(rule)
    }
}

impl fmt::Debug for AnyProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyProvider").field(&self.0.name()).finish()
    }
}

type Answer<'a, T> = BoxFuture<'a, Result<T, ProviderError>>;

/// [`Provider`] in a form that can stand behind a pointer.
trait Erased: Send + Sync {
    fn id(&self) -> String;
    fn name(&self) -> &str;
    fn requested_scopes(&self) -> &[String];
    fn authorization_url<'a>(&'a self, attempt: &'a Attempt) -> Answer<'a, String>;
    fn exchange<'a>(
        &'a self,
        attempt: &'a Attempt,
        callback: &'a Callback,
    ) -> Answer<'a, (Tokens, Account)>;
    fn refresh<'a>(&'a self, refresh_token: &'a str) -> Answer<'a, Tokens>;
    fn account<'a>(&'a self, tokens: &'a Tokens, known: &'a Account) -> Answer<'a, Account>;
    fn checks_by_refreshing(&self) -> bool;
    fn check_rule(&self, rule: &Admit) -> io::Result<()>;
}

impl<P: Provider> Erased for P {
    fn id(&self) -> String {
        Provider::id(self)
    }

    fn name(&self) -> &str {
        Provider::name(self)
    }

    fn requested_scopes(&self) -> &[String] {
        Provider::requested_scopes(self)
    }

    fn authorization_url<'a>(&'a self, attempt: &'a Attempt) -> Answer<'a, String> {
        Box::pin(Provider::authorization_url(self, attempt))
    }

    fn exchange<'a>(
        &'a self,
        attempt: &'a Attempt,
        callback: &'a Callback,
    ) -> Answer<'a, (Tokens, Account)> {
        Box::pin(Provider::exchange(self, attempt, callback))
    }

    fn refresh<'a>(&'a self, refresh_token: &'a str) -> Answer<'a, Tokens> {
        Box::pin(Provider::refresh(self, refresh_token))
    }

    fn account<'a>(&'a self, tokens: &'a Tokens, known: &'a Account) -> Answer<'a, Account> {
        Box::pin(Provider::account(self, tokens, known))
    }

    fn checks_by_refreshing(&self) -> bool {
        Provider::checks_by_refreshing(self)
    }

    fn check_rule(&self, rule: &Admit) -> io::Result<()> {
        Provider::check_rule(self, rule)
    }
}
