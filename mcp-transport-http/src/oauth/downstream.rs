//! Tokens for calling other APIs. The caller's own token goes to the provider and nowhere else.

use std::{fmt, sync::Arc, time::Duration};

use mcp_server::{Principal, ToolError};
use oauth2::TokenResponse;

use super::{
    cache::{Cache, TokenDigest, token_digest},
    provider::Provider,
};

const TOKEN_EXCHANGE_GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN_TYPE: &str = "urn:ietf:params:oauth:token-type:access_token";
/// A token is renewed this long before it expires, so that it does not expire during the request
/// that uses it.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// Another API, as the provider knows it, and the scopes to ask for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Api {
    parameter: &'static str,
    name: String,
    scope: String,
}

impl Api {
    /// An API that is named by the parameter `audience`, as in Keycloak and Auth0.
    pub fn audience(name: impl Into<String>) -> Self {
        Self { parameter: "audience", name: name.into(), scope: String::new() }
    }

    /// An API that is named by its URL, in the parameter `resource` (RFC 8707).
    pub fn resource(url: impl Into<String>) -> Self {
        Self { parameter: "resource", ..Self::audience(url) }
    }

    /// Sets the scopes to ask for.
    pub fn scopes(self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut scopes: Vec<String> = scopes.into_iter().map(Into::into).collect();
        scopes.sort_unstable();
        Self { scope: scopes.join(" "), ..self }
    }
}

/// A token for another API. `Debug` does not show it.
#[derive(Clone)]
pub struct AccessToken(Arc<str>);

impl AccessToken {
    /// The text to send after `Authorization: Bearer`.
    pub fn secret(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccessToken").finish_non_exhaustive()
    }
}

/// Gets tokens for other APIs from the provider, and caches them.
pub(super) struct Downstream {
    provider: Arc<Provider>,
    /// How long a token is reused if the provider does not say when it expires.
    default_lifetime: Duration,
    /// Keyed by the API and, for an exchange, by the digest of the caller's token. The caller's
    /// subject would not do as a key, since one user's tokens can differ in scopes or tenant.
    tokens: Cache<(Api, Option<TokenDigest>), AccessToken>,
}

impl Downstream {
    pub(super) fn new(provider: Arc<Provider>, default_lifetime: Duration) -> Self {
        Self { provider, default_lifetime, tokens: Cache::new() }
    }

    /// A token for `api`. Given a caller and that caller's token, it acts for the caller; otherwise
    /// it acts for this server.
    pub(super) async fn token(
        &self,
        api: &Api,
        caller: Option<(&Principal, &str)>,
    ) -> Result<AccessToken, ToolError> {
        let grant = async {
            let mut parameters = vec![(api.parameter, &*api.name), ("scope", &api.scope)];
            parameters.retain(|(_, value)| !value.is_empty());
            if let Some((_, token)) = caller {
                parameters.push(("subject_token", token));
                parameters.push(("subject_token_type", ACCESS_TOKEN_TYPE));
                parameters.push(("requested_token_type", ACCESS_TOKEN_TYPE));
            }
            let grant_type = caller.map_or("client_credentials", |_| TOKEN_EXCHANGE_GRANT);
            let response = self.provider.grant(grant_type, parameters).await?;
            let token = response.access_token().secret().as_str();
            if caller.is_some_and(|(_, own)| own == token) {
                return Err("the provider gave back the caller's own token".into());
            }
            let lifetime = response
                .expires_in()
                .map_or(self.default_lifetime, |it| it - RENEWAL_MARGIN.min(it / 2));
            let left = caller.and_then(|(principal, _)| principal.time_left());
            let lifetime = left.unwrap_or(lifetime).min(lifetime);
            Ok(Some((lifetime, AccessToken(token.into()))))
        };
        let caller_digest = caller.map(|(_, token)| token_digest(token));
        let token = self.tokens.get_or_fetch((api.clone(), caller_digest), grant).await;
        let failed = |why| ToolError::internal(format_args!("no token for `{}`: {why}", api.name));
        Ok(token.map_err(failed)?.expect("a grant gives a token or fails"))
    }
}
