//! The wire types of the Model Context Protocol, revision 2026-07-28, and their lowering to the
//! four revisions before it.
//!
//! This crate does no I/O and has no async code. `mcp_server` runs requests, and the transport
//! crates move bytes. What a server and a client both need on the wire is here: [`frame`] reads
//! messages, [`header`] has the routing headers, and [`Revision`] says what each revision can do.
//!
//! Every struct has a `new` for its required fields and a setter for each optional one. Decoding
//! ignores fields that it does not know.
//!
//! ```
//! use mcp_protocol::{ContentBlock, Lower, Resource, Revision};
//!
//! let mut link = ContentBlock::from(Resource::new("notes://7", "Shopping").size(120));
//! link.lower(Revision::V2025_03_26);
//! assert_eq!(link.as_text(), Some("Shopping: notes://7"));
//! ```

#![forbid(unsafe_code)]

#[macro_use]
mod wire;

mod capabilities;
mod completion;
mod content;
mod discovery;
mod elicitation;
mod error;
pub mod frame;
pub mod header;
mod id;
mod input;
mod jsonrpc;
mod lower;
mod meta;
pub mod method;
mod notification;
mod prompt;
mod resource;
mod revision;
mod sampling;
#[doc(hidden)]
pub mod scan;
pub mod schema;
#[cfg(feature = "skills")]
pub mod skills;
mod subscription;
mod task;
mod tool;

pub use capabilities::{
    ClientCapabilities, ElicitationCapability, ListCapability, ResourcesCapability,
    SamplingCapability, ServerCapabilities,
};
pub use completion::{
    CompleteRequestParams, CompleteResult, Completion, CompletionArgument, CompletionContext,
    PromptReference, Reference, ResourceTemplateReference,
};
pub use content::{
    Annotations, AudioContent, ContentBlock, EmbeddedResource, ImageContent, Role, TextContent,
};
pub use discovery::{
    DiscoverResult, Icon, IconTheme, Implementation, InitializeRequestParams, InitializeResult,
};
pub use elicitation::{
    BooleanSchema, ElicitAction, ElicitRequestFormParams, ElicitRequestParams,
    ElicitRequestUrlParams, ElicitResult, EnumItems, EnumOption, MultiSelectEnumSchema,
    NumberSchema, NumberType, PrimitiveSchemaDefinition, SingleSelectEnumSchema, StringSchema,
};
pub use error::{ErrorCode, ErrorObject};
pub use id::{ProgressToken, RequestId};
pub use input::{
    InputRequest, InputRequests, InputRequiredResult, InputResponse, InputResponses,
    ListRootsResult, Root,
};
pub use jsonrpc::{ErrorResponse, Notification, Request, ResultResponse};
pub use lower::{Lower, StructuredForm};
pub use meta::{
    CacheScope, Cursor, EmptyResult, JsonObject, NotificationParams, PaginatedRequestParams,
    RequestMeta, RequestParams, ResultType, keel_key, meta_key,
};
pub use notification::{
    CancelledNotificationParams, LoggingLevel, LoggingMessageNotificationParams,
    ProgressNotificationParams,
};
pub use prompt::{
    GetPromptRequestParams, GetPromptResult, ListPromptsResult, Prompt, PromptArgument,
    PromptMessage,
};
pub use resource::{
    BlobResourceContents, ListResourceTemplatesResult, ListResourcesResult,
    ReadResourceRequestParams, ReadResourceResult, Resource, ResourceContents, ResourceTemplate,
    TextResourceContents,
};
pub use revision::Revision;
pub use sampling::{
    CreateMessageRequestParams, CreateMessageResult, IncludeContext, ModelHint, ModelPreferences,
    SamplingContent, SamplingMessage, SamplingMessageContentBlock, ToolChoice, ToolChoiceMode,
    ToolResultContent, ToolUseContent,
};
pub use subscription::{
    ResourceUpdatedNotificationParams, SubscriptionFilter,
    SubscriptionsAcknowledgedNotificationParams, SubscriptionsListenRequestParams,
    SubscriptionsListenResult,
};
pub use task::{TASKS_EXTENSION, Task, TaskStatus};
pub use tool::{CallToolRequestParams, CallToolResult, ListToolsResult, Tool, ToolAnnotations};
