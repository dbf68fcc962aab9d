//! Code that wraps each attempt of a call.

use std::{fmt, sync::Arc};

use super::{invocation::Invocation, output::Output};
use crate::{
    base::ToolError,
    core::{access::Entry, ctx::Ctx},
};

/// The rest of an attempt, as [middleware](crate::ServerBuilder::around) gets it.
pub struct Next {
    ctx: Ctx,
    invocation: Arc<Invocation>,
    /// The index of the next layer.
    layer: usize,
    /// How much of the name comes from outside the toolset whose middleware has this.
    prefix_length: usize,
}

impl Next {
    /// The request's method, such as `tools/call`.
    pub fn method(&self) -> &str {
        self.invocation.method()
    }

    /// What is being called.
    pub fn entry(&self) -> Entry<'_> {
        self.invocation.entry().without_prefix(self.prefix_length)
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

    /// Runs all the middleware and the handler.
    pub(crate) async fn run_all(
        ctx: &Ctx,
        invocation: &Arc<Invocation>,
    ) -> Result<Output, ToolError> {
        invocation.checked(Self::from_layer(0, ctx, invocation).await?)
    }

    async fn from_layer(
        layer: usize,
        ctx: &Ctx,
        invocation: &Arc<Invocation>,
    ) -> Result<Output, ToolError> {
        let Some(middleware) = invocation.mount().middleware.get(layer) else {
            return invocation.run(ctx).await;
        };
        let next = Self {
            ctx: ctx.clone(),
            invocation: invocation.clone(),
            layer: layer + 1,
            prefix_length: middleware.prefix_length,
        };
        (middleware.function)(ctx.within(middleware.mount), next).await
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("name", &self.entry().name()).finish_non_exhaustive()
    }
}
