//! Judges a token that is not in the cache: by the provider's keys where it can, and else by
//! asking the provider.

use mcp_server::Principal;
use tokio::time::Instant;

use super::{
    Inner,
    claims::{Flaw, Source},
    introspection::Origin,
    jwks::Signature,
    jwt::Jwt,
};
use crate::bearer::Cause;

/// The outer error means that it cannot be told just now.
type Judgement = Result<Result<Principal, Flaw>, Cause>;

impl Inner {
    pub(super) async fn verify(&self, token: &str) -> Result<Option<Principal>, Cause> {
        let judgement = match Jwt::read(token) {
            Some(jwt) => self.judge_jwt(token, jwt).await?,
            None => self.introspect(token, Origin::Unknown, "it is no JWT").await?,
        };
        if let Err(Flaw::Wrong(reason) | Flaw::Incomplete(reason)) = judgement {
            tracing::debug!(reason, "a token was refused");
        }
        Ok(judgement.ok())
    }

    async fn judge_jwt(&self, token: &str, jwt: Jwt) -> Judgement {
        if jwt.is_typed_as_other() || self.requires_at_jwt && !jwt.is_typed_as_access_token() {
            return Ok(Err(Flaw::Wrong("its header's `typ` is not that of an access token")));
        }
        let Some(jwks) = &self.jwks else {
            return self.introspect(token, Origin::Unknown, "the provider has no keys").await;
        };
        let algorithm = jwt.algorithm().to_owned();
        if algorithm.eq_ignore_ascii_case("none") {
            return Ok(Err(Flaw::Wrong("it is not signed")));
        }
        // The claims come first, so that a foreign or expired token costs no request.
        let by_claims = match self.rules.principal(jwt.claims, Source::Jwt) {
            Ok(principal) => Ok(principal),
            Err(Flaw::Incomplete(reason)) if self.introspection.is_some() => Err(reason),
            Err(flaw) => return Ok(Err(flaw)),
        };
        match (jwks.check(token).await?, by_claims) {
            (Signature::Valid, Ok(principal)) => Ok(Ok(principal)),
            (Signature::Valid, Err(lack)) => {
                self.introspect(token, Origin::SignedByProvider, lack).await
            }
            (Signature::Forged, _) => Ok(Err(Flaw::Wrong("no key of the issuer signed it"))),
            (Signature::Unsupported, _) => {
                self.warn_of_algorithm(&algorithm);
                self.introspect(token, Origin::Unknown, "its signature cannot be checked").await
            }
        }
    }

    /// `reason` is why the token is refused if the provider cannot be asked.
    async fn introspect(&self, token: &str, origin: Origin, reason: &'static str) -> Judgement {
        match &self.introspection {
            Some(introspection) => introspection.judge(token, origin, &self.rules).await,
            None => Ok(Err(Flaw::Wrong(reason))),
        }
    }

    /// At most once in each `cache_time`, since anyone can send such a token.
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
