//! Requests to the provider: discovery, introspection and grants.

use std::{io, time::Duration};

use axum::{
    BoxError,
    http::{self, header},
};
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

use super::normalize::normalize_response;
use crate::access::is_loopback;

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
    /// `None` if this server has no credentials. Each endpoint has its own client, because the two
    /// may expect the credentials in different forms.
    token_client: Option<Client>,
    introspection_client: Option<Client>,
}

/// The provider's metadata (RFC 8414).
#[derive(Deserialize)]
struct ProviderMetadata {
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
    ) -> Result<Self, BoxError> {
        // Follow no redirect, since it could send the credentials and a token to another host.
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
        // Few providers list methods for the introspection endpoint, so fall back on the token
        // endpoint's.
        let methods = found.introspection_endpoint_auth_methods_supported.as_deref();
        provider.introspection_client = Some(client.clone())
            .filter(|client| client.introspection_url().is_some())
            .map(|client| client.set_auth_type(auth_type(methods.or(token_methods))));
        provider.token_client = Some(client.set_auth_type(auth_type(token_methods)));
        Ok(provider)
    }

    /// Fetches the provider's metadata. It tries the same URLs as MCP clients do, in the same
    /// order.
    async fn metadata(&self, issuer: &str, url: &Url) -> Result<ProviderMetadata, BoxError> {
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let mut urls = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        urls.dedup();
        let mut faults = Vec::new();
        for url in urls {
            faults.push(match self.get::<ProviderMetadata>(&url.parse()?).await {
                Ok(found) if found.issuer == issuer => return Ok(found),
                Ok(found) => format!("{url} names the issuer `{}`, not `{issuer}`", found.issuer),
                Err(error) => ToolError::from(error).to_string(),
            });
        }
        Err(faults.join("; ").into())
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, BoxError> {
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
    pub(super) async fn introspect(&self, token: &str) -> Result<Option<JsonObject>, BoxError> {
        let secret = AccessToken::new(token.to_owned());
        let Some(client) = &self.introspection_client else { return Ok(None) };
        let request = client.introspect(&secret)?;
        let send = OAuth2HttpClient { http: self.http.clone(), grant_type: None };
        let request = request.set_token_type_hint("access_token");
        let response = request.request_async(&send).await.map_err(redacted_error)?;
        let mut claims: JsonObject = serde_json::from_value(serde_json::to_value(&response)?)?;
        // Some providers repeat the token in a claim such as `jti`. Handlers can read the claims,
        // and must not see the token.
        claims.retain(|_, claim| claim != token);
        Ok(response.active().then_some(claims))
    }

    /// Asks the token endpoint for a grant that needs only this server's credentials.
    pub(super) async fn grant(
        &self,
        grant_type: &'static str,
        parameters: Vec<(&str, &str)>,
    ) -> Result<BasicTokenResponse, BoxError> {
        let client = self.token_client.as_ref().ok_or("`OAuthBuilder::credentials` is not set")?;
        let request = (parameters.into_iter())
            .fold(client.exchange_client_credentials()?, |it, (k, v)| it.add_extra_param(k, v));
        let send = OAuth2HttpClient { http: self.http.clone(), grant_type: Some(grant_type) };
        request.request_async(&send).await.map_err(redacted_error)
    }
}

/// Sends the oauth2 crate's requests through reqwest.
struct OAuth2HttpClient {
    http: reqwest::Client,
    /// Replaces the grant type of a client credentials request. oauth2 has no token exchange, but
    /// that differs from client credentials only in its grant type and its parameters.
    grant_type: Option<&'static str>,
}

impl<'c> AsyncHttpClient<'c> for OAuth2HttpClient {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, mut request: HttpRequest) -> Self::Future {
        if let Some(grant_type) = self.grant_type
            && let Some(rest) = request.body().strip_prefix(b"grant_type=client_credentials")
        {
            *request.body_mut() = [b"grant_type=", grant_type.as_bytes(), rest].concat();
        }
        Box::pin(async { Ok(send(&self.http, request).await?.map(normalize_response)) })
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

/// Describes a failed request without the text of the provider's response, which could hold a
/// token.
fn redacted_error(error: RequestTokenError<io::Error, BasicErrorResponse>) -> BoxError {
    match error {
        RequestTokenError::ServerResponse(it) => format!("the provider answered {}", it.error()),
        // reqwest's own message leaves out the cause, and a `ToolError` shows all its sources.
        RequestTokenError::Request(error) => ToolError::from(error).to_string(),
        other => other.to_string(),
    }
    .into()
}

/// Parses a URL that is safe to send tokens to: `https`, or `http` on loopback.
pub(super) fn secure_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("`{text}` is not a URL: {error}"))?;
    let is_local = url.scheme() == "http" && url.host_str().is_some_and(is_loopback);
    if url.scheme() != "https" && !is_local {
        return Err(format!("`{text}` must be https, since it is not on loopback"));
    }
    Ok(url)
}
