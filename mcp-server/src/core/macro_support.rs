//! What the expansions of `mcp_macros` call. A macro of your own can use it too.

pub use schemars;
pub use serde;

use super::{
    definition::{IntoPromptResult, IntoResourceResult, IntoToolResult},
    state::FromCtx,
};
use crate::base::ToolError;
pub use crate::schema::unwrap_lines;

/// What a handler function returned. With [`Plain`] in scope, `Returned(value).lift()` is a
/// `Result<T, ToolError>` whether `value` is a `T` or a `Result<T, E>`.
#[derive(Debug)]
pub struct Returned<R>(pub R);

impl<T, E> Returned<Result<T, E>> {
    /// Converts the error.
    pub fn lift(self) -> Result<T, ToolError>
    where
        E: HandlerError,
    {
        self.0.map_err(E::into_tool_error)
    }
}

/// The case of [`Returned`] in which the function cannot fail. Rust prefers the inherent method
/// wherever it applies.
pub trait Plain<T> {
    /// Wraps the value in `Ok`.
    fn lift(self) -> Result<T, ToolError>;
}

impl<T> Plain<T> for Returned<T> {
    fn lift(self) -> Result<T, ToolError> {
        Ok(self.0)
    }
}

/// `Into<ToolError>`, with a compiler message that says what to do.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a handler's error",
    note = "return `ToolError`, implement `std::error::Error` for the type and keep it `Send + Sync`, or implement `From<{Self}> for ToolError`"
)]
pub trait HandlerError {
    /// Converts it.
    fn into_tool_error(self) -> ToolError;
}

#[diagnostic::do_not_recommend]
impl<E: Into<ToolError>> HandlerError for E {
    fn into_tool_error(self) -> ToolError {
        self.into()
    }
}

/// A type that a client can send, with a compiler message that says what to do.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument",
    label = "a client cannot send this",
    note = "derive `serde::Deserialize` and `schemars::JsonSchema` for the type, and keep it `Send`",
    note = "for what the server supplies, write `Ctx` or `State<T>` with no alias, or mark it `#[from_ctx]`"
)]
pub trait Argument {}

#[diagnostic::do_not_recommend]
impl<T: serde::de::DeserializeOwned + schemars::JsonSchema + Send> Argument for T {}

/// Compiles only for an [`Argument`]. It gives a length, so that a type can depend on the check.
pub const fn argument<T: Argument>() -> usize {
    1
}

/// The same as [`argument`], for a parameter that the server supplies.
pub const fn supplied<T: FromCtx>() -> usize {
    1
}

// These make a method's result opaque, so that one which does not fit is a single error.
macro_rules! method_future {
    ($($name:ident: $bound:ident),+) => {$(
        #[doc = concat!("The future of a method whose result is [`", stringify!($bound), "`].")]
        pub fn $name<R: $bound>(
            future: impl Future<Output = Result<R, ToolError>> + Send,
        ) -> impl Future<Output = Result<impl $bound, ToolError>> + Send {
            future
        }
    )+};
}

method_future!(tool_future: IntoToolResult, resource_future: IntoResourceResult, prompt_future: IntoPromptResult);

/// Calls `change`. A closure that is written as its argument needs no type on its parameter.
pub fn with<D>(definition: D, change: impl FnOnce(D) -> D) -> D {
    change(definition)
}

/// The names of the fields that a flattened `T` brings into the arguments.
pub fn field_names<T: schemars::JsonSchema>() -> Vec<String> {
    let root = schemars::SchemaGenerator::default().into_root_schema_for::<T>().to_value();
    // An `Option` has its struct behind a reference, in one of two alternatives.
    let pointer = root["anyOf"][0]["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
    let schema = pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(&root);
    schema["properties"].as_object().into_iter().flat_map(serde_json::Map::keys).cloned().collect()
}

/// Corrects the schema of arguments in which a parameter is flattened. `names` are those of the
/// plain parameters and of the flattened fields.
pub fn correct_flattened(schema: &mut schemars::Schema, mut names: Vec<String>) {
    // These describe the flattened struct, and not all the arguments.
    schema.remove("description");
    schema.remove("title");
    // Registration reports a name that is required twice. schemars writes it so only if neither of
    // its two fields is optional.
    names.sort_unstable();
    for pair in names.windows(2).filter(|pair| pair[0] == pair[1]) {
        let required = schema.ensure_object().entry("required").or_insert(serde_json::json!([]));
        if let Some(required) = required.as_array_mut() {
            required.extend(pair.iter().map(|name| name.as_str().into()));
        }
    }
}
