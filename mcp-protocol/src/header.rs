//! The HTTP headers that repeat parts of a request, so that a proxy can route it without reading
//! its body. Names are in lower case.
//!
//! ```
//! use mcp_protocol::header;
//!
//! assert_eq!(header::encode("Zürich"), "=?base64?WsO8cmljaA==?=");
//! assert_eq!(header::decode("=?base64?WsO8cmljaA==?=").unwrap(), "Zürich");
//! ```

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};

/// Names the request's revision.
pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";
/// Repeats the method.
pub const METHOD: &str = "mcp-method";
/// Repeats the name of the tool or prompt, the resource's URI, or the task's id.
pub const NAME: &str = "mcp-name";

const PREFIX: &str = "=?base64?";
const SUFFIX: &str = "?=";

/// The header that repeats an argument marked `"x-mcp-header": name`.
pub fn param(name: &str) -> String {
    format!("mcp-param-{}", name.to_ascii_lowercase())
}

/// Writes text as the value of [`NAME`] or of a [`param`] header. Text that a header would not
/// carry unchanged is wrapped in Base64.
pub fn encode(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && text.trim_ascii() == text
        && unwrap(text).is_none();
    if is_plain { text.into() } else { format!("{PREFIX}{}{SUFFIX}", STANDARD.encode(text)).into() }
}

/// The reverse of [`encode`]. `None` if a wrapped value is not UTF-8 in Base64.
pub fn decode(value: &str) -> Option<Cow<'_, str>> {
    match unwrap(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(value.into()),
    }
}

fn unwrap(value: &str) -> Option<&str> {
    value.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)
}
