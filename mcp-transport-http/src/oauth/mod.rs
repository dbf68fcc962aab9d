//! An OAuth resource server: it takes the tokens of one provider, made out to this server.
//!
//! ```no_run
//! use mcp_transport_http::{Http, oauth::OAuth};
//!
//! # async fn run(server: mcp_server::Server) -> std::io::Result<()> {
//! let oauth = OAuth::builder("https://id.example.com", "https://mcp.example.com/mcp")
//!     .scopes(["orders:read"])
//!     .discover()
//!     .await?;
//! Http::new(server).oauth(&oauth).bind("0.0.0.0:8080").await?.serve().await;
//! # Ok(())
//! # }
//! ```

mod answers;
mod builder;
mod cache;
mod claims;
mod downstream;
mod introspection;
mod jwks;
mod jwt;
mod metadata;
mod provider;
mod verify;

use std::{fmt, sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
pub use builder::OAuthBuilder;
pub use downstream::{AccessToken, Api};
use futures_util::future::BoxFuture;
use mcp_server::Principal;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::{
    cache::Cache, claims::Rules, introspection::Introspection, jwks::Jwks, metadata::Metadata,
    provider::Provider,
};
use crate::bearer::{Check, Verdict};

/// A discovered provider, for [`Http::oauth`](crate::Http::oauth). Clones are handles to the same
/// one, so it can also be a server's state, for calling other APIs.
#[derive(Clone)]
pub struct OAuth(Arc<Inner>);

struct Inner {
    provider: Arc<Provider>,
    jwks: Option<Jwks>,
    /// Set if the provider has the endpoint, and this server has credentials.
    introspection: Option<Introspection>,
    rules: Rules,
    requires_at_jwt: bool,
    /// When the log was last told of an unsupported algorithm.
    algorithm_warned: Mutex<Option<Instant>>,
    metadata: Metadata,
    cache_time: Duration,
    /// By the token's digest, so that a memory dump gives none away.
    verified: Cache<[u8; 32], Arc<Principal>>,
    obtained: Cache<downstream::Key, AccessToken>,
}

impl OAuth {
    /// Starts from the provider's issuer, exactly as its tokens spell it, and the URL at which
    /// clients reach this server. Both must be `https`, unless they are on loopback.
    pub fn builder(issuer: impl Into<String>, public_url: impl Into<String>) -> OAuthBuilder {
        OAuthBuilder::new(issuer.into(), public_url.into())
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }
}

impl Check for OAuth {
    fn check<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Verdict> {
        let Inner { verified, cache_time, .. } = &*self.0;
        let key = fingerprint(token);
        match verified.get(&key) {
            Some(principal) => Box::pin(async { Ok(Some(principal)) }),
            None => Box::pin(verified.fill(key, async {
                let principal = self.0.verify(token).await?;
                let life = |it: &Principal| it.time_left().unwrap_or(*cache_time).min(*cache_time);
                Ok(principal.map(|it| (life(&it), Arc::new(it))))
            })),
        }
    }

    fn scopes_to_ask_again(&self, principal: &Principal) -> Vec<String> {
        self.0.rules.scopes_to_ask_again(principal)
    }
}

fn fingerprint(token: &str) -> [u8; 32] {
    digest(&SHA256, token.as_bytes()).as_ref().try_into().expect("32 bytes")
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("issuer", &self.0.rules.issuer).finish_non_exhaustive()
    }
}
