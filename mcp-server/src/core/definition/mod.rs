//! Tools, resources, templates and prompts: plain values that pair a description with a handler.
//!
//! Each is cheap to clone, and is checked when it is registered.

/// The setters that all four kinds have. Each kind is an `Arc` around an `Inner` with the fields
/// `info`, `needs` and `version`.
macro_rules! common_methods {
    ($info:ty) => {
        /// The description that clients are sent, as a wire type of [`protocol`](crate::protocol).
        pub fn info(&self) -> &$info {
            &self.0.info
        }

        /// Sets the name that people see.
        #[must_use]
        pub fn title(self, title: impl Into<String>) -> Self {
            self.edit(|inner| inner.info.title = Some(title.into()))
        }

        /// Says what it is for. The model reads this.
        #[must_use]
        pub fn description(self, description: impl Into<String>) -> Self {
            self.edit(|inner| inner.info.description = Some(description.into()))
        }

        /// Adds an icon.
        #[must_use]
        pub fn icon(self, icon: mcp_protocol::Icon) -> Self {
            self.edit(|inner| inner.info.icons.get_or_insert_default().push(icon))
        }

        /// Sets a member of `_meta`.
        #[must_use]
        pub fn meta(self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
            self.edit(|inner| {
                inner.info.meta.get_or_insert_default().insert(key.into(), value.into());
            })
        }

        /// Binds unfinished calls to this version of the handler. Change it when their answers and
        /// step values would mean something else, and they fail instead of resuming.
        #[must_use]
        pub fn version(self, version: impl Into<String>) -> Self {
            self.edit(|inner| inner.version = Some(version.into()))
        }

        /// Requires all of these scopes of a caller. It is still listed for others, so that their
        /// host can ask for more; hide it with [`visible`](crate::ServerBuilder::visible).
        #[must_use]
        pub fn scopes(self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
            self.edit(|inner| inner.needs.scopes.extend(scopes.into_iter().map(Into::into)))
        }

        /// Declares a [`State`](crate::State) that the handler takes from its
        /// [`Ctx`](crate::Ctx), so that registration fails if nobody provides it.
        #[must_use]
        pub fn requires<E: crate::core::state::FromCtx>(self) -> Self {
            self.edit(|inner| E::declare(&mut inner.needs))
        }

        /// Declares an [`Extension`](crate::Extension) that its `_meta` relies on, so that
        /// registration fails on a server without it.
        #[must_use]
        pub fn requires_extension(self, name: impl Into<String>) -> Self {
            self.edit(|inner| inner.needs.extensions.extend([name.into()]))
        }

        fn edit(mut self, change: impl FnOnce(&mut Inner)) -> Self {
            change(std::sync::Arc::make_mut(&mut self.0));
            self
        }
    };
}

/// The parts of [`Definition`] and `Debug` that read the same for all four kinds.
macro_rules! common_impls {
    ($kind:ident as $variant:ident) => {
        impl crate::core::definition::Definition for $kind {}

        impl crate::core::definition::sealed::Common for $kind {
            fn needs(&self) -> &crate::core::state::sealed::Needs {
                &self.0.needs
            }

            fn handler_version(&self) -> Option<&str> {
                self.0.version.as_deref()
            }

            fn as_any(&self) -> crate::core::access::DefinitionRef<'_> {
                crate::core::access::DefinitionRef::$variant(self)
            }

            fn is(&self, other: &Self) -> bool {
                std::sync::Arc::ptr_eq(&self.0, &other.0)
            }
        }

        impl std::fmt::Debug for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.info.fmt(f)
            }
        }
    };
}

mod arguments;
mod completion;
mod contents;
mod erased;
mod fault;
mod from_wire;
mod handler;
mod method;
mod output;
mod prompt;
mod resource;
mod task;
mod template;
mod tool;

pub use completion::CompletionRequest;
pub(crate) use completion::run_completer;
pub use contents::IntoResourceResult;
pub(crate) use contents::not_found;
pub use fault::{BuildError, Fault};
pub use handler::ToolHandler;
pub use method::Method;
pub use output::{IntoToolResult, Json, Summarized, WithContent};
pub use prompt::{IntoPromptResult, Prompt};
pub use resource::Resource;
pub(crate) use resource::{Updates, Watcher};
pub use task::TaskOptions;
pub use template::{ResourcePage, ResourceTemplate};
pub(crate) use tool::Condition;
pub use tool::Tool;

/// What a handler gives once its types are erased.
pub(crate) type Handling<T> =
    futures_util::future::BoxFuture<'static, Result<T, crate::base::ToolError>>;

/// The same for a result that may have come from another server.
type HandlingWithUnknown<T> = Handling<(T, crate::wire::UnknownMembers)>;

/// A [`Tool`], [`Prompt`], [`Resource`] or [`ResourceTemplate`].
pub trait Definition: sealed::Kind {}

pub(crate) mod sealed {
    use mcp_protocol::Revision;

    use crate::core::state::sealed::Needs;

    pub trait Common: Clone + Send + Sync + 'static {
        fn needs(&self) -> &Needs;
        fn handler_version(&self) -> Option<&str>;
        fn as_any(&self) -> crate::core::access::DefinitionRef<'_>;
        /// Whether the two are clones of one definition.
        fn is(&self, other: &Self) -> bool;
    }

    pub trait Kind: Common + crate::core::catalog::Stored {
        /// What faults call it.
        const NOUN: &'static str;
        /// The member of a list result that holds this kind.
        const LIST: &'static str;
        /// Whether a toolset's prefix applies to its key. URIs take none.
        const PREFIXED: bool;

        /// What requests call it.
        fn key(&self) -> &str;
        /// What is wrong with it, apart from its key.
        fn faults(&self) -> Vec<String>;
        /// What is wrong with a key, prefix included.
        fn key_fault(key: &str) -> Option<String>;
        /// Logs what is valid in a key, and yet troubles some hosts.
        fn warn_of_key(_key: &str) {}
        /// Whether lists leave it out.
        fn is_unlisted(&self) -> bool {
            false
        }
        /// What it is also served as.
        fn also_served_as(&self) -> Option<&Self> {
            None
        }
        /// Its entry in a list.
        fn encode(&self, key: &str, revision: Revision) -> Vec<u8>;
    }
}
