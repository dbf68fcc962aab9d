//! OpenID providers, Google and Entra among them.

use std::{io, sync::Arc, time::Duration};

use oauth2::AuthType;
use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};
use url::Url;

use super::{
    Account, Attempt, Callback, Provider, ProviderError, Tokens,
    endpoints::{Endpoints, Sender},
    id_token::{ANY_TENANT, Dialect, Expected, IdToken, UserClaims},
};
use crate::{Admit, admit::Who, fetch::secure_url, invalid_setting, jwt::KeySet};

/// After this, the provider's keys are fetched again, so that one which it withdrew stops working.
const KEYS_LIFE: Duration = Duration::from_secs(60 * 60);

/// Sign-in with an OpenID provider.
///
/// It asks for `openid`, `profile`, `email` and a refresh token, as far as the provider has them.
#[derive(Clone, Debug)]
pub struct OpenId {
    endpoints: Endpoints,
    dialect: Dialect,
    name: String,
    issuer: String,
    scopes: Vec<String>,
    userinfo_url: Option<Url>,
    keys_url: Url,
    keys: Arc<Mutex<(Instant, KeySet)>>,
}

#[derive(Deserialize)]
struct Configuration {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    scopes_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl OpenId {
    /// Finds the provider's endpoints and keys from its issuer.
    ///
    /// # Errors
    ///
    /// If a setting is malformed, or the provider cannot be reached or names another issuer.
    pub async fn discover(
        issuer: &str,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> io::Result<Self> {
        let url = secure_url(issuer).map_err(invalid_setting)?;
        let credentials = (client_id.into(), client_secret.into());
        Self::discover_as(dialect_of(&url), issuer, credentials).await
    }

    /// [Discovers](Self::discover) Google.
    ///
    /// # Errors
    ///
    /// As [`discover`](Self::discover).
    pub async fn google(
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> io::Result<Self> {
        Self::discover("https://accounts.google.com", client_id, client_secret).await
    }

    /// [Discovers](Self::discover) Microsoft Entra ID. `tenant` is a tenant's id or domain, or
    /// `organizations` or `common` for the users of any.
    ///
    /// # Errors
    ///
    /// If `tenant` is no id or domain, or as [`discover`](Self::discover).
    pub async fn entra(
        tenant: &str,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> io::Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        if tenant.is_empty() || !tenant.chars().all(is_plain) {
            return Err(invalid_setting(format!("`{tenant}` is not a tenant's id or domain")));
        }
        let issuer = format!("https://login.microsoftonline.com/{tenant}/v2.0");
        Self::discover(&issuer, client_id, client_secret).await
    }

    /// Also asks for these scopes, which tools need. At Entra, all must be of one API.
    #[must_use]
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        for scope in scopes.into_iter().map(Into::into) {
            if !self.scopes.contains(&scope) {
                self.scopes.push(scope);
            }
        }
        self
    }

    /// Sets what the pages call the provider. The default is its issuer's host.
    #[must_use]
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { name: title.into(), ..self }
    }

