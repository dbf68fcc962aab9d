//! GitHub, which is no OpenID provider: an account comes from its API.

use std::io;

use oauth2::AuthType;
use serde::Deserialize;
use url::Url;

use super::{
    Account, Attempt, Callback, Provider, ProviderError, Tokens,
    endpoints::{Endpoints, Sender},
};
use crate::{Admit, admit::Who, fetch::secure_url, invalid_setting};

/// Sign-in with an OAuth app or a GitHub App.
#[derive(Clone, Debug)]
pub struct GitHub {
    endpoints: Endpoints,
    origin: String,
    api: String,
    scopes: Vec<String>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    login: String,
}

#[derive(Deserialize)]
struct Email {
    email: String,
    primary: bool,
    verified: bool,
}

impl GitHub {
    /// At github.com.
    ///
    /// # Errors
    ///
    /// If the id or secret is empty, or TLS cannot be set up.
    pub fn new(client_id: impl Into<String>, client_secret: impl Into<String>) -> io::Result<Self> {
        Self::enterprise("https://github.com", client_id, client_secret)
    }

    /// At the URL of a GitHub Enterprise Server, or of a subdomain of `ghe.com`.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), or if the URL is neither HTTPS nor on loopback.
    pub fn enterprise(
        url: &str,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> io::Result<Self> {
        let url = secure_url(url).map_err(invalid_setting)?;
        let urls = ["/login/oauth/authorize", "/login/oauth/access_token"]
            .map(|path| url.join(path).expect("an HTTP URL takes a path"));
        let credentials = (client_id.into(), client_secret.into());
        let endpoints =
            Endpoints::new(Sender::new(&url)?, urls, credentials, AuthType::RequestBody)?;
        let origin = url.origin().ascii_serialization();
        Ok(Self { endpoints, origin, api: api_of(&url), scopes: Vec::new() })
    }

    /// Adds scopes that tools need, such as `repo`. With `user:email`, an account also has its
    /// email address and domains.
    #[must_use]
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    fn reads_emails(&self) -> bool {
        self.scopes.iter().any(|scope| scope == "user" || scope == "user:email")
    }

    async fn owner_of(&self, tokens: &Tokens) -> Result<Account, ProviderError> {
        let (sender, token) = (&self.endpoints.sender, Some(tokens.access_token()));
        let user: User = sender.get(&format!("{}/user", self.api), token).await?;
        let mut account = Account::new(&self.origin, user.id.to_string()).with_name(user.login);
        if self.reads_emails() {
            let url = format!("{}/user/emails?per_page=100", self.api);
            let emails: Vec<Email> = sender.get(&url, token).await?;
            for Email { email, primary, .. } in emails.into_iter().filter(|it| it.verified) {
                account = account.with_domain_of(&email);
                account = if primary { account.with_email(email) } else { account };
            }
        }
        Ok(account)
    }
}

fn api_of(url: &Url) -> String {
    match url.host_str() {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => {
            format!("https://api.{host}")
        }
        _ => format!("{}/api/v3", url.origin().ascii_serialization()),
    }
}

impl Provider for GitHub {
    fn id(&self) -> String {
        format!("{} {}", self.origin, self.endpoints.client_id())
    }

    fn name(&self) -> &str {
        "GitHub"
    }

    fn requested_scopes(&self) -> &[String] {
        &self.scopes
    }

    async fn authorization_url(&self, attempt: &Attempt) -> Result<String, ProviderError> {
        Ok(self.endpoints.authorization_url(attempt, &self.scopes, &[]))
    }

    async fn exchange(
        &self,
        attempt: &Attempt,
        callback: &Callback,
    ) -> Result<(Tokens, Account), ProviderError> {
        let tokens = self.endpoints.exchange(attempt, callback.code()).await?;
        let account = self.owner_of(&tokens).await?;
        Ok((tokens, account))
    }

    async fn refresh(&self, refresh_token: &str) -> Result<Tokens, ProviderError> {
        self.endpoints.refresh(refresh_token, &[]).await
    }

    async fn account(&self, tokens: &Tokens, _: &Account) -> Result<Account, ProviderError> {
        self.owner_of(tokens).await
    }

    fn check_rule(&self, rule: &Admit) -> io::Result<()> {
        let advice = match &rule.who {
            Who::Account(id) if id.parse::<u64>().is_err() => format!(
                "an account at GitHub is admitted by its number, since a name can change hands; \
                 see the `id` at {}/users/{id}",
                self.api
            ),
            Who::Domain(_) if !self.reads_emails() => {
                "to admit a domain, ask GitHub for the scope `user:email`".into()
            }
            Who::Tenant(_) => "GitHub has no tenants to admit".into(),
            _ => return Ok(()),
        };
        Err(invalid_setting(advice))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_github_has_its_api_elsewhere() {
        for (url, api) in [
            ("https://github.com", "https://api.github.com"),
            ("https://acme.ghe.com/", "https://api.acme.ghe.com"),
            ("https://git.example.com:8443", "https://git.example.com:8443/api/v3"),
        ] {
            assert_eq!(super::api_of(&url.parse().unwrap()), api);
        }
    }
}
