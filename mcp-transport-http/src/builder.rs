//! The transport's settings.

use std::{fmt::Display, io, sync::Arc, time::Duration};

use axum::{Router, extract::Request, routing::any};
use mcp_server::{Budget, CancellationToken, Drain, Server};
use tokio::net::{TcpListener, ToSocketAddrs};

use crate::{
    access::HostPolicy,
    bearer::{Authenticator, Verifier},
    body::{BodyReader, FEW_BYTES},
    endpoint::Endpoint,
    listener::{self, Listener},
    settings::{check_path, invalid_setting},
};

/// Sets up the HTTP transport. Finish with [`bind`](Self::bind) to run it on its own, or with
/// [`router`](Self::router) to nest it in an app.
#[derive(Debug)]
#[must_use]
pub struct Http {
    server: Server,
    host_policy: HostPolicy,
    path: String,
    keep_alive: Duration,
    allows_selection: bool,
    authenticator: Option<Authenticator>,
    /// Routes that are served beside the endpoint and need no token: the OAuth metadata.
    public_routes: Router,
}

impl Http {
    /// Serves `/mcp`, to loopback hosts and origins only.
    pub fn new(server: Server) -> Self {
        let keep_alive = Duration::from_secs(15);
        let (host_policy, authenticator, public_routes) = Default::default();
        Self {
            server,
            host_policy,
            path: "/mcp".into(),
            keep_alive,
            allows_selection: false,
            authenticator,
            public_routes,
        }
    }

