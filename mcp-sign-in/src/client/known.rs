//! A client on the author's list.

use std::fmt;

use super::{Client, ClientKeys, Method, Profile, Source, document, redirect::RedirectRules};

/// A client for [`SignInBuilder::client`](crate::SignInBuilder::client). It is a public one, unless
/// it gets a secret or keys.
#[derive(Clone)]
#[must_use]
pub struct KnownClient {
    id: String,
    profile: Profile,
}

impl KnownClient {
    /// The client with this id, whose users come back at one of these addresses.
    pub fn new(
        id: impl Into<String>,
        redirect_uris: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let (id, redirect_uris) = (id.into(), redirect_uris.into_iter().map(Into::into).collect());
        Self {
            profile: Profile { name: Some(id.clone()), redirect_uris, method: Method::None },
            id,
        }
    }

    /// Sets its name on the consent page. The default is its id.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.profile.name = Some(title.into());
        self
    }

    /// Has it send this secret, in the body or as HTTP Basic.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.profile.method = Method::Secret(secret.into());
        self
    }

    /// Has it use `private_key_jwt`, with the public keys at this URL.
    pub fn jwks_uri(mut self, uri: impl Into<String>) -> Self {
        self.profile.method =
            Method::Assertion { keys: ClientKeys::At(uri.into()), is_optional: false };
        self
    }

    pub(super) fn into_client(self, rules: &RedirectRules) -> Result<Client, String> {
        let Self { id, profile } = self;
        let fault =
            match (&profile.method, profile.redirect_uris.iter().find(|it| !rules.allows(it))) {
                (_, Some(uri)) => {
                    Some(format!("`{uri}` is not HTTPS, loopback or an allowed scheme"))
                }
                _ if profile.redirect_uris.is_empty() => Some("it has no redirect address".into()),
                (Method::Secret(secret), _) if secret.is_empty() => {
                    Some("its secret is empty".into())
                }
                (Method::Assertion { keys: ClientKeys::At(url), .. }, _) => {
                    document::parse_url(url).err()
                }
                _ => None,
            };
        match fault {
            Some(fault) => Err(format!("the client `{id}`: {fault}")),
            None => Ok(Client { label: id, source: Source::Author, profile }),
        }
    }
}

impl fmt::Debug for KnownClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KnownClient").field("id", &self.id).finish_non_exhaustive()
    }
}
