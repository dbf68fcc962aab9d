//! Which hosts and browser origins may reach the endpoint.

use std::net::IpAddr;

use axum::http::{HeaderMap, HeaderValue, Uri, header, request::Parts, uri::Authority};

/// The allowed hosts and origins. Loopback names are always allowed. That is safe because a foreign
/// page cannot make a browser send a loopback `Origin`, and after DNS rebinding the `Host` is still
/// the attacker's name.
#[derive(Debug, Default)]
pub(crate) struct HostPolicy {
    pub(crate) hosts: Vec<String>,
    pub(crate) any_host: bool,
    pub(crate) origins: Vec<String>,
    pub(crate) any_origin: bool,
}

impl HostPolicy {
    /// Checks that each host and origin is well formed. The error says how to write it.
    pub(crate) fn check_settings(&self) -> Result<(), String> {
        // A setting with one of these characters would parse, but never match a request.
        let is_plain = |text: &str| !text.contains(['*', '@', '?', '#']);
        let is_host = |text: &str| is_plain(text) && text.parse::<Authority>().is_ok();
        let is_origin = |text: &str| {
            is_plain(text)
                && text.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some() && uri.path() == "/")
        };
        if let Some(host) = self.hosts.iter().find(|host| !is_host(host)) {
            let advice = "write it like `example.com`, with no scheme, path or wildcard";
            return Err(format!("`{host}` is not a host; {advice}"));
        }
        if let Some(origin) = self.origins.iter().find(|origin| !is_origin(origin)) {
            let advice = "write it like `https://example.com`, with no path or wildcard";
            return Err(format!("`{origin}` is not an origin; {advice}"));
        }
        Ok(())
    }

    pub(crate) fn is_loopback_only(&self) -> bool {
        self.hosts.is_empty() && !self.any_host
    }

    /// Checks a request's `Host` and `Origin`. The error names the setting that would let it in.
    pub(crate) fn check(&self, request: &Parts) -> Result<(), &'static str> {
        // HTTP/2 has the host in the URI, and no `Host` header.
        let host = match request.headers.get(header::HOST) {
            Some(host) => Authority::try_from(host.as_bytes()).ok(),
            None => request.uri.authority().cloned(),
        };
        if !self.any_host && !host.is_some_and(|host| self.allows_host(&host)) {
            return Err("This `Host` is not allowed; the server can add it with `allow_host`");
        }
        let mut origins = request.headers.get_all(header::ORIGIN).iter();
        if !origins.all(|origin| origin.to_str().is_ok_and(|origin| self.allows_origin(origin))) {
            return Err("This `Origin` is not allowed; the server can add it with `allow_origin`");
        }
        Ok(())
    }

    fn allows_host(&self, host: &Authority) -> bool {
        let is_named = |allowed: &String| {
            allowed.eq_ignore_ascii_case(host.host()) || allowed.eq_ignore_ascii_case(host.as_str())
        };
        is_loopback(host.host()) || self.hosts.iter().any(is_named)
    }

    fn allows_origin(&self, origin: &str) -> bool {
        self.any_origin
            || self
                .origins
                .iter()
                .any(|allowed| allowed.trim_end_matches('/').eq_ignore_ascii_case(origin))
            || origin.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(is_loopback))
    }
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// The CORS headers for a request that has passed [`HostPolicy::check`]. There are none if it has
/// no `Origin`.
pub(crate) fn cors(request: &HeaderMap) -> HeaderMap {
    let mut cors = HeaderMap::new();
    let Some(origin) = request.get(header::ORIGIN) else { return cors };
    let text = HeaderValue::from_static;
    cors.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    cors.insert(header::VARY, text("Origin, Access-Control-Request-Headers"));
    let exposed = "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate, Retry-After";
    cors.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, text(exposed));
    if request.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD) {
        cors.insert(header::ACCESS_CONTROL_ALLOW_METHODS, text("GET, POST, DELETE"));
        cors.insert(header::ACCESS_CONTROL_MAX_AGE, text("600"));
        // The `Mcp-Param-*` names depend on the tools, so allow whichever headers are asked for.
        if let Some(asked) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
            cors.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
        }
    }
    cors
}
