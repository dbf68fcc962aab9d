//! What a server's author works with: the `Server`, its definitions, and a handler's `Ctx`.
//!
//! A server holds tools, a tool's handler takes a `Ctx`, and a `Ctx` leads back to the server. So
//! the modules of this room refer to each other. That is the crate's only cycle.

mod access;
mod audit;
mod call;
mod catalog;
mod ctx;
mod definition;
mod extension;
pub mod macro_support;
mod result_budget;
mod server;
mod state;
mod toolset;

pub(crate) use access::{Caller, check_expiry};
pub use access::{DefinitionRef, Entry};
pub(crate) use audit::AuditedRequest;
pub use audit::{AuditEvent, AuditOutcome};
pub(crate) use call::{Call, CallKey, CallSetup, Handler, Invocation, Taken, tasks_extension};
pub use call::{Next, Output};
pub use catalog::{Catalog, DefinitionsSnapshot, Registry, RegistryChange, Update};
pub(crate) use catalog::{Listing, Reader, Snapshot};
pub use ctx::{Ctx, Elicitation, Handoff, Page, PageCursor};
pub use definition::{
    BuildError, CompletionRequest, Definition, Fault, IntoPromptResult, IntoResourceResult,
    IntoToolResult, Json, Method, Prompt, Resource, ResourcePage, ResourceTemplate, Summarized,
    TaskOptions, Tool, ToolHandler, WithContent,
};
pub(crate) use definition::{
    Updates, not_found, run_completer,
    sealed::{Common, Kind},
};
pub(crate) use extension::BUILT_IN_METHODS;
pub use extension::Extension;
pub use server::{Server, ServerBuilder, WeakServer};
pub use state::{FromCtx, State};
#[cfg(feature = "search")]
pub(crate) use toolset::search::InnerCall;
pub(crate) use toolset::{Mounted, Wanted, definitions_for};
pub use toolset::{ResourceDefinition, Selection, Toolset, UnknownToolset};
