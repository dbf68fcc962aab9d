//! Runs part of a handler on another thread.

use std::fmt;

use tracing::{Instrument, Span};

use super::{Ctx, step::Step};
use crate::base::ToolError;

/// A handler's place in its call, on its way to another thread, from [`Ctx::handoff`].
///
/// [`Local`](crate::Local) is built on it. Use it if you run handlers on threads of your own.
///
/// ```
/// use mcp_server::{Ctx, Tool};
///
/// let tool = Tool::new("elsewhere", |ctx: Ctx| async move {
///     let work = ctx.handoff().run(|ctx| async move { Ok(ctx.input_round()) });
///     tokio::spawn(work).await?
/// });
/// ```
#[must_use]
pub struct Handoff {
    ctx: Ctx,
    step: Step,
    span: Span,
}

impl Ctx {
    /// Takes what a clone of the context does not carry to another thread: the current span, and
    /// the step that the handler is inside, if any.
    pub fn handoff(&self) -> Handoff {
        Handoff { ctx: self.clone(), step: Step::current(), span: Span::current() }
    }
}

impl Handoff {
    /// Runs `handler` in that span and step. If the call was cancelled meanwhile, it fails without
    /// running, unless an effect is under way that `handler` may have to finish.
    pub async fn run<R, Fut>(self, handler: impl FnOnce(Ctx) -> Fut) -> Result<R, ToolError>
    where
        Fut: Future<Output = Result<R, ToolError>>,
    {
        let Self { ctx, step, span } = self;
        if ctx.is_cancelled() && !ctx.0.call.effects.are_running() {
            return Err(ToolError::cancelled());
        }
        let call = ctx.0.call.clone();
        let work = step.around(async { handler(ctx).await }).instrument(span);
        call.server.capacity().threads.around(call.caller_id(), work).await
    }
}

impl fmt::Debug for Handoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handoff").field("ctx", &self.ctx).finish_non_exhaustive()
    }
}
