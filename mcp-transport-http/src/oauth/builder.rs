//! The resource server's settings.

use std::{io, sync::Arc, time::Duration};

use axum::BoxError;
use mcp_server::ToolError;
use oauth2::{ClientId, ClientSecret};

use super::{
    claims::ClaimRules,
    downstream::Downstream,
    introspection::Introspection,
    jwks::Jwks,
    provider::{Provider, secure_url},
    resource_server::OAuth,
    verify::TokenVerifier,
};
use crate::{ResourceMetadata, challenge::SignInHints, settings::invalid_setting};

/// Sets up an [`OAuth`]. Nothing is checked until [`discover`](Self::discover).
#[derive(Debug)]
#[must_use]
pub struct OAuthBuilder {
    rules: ClaimRules,
    requires_at_jwt: bool,
    public_url: String,
    scopes: Vec<String>,
    credentials: Option<(ClientId, ClientSecret)>,
    bad_token_rate: u32,
    cache_time: Duration,
    outage_time: Duration,
}

impl OAuth {
    /// Starts from the provider's issuer, exactly as its tokens spell it, and the URL at which
    /// clients reach this server. Both must be `https`, unless they are on loopback.
    pub fn builder(issuer: impl Into<String>, public_url: impl Into<String>) -> OAuthBuilder {
        OAuthBuilder::new(issuer.into(), public_url.into())
    }
}

impl OAuthBuilder {
    fn new(issuer: String, public_url: String) -> Self {
        Self {
            rules: ClaimRules {
                issuer,
                audiences: vec![public_url.clone()],
                clients: Vec::new(),
                admits_clients: false,
                scope_prefix: String::new(),
            },
            requires_at_jwt: false,
            public_url,
            scopes: Vec::new(),
            credentials: None,
            bad_token_rate: 10,
            cache_time: Duration::from_secs(60),
            outage_time: Duration::from_secs(60 * 60),
        }
    }

    /// Sets the scopes that a client asks for when it first signs in. Name as few as are
    /// useful: a client asks for more when a call needs them.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Sets what the provider puts before this server's scopes, such as `https://mcp.example.com/`.
    /// Clients are told to request scopes with the prefix, and it is removed from a token's scopes.
    pub fn scope_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.rules.scope_prefix = prefix.into();
        self
    }

    /// Also accepts this `aud`, for a provider that names the server by an application id instead
    /// of its URL.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.rules.audiences.push(audience.into());
        self
    }

    /// Accepts a token with no `aud` if it has this `client_id`. This server then accepts every
    /// such token, so use that client for nothing else.
    pub fn client_id_audience(mut self, client_id: impl Into<String>) -> Self {
        self.rules.clients.push(client_id.into());
        self
    }

    /// Accepts a token with no `sub` as the subject `client:ID`, for a provider that leaves it out
    /// when a client acts for itself. Every user's token must then have a `sub`, or all the users
    /// of a client would count as one caller.
    pub fn admit_clients(mut self) -> Self {
        self.rules.admits_clients = true;
        self
    }

    /// Refuses a JWT unless its header has the `typ` `at+jwt`, as RFC 9068 asks. That rules out
    /// every other kind of token that the provider signs. Set it if your provider writes that type.
    pub fn require_at_jwt(mut self) -> Self {
        self.requires_at_jwt = true;
        self
    }

    /// Sets this server's own account at the provider. Introspection needs it, for an opaque token
    /// or a JWT that cannot be checked here. So do [`OAuth::client_token`] and [`OAuth::exchange`].
    pub fn credentials(mut self, client_id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials =
            Some((ClientId::new(client_id.into()), ClientSecret::new(secret.into())));
        self
    }

    /// Limits the introspection of invalid tokens to this many a second, after a burst of 64. While
    /// the limit is reached, a token gets 503 even if it is valid, unless the provider has signed
    /// it or accepted it before. The default is 10, and 0 is an error at the build.
    pub fn bad_token_rate(mut self, per_second: u32) -> Self {
        self.bad_token_rate = per_second;
        self
    }

    /// Sets how long a checked token is trusted, and how often keys are fetched. An unknown key
    /// causes a fetch at most 12 times in this period. The default is 1 min.
    pub fn cache_time(mut self, time: Duration) -> Self {
        self.cache_time = time;
        self
    }

    /// Sets how long fetched keys stay in use while the provider is down. The default is 1 h.
    pub fn outage_time(mut self, time: Duration) -> Self {
        self.outage_time = time;
        self
    }

    /// Fetches the provider's metadata and keys. A task on the current runtime keeps the keys
    /// fresh.
    ///
    /// # Errors
    ///
    /// If a setting is malformed, or the provider cannot be reached, reports a different
    /// issuer, or offers no way to check a token.
    pub async fn discover(self) -> io::Result<OAuth> {
        let Self {
            rules,
            requires_at_jwt,
            public_url,
            scopes,
            credentials,
            bad_token_rate,
            cache_time,
            outage_time,
        } = self;
        if cache_time.is_zero() || cache_time > Duration::from_secs(24 * 60 * 60) {
            return Err(invalid_setting(
                "`cache_time` must be above zero, and at most a day".into(),
            ));
        }
        if bad_token_rate == 0 {
            return Err(invalid_setting("`bad_token_rate` must be above zero".into()));
        }
        let issuer = secure_url(&rules.issuer).map_err(invalid_setting)?;
        let scope_prefix = rules.scope_prefix.clone();
        let hints = SignInHints { initial_scopes: scopes, scope_prefix, ..SignInHints::default() };
        let metadata = secure_url(&public_url)
            .and_then(|url| ResourceMetadata::at(url.as_str(), &public_url, &rules.issuer, hints))
            .map_err(invalid_setting)?;
        let failed = |cause: BoxError| {
            let cause = ToolError::from(cause);
            io::Error::other(format!("Cannot use the provider {issuer}: {cause}"))
        };
        let provider = Provider::discover(&rules.issuer, &issuer, credentials).await;
        let provider = Arc::new(provider.map_err(failed)?);
        let jwks = Jwks::start(provider.clone(), cache_time, outage_time).await.map_err(failed)?;
        let introspection = (provider.can_introspect())
            .then(|| Introspection::new(provider.clone(), bad_token_rate, cache_time));
        if jwks.is_none() && introspection.is_none() {
            return Err(failed(
                "it has no signing key, and introspection needs `credentials`".into(),
            ));
        }
        let verifier = TokenVerifier::new(rules, requires_at_jwt, jwks, introspection, cache_time);
        Ok(OAuth::new(verifier, Downstream::new(provider, cache_time), metadata))
    }
}
