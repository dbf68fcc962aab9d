//! Requests to the provider: discovery, introspection and grants.

use std::{io, time::Duration};

use axum::http::{self, header};
use futures_util::future::BoxFuture;
use mcp_server::{ToolError, protocol::JsonObject};
use oauth2::{
    AccessToken, AsyncHttpClient, AuthType, ClientId, ClientSecret, EndpointMaybeSet,
    EndpointNotSet, ExtraTokenFields, HttpRequest, HttpResponse, IntrospectionUrl,
    RequestTokenError, StandardRevocableToken, StandardTokenIntrospectionResponse,
    TokenIntrospectionResponse, TokenUrl,
    basic::{BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenResponse, BasicTokenType},
};
use reqwest::{Url, redirect};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::answers::standardize;
use crate::{access::is_loopback, bearer::Cause};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 1024 * 1024;

type Client = oauth2::Client<
    BasicErrorResponse,
    BasicTokenResponse,
    StandardTokenIntrospectionResponse<OtherClaims, BasicTokenType>,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointNotSet,
    EndpointMaybeSet,
>;

#[derive(Clone, Debug, Deserialize, Serialize)]
struct OtherClaims(JsonObject);

impl ExtraTokenFields for OtherClaims {}

pub(super) struct Provider {
    http: reqwest::Client,
    pub(super) jwks_url: Option<Url>,
    /// This server's own account at each endpoint, if it has one. The two endpoints may want it
    /// presented in different ways.
    token_client: Option<Client>,
    introspection_client: Option<Client>,
}

