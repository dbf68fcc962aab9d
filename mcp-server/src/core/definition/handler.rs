//! The shapes of function that can be a tool.

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::output::IntoToolResult;
use crate::{
    base::ToolError,
    core::{
        ctx::Ctx,
        state::{FromCtx, sealed::Needs},
    },
};

/// An async function or closure that [`Tool::new`](crate::Tool::new) accepts.
///
/// It takes an optional [`FromCtx`] parameter, such as `ctx: Ctx`, and then an optional struct of
/// arguments. `Shape` only tells these cases apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "this function cannot be a tool",
    label = "not a tool handler",
    note = "a handler is async, and takes `()`, `(args: Args)`, `(ctx: Ctx)` or `(ctx: Ctx, args: Args)`, with the types written out",
    note = "`Args` derives `Deserialize` and `JsonSchema`, the future is `Send`, and its output implements `IntoToolResult`"
)]
pub trait ToolHandler<Shape>: sealed::Invoke<Shape> {}

#[diagnostic::do_not_recommend]
impl<Shape, F: sealed::Invoke<Shape>> ToolHandler<Shape> for F {}

pub(super) mod sealed {
    use super::*;

    pub trait Invoke<Shape>: Send + Sync + 'static {
        type Arguments: DeserializeOwned + JsonSchema;
        type Future: Future<Output: IntoToolResult> + Send + 'static;

        fn declare(_needs: &mut Needs) {}
        fn invoke(&self, ctx: &Ctx, arguments: Self::Arguments) -> Result<Self::Future, ToolError>;
    }

    /// Marks a parameter that the server supplies.
    #[derive(Debug)]
    pub struct Supplied<E>(E);

    /// The arguments of a tool that has no parameters, and so ignores what it is sent.
    #[derive(Debug)]
    pub struct NoArguments;

    impl<'de> serde::Deserialize<'de> for NoArguments {
        fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            IgnoredAny::deserialize(input).map(|_| Self)
        }
    }

    impl JsonSchema for NoArguments {
        fn schema_name() -> std::borrow::Cow<'static, str> {
            "NoArguments".into()
        }

        fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
            schemars::json_schema!({ "type": "object", "properties": {} })
        }
    }
}

use sealed::{Invoke, NoArguments, Supplied};

impl<F, Fut> Invoke<()> for F
where
    F: Fn() -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoToolResult> + Send + 'static,
{
    type Arguments = NoArguments;
    type Future = Fut;

    fn invoke(&self, _: &Ctx, _: NoArguments) -> Result<Fut, ToolError> {
        Ok(self())
    }
}

impl<F, Fut, A> Invoke<(A,)> for F
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoToolResult> + Send + 'static,
    A: DeserializeOwned + JsonSchema,
{
    type Arguments = A;
    type Future = Fut;

    fn invoke(&self, _: &Ctx, arguments: A) -> Result<Fut, ToolError> {
        Ok(self(arguments))
    }
}

impl<F, Fut, E> Invoke<Supplied<E>> for F
where
    F: Fn(E) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoToolResult> + Send + 'static,
    E: FromCtx,
{
    type Arguments = NoArguments;
    type Future = Fut;

    fn declare(needs: &mut Needs) {
        E::declare(needs);
    }

    fn invoke(&self, ctx: &Ctx, _: NoArguments) -> Result<Fut, ToolError> {
        Ok(self(E::from_ctx(ctx)?))
    }
}

impl<F, Fut, E, A> Invoke<(Supplied<E>, A)> for F
where
    F: Fn(E, A) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoToolResult> + Send + 'static,
    E: FromCtx,
    A: DeserializeOwned + JsonSchema,
{
    type Arguments = A;
    type Future = Fut;

    fn declare(needs: &mut Needs) {
        E::declare(needs);
    }

    fn invoke(&self, ctx: &Ctx, arguments: A) -> Result<Fut, ToolError> {
        Ok(self(E::from_ctx(ctx)?, arguments))
    }
}
