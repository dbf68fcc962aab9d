//! Code that wraps each attempt of a call.

use std::{fmt, sync::Arc};

use super::invocation::{Invocation, Output};
use crate::{
    base::ToolError,
    core::{access::Entry, ctx::Ctx, definition::Handling},
};

pub(crate) type Layer = Box<dyn Fn(Ctx, Next) -> Handling<Output> + Send + Sync>;

/// The rest of an attempt, as [middleware](crate::ServerBuilder::around) gets it.
pub struct Next {
    ctx: Ctx,
    invocation: Arc<Invocation>,
    /// The index of the next layer.
    layer: usize,
}

impl Next {
    /// The request's method, such as `tools/call`.
    pub fn method(&self) -> &str {
        self.invocation.method()
    }

    /// What is being called.
    pub fn entry(&self) -> Entry<'_> {
        self.invocation.entry()
    }

    /// The JSON text of the arguments as the client sent them, or of a method's `params`. They are
    /// checked and mended later, so base a decision of access on the handler's parameters instead.
    pub fn arguments(&self) -> Option<&str> {
        self.invocation.arguments()
    }

    /// Runs the inner middleware and the handler.
    pub async fn run(self) -> Result<Output, ToolError> {
        Self::from_layer(self.layer, &self.ctx, &self.invocation).await
    }

    pub(crate) async fn from_layer(
        layer: usize,
        ctx: &Ctx,
        invocation: &Arc<Invocation>,
    ) -> Result<Output, ToolError> {
        let Some(middleware) = ctx.server().handlers().middleware.get(layer) else {
            return invocation.run(ctx).await;
        };
        let next = Self { ctx: ctx.clone(), invocation: invocation.clone(), layer: layer + 1 };
        middleware(ctx.clone(), next).await
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("name", &self.entry().name()).finish_non_exhaustive()
    }
}
