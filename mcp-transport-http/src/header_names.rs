//! The names of MCP's own HTTP headers.

use axum::http::HeaderName;
use mcp_server::protocol::header;

pub(crate) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static(header::PROTOCOL_VERSION);
pub(crate) const METHOD: HeaderName = HeaderName::from_static(header::METHOD);
pub(crate) const NAME: HeaderName = HeaderName::from_static(header::NAME);
pub(crate) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
