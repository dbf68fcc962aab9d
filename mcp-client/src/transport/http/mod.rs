//! A server at a URL.

pub(crate) mod address;
mod events;
pub(crate) mod network;
mod sender;
mod sse;
mod streamable;

use std::{fmt, sync::Arc};

use self::{network::Network, sender::Sender, sse::Sse, streamable::Streamable};
use super::{Endpoint, Era};

/// A server at a URL, with its settings. A setting that is wrong fails the first connection.
///
/// It speaks Streamable HTTP, or HTTP+SSE if the server turns out to. It follows a redirect only if
/// that keeps the method and the origin, so no header reaches another server.
#[derive(Clone)]
#[must_use]
pub struct Http {
    url: String,
    headers: Vec<(String, String)>,
    network: Network,
    is_sse: bool,
    #[cfg(feature = "oauth")]
    oauth: Option<crate::oauth::OAuth>,
}

impl Http {
    /// A server at an `http` or `https` URL.
    pub fn new(url: impl AsRef<str>) -> Self {
        Self {
            url: url.as_ref().into(),
            headers: Vec::new(),
            network: Network::default(),
            is_sse: false,
            #[cfg(feature = "oauth")]
            oauth: None,
        }
    }

    /// Sets a header of every request to the server, in place of any earlier value. The value is
    /// treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends this token with every request.
    pub fn bearer(self, token: impl fmt::Display) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    /// Goes through this proxy. Otherwise `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply, except to
    /// loopback addresses.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.network.proxy = Some(url.into());
        self
    }

    /// Also trusts the certificate authorities in this PEM text.
    pub fn certificate_authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.network.authorities.push(pem.into());
        self
    }

    /// Goes straight to the HTTP+SSE transport of 2024.
    pub fn sse(self) -> Self {
        Self { is_sse: true, ..self }
    }

    /// Gets tokens this way when the server asks for them, unless an `Authorization` header is set.
    #[cfg(feature = "oauth")]
    pub fn oauth(self, oauth: crate::oauth::OAuth) -> Self {
        Self { oauth: Some(oauth), ..self }
    }

    /// Signs in now, even if there is a token or the server has not asked for one.
    ///
    /// # Errors
    ///
    /// If the server or its issuer cannot be reached, or no token is granted. With no
    /// [`oauth`](Self::oauth), or with an `Authorization` header, nothing is sent, and the kind is
    /// [`Invalid`](crate::ErrorKind::Invalid).
    #[cfg(feature = "oauth")]
    pub async fn sign_in(&self) -> Result<crate::oauth::SignedIn, crate::Error> {
        Sender::new(self.clone())?.sign_in().await
    }

    /// Removes this server's tokens from the store, and asks their issuer to revoke them. False if
    /// there were none. If revoking fails, that is an error, and they are still removed.
    #[cfg(feature = "oauth")]
    pub async fn sign_out(&self) -> Result<bool, crate::Error> {
        Sender::new(self.clone())?.tokens()?.sign_out().await
    }
}

impl From<Http> for Endpoint {
    fn from(http: Http) -> Self {
        let era = if http.is_sse { Era::OlderTransport } else { Era::Unknown };
        let sender = Sender::new(http).map(Arc::new);
        Self::of(Arc::new(Streamable(sender.clone())), Some(Arc::new(Sse(sender))), era)
    }
}

/// Leaves out the URL and the headers, which may hold secrets.
impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}
