//! The runtime of a Keel server: write a tool as a plain function, and it works on every client.
//!
//! This crate runs requests. It knows no transport and no macro: `mcp_transport_stdio` and
//! `mcp_transport_http` move the bytes, and `mcp_macros` derives definitions from functions.
//!
//! - [`Server::builder`] gathers [`Tool`]s, [`Resource`]s, [`ResourceTemplate`]s and [`Prompt`]s.
//!   A [`Toolset`] groups them, and a [`Catalog`] holds those that change while the server runs.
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
//! - `check`: finds what hosts reject in any server's definitions, and changes that break callers.
//! - `otel`: a request's span continues the caller's trace, and the server has metrics.
//! - `search`: a [`Toolset`] can stand behind tools that search it.
//! - `skills`: serves folders of instructions for the model.
//! - `sqlite`, `postgres`: [stores](store) that outlive the process.
//! - `testing`: the test kit, which turns on `check`.

#![forbid(unsafe_code)]

mod base;
#[cfg(feature = "check")]
pub mod check;
mod core;
mod durable;
mod ext;
mod replay;
mod schema;
mod serve;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod wire;

pub use mcp_protocol as protocol;
pub use mcp_protocol::{CallToolResult, ContentBlock};
pub use tokio_util::sync::CancellationToken;

#[cfg(feature = "skills")]
pub use crate::ext::skills;
pub use crate::{
    base::{
        Budget, Drain, Limits, Principal, ProcessOwner, Refusal, Share, Stderr, ToolError,
        TransportContext, UserErr, blocking, stderr,
    },
    core::{
        AuditEvent, AuditOutcome, BuildError, Catalog, CompletionRequest, Ctx, Definition,
        DefinitionRef, DefinitionsSnapshot, Elicitation, Entry, Extension, Fault, FromCtx, Handoff,
        IntoPromptResult, IntoResourceResult, IntoToolResult, Json, Method, Next, Output, Page,
        PageCursor, Prompt, Registry, RegistryChange, Resource, ResourceDefinition, ResourcePage,
        ResourceTemplate, Selection, Server, ServerBuilder, State, Summarized, TaskOptions, Tool,
        ToolHandler, Toolset, UnknownToolset, Update, WeakServer, WithContent, macro_support,
    },
    durable::{Resolution, Resolved, TaskInfo, UnknownEffect},
    ext::{Local, apps, operator_toolset},
    replay::SealingKey,
    schema::{
        Base64, Portable, RelativePath, RelativePathError, SchemaError, check_schema, expand_uri,
    },
    serve::{
        Connection, Exchange, Inbound, Outbound, QuickCall, ReplyStream, Routing, RoutingHeaders,
    },
    wire::{CacheHint, Outgoing, Session, ToolOutput},
};
