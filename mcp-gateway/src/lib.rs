//! Mounts another MCP server, of any revision and in any language, as a toolset of a Keel server.
//!
//! ```no_run
//! # async fn run() -> Result<(), mcp_server::BuildError> {
//! use mcp_client::Endpoint;
//! use mcp_gateway::Upstream;
//! use mcp_server::Server;
//!
//! let github = Upstream::new("github", Endpoint::url("https://mcp.example.com/mcp"));
//! let server = Server::builder("hub", "1.0.0").mount(github.toolset().prefix("gh_")).build()?;
//! # Ok(())
//! # }
//! ```
//!
//! An [`Upstream`] is one server with its settings. [`Upstreams`] is a set of them that can change.
//! Scopes, filters, middleware, limits and telemetry apply to either as to any other toolset.
//!
//! This crate only joins the two halves: `mcp_server` speaks to callers, and `mcp_client` to
//! upstreams. Each side has its own revision.

#![forbid(unsafe_code)]

mod call;
mod definitions;
mod instance;
mod name;
mod skills;
mod unlisted;
mod upstream;
mod upstreams;

pub use crate::{name::InvalidName, upstream::Upstream, upstreams::Upstreams};
