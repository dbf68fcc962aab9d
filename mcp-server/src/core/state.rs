//! Shared state, and the handler parameters that come from the server rather than the client.

use std::{
    any::{Any, TypeId, type_name},
    collections::HashMap,
    ops::Deref,
    sync::Arc,
};

use super::ctx::Ctx;
use crate::base::ToolError;

/// A value given to [`ServerBuilder::state`](crate::ServerBuilder::state). It derefs to `T`.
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

/// A server's state, by type.
#[derive(Clone, Default)]
pub(crate) struct States(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl States {
    pub(crate) fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.0.insert(TypeId::of::<T>(), Arc::new(value));
    }

    pub(crate) fn get<T: Any + Send + Sync>(&self) -> Option<State<T>> {
        self.0.get(&TypeId::of::<T>())?.clone().downcast().ok().map(State)
    }

    /// A fault for each state that is needed and was not provided.
    pub(crate) fn lacking(&self, needs: &sealed::Needs) -> impl Iterator<Item = String> {
        needs.states.iter().filter(|(id, _)| !self.0.contains_key(id)).map(|(_, name)| lack(name))
    }
}

fn lack(name: &str) -> String {
    format!("needs a `State<{name}>`; provide one with `ServerBuilder::state`")
}

/// A handler parameter that the server supplies: [`Ctx`], [`State<T>`], or a tuple of two or three
/// of them. Tuples nest.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not something that the server supplies",
    note = "use `Ctx`, `State<T>`, or a tuple of them"
)]
pub trait FromCtx: sealed::Declare + Sized + Send + 'static {
    /// Takes the value from a call's context. It fails if a state was not provided.
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError>;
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

    pub trait Declare {
        fn declare(needs: &mut Needs);
    }
}

impl FromCtx for Ctx {
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
        Ok(ctx.clone())
    }
}

impl sealed::Declare for Ctx {
    fn declare(needs: &mut sealed::Needs) {
        needs.ctx = true;
    }
}

impl<T: Send + Sync + 'static> FromCtx for State<T> {
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
        ctx.state().ok_or_else(|| {
            ToolError::misuse(format_args!("The handler {}", lack(type_name::<T>())))
        })
    }
}

impl<T: 'static> sealed::Declare for State<T> {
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
        }

        impl<$($part: FromCtx),+> sealed::Declare for ($($part,)+) {
            fn declare(needs: &mut sealed::Needs) {
                $($part::declare(needs);)+
            }
        }
    };
}

from_ctx_tuple!(A, B);
from_ctx_tuple!(A, B, C);
