//! [`SignIn`], the handle that the transport and the author use.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    fmt,
    sync::Arc,
};

use axum::Router;
use mcp_server::{Principal, store::StoreError};
use mcp_transport_http::{ResourceMetadata, Verifier};

use crate::{
    ProviderToken,
    client::Clients,
    grant::{GrantId, Grants, Kind, Token},
    keys::Keys,
    routes::{self, UsedApprovals},
    site::{CALLBACK, Site},
    time::Time,
};

/// An authorization server for one MCP server. Clones are handles to the same one.
///
/// Give it to `Http::verifier`, which then also serves its pages and endpoints under `/oauth`, and
/// their metadata under `/.well-known`.
///
/// A caller's [`Principal`] has the account's issuer and id. Its claims are the account's `name`,
/// `email`, `domains` and `tenant`, and the id of its `grant`.
#[derive(Clone)]
pub struct SignIn(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) site: Site,
    pub(crate) metadata: ResourceMetadata,
    pub(crate) title: String,
    pub(crate) scopes: Scopes,
    pub(crate) keys: Arc<Keys>,
    pub(crate) clients: Clients,
    pub(crate) grants: Arc<Grants>,
    pub(crate) used_approvals: UsedApprovals,
}

pub(crate) struct Scopes {
    pub(crate) initial: BTreeSet<String>,
    pub(crate) all: BTreeSet<String>,
    pub(crate) descriptions: BTreeMap<String, String>,
}

impl SignIn {
    /// The redirect address to register at the provider.
    pub fn callback_url(&self) -> String {
        self.0.site.url(CALLBACK)
    }

    /// Ends one sign-in of one host, on every replica. Its id is in the log, and in the principal's
    /// claim `grant`. Gives whether there was such a grant.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn revoke_grant(&self, id: &str) -> Result<bool, StoreError> {
        match GrantId::parse(id) {
            Some(id) => self.0.grants.records.end(id, "the author revoked it").await,
            None => Ok(false),
        }
    }

    /// Ends every grant of the account that has this [`Principal::issuer`] and
    /// [`subject`](Principal::subject), and gives their number. If the account is still admitted,
    /// it can sign in again.
    ///
    /// # Errors
    ///
    /// If the store fails, or cannot list its keys.
    pub async fn revoke_account(&self, issuer: &str, subject: &str) -> Result<usize, StoreError> {
        self.0.grants.records.end_all(issuer, subject).await
    }
}

impl Verifier for SignIn {
    async fn verify(&self, token: &str) -> Result<Option<Principal>, Box<dyn Error + Send + Sync>> {
        let Inner { keys, grants, clients, .. } = &*self.0;
        let token = Token::read(keys, token).filter(|it| it.kind == Kind::Access);
        let Some(token) = token.filter(|it| Time::now() < it.expiry) else { return Ok(None) };
        let stored = grants.records.read(token.grant).await?;
        let grant = stored.map(|stored| stored.grant);
        let Some(grant) = grant.filter(|it| clients.may_have(&it.client)) else { return Ok(None) };
        let mut claims = grant.account.claims();
        claims.insert("grant".into(), token.grant.to_string().into());
        let principal = Principal::new(grant.account.id())
            .with_issuer(grant.account.issuer())
            .with_client(grant.client)
            .with_scopes(grant.scopes)
            .with_expiry(token.expiry.into())
            .with_claims(claims)
            .with_value(ProviderToken::new(grants.clone(), token.grant));
        Ok(Some(principal))
    }

    fn resource_metadata(&self) -> Option<ResourceMetadata> {
        Some(self.0.metadata.clone())
    }

    fn routes(&self) -> Option<Router> {
        Some(routes::router(self.0.clone()))
    }
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn").field("resource", &self.0.site.resource()).finish_non_exhaustive()
    }
}
