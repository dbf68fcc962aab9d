//! Finds the principal behind a caller's token: in the cache, by the provider's keys, or else by
//! asking the provider.

use std::{sync::Arc, time::Duration};

use axum::BoxError;
use futures_util::future::BoxFuture;
use mcp_server::Principal;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    cache::{Cache, TokenDigest, token_digest},
    claims::{ClaimRules, Source},
    introspection::{Introspection, Origin},
    jwks::{Jwks, Signature},
    jwt::Jwt,
    rejection::{Rejection, VerifyError},
};
use crate::bearer::VerifyResult;

pub(super) struct TokenVerifier {
    pub(super) rules: ClaimRules,
    requires_at_jwt: bool,
    /// `None` if the provider publishes no keys.
    jwks: Option<Jwks>,
    /// `None` unless the provider has the endpoint, and this server has credentials.
    introspection: Option<Introspection>,
    cache_time: Duration,
    verified: Cache<TokenDigest, Arc<Principal>>,
    /// When a warning about an unsupported algorithm was last logged.
    algorithm_warned: Mutex<Option<Instant>>,
}

impl TokenVerifier {
    pub(super) fn new(
        rules: ClaimRules,
        requires_at_jwt: bool,
        jwks: Option<Jwks>,
        introspection: Option<Introspection>,
        cache_time: Duration,
    ) -> Self {
        let (verified, algorithm_warned) = (Cache::new(), Mutex::new(None));
        Self { rules, requires_at_jwt, jwks, introspection, cache_time, verified, algorithm_warned }
    }

    /// A valid token is cached for `cache_time`, or until it expires if that is sooner.
    pub(super) fn find_principal<'a>(&'a self, token: &'a str) -> BoxFuture<'a, VerifyResult> {
        let Self { verified, cache_time, .. } = self;
        let key = token_digest(token);
        match verified.get(&key) {
            Some(principal) => Box::pin(async { Ok(Some(principal)) }),
            None => Box::pin(verified.get_or_fetch(key, async {
                let principal = self.verify(token).await?;
                let lifetime =
                    |it: &Principal| it.time_left().unwrap_or(*cache_time).min(*cache_time);
                Ok(principal.map(|it| (lifetime(&it), Arc::new(it))))
            })),
        }
    }

    /// Checks a token that is not in the cache. Returns `None` if it is rejected.
    async fn verify(&self, token: &str) -> Result<Option<Principal>, BoxError> {
        let result = match Jwt::read(token) {
            Some(jwt) => self.verify_jwt(token, jwt).await,
            None => self.introspect(token, Origin::Unknown, "it is no JWT").await,
        };
        match result {
            Ok(principal) => Ok(Some(principal)),
            Err(VerifyError::Rejected(
                Rejection::Invalid(reason) | Rejection::Incomplete(reason),
            )) => {
                tracing::debug!(reason, "a token was refused");
                Ok(None)
            }
            Err(VerifyError::Unavailable(error)) => Err(error),
        }
    }

    async fn verify_jwt(&self, token: &str, jwt: Jwt) -> Result<Principal, VerifyError> {
        if jwt.is_typed_as_other() || self.requires_at_jwt && !jwt.is_typed_as_access_token() {
            return Err(
                Rejection::Invalid("its header's `typ` is not that of an access token").into()
            );
        }
        let Some(jwks) = &self.jwks else {
            return self.introspect(token, Origin::Unknown, "the provider has no keys").await;
        };
        let algorithm = jwt.algorithm().to_owned();
        if algorithm.eq_ignore_ascii_case("none") {
            return Err(Rejection::Invalid("it is not signed").into());
        }
        // The claims are checked before the signature, so that an expired token, or one for another
        // server, causes no request to the provider.
        let by_claims = match self.rules.principal(jwt.claims, Source::Jwt) {
            Ok(principal) => Ok(principal),
            Err(Rejection::Incomplete(reason)) if self.introspection.is_some() => Err(reason),
            Err(rejection) => return Err(rejection.into()),
        };
        match (jwks.check(token).await?, by_claims) {
            (Signature::Valid, Ok(principal)) => Ok(principal),
            (Signature::Valid, Err(missing_claim)) => {
                self.introspect(token, Origin::SignedByProvider, missing_claim).await
            }
            (Signature::Forged, _) => {
                Err(Rejection::Invalid("no key of the issuer signed it").into())
            }
            (Signature::Unsupported, _) => {
                self.warn_of_algorithm(&algorithm);
                self.introspect(token, Origin::Unknown, "its signature cannot be checked").await
            }
        }
    }

    /// Asks the provider about the token. If introspection is not set up, it rejects the token for
    /// `reason`.
    async fn introspect(
        &self,
        token: &str,
        origin: Origin,
        reason: &'static str,
    ) -> Result<Principal, VerifyError> {
        match &self.introspection {
            Some(introspection) => introspection.verify(token, origin, &self.rules).await,
            None => Err(Rejection::Invalid(reason).into()),
        }
    }

    /// Logs at most once in each `cache_time`, since anyone could flood the log with such tokens.
    fn warn_of_algorithm(&self, algorithm: &str) {
        let mut warned = self.algorithm_warned.lock();
        if warned.is_some_and(|last| last.elapsed() < self.cache_time) {
            return;
        }
        *warned = Some(Instant::now());
        drop(warned);
        let algorithm = &algorithm[..algorithm.floor_char_boundary(32)];
        let outcome = match self.introspection {
            Some(_) => "it is introspected",
            None => "it is refused; with `OAuthBuilder::credentials` it could be introspected",
        };
        tracing::warn!(algorithm, "a token's signature cannot be checked here, so {outcome}");
    }
}
