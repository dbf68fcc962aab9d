//! Shared state, and the handler parameters that come from the server rather than the client.

use std::{
    any::{Any, TypeId, type_name},
    collections::HashMap,
    ops::Deref,
    sync::Arc,
};

use super::ctx::Ctx;
use crate::base::ToolError;

/// A value given to [`ServerBuilder::state`](crate::ServerBuilder::state) or
/// [`Toolset::state`](crate::Toolset::state). It derefs to `T`.
#[derive(Debug)]
pub struct State<T>(Arc<T>);

impl<T> State<T> {
    /// Wraps a value, to call a handler function directly.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A server's or toolset's state, by type.
#[derive(Clone, Default)]
pub(crate) struct States {
    by_type: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
    given_twice: Vec<&'static str>,
}

impl States {
    pub(crate) fn insert<T: Any + Send + Sync>(&mut self, value: Arc<T>) {
        if self.by_type.insert(TypeId::of::<T>(), value).is_some() {
            self.given_twice.push(type_name::<T>());
        }
    }

    /// The types of the values that a later one replaced.
    pub(crate) fn given_twice(&self) -> &[&'static str] {
        &self.given_twice
    }

    /// Adds those of an inner toolset, which hide any of the same type.
    pub(crate) fn overlay(&mut self, inner: &Self) {
        self.by_type.extend(inner.by_type.clone());
    }

    pub(crate) fn get<T: Any + Send + Sync>(&self) -> Option<State<T>> {
        self.by_type.get(&TypeId::of::<T>())?.clone().downcast().ok().map(State)
    }

    /// A fault for each state that is needed and was not provided.
    pub(crate) fn lacking(&self, needs: &sealed::Needs) -> impl Iterator<Item = String> {
        needs
            .states
            .iter()
            .filter(|(id, _)| !self.by_type.contains_key(id))
            .map(|(_, name)| lack(name))
    }
}

fn lack(name: &str) -> String {
    format!("needs a `State<{name}>`; provide one with `ServerBuilder::state`")
}

/// A handler parameter that the server supplies: [`Ctx`], [`State<T>`], a type of your own, or a
/// tuple of two or three of them. Tuples nest. For the macros, mark a type of your own
/// `#[from_ctx]`.
///
/// ```
/// use mcp_server::{Ctx, FromCtx, Tool, ToolError};
///
/// #[derive(Clone)]
/// struct ApiKey(String);
///
/// impl FromCtx for ApiKey {
///     fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
///         let key = ctx.principal().and_then(|caller| caller.value().cloned());
///         key.ok_or_else(|| ToolError::user("Connect with an API key."))
///     }
/// }
///
/// let tool = Tool::new("key_length", |key: ApiKey| async move { key.0.len() });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not something that the server supplies",
    note = "use `Ctx`, `State<T>` or a tuple of them, or implement `FromCtx` for the type"
)]
pub trait FromCtx: Sized + Send + 'static {
    /// Takes the value from a call's context. An error fails the call before its handler runs.
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError>;

    /// Any type of the author's may keep a clone of the `Ctx`.
    #[doc(hidden)]
    fn declare(needs: &mut sealed::Needs) {
        needs.ctx = true;
    }
}

pub(crate) mod sealed {
    /// What a handler needs of the server, and of its caller.
    #[derive(Clone, Debug, Default)]
    pub struct Needs {
        pub(super) states: Vec<(std::any::TypeId, &'static str)>,
        /// Without a `Ctx`, a handler can send nothing before its result.
        pub(crate) ctx: bool,
        pub(crate) scopes: Vec<String>,
        pub(crate) extensions: std::collections::BTreeSet<String>,
    }
}

impl FromCtx for Ctx {
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
        Ok(ctx.clone())
    }
}

impl<T: Send + Sync + 'static> FromCtx for State<T> {
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
        ctx.state().ok_or_else(|| {
            ToolError::misuse(format_args!("The handler {}", lack(type_name::<T>())))
        })
    }

    fn declare(needs: &mut sealed::Needs) {
        needs.states.push((TypeId::of::<T>(), type_name::<T>()));
    }
}

macro_rules! from_ctx_tuple {
    ($($part:ident),+) => {
        impl<$($part: FromCtx),+> FromCtx for ($($part,)+) {
            fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
                Ok(($($part::from_ctx(ctx)?,)+))
            }

            fn declare(needs: &mut sealed::Needs) {
                $($part::declare(needs);)+
            }
        }
    };
}

from_ctx_tuple!(A, B);
from_ctx_tuple!(A, B, C);
