//! Sends requests to one server with its headers and token, and turns any status but success into an
//! error. Both HTTP transports use it.

use std::time::Duration;

use reqwest::{
    Method, RequestBuilder, Response,
    header::{
        CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE,
    },
};
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::{Http, address, network};
#[cfg(feature = "oauth")]
use crate::oauth::Tokens;
use crate::{Error, error::Status, rules::incoming, secrets};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";
pub(super) const JSON_OR_EVENTS: &str = "application/json, text/event-stream";
const MAX_ERROR_BYTES: usize = 256 * 1024;
/// The status says what became of a request, so its body is not waited for long.
const ERROR_BODY_TIME: Duration = Duration::from_secs(2);

pub(super) struct Sender {
    pub(super) url: Url,
    client: reqwest::Client,
    headers: HeaderMap,
    #[cfg(feature = "oauth")]
    tokens: Option<Tokens>,
}

impl Sender {
    pub(super) fn new(http: Http) -> Result<Self, Error> {
        let url = address::parse("the server's address", &http.url)?;
        let mut headers = HeaderMap::new();
        for (name, value) in &http.headers {
            let wrong = || {
                Error::invalid(format_args!(
                    "the header `{name}` has a character that HTTP does not allow"
                ))
            };
            let mut value = HeaderValue::from_str(value.trim()).map_err(|_| wrong())?;
            value.set_sensitive(true);
            headers.insert(
                HeaderName::from_bytes(name.trim().as_bytes()).map_err(|_| wrong())?,
                value,
            );
        }
        Ok(Self {
            client: http.network.client(&url, |builder| builder)?,
            #[cfg(feature = "oauth")]
            tokens: (http.oauth.filter(|_| !headers.contains_key("authorization")))
                .map(|oauth| Tokens::new(oauth, &url, http.network)),
            url,
            headers,
        })
    }

    pub(super) fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        self.client.request(method, url.clone()).headers(self.headers.clone())
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let request = request
            .build()
            .map_err(|_| Error::invalid("the request has a header that HTTP does not allow"))?;
        let (request, credentials) = self.with_token(request).await?;
        let response = self
            .client
            .execute(request)
            .await
            .map_err(|cause| network::failure(&self.url, cause))?;
        match response.status().is_success() {
            true => Ok(response),
            false => Err(self.refusal(response, credentials).await),
        }
    }

    /// The headers' values without a scheme such as `Bearer`, and the token.
    pub(super) fn secrets(&self) -> Vec<String> {
        let values =
            self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let secrets = values.map(String::from);
        #[cfg(feature = "oauth")]
        let secrets = secrets.chain(self.tokens.as_ref().and_then(Tokens::access_token));
        secrets.collect()
    }

    async fn refusal(&self, response: Response, credentials: u64) -> Error {
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let challenges =
            response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
        let mut status = Status {
            code: response.status().as_u16(),
            retry_after: header(RETRY_AFTER)
                .and_then(|it| it.trim().parse().ok())
                .map(Duration::from_secs),
            challenge: Some(challenges.collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty()),
            is_reply: false,
            credentials,
        };
        let target = header(LOCATION).and_then(|location| self.url.join(location).ok());
        let redirect = target.map(|it| {
            format!("its redirect to {}{} is not followed", address::shown(&it), it.path())
        });

        let body = timeout(ERROR_BODY_TIME, network::read_body(response, MAX_ERROR_BYTES)).await;
        let body = body.ok().and_then(Result::ok).flatten().unwrap_or_default();
        // Some servers quote the credentials that they refuse.
        let text = secrets::hide(&String::from_utf8_lossy(&body), &self.secrets());
        let mut json = incoming::parse(&text, MAX_ERROR_BYTES).unwrap_or_default();
        let error = json.get_mut("error").filter(|error| error["code"].is_i64()).map(Value::take);
        status.is_reply = error.is_some() && json["id"].is_number();
        let quoted = Some(text.trim())
            .filter(|text| error.is_none() && !text.is_empty() && !text.starts_with('<'));
        Error::from_server(Some(status), error.map(incoming::error_object))
            .with_note(redirect.or(quoted.map(|text| format!("it said `{text:.300}`"))))
    }
}

#[cfg(not(feature = "oauth"))]
impl Sender {
    async fn with_token(
        &self,
        request: reqwest::Request,
    ) -> Result<(reqwest::Request, u64), Error> {
        Ok((request, 0))
    }

    pub(super) async fn authorize(&self, refusal: &Error) -> Result<(), Error> {
        Err(refusal.clone())
    }

    pub(super) async fn settle(&self) {}

    pub(super) fn credentials_version(&self) -> u64 {
        0
    }
}

#[cfg(feature = "oauth")]
impl Sender {
    /// Also gives the number of the credentials.
    async fn with_token(
        &self,
        mut request: reqwest::Request,
    ) -> Result<(reqwest::Request, u64), Error> {
        let Some(tokens) = &self.tokens else { return Ok((request, 0)) };
        let (header, credentials) = tokens.header().await?;
        request.headers_mut().extend(header.map(|value| (reqwest::header::AUTHORIZATION, value)));
        Ok((request, credentials))
    }

    pub(super) async fn authorize(&self, refusal: &Error) -> Result<(), Error> {
        self.tokens.as_ref().ok_or_else(|| refusal.clone())?.renew(refusal).await
    }

    pub(super) fn credentials_version(&self) -> u64 {
        self.tokens.as_ref().map_or(0, Tokens::generation)
    }

    pub(super) async fn settle(&self) {
        if let Some(tokens) = &self.tokens {
            tokens.settle().await;
        }
    }

    pub(super) fn tokens(&self) -> Result<&Tokens, Error> {
        let unused = || match self.headers.contains_key("authorization") {
            true => Error::invalid("the server has an `Authorization` header, and so no sign-in"),
            false => Error::invalid("OAuth is not set for this server"),
        };
        self.tokens.as_ref().ok_or_else(unused)
    }

    /// A request with no token gets the server's challenge, which says where to sign in.
    pub(super) async fn sign_in(&self) -> Result<crate::oauth::SignedIn, Error> {
        let tokens = self.tokens()?;
        let ping = mcp_protocol::Request::new(0, mcp_protocol::method::PING, serde_json::json!({}));
        let request = self.request(Method::POST, &self.url).header(CONTENT_TYPE, JSON);
        let request =
            request.header("accept", JSON_OR_EVENTS).body(serde_json::json!(ping).to_string());
        let response = request.timeout(Duration::from_secs(30)).send().await;
        let response = response.map_err(|cause| {
            network::failure(&self.url, cause).with_outcome(crate::Outcome::NeverSent)
        })?;
        let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
        tokens.sign_in(challenge.map(String::from)).await
    }
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    kind.is_some_and(|kind| kind.trim_start().to_ascii_lowercase().starts_with(EVENTS))
}
