//! The runtime of a Keel server: write a tool as a plain function, and it works on every client.
//!
//! This crate runs requests. It knows no transport and no macro: `mcp_transport_stdio` and
//! `mcp_transport_http` move the bytes, and `mcp_macros` derives definitions from functions.
//!
//! - [`Server::builder`] gathers [`Tool`]s, [`Resource`]s, [`ResourceTemplate`]s and [`Prompt`]s.
//!   A [`Catalog`] holds those that change while the server runs.
//! - [`Ctx`] lets a handler ask the user, report progress, see cancellation, and make an effect
//!   happen [once](Ctx::once).
//! - [`Local`] serves handlers from state that cannot leave its thread.
//! - An [`Extension`] adds to the protocol, as [`apps`] does.
//! - [`Server::exchange`] and [`Connection`] are what transports are built on.
//!
//! ```
//! use mcp_server::{Ctx, Server, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Visitor {
//!     name: String,
//! }
//!
//! let greet = Tool::new("greet", |ctx: Ctx| async move {
//!     let visitor: Visitor = ctx.elicit("who", "Who is there?").await?;
//!     Ok(format!("Hello, {}!", visitor.name))
//! });
//! let server = Server::builder("door", "1.0.0").tool(greet).build()?;
//! # Ok::<(), mcp_server::BuildError>(())
//! ```
//!
//! # Features
//!
//! - `validation`, on by default: enforces every JSON Schema keyword. Without it, a schema with a
//!   rule that cannot be enforced, such as `pattern`, is a fault at registration.
//! - `anyhow`: [`ToolError`] passes through `anyhow::Error` and keeps its kind.
//! - `otel`: a request's span continues the caller's trace, and its duration is a metric.
//! - `skills`: serves folders of instructions for the model.
//! - `sqlite`, `postgres`: [stores](store) that outlive the process.
//! - `testing`: the test kit.

#![forbid(unsafe_code)]

mod access;
pub mod apps;
mod blocking;
mod call;
mod catalog;
mod connection;
mod ctx;
mod definition;
mod digest;
mod drain;
mod error;
mod exchange;
mod extension;
mod json;
mod limits;
mod local;
pub mod macro_support;
mod peer;
mod principal;
mod relative_path;
mod schema;
mod server;
mod session;
#[cfg(feature = "skills")]
pub mod skills;
mod slots;
mod state;
mod stderr;
pub mod store;
mod subscription;
mod task;
#[cfg(feature = "testing")]
pub mod testing;
mod token;
mod transport_context;
mod uri_template;

pub use access::{DefinitionRef, Entry};
pub use blocking::blocking;
pub use call::{Next, Output, SealingKey};
pub use catalog::{Catalog, Registry, RegistryChange, Update};
pub use connection::{Connection, Outbound, QuickCall};
pub use ctx::{Ctx, Elicitation};
pub use definition::{
    BuildError, CacheHint, CompletionRequest, Definition, Fault, IntoPromptResult,
    IntoResourceResult, IntoToolResult, Json, Method, Prompt, Resource, ResourcePage,
    ResourceTemplate, Summarized, Tool, ToolHandler, ToolOutput,
};
pub use drain::Drain;
pub use error::{ToolError, UserErr};
pub use exchange::{Exchange, Inbound, Outgoing, Refusal, ReplyStream, Routing, RoutingHeaders};
pub use extension::Extension;
pub use limits::Limits;
pub use local::Local;
pub use mcp_protocol as protocol;
pub use mcp_protocol::{CallToolResult, ContentBlock};
pub use principal::{Principal, ProcessOwner};
pub use relative_path::{RelativePath, RelativePathError};
pub use schema::{Portable, SchemaError, check_schema};
pub use server::{ResourceDefinition, Server, ServerBuilder};
pub use session::Session;
pub use state::{FromCtx, State};
pub use stderr::{Stderr, stderr};
pub use task::TaskOptions;
pub use tokio_util::sync::CancellationToken;
pub use transport_context::TransportContext;
