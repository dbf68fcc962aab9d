//! Checks that the routing headers agree with the body. Otherwise a client could show one request
//! to a gateway, which reads only headers, and another to the server.

use std::{fmt::Display, sync::Arc};

use axum::http::{HeaderMap, header::AsHeaderName};
use mcp_server::{
    Routing, RoutingHeaders,
    protocol::{
        Revision,
        header::{self, decode},
    },
};
use serde_json::Value;

use crate::{
    header_names::{METHOD, NAME, PROTOCOL_VERSION},
    repeats::possible_values,
};

/// The largest integer that JavaScript holds exactly. The specification allows none beyond it.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

pub(crate) struct RequestHeaders(pub(crate) Arc<HeaderMap>);

impl RoutingHeaders for RequestHeaders {
    fn protocol_version(&self) -> Option<&str> {
        // A value that is not text becomes the empty string, and is refused as an unknown revision.
        self.0.get(&PROTOCOL_VERSION).map(|value| value.to_str().unwrap_or_default().trim_ascii())
    }

    fn check(&self, routing: &Routing<'_>) -> Result<(), String> {
        self.require(&PROTOCOL_VERSION, |text| text == routing.protocol_version())?;
        self.require(&METHOD, |text| text == routing.method())?;
        if let Some(name) = routing.name() {
            self.require(&NAME, |text| decode(text).is_some_and(|text| text == name))?;
        }
        for (name, argument) in routing.params() {
            let header = header::param(name);
            if !argument.is_null() {
                self.require(&header, |text| {
                    decode(text).is_some_and(|t| equals_argument(&t, &argument))
                })?;
            } else if self.0.contains_key(&header) {
                return Err(format!("The header `{header}` has no argument in the body"));
            }
        }
        Ok(())
    }
}

impl RequestHeaders {
    /// Whether the request names a revision that has no handshake: 2026-07-28 or later.
    pub(crate) fn are_modern(headers: &HeaderMap) -> bool {
        let named = headers.get(PROTOCOL_VERSION).and_then(|it| it.to_str().ok());
        named.and_then(|it| Revision::parse(it.trim_ascii())).is_some_and(|it| !it.has_handshake())
    }

    /// Fails unless the header is present, and `agrees` accepts each of its lines.
    fn require(
        &self,
        name: impl AsHeaderName + Display + Copy,
        agrees: impl Fn(&str) -> bool,
    ) -> Result<(), String> {
        let mut lines = self.0.get_all(name).iter().map(|line| line.to_str()).peekable();
        let is_missing = lines.peek().is_none();
        let fault = match lines
            .find(|line| !line.as_ref().is_ok_and(|it| possible_values(it).any(&agrees)))
        {
            None if is_missing => "is missing",
            None => return Ok(()),
            Some(Err(_)) => "has characters that need the `=?base64?..?=` form",
            Some(Ok(_)) => "does not match the body",
        };
        Err(format!("The header `{name}` {fault}"))
    }
}

/// Whether a header's text equals an argument. Numbers are compared by value, so `42.0` equals
/// `42`.
fn equals_argument(text: &str, argument: &Value) -> bool {
    match argument {
        Value::String(string) => text == string,
        Value::Bool(flag) => text.parse() == Ok(*flag),
        Value::Number(number) => serde_json::from_str::<f64>(text)
            .is_ok_and(|sent| Some(sent) == number.as_f64() && sent.abs() <= MAX_SAFE_INTEGER),
        _ => false,
    }
}
