//! Checks that the routing headers say what the body says, so that a gateway which reads only
//! headers and a server which reads the body cannot be told different things.

use std::{borrow::Cow, fmt::Display, sync::Arc};

use axum::http::{HeaderMap, HeaderName, header::AsHeaderName};
use base64::{Engine, engine::general_purpose::STANDARD};
use mcp_server::{Routing, RoutingHeaders, protocol::Revision};
use serde_json::Value;

use crate::repeats::readings;

pub(crate) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// The largest integer that JavaScript holds exactly. The specification allows none beyond it.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

pub(crate) struct Headers(pub(crate) Arc<HeaderMap>);

impl RoutingHeaders for Headers {
    fn protocol_version(&self) -> Option<&str> {
        // A value that is not text names no known revision, and is refused as such.
        self.0.get(&PROTOCOL_VERSION).map(|value| value.to_str().unwrap_or_default().trim_ascii())
    }

    fn check(&self, routing: &Routing<'_>) -> Result<(), String> {
        self.expect(&PROTOCOL_VERSION, |text| text == routing.protocol_version())?;
        self.expect(&METHOD, |text| text == routing.method())?;
        if let Some(name) = routing.name() {
            self.expect(&NAME, |text| decode(text).is_some_and(|text| text == name))?;
        }
        for (name, argument) in routing.params() {
            let header = format!("mcp-param-{}", name.to_ascii_lowercase());
            if !argument.is_null() {
                self.expect(&header, |text| decode(text).is_some_and(|t| says(&t, &argument)))?;
            } else if self.0.contains_key(&header) {
                return Err(format!("The header `{header}` has no argument in the body"));
            }
        }
        Ok(())
    }
}

impl Headers {
    /// Whether the request says that it is of 2026-07-28.
    pub(crate) fn are_modern(headers: &HeaderMap) -> bool {
        let named = headers.get(PROTOCOL_VERSION).map(|it| it.as_bytes().trim_ascii());
        named == Some(Revision::LATEST.as_str().as_bytes())
    }

    /// Each line of the header must agree with the body.
    fn expect(
        &self,
        name: impl AsHeaderName + Display + Copy,
        agrees: impl Fn(&str) -> bool,
    ) -> Result<(), String> {
        let mut lines = self.0.get_all(name).iter().map(|line| line.to_str()).peekable();
        let is_missing = lines.peek().is_none();
        let fault =
            match lines.find(|line| !line.as_ref().is_ok_and(|it| readings(it).any(&agrees))) {
                None if is_missing => "is missing",
                None => return Ok(()),
                Some(Err(_)) => "has characters that need the `=?base64?..?=` form",
                Some(Ok(_)) => "does not match the body",
            };
        Err(format!("The header `{name}` {fault}"))
    }
}

fn decode(text: &str) -> Option<Cow<'_, str>> {
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

/// Numbers are compared by value, so that `42.0` says `42`.
fn says(text: &str, argument: &Value) -> bool {
    match argument {
        Value::String(string) => text == string,
        Value::Bool(flag) => text.parse() == Ok(*flag),
        Value::Number(number) => serde_json::from_str::<f64>(text)
            .is_ok_and(|said| Some(said) == number.as_f64() && said.abs() <= MAX_SAFE_INTEGER),
        _ => false,
    }
}
