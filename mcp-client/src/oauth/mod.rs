//! Gets and keeps OAuth tokens for a server over HTTP.
//!
//! ```no_run
//! use mcp_client::{oauth::{FileStore, OAuth}, transport::Http};
//!
//! let oauth = OAuth::browser(|address| println!("Sign in at {address}")).store(FileStore::new("tokens"));
//! let server = Http::new("https://mcp.example/mcp").oauth(oauth);
//! ```
//!
//! Nothing happens until the server refuses a request. The client then finds the server's issuer,
//! registers if it must, gets a token for this server alone, and sends the request again. A missing
//! scope leads to a new grant with all scopes so far. A token that expires is refreshed once for all
//! calls, and for all processes that share the store.

mod callback;
mod discovery;
mod fetch;
mod grants;
mod record;
mod registration;
mod sign_in;
mod store;
mod tokens;

use std::{fmt, sync::Arc};

use futures_util::FutureExt;

pub use self::store::{FileStore, MemoryStore, TokenStore};
pub(crate) use self::tokens::Tokens;
use crate::{Error, ErrorKind, transport::BoxFuture};

type Visit = Arc<dyn Fn(String) -> BoxFuture<'static, Result<String, Error>> + Send + Sync>;
type IdToken = Arc<dyn Fn() -> BoxFuture<'static, Result<String, Error>> + Send + Sync>;

/// How a client gets its tokens. Give it to [`Http::oauth`](crate::transport::Http::oauth).
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    flow: Flow,
    client_id: Option<String>,
    client_secret: Option<String>,
    /// The key in PEM, and the name of its algorithm.
    private_key: Option<(Vec<u8>, String)>,
    metadata_document: Option<String>,
    client_name: String,
    issuer: Option<String>,
    scopes: Vec<String>,
    callback_port: Option<u16>,
    store: Arc<dyn TokenStore>,
}

#[derive(Clone)]
enum Flow {
    Stored,
    Browser(Arc<dyn Fn(&str) + Send + Sync>),
    Redirect(String, Visit),
    ClientCredentials,
    Enterprise(IdentityProvider),
}

impl OAuth {
    fn new(flow: Flow) -> Self {
        Self {
            flow,
            client_id: None,
            client_secret: None,
            private_key: None,
            metadata_document: None,
            client_name: "Keel client".into(),
            issuer: None,
            scopes: Vec::new(),
            callback_port: None,
            store: Arc::new(MemoryStore::new()),
        }
    }

    /// A user signs in with a browser on this machine, within ten minutes. `open` shows them an `http`
    /// or `https` address, and must not block. The browser comes back to
    /// `http://127.0.0.1:PORT/callback`.
    pub fn browser(open: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self::new(Flow::Browser(Arc::new(open)))
    }

    /// A user signs in, and comes back to an address of your own. `visit` sends them to the address
    /// that it is given, and gives the whole address that they come back to, within ten minutes.
    pub fn redirect<F>(
        redirect_uri: impl Into<String>,
        visit: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, Error>> + Send + 'static,
    {
        Self::new(Flow::Redirect(
            redirect_uri.into(),
            Arc::new(move |address| visit(address).boxed()),
        ))
    }

    /// Uses and refreshes the tokens of an earlier sign-in, and fails where a new one is needed.
    pub fn stored(store: impl TokenStore) -> Self {
        Self::new(Flow::Stored).store(store)
    }

    /// The client acts for itself, with no user. It needs a [secret](Self::client_secret) or a
    /// [key](Self::private_key).
    pub fn client_credentials(client_id: impl Into<String>) -> Self {
        Self::new(Flow::ClientCredentials).client_id(client_id)
    }

    /// The enterprise extension: a company's identity provider vouches for a user who has signed in
    /// there. `client_id` is the client's id at the server's own issuer.
    pub fn enterprise(client_id: impl Into<String>, provider: IdentityProvider) -> Self {
        Self::new(Flow::Enterprise(provider)).client_id(client_id)
    }

    /// The id of a client that is already registered. Also set its [`issuer`](Self::issuer).
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// That client's secret.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self { client_secret: Some(secret.into()), ..self }
    }

    /// That client's key in PEM, for `private_key_jwt`, with an algorithm such as `ES256` or `RS256`.
    pub fn private_key(self, pem: impl Into<Vec<u8>>, algorithm: impl Into<String>) -> Self {
        Self { private_key: Some((pem.into(), algorithm.into())), ..self }
    }

    /// The URL of the client's metadata document, which is its id at any issuer that takes those.
    pub fn metadata_document(self, url: impl Into<String>) -> Self {
        Self { metadata_document: Some(url.into()), ..self }
    }

    /// The name that the client registers under, which users see.
    pub fn client_name(self, name: impl Into<String>) -> Self {
        Self { client_name: name.into(), ..self }
    }

    /// Takes only this issuer, which may be at a private address. Without it, a registered client's
    /// secret goes to the first issuer that the server names, and from then on to no other.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Adds scopes to ask for, besides those that the server asks for.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// The port that a [browser](Self::browser) comes back to. By default it is any that is free.
    pub fn callback_port(self, port: u16) -> Self {
        Self { callback_port: Some(port), ..self }
    }

    /// Keeps tokens here, and not in memory. A store holds one user's tokens.
    pub fn store(self, store: impl TokenStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }
}

/// Leaves out the secrets.
impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}

/// A company's identity provider, for [`OAuth::enterprise`].
#[derive(Clone)]
#[must_use]
pub struct IdentityProvider {
    token_endpoint: String,
    client_id: String,
    client_secret: Option<String>,
    id_token: IdToken,
}

impl IdentityProvider {
    /// `client_id` is the client's id at the provider. `id_token` gives the user's current ID token.
    pub fn new<F>(
        token_endpoint: impl Into<String>,
        client_id: impl Into<String>,
        id_token: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, Error>> + Send + 'static,
    {
        let id_token = Arc::new(move || id_token().boxed());
        Self {
            token_endpoint: token_endpoint.into(),
            client_id: client_id.into(),
            client_secret: None,
            id_token,
        }
    }

    /// The client's secret at the provider.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self { client_secret: Some(secret.into()), ..self }
    }
}

/// Leaves out the secrets.
impl fmt::Debug for IdentityProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdentityProvider")
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}

fn failed(message: impl fmt::Display) -> Error {
    Error::never_sent(ErrorKind::Authorization, message)
}

/// What [`Http::sign_in`](crate::transport::Http::sign_in) got.
#[derive(Clone, Debug)]
pub struct SignedIn {
    scopes: Vec<String>,
}

impl SignedIn {
    /// The scopes that the issuer granted, which may be fewer than were asked for.
    pub fn scopes(&self) -> &[String] {
        &self.scopes
    }
}
