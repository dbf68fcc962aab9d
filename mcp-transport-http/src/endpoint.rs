//! Turns one HTTP request into one exchange.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use mcp_server::{Drain, Exchange, Inbound, Principal, Server, TransportContext};

use crate::{
    access::{self, Access},
    bearer::{Challenge, Gate},
    body::{Bodies, BodyError},
    repeats,
    response::{self, Accepted, SESSION_ID, refuse},
    routing::Headers,
};

pub(crate) struct Endpoint {
    pub(crate) server: Server,
    pub(crate) access: Access,
    pub(crate) gate: Option<Gate>,
    pub(crate) bodies: Bodies,
    pub(crate) drain: Drain,
    pub(crate) keep_alive: Duration,
}

impl Endpoint {
    pub(crate) async fn serve(&self, request: Request) -> Response {
        let (mut parts, body) = request.into_parts();
        repeats::collapse(&mut parts.headers);
        if let Err(reason) = self.access.check(&parts) {
            return refuse(StatusCode::FORBIDDEN, reason);
        }
        let cors = access::cors(&parts.headers);
        let mut response = self.respond(parts, body).await.unwrap_or_else(|refusal| *refusal);
        if let Some(challenge) = response.extensions_mut().remove::<Challenge>() {
            let none = Default::default();
            let advice = self.gate.as_ref().map_or(&none, |gate| &gate.advice);
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge.header(advice));
        }
        response.headers_mut().extend(cors);
        response
    }

    async fn respond(&self, mut parts: Parts, body: Body) -> Result<Response, Box<Response>> {
        // A browser's preflight has no credentials.
        if parts.method == Method::OPTIONS {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        let caller = self.identify(&mut parts).await?;
        let is_older = caller.get::<Principal>().is_some() && !Headers::are_modern(&parts.headers);
        let older_caller = is_older.then(|| caller.clone());
        let mut response = match parts.method {
            Method::POST => self.post(parts, caller, body).await,
            Method::GET => Box::pin(self.get(parts, caller)).await,
            _ => Err(not_allowed()),
        }?;
        // A client before 2026-07-28 asks for the challenge's scopes alone, and would lose others.
        if let Some(principal) = older_caller.as_ref().and_then(TransportContext::get::<Principal>)
            && let Some(Challenge::StepUp { held, .. }) = response.extensions_mut().get_mut()
        {
            *held = match &self.gate {
                Some(gate) => gate.check.scopes_to_ask_again(principal),
                None => principal.scopes().map(Into::into).collect(),
            };
        }
        Ok(response)
    }

    /// Runs before the body is read, so that a stranger can make the server hold nothing.
    async fn identify(&self, parts: &mut Parts) -> Result<TransportContext, Box<Response>> {
        let mut caller = TransportContext::new();
        if let Some(gate) = &self.gate {
            let (principal, credentials) = Box::pin(gate.admit(&mut parts.headers)).await?;
            caller.insert_shared(principal);
            caller.insert(credentials);
        } else if let Some(principal) = parts.extensions.get::<Principal>() {
            caller.insert(principal.clone());
        } else if let Some(principal) = parts.extensions.get::<Arc<Principal>>() {
            caller.insert_shared(principal.clone());
        }
        Ok(caller)
    }

    async fn post(
        &self,
        parts: Parts,
        caller: TransportContext,
        body: Body,
    ) -> Result<Response, Box<Response>> {
        // A page can send a form or plain text to any origin without asking first, but not JSON.
        if !is_json(&parts.headers) {
            let reason = "Send the body as `Content-Type: application/json`";
            return Err(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason).into());
        }
        let accepted = Accepted::by(&parts.headers);
        if !accepted.json && !accepted.stream {
            let reason = "Accept `application/json`, `text/event-stream`, or both";
            return Err(refuse(StatusCode::NOT_ACCEPTABLE, reason).into());
        }
        let frame = self.bodies.read(body).await;
        let (inbound, headers) = self.inbound(parts, caller);
        let frame = match frame {
            Ok(frame) => frame,
            Err(error) => return Err(Box::pin(self.unread(error, inbound)).await),
        };
        let inbound = if accepted.stream { inbound } else { inbound.reply_only() };
        Ok(match self.server.exchange(frame, inbound.headers(&headers)).await {
            Exchange::Nothing => StatusCode::ACCEPTED.into_response(),
            Exchange::Reply(reply) => response::single(reply, accepted),
            Exchange::Stream(stream) => response::of_call(stream, accepted, self.keep_alive).await,
        })
    }

    /// Only a client before 2026-07-28 listens this way.
    async fn get(&self, parts: Parts, caller: TransportContext) -> Result<Response, Box<Response>> {
        let accepted = Accepted::by(&parts.headers);
        if !accepted.stream {
            return Err(not_allowed());
        }
        match self.server.listen(self.inbound(parts, caller).0).await {
            Exchange::Nothing => Err(not_allowed()),
            Exchange::Reply(refusal) => Ok(response::single(refusal, accepted)),
            Exchange::Stream(stream) => Ok(response::events(None, stream, self.keep_alive)),
        }
    }

    fn inbound(
        &self,
        parts: Parts,
        mut transport: TransportContext,
    ) -> (Inbound<'static>, Headers) {
        let headers = Arc::new(parts.headers);
        transport.insert_shared(headers.clone());
        transport.insert(parts.extensions);
        let mut inbound = Inbound::new().transport(transport).drain(&self.drain);
        if !Headers::are_modern(&headers)
            && let Some(id) = headers.get(SESSION_ID).filter(|id| !id.is_empty())
        {
            inbound = inbound.session_id(&String::from_utf8_lossy(id.as_bytes()));
        }
        (inbound, Headers(headers))
    }

    async fn unread(&self, error: BodyError, inbound: Inbound<'_>) -> Box<Response> {
        let limits = self.server.limits();
        Box::new(match error {
            BodyError::TooLarge { start, end } => {
                match self.server.refuse_oversized(&start, &end, inbound).await {
                    Some(refusal) => {
                        response::single(refusal, Accepted { json: true, stream: false })
                    }
                    None => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
                }
            }
            BodyError::NoRoom => {
                let limit = limits.http_body_bytes;
                let reason = format!("The server is at its limit of {limit} bytes of bodies");
                refuse(StatusCode::SERVICE_UNAVAILABLE, &reason)
            }
            BodyError::TooSlow => {
                let limit = limits.http_body_time;
                let reason = format!("The body did not arrive within the limit of {limit:?}");
                refuse(StatusCode::REQUEST_TIMEOUT, &reason)
            }
            BodyError::Broken => refuse(StatusCode::BAD_REQUEST, "The body was cut short"),
        })
    }
}

fn is_json(headers: &HeaderMap) -> bool {
    let declared = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = declared.and_then(|declared| declared.split(';').next());
    media_type
        .is_some_and(|media_type| media_type.trim_ascii().eq_ignore_ascii_case("application/json"))
}

fn not_allowed() -> Box<Response> {
    let reason = "This is an MCP endpoint; send JSON-RPC requests to it by POST";
    let mut response = refuse(StatusCode::METHOD_NOT_ALLOWED, reason);
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
    response.into()
}