    pub(super) async fn discover_as(
        dialect: Dialect,
        issuer: &str,
        credentials: (String, String),
    ) -> io::Result<Self> {
        let failed = |cause: String| io::Error::other(format!("Cannot use {issuer}: {cause}"));
        let url = secure_url(issuer).map_err(invalid_setting)?;
        let sender = Sender::new(&url)?;
        let address = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let found = sender.get::<Configuration>(&address, None).await;
        let found = found.map_err(|error| failed(error.to_string()))?;
        // Entra answers for a tenant's domain with its id, and for `common` with a placeholder.
        let is_alias = dialect == Dialect::Entra
            && Url::parse(&found.issuer).is_ok_and(|it| it.origin() == url.origin());
        if found.issuer != issuer && !is_alias {
            return Err(failed(format!("it names the issuer `{}`", found.issuer)));
        }

        let endpoint = |url: &str| secure_url(url).map_err(failed);
        let urls = [endpoint(&found.authorization_endpoint)?, endpoint(&found.token_endpoint)?];
        // Providers disagree on how a secret is escaped in a header, but not in a body.
        let auth_type = match &found.token_endpoint_auth_methods_supported {
            Some(all) if all.iter().any(|it| it == "client_secret_post") => AuthType::RequestBody,
            _ => AuthType::BasicAuth,
        };
        let keys_url = endpoint(&found.jwks_uri)?;
        let keys = sender.get(keys_url.as_str(), None).await;
        let keys = keys.map_err(|error| failed(error.to_string()))?;
        let userinfo_url = found.userinfo_endpoint.as_deref().map(endpoint).transpose()?;
        let is_offered = |scope: &&str| match &found.scopes_supported {
            Some(offered) => *scope == "openid" || offered.iter().any(|it| it == scope),
            None => *scope != "offline_access",
        };
        let scopes =
            ["openid", "profile", "email", "offline_access"].into_iter().filter(is_offered);
        let name = match dialect {
            Dialect::Google => "Google",
            Dialect::Entra => "Microsoft",
            Dialect::Standard => url.host_str().unwrap_or(issuer),
        };
        Ok(Self {
            endpoints: Endpoints::new(sender, urls, credentials, auth_type)?,
            dialect,
            name: name.into(),
            scopes: scopes.map(Into::into).collect(),
            issuer: found.issuer,
            // Entra's takes only tokens for Graph, and says too little to identify an account.
            userinfo_url: userinfo_url.filter(|_| dialect != Dialect::Entra),
            keys_url,
            keys: Arc::new(Mutex::new((Instant::now(), keys))),
        })
    }

    fn asks_for(&self, scope: &str) -> bool {
        self.scopes.iter().any(|it| it == scope)
    }

    /// Gives a token's issuer and its claims about the user. Only the provider supplies tokens, so
    /// no stranger can cause a fetch of the keys.
    async fn check_id_token(
        &self,
        token: &str,
        nonce: Option<&str>,
    ) -> Result<(String, UserClaims), ProviderError> {
        let (fetched, known_keys) = self.keys.lock().await.clone();
        let new_keys: KeySet;
        let mut verified = known_keys.verify::<IdToken>(token);
        if fetched.elapsed() > KEYS_LIFE || verified.is_none() {
            new_keys = self.endpoints.sender.get(self.keys_url.as_str(), None).await?;
            *self.keys.lock().await = (Instant::now(), new_keys.clone());
            verified = new_keys.verify(token);
        }
        let unsigned = || bad_id_token("lacks a claim, or the provider's signature".into());
        let (claims, key) = verified.ok_or_else(unsigned)?;
        let client_id = self.endpoints.client_id();
        let expected = Expected { dialect: self.dialect, issuer: &self.issuer, client_id, nonce };
        Ok((claims.check(key, &expected).map_err(bad_id_token)?, claims.user))
    }

    /// Some providers answer 403 there to a token that is meant for another API. That gives `None`,
    /// unless the account had an address, which a rule may need.
    async fn userinfo(
        &self,
        url: &Url,
        tokens: &Tokens,
        had_email: bool,
    ) -> Result<Option<UserClaims>, ProviderError> {
        let response = self.endpoints.sender.request(url.as_str(), Some(tokens.access_token()));
        match response.await? {
            answer if answer.is_forbidden() && !had_email => Ok(None),
            answer => answer.json().map(Some),
        }
    }

