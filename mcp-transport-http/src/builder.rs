//! The transport's settings.

use std::{error::Error, fmt::Display, io, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    routing::{any, get},
};
use mcp_server::{Budget, CancellationToken, Drain, Server};
use tokio::net::{TcpListener, ToSocketAddrs};

use crate::{
    ResourceMetadata,
    access::HostPolicy,
    bearer::{Authenticator, DynVerifier, Verifier},
    body::{BodyReader, FEW_BYTES},
    endpoint::Endpoint,
    extra_routes,
    listener::{self, Listener},
    readiness::{READY_PATH, ReadyChecks},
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
    /// The OAuth metadata, which is served beside the endpoint and needs no token.
    oauth_routes: Router,
    /// The routes that the verifier brings.
    verifier_routes: Option<Router>,
    /// The author's own routes.
    extra_routes: Option<Router>,
    ready_checks: ReadyChecks,
    shutdown_delay: Duration,
}

impl Http {
    /// Serves `/mcp`, to loopback hosts and origins only.
    pub fn new(server: Server) -> Self {
        let keep_alive = Duration::from_secs(15);
        let (host_policy, authenticator, oauth_routes) = Default::default();
        Self {
            ready_checks: ReadyChecks::new(server.clone()),
            server,
            host_policy,
            path: "/mcp".into(),
            keep_alive,
            allows_selection: false,
            authenticator,
            oauth_routes,
            verifier_routes: None,
            extra_routes: None,
            shutdown_delay: Duration::ZERO,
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
    ///
    /// If it has metadata or routes, then in an app, set the whole [`path`](Self::path) and merge
    /// the [`router`](Self::router) instead of nesting it.
    pub fn verifier(self, verifier: impl Verifier) -> Self {
        let (metadata, verifier_routes) = (verifier.resource_metadata(), verifier.routes());
        Self { verifier_routes, ..self }.authenticate(Box::new(verifier), metadata.as_ref())
    }

    /// Like [`verifier`](Self::verifier), for the tokens of an identity provider. It also allows
    /// the public URL's host, and serves the metadata that tells clients where to sign in.
    ///
    /// That metadata belongs under `/.well-known`, so in an app, set the whole
    /// [`path`](Self::path) and merge the [`router`](Self::router) instead of nesting it.
    #[cfg(feature = "oauth")]
    pub fn oauth(self, oauth: &crate::oauth::OAuth) -> Self {
        Self { verifier_routes: None, ..self }
            .authenticate(Box::new(oauth.clone()), Some(oauth.metadata()))
    }

    fn authenticate(
        mut self,
        verifier: Box<dyn DynVerifier>,
        metadata: Option<&ResourceMetadata>,
    ) -> Self {
        let hints = metadata.map(|metadata| metadata.hints.clone()).unwrap_or_default();
        self.authenticator = Some(Authenticator { verifier, hints });
        self.oauth_routes = metadata.map(ResourceMetadata::routes).unwrap_or_default();
        self.host_policy.hosts.extend(metadata.map(|metadata| metadata.host().into()));
        self
    }

    /// Has [`bind`](Self::bind) serve these routes too, with its time limits and its drain. Each
    /// call adds to the earlier ones.
    ///
    /// **Anyone who can reach the address may call them.** Neither the host policy nor
    /// authentication applies, since a scraper sends an IP address as the `Host`, and no token.
    /// Guard a private route with a layer of your own.
    ///
    /// They get no request for the endpoint's path, `/health`, `/ready` or the OAuth metadata.
    ///
    /// ```
    /// use axum::{Router, routing::get};
    /// # let server = mcp_server::Server::builder("example", "1.0.0").build()?;
    ///
    /// let version = Router::new().route("/version", get(async || "1.0.0"));
    /// let http = mcp_transport_http::Http::new(server).routes(version);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    ///
    /// As [`Router::merge`] does, if two calls give the same route or each give a fallback. So does
    /// `bind`, if the verifier has one of these routes.
    #[track_caller]
    pub fn routes(mut self, routes: Router) -> Self {
        self.extra_routes = Some(self.extra_routes.unwrap_or_default().merge(routes));
        self
    }

    /// Adds a check to `/ready`, which always has one named `store`. If a check gives an error,
    /// panics or [takes too long](Self::ready_check_time), `/ready` answers 503 with its name.
    /// Anyone may read that name; the cause goes only to the log.
    ///
    /// The checks run when `/ready` is asked for, and their outcome is reused for a second. Put
    /// work that blocks in [`mcp_server::blocking`].
    ///
    /// ```
    /// # let server = mcp_server::Server::builder("example", "1.0.0").build()?;
    /// let http = mcp_transport_http::Http::new(server).ready_check("payments", || async {
    ///     tokio::net::TcpStream::connect("127.0.0.1:9000").await?;
    ///     Ok(())
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn ready_check<F>(
        mut self,
        name: impl Into<String>,
        check: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.ready_checks.add(name.into(), check);
        self
    }

    /// Sets how long a check of `/ready` may take before it is dropped and counts as failed. The
    /// default is 2 s.
    pub fn ready_check_time(mut self, limit: Duration) -> Self {
        self.ready_checks.time = limit;
        self
    }

    /// Has the listener go on accepting and serving for this long after the signal, while `/ready`
    /// answers 503, so that a load balancer can stop sending before the socket closes. The drain
    /// begins after that. The default is no delay. It does not apply to [`router`](Self::router).
    pub fn shutdown_delay(mut self, delay: Duration) -> Self {
        self.shutdown_delay = delay;
        self
    }

    /// Binds an address, to serve the endpoint, `/health`, `/ready` and any
    /// [`routes`](Self::routes) until SIGTERM or Ctrl-C.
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
        mut self,
        address: impl ToSocketAddrs + Display,
        shutdown: CancellationToken,
    ) -> io::Result<Listener> {
        self.check()?;
        let scopes = self.server.scopes();
        if self.authenticator.is_none() && !scopes.is_empty() {
            return Err(invalid_setting(format!(
                "The server needs the scopes `{}`, but no caller could have them; \
                 authenticate with `Http::oauth` or `Http::verifier`, or serve those definitions \
                 only on stdio",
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
        let (path, delay) = (self.path.clone(), self.shutdown_delay);
        let draining = if delay.is_zero() { shutdown.clone() } else { CancellationToken::new() };
        let probes = self.probe_routes(&shutdown);
        let extra = [self.verifier_routes.take(), self.extra_routes.take()];
        let extra = extra.into_iter().flatten().reduce(Router::merge);
        let (endpoint, router) = self.into_endpoint(Drain::new(draining.clone()));
        let mut router = router.merge(probes);
        if let Some(extra) = extra {
            router = extra_routes::add(router, extra, endpoint.server.limits().http_body_time);
        }
        let signal = None;
        Ok(Listener { socket, address, path, endpoint, router, shutdown, delay, draining, signal })
    }

    /// The endpoint as a router, to merge into or nest in an app. It applies the host policy set
    /// here, and installs no signal handler. It has no `/health`, and `/ready` comes separately
    /// from [`ready_router`](Self::ready_router).
    ///
    /// Cancel the drain's token when the app's own graceful shutdown begins, so that subscriptions
    /// end. Before exiting, await [`Drain::finished`]: axum does not wait for an MCP task, or for
    /// an effect whose client has hung up. Inside a runtime, this also starts to
    /// [take up unattended tasks](Server::take_up_tasks).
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
    /// - A host, an origin or the path is malformed.
    /// - `allow_any_origin` is set without `verifier` or `oauth`.
    /// - [`routes`](Self::routes) is set. Merge those into the app instead.
    pub fn router<S: Clone + Send + Sync + 'static>(
        mut self,
        drain: &Drain,
    ) -> io::Result<Router<S>> {
        self.check()?;
        if self.extra_routes.is_some() {
            return Err(invalid_setting(
                "`Http::routes` is only for `bind`; with `router`, merge those routes into the app"
                    .into(),
            ));
        }
        self.server.take_up_tasks(drain);
        let of_verifier = self.verifier_routes.take().unwrap_or_default().with_state(());
        Ok(self.into_endpoint(drain.clone()).1.merge(of_verifier))
    }

    /// The `/ready` that [`bind`](Self::bind) serves, with the checks that are set so far, for an
    /// app that uses [`router`](Self::router). It answers 503 once `shutdown` is cancelled.
    pub fn ready_router<S: Clone + Send + Sync + 'static>(
        &self,
        shutdown: &CancellationToken,
    ) -> Router<S> {
        self.ready_checks.clone().router(shutdown.clone())
    }

    /// `/health` and `/ready`, unless the endpoint has that path. A load balancer sends an IP
    /// address as the `Host`, so these skip the host policy.
    fn probe_routes(&self, shutdown: &CancellationToken) -> Router {
        let mut router = Router::new();
        if self.path != "/health" {
            router = router.route("/health", get(async || "ok"));
        }
        if self.path != READY_PATH {
            router = router.merge(self.ready_router(shutdown));
        }
        router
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

    fn into_endpoint<S: Clone + Send + Sync + 'static>(
        self,
        drain: Drain,
    ) -> (Arc<Endpoint>, Router<S>) {
        let Self {
            server,
            host_policy,
            path,
            keep_alive,
            allows_selection,
            authenticator,
            oauth_routes,
            ..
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
        let router = oauth_routes.with_state(());
        let router = match path.as_str() {
            "/" => router.route("/", handler),
            _ => router.route(&format!("{path}/"), handler.clone()).route(&path, handler),
        };
        (endpoint, router)
    }
}
