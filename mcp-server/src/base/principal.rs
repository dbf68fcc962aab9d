//! Who is calling.

use std::{
    any::Any,
    collections::BTreeSet,
    fmt,
    panic::{RefUnwindSafe, UnwindSafe},
    time::{Duration, SystemTime},
};

use mcp_protocol::JsonObject;
use serde::de::DeserializeOwned;

use crate::base::{runtime, transport_context::TransportContext};

/// A caller whom the transport has authenticated.
///
/// A transport attaches one by putting it in the [`TransportContext`](crate::TransportContext).
/// Issuer and subject together are the identity: sealed state, pending questions and rate limits
/// are bound to both.
///
/// ```
/// let ada = mcp_server::Principal::new("ada").with_scopes(["orders:read"]);
/// assert!(ada.scopes().eq(["orders:read"]));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Principal {
    issuer: Option<String>,
    subject: String,
    client: Option<String>,
    scopes: BTreeSet<String>,
    expiry: Option<SystemTime>,
    claims: JsonObject,
    values: Values,
}

/// A principal's typed values. They play no part in comparing it.
#[derive(Clone, Default)]
struct Values(TransportContext);

impl PartialEq for Values {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Values {}
impl UnwindSafe for Values {}
impl RefUnwindSafe for Values {}

impl Principal {
    /// The caller with this id, and no scopes.
    pub fn new(subject: impl Into<String>) -> Self {
        let (issuer, client, scopes, expiry, claims, values) = Default::default();
        Self { issuer, subject: subject.into(), client, scopes, expiry, claims, values }
    }

    /// Names the authority that vouches for the subject.
    #[must_use]
    pub fn with_issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Names the application that acts for the subject.
    #[must_use]
    pub fn with_client(self, client: impl Into<String>) -> Self {
        Self { client: Some(client.into()), ..self }
    }

    /// Sets what the caller was granted.
    #[must_use]
    pub fn with_scopes(self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets when the credentials end. From then on requests are refused, and subscriptions end.
    #[must_use]
    pub fn with_expiry(self, expiry: SystemTime) -> Self {
        Self { expiry: Some(expiry), ..self }
    }

    /// Sets whatever else the issuer says about the caller.
    #[must_use]
    pub fn with_claims(self, claims: JsonObject) -> Self {
        Self { claims, ..self }
    }

    /// Attaches a value for handlers, such as the caller's key for another service, in place of any
    /// other of its type. It is never stored, logged or shown by `Debug`. A task that goes on in
    /// another process gets the values of the request that takes it up.
    #[must_use]
    pub fn with_value<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.values.0.insert(value);
        self
    }

    /// The value of this type, from [`with_value`](Self::with_value).
    pub fn value<T: Any>(&self) -> Option<&T> {
        self.values.0.get()
    }

    /// The authority that vouches for the subject.
    pub fn issuer(&self) -> Option<&str> {
        self.issuer.as_deref()
    }

    /// The caller's id, unique for its issuer.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The id of the application that acts for the subject.
    pub fn client(&self) -> Option<&str> {
        self.client.as_deref()
    }

    /// The scopes as they were granted. [`Ctx::has_scope`](crate::Ctx::has_scope) also counts those
    /// that they imply.
    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.scopes.iter().map(String::as_str)
    }

    /// When the credentials end.
    pub fn expiry(&self) -> Option<SystemTime> {
        self.expiry
    }

    /// How long until the credentials end, which is zero once they have. Keep nothing that was
    /// obtained with them for longer.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.expiry?.duration_since(runtime::wall_clock()).unwrap_or_default())
    }

    /// The claims, as a type of your own that names those it needs.
    pub fn claims<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        T::deserialize(&self.claims)
    }

    /// What state and records are bound to. All anonymous callers have the same identity.
    pub(crate) fn identity(principal: Option<&Self>) -> serde_json::Value {
        serde_json::json!(principal.map(|principal| (&principal.issuer, &principal.subject)))
    }
}

/// Shows no claims or values, since they can be personal or secret.
impl fmt::Debug for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Principal")
            .field("issuer", &self.issuer)
            .field("subject", &self.subject)
            .field("client", &self.client)
            .field("scopes", &self.scopes)
            .field("expiry", &self.expiry)
            .finish_non_exhaustive()
    }
}

/// Marks a caller who started the server's process, and so needs no scopes.
///
/// Standard input and output attach it to the [`TransportContext`](crate::TransportContext). A
/// transport that others can reach must not. It has no effect beside a [`Principal`].
#[derive(Clone, Copy, Debug)]
pub struct ProcessOwner;