    /// Accepts requests for this host name, on any port unless it names one. Checking `Host` keeps
    /// a web page from reaching the server by DNS rebinding.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.host_policy.hosts.push(host.into());
        self
    }

    /// Accepts every `Host`, for a server behind a proxy that checks it already.
    pub fn allow_any_host(mut self) -> Self {
        self.host_policy.any_host = true;
        self
    }

    /// Accepts requests from pages of this origin, such as `https://app.example.com`, with CORS.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.host_policy.origins.push(origin.into());
        self
    }

    /// Accepts requests from pages of every origin, for hosts that run in a browser.
    ///
    /// This needs [`verifier`](Self::verifier) or `oauth`, so that a page can do nothing without a
    /// token. An app's own middleware does not count, since that may trust a cookie or an address.
    pub fn allow_any_origin(mut self) -> Self {
        self.host_policy.any_origin = true;
        self
    }

    /// Serves this path instead of `/mcp`.
    pub fn path(mut self, path: impl AsRef<str>) -> Self {
        self.path = format!("/{}", path.as_ref().trim_matches('/'));
        self
    }

    /// Lets the URL narrow the server, as in `/mcp?toolsets=issues,files&read_only=true`. That only
    /// ever [hides](Server::select). An unknown name gets a 400 that lists the server's toolsets.
    pub fn allow_selection(mut self) -> Self {
        self.allows_selection = true;
        self
    }

    /// Sets how long a call may be silent before a keep-alive is sent. Keep it below the idle
    /// timeout of any proxy. The default is 15 s.
    pub fn keep_alive(mut self, interval: Duration) -> Self {
        self.keep_alive = interval.max(Duration::from_millis(1));
        self
    }

    /// Lets in only requests with a bearer token that `verifier` accepts. This replaces any earlier
    /// `verifier` or `oauth`. Handlers get the token's owner from `ctx.principal()`, and never see
    /// the token.
    pub fn verifier(self, verifier: impl Verifier) -> Self {
        let authenticator =
            Authenticator { verifier: Box::new(verifier), hints: Default::default() };
        Self { authenticator: Some(authenticator), public_routes: Router::new(), ..self }
    }

    /// Like [`verifier`](Self::verifier), for the tokens of an identity provider. It also allows
    /// the public URL's host, and serves the metadata that tells clients where to sign in.
    ///
    /// That metadata belongs under `/.well-known`, so in an app, set the whole
    /// [`path`](Self::path) and merge the [`router`](Self::router) instead of nesting it.
    #[cfg(feature = "oauth")]
    pub fn oauth(self, oauth: &crate::oauth::OAuth) -> Self {
        let metadata = oauth.metadata();
        let authenticator =
            Authenticator { verifier: Box::new(oauth.clone()), hints: metadata.hints.clone() };
        Self { authenticator: Some(authenticator), public_routes: metadata.routes(), ..self }
            .allow_host(metadata.host())
    }

    /// Binds an address, to serve the endpoint and `/health` until SIGTERM or Ctrl-C.
    ///
    /// The process catches those signals from here on, so one that comes before
    /// [`Listener::serve`] still leads to a graceful shutdown.
    ///
    /// # Errors
    ///
    /// - A setting is malformed, or the address cannot be bound.
    /// - The address is not a loopback one, and no host is allowed.
    /// - Neither `verifier` nor `oauth` is set, although a definition needs scopes or
    ///   `allow_any_origin` is set.
    pub async fn bind(self, address: impl ToSocketAddrs + Display) -> io::Result<Listener> {
        let bound = self.bind_until(address, CancellationToken::new()).await?;
        Ok(Listener { signal: Some(listener::termination_signal()?), ..bound })
    }

    /// Like [`bind`](Self::bind), but serves until `shutdown` is cancelled, and catches no signal.
    pub async fn bind_until(
        self,
        address: impl ToSocketAddrs + Display,
        shutdown: CancellationToken,
    ) -> io::Result<Listener> {
        self.check()?;
        let scopes = self.server.scopes();
        if self.authenticator.is_none() && !scopes.is_empty() {
            return Err(invalid_setting(format!(
                "The server needs the scopes `{}`, but no caller could have them; \
                 authenticate with `Http::oauth` or `Http::verifier`",
                scopes.join(" ")
            )));
        }
        let socket = TcpListener::bind(&address).await.map_err(|error| {
            io::Error::new(error.kind(), format!("Cannot serve on {address}: {error}"))
        })?;
        let address = socket.local_addr()?;
        if !address.ip().is_loopback() && self.host_policy.is_loopback_only() {
            return Err(invalid_setting(format!(
                "{address} is reachable from other machines, but no host is allowed; \
                 name the server's public host with `Http::allow_host`, or use `allow_any_host`"
            )));
        }
        listener::configure_socket(&socket, self.server.limits())?;
        let path = self.path.clone();
        let (endpoint, router) = self.routes(Drain::new(shutdown.clone()));
        Ok(Listener { socket, address, path, endpoint, router, shutdown, signal: None })
    }

    /// The endpoint as a router, to merge into or nest in an app. It applies the host policy set
    /// here, and installs no signal handler.
    ///
    /// Cancel the drain's token when the app's own graceful shutdown begins, so that subscriptions
    /// end. Before exiting, await [`Drain::finished`]: axum does not wait for an MCP task, or for
    /// an effect whose client has hung up.
    ///
    /// If the app's middleware puts a [`Principal`](mcp_server::Principal) in the request's
    /// extensions, handlers get it from `ctx.principal()`. The app must enforce the limits on
    /// header and idle time itself.
    ///
    /// ```
    /// use mcp_server::{CancellationToken, Drain, Server};
    /// use mcp_transport_http::Http;
    ///
    /// let server = Server::builder("example", "1.0.0").build()?;
    /// let drain = Drain::new(CancellationToken::new());
    /// let mcp = Http::new(server).allow_host("example.com").router(&drain)?;
    /// let app: axum::Router = axum::Router::new().nest("/api", mcp); // Serves /api/mcp.
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a host, an origin or the path is malformed, or `allow_any_origin` is set without
    /// `verifier` or `oauth`.
    pub fn router<S: Clone + Send + Sync + 'static>(self, drain: &Drain) -> io::Result<Router<S>> {
        self.check()?;
        Ok(self.routes(drain.clone()).1)
    }

    fn check(&self) -> io::Result<()> {
        if self.host_policy.any_origin && self.authenticator.is_none() {
            return Err(invalid_setting(
                "`allow_any_origin` would let any web page call this server; authenticate with \
                 `Http::oauth` or `Http::verifier`, or name the origins with `allow_origin`"
                    .into(),
            ));
        }
        check_path(&self.path)
            .and_then(|()| self.host_policy.check_settings())
            .map_err(invalid_setting)
    }

    fn routes<S: Clone + Send + Sync + 'static>(self, drain: Drain) -> (Arc<Endpoint>, Router<S>) {
        let Self {
            server,
            host_policy,
            path,
            keep_alive,
            allows_selection,
            authenticator,
            public_routes,
        } = self;
        let body_reader = BodyReader::new(server.limits());
        let unread = Budget::new(server.limits().http_reply_bytes, FEW_BYTES);
        let endpoint = Arc::new(Endpoint {
            server,
            host_policy,
            authenticator,
            body_reader,
            unread,
            drain,
            keep_alive,
            allows_selection,
        });
        let routed = endpoint.clone();
        let handler = any(move |request: Request| async move { routed.serve(request).await });
        // Clients lose a POST's body or credentials on a redirect, so the path is served both
        // with and without a final slash.
        let router = public_routes.with_state(());
        let router = match path.as_str() {
            "/" => router.route("/", handler),
            _ => router.route(&format!("{path}/"), handler.clone()).route(&path, handler),
        };
        (endpoint, router)
    }
}