    async fn account_in(
        &self,
        id_token: &str,
        tokens: &Tokens,
        nonce: Option<&str>,
        had_email: bool,
    ) -> Result<Account, ProviderError> {
        let (issuer, mut user) = self.check_id_token(id_token, nonce).await?;
        // The standard lets a provider keep the address for its userinfo endpoint.
        let lacks_email = user.email.is_none() || user.email_verified.is_null();
        if let Some(url) =
            self.userinfo_url.as_ref().filter(|_| lacks_email && self.asks_for("email"))
        {
            match self.userinfo(url, tokens, had_email).await {
                Ok(None) => {}
                Ok(Some(more)) if more.sub == user.sub => user = more,
                Ok(Some(_)) => {
                    return Err(bad_id_token("is of another user than the access token".into()));
                }
                // Others answer 401 to such a token.
                Err(error) if error.is_refused() && !had_email => {}
                Err(error) => return Err(error),
            }
        }
        user.into_account(self.dialect, &issuer).map_err(bad_id_token)
    }
}

/// That is the provider's fault or this server's, so it ends no grant.
fn bad_id_token(fault: String) -> ProviderError {
    ProviderError::unavailable(format!("the ID token {fault}"))
}

fn dialect_of(issuer: &Url) -> Dialect {
    match issuer.host_str().unwrap_or_default() {
        "accounts.google.com" => Dialect::Google,
        "login.microsoftonline.com"
        | "login.microsoftonline.us"
        | "login.partner.microsoftonline.cn" => Dialect::Entra,
        _ => Dialect::Standard,
    }
}

impl Provider for OpenId {
    fn id(&self) -> String {
        format!("{} {}", self.issuer, self.endpoints.client_id())
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn requested_scopes(&self) -> &[String] {
        &self.scopes
    }

    async fn authorization_url(&self, attempt: &Attempt) -> Result<String, ProviderError> {
        // What each needs to give a refresh token. At Entra, `prompt=consent` would stop the users
        // whose administrator has consented for them.
        let offline: &[_] = match self.dialect {
            Dialect::Google => &[("access_type", "offline"), ("prompt", "consent")],
            Dialect::Standard if self.asks_for("offline_access") => &[("prompt", "consent")],
            _ => &[],
        };
        let extra = [&[("nonce", attempt.nonce())], offline].concat();
        Ok(self.endpoints.authorization_url(attempt, &self.scopes, &extra))
    }

    async fn exchange(
        &self,
        attempt: &Attempt,
        callback: &Callback,
    ) -> Result<(Tokens, Account), ProviderError> {
        // RFC 9207. Google and Entra each spell their issuer in several ways.
        let named = callback.parameter("iss").filter(|_| self.dialect == Dialect::Standard);
        if named.is_some_and(|issuer| issuer != self.issuer) {
            return Err(ProviderError::refused("the callback names another issuer"));
        }
        let tokens = self.endpoints.exchange(attempt, callback.code()).await?;
        let id_token = tokens.id_token().ok_or_else(|| bad_id_token("is missing".into()))?;
        let account = self.account_in(id_token, &tokens, Some(attempt.nonce()), false).await?;
        Ok((tokens, account))
    }

    async fn refresh(&self, refresh_token: &str) -> Result<Tokens, ProviderError> {
        // Entra needs the scopes again, to know which API the token is for.
        let scopes = if self.dialect == Dialect::Entra { &self.scopes[..] } else { &[] };
        self.endpoints.refresh(refresh_token, scopes).await
    }

    async fn account(&self, tokens: &Tokens, known: &Account) -> Result<Account, ProviderError> {
        let had_email = known.email().is_some();
        match (tokens.id_token(), &self.userinfo_url) {
            (Some(id_token), _) => self.account_in(id_token, tokens, None, had_email).await,
            (None, Some(url)) => {
                let Some(user) = self.userinfo(url, tokens, had_email).await? else {
                    return Ok(known.clone());
                };
                let account = user.into_account(self.dialect, &self.issuer);
                account.map_err(|fault| ProviderError::unavailable(format!("{url} {fault}")))
            }
            (None, None) => Ok(known.clone()),
        }
    }

    fn checks_by_refreshing(&self) -> bool {
        true
    }

    fn check_rule(&self, rule: &Admit) -> io::Result<()> {
        let advice = match (&rule.who, self.dialect) {
            (Who::Tenant(id), Dialect::Entra) if id.contains('.') => {
                format!("a tenant is admitted by its id, and `{id}` is a domain")
            }
            (Who::Tenant(_), Dialect::Google | Dialect::Standard) => {
                "only Entra has tenants to admit".into()
            }
            (Who::Account(id), Dialect::Google | Dialect::Entra) if id.contains('@') => {
                format!("an account is admitted by its id, and `{id}` is an address")
            }
            (Who::Account(id), Dialect::Entra)
                if self.issuer.contains(ANY_TENANT) && !id.contains('/') =>
            {
                format!("several tenants can sign in, so admit the account as `TENANT/{id}`")
            }
            _ => return Ok(()),
        };
        Err(invalid_setting(advice))
    }
}