/// The provider's metadata (RFC 8414).
#[derive(Deserialize)]
struct Discovered {
    issuer: String,
    jwks_uri: Option<String>,
    token_endpoint: Option<String>,
    introspection_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    introspection_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl Provider {
    pub(super) async fn discover(
        issuer: &str,
        url: &Url,
        credentials: Option<(ClientId, ClientSecret)>,
    ) -> Result<Self, Cause> {
        // A redirect could take the credentials and a token elsewhere.
        let http = reqwest::Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        let http = if url.host_str().is_some_and(is_loopback) { http.no_proxy() } else { http };
        let (jwks_url, token_client, introspection_client) = Default::default();
        let mut provider =
            Self { http: http.build()?, jwks_url, token_client, introspection_client };

        let found = provider.metadata(issuer, url).await?;
        let endpoint = |url: Option<String>| url.as_deref().map(secure_url).transpose();
        provider.jwks_url = endpoint(found.jwks_uri)?;
        let Some((id, secret)) = credentials else { return Ok(provider) };
        let client = (oauth2::Client::new(id).set_client_secret(secret))
            .set_introspection_url_option(
                endpoint(found.introspection_endpoint)?.map(IntrospectionUrl::from_url),
            )
            .set_token_uri_option(endpoint(found.token_endpoint)?.map(TokenUrl::from_url));
        let token_methods = found.token_endpoint_auth_methods_supported.as_deref();
        // Few providers list the introspection endpoint's own.
        let methods = found.introspection_endpoint_auth_methods_supported.as_deref();
        provider.introspection_client = Some(client.clone())
            .filter(|client| client.introspection_url().is_some())
            .map(|client| client.set_auth_type(auth_type(methods.or(token_methods))));
        provider.token_client = Some(client.set_auth_type(auth_type(token_methods)));
        Ok(provider)
    }

    /// Tries the places that MCP's clients try, in their order.
    async fn metadata(&self, issuer: &str, url: &Url) -> Result<Discovered, Cause> {
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let mut places = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        places.dedup();
        let mut faults = Vec::new();
        for place in places {
            faults.push(match self.get::<Discovered>(&place.parse()?).await {
                Ok(found) if found.issuer == issuer => return Ok(found),
                Ok(found) => format!("{place} names the issuer `{}`, not `{issuer}`", found.issuer),
                Err(error) => ToolError::from(error).to_string(),
            });
        }
        Err(faults.join("; ").into())
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Cause> {
        let request = http::Request::get(url.as_str()).header(header::ACCEPT, "application/json");
        let response = send(&self.http, request.body(Vec::new())?).await?;
        if !response.status().is_success() {
            return Err(format!("{url} answered {}", response.status()).into());
        }
        Ok(serde_json::from_slice(response.body()).map_err(|error| format!("{url}: {error}"))?)
    }

    pub(super) fn can_introspect(&self) -> bool {
        self.introspection_client.is_some()
    }

    /// The claims of a token that the provider calls active (RFC 7662).
    pub(super) async fn introspect(&self, token: &str) -> Result<Option<JsonObject>, Cause> {
        let secret = AccessToken::new(token.to_owned());
        let Some(client) = &self.introspection_client else { return Ok(None) };
        let request = client.introspect(&secret)?;
        let send = Adapter(self.http.clone(), "");
        let request = request.set_token_type_hint("access_token");
        let response = request.request_async(&send).await.map_err(refusal)?;
        let mut claims: JsonObject = serde_json::from_value(serde_json::to_value(&response)?)?;
        // Some providers repeat the token, for instance as its `jti`.
        claims.retain(|_, claim| claim != token);
        Ok(response.active().then_some(claims))
    }

    /// Asks the token endpoint for a grant that needs only this server's credentials.
    pub(super) async fn grant(
        &self,
        grant_type: &'static str,
        parameters: Vec<(&str, &str)>,
    ) -> Result<BasicTokenResponse, Cause> {
        let client = self.token_client.as_ref().ok_or("`OAuthBuilder::credentials` is not set")?;
        let request = (parameters.into_iter())
            .fold(client.exchange_client_credentials()?, |it, (k, v)| it.add_extra_param(k, v));
        request.request_async(&Adapter(self.http.clone(), grant_type)).await.map_err(refusal)
    }
}

/// Sends oauth2's requests, with this as the name of a grant. oauth2 has no token exchange, which
/// differs from client credentials only in that name and its parameters.
struct Adapter(reqwest::Client, &'static str);

impl<'c> AsyncHttpClient<'c> for Adapter {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, mut request: HttpRequest) -> Self::Future {
        if let Some(rest) = request.body().strip_prefix(b"grant_type=client_credentials") {
            *request.body_mut() = [b"grant_type=", self.1.as_bytes(), rest].concat();
        }
        Box::pin(async { Ok(send(&self.0, request).await?.map(standardize)) })
    }
}

async fn send(http: &reqwest::Client, request: HttpRequest) -> io::Result<HttpResponse> {
    let request = request.try_into().map_err(io::Error::other)?;
    let mut response = http.execute(request).await.map_err(io::Error::other)?;
    let mut whole = HttpResponse::default();
    *whole.status_mut() = response.status();
    while let Some(chunk) = response.chunk().await.map_err(io::Error::other)? {
        if whole.body().len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(io::Error::other(format!("{} sent over 1 MiB", response.url())));
        }
        whole.body_mut().extend(chunk);
    }
    Ok(whole)
}

/// How to present a secret to an endpoint that lists these methods.
fn auth_type(methods: Option<&[String]>) -> AuthType {
    let takes_basic = methods.is_none_or(|all| all.iter().any(|it| it == "client_secret_basic"));
    if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody }
}

/// Keeps out the text of the provider's response, which could hold a token.
fn refusal(error: RequestTokenError<io::Error, BasicErrorResponse>) -> Cause {
    match error {
        RequestTokenError::ServerResponse(it) => format!("the provider answered {}", it.error()),
        // reqwest's own message leaves out the cause, and a `ToolError` shows all its sources.
        RequestTokenError::Request(error) => ToolError::from(error).to_string(),
        other => other.to_string(),
    }
    .into()
}

/// A URL that tokens may travel to.
pub(super) fn secure_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("`{text}` is not a URL: {error}"))?;
    let is_local = url.scheme() == "http" && url.host_str().is_some_and(is_loopback);
    if url.scheme() != "https" && !is_local {
        return Err(format!("`{text}` must be https, since it is not on loopback"));
    }
    Ok(url)
}
