//! Importing schemas and names that were not written for MCP, such as those in an OpenAPI document.

use serde_json::Value;

use super::{
    error::SchemaError,
    outgoing,
    portable::{rewrite, with_object_root},
    purpose::Purpose,
};
use crate::base::digest;

/// The longest name that every host takes.
const MAX_NAME: usize = 64;
/// Characters that only separate the words of a name or a path, so that replacing them loses
/// nothing.
const SEPARATORS: &str = " ./:[]{}";

/// Makes imported schemas portable, as derived ones are.
///
/// It reads JSON Schema from draft 4 on, and OpenAPI 3.0's dialect. References are inlined, `const`
/// becomes `enum`, patterns are respelt for JavaScript, and `$schema`, vendors' `x-` keys and
/// unknown formats go. A reference stays if it is recursive, or if inlining would grow the schema
/// by much. Objects that allow unknown fields still do.
///
/// ```
/// use mcp_server::Portable;
/// use serde_json::json;
///
/// let api = json!({"components": {"schemas": {"Age": {"type": "integer", "nullable": true}}}});
/// let schema = Portable::new().document(&api).input(json!({
///     "properties": {"age": {"$ref": "#/components/schemas/Age"}},
/// }))?;
/// assert_eq!(schema["properties"]["age"], json!({"type": ["integer", "null"]}));
/// # Ok::<(), mcp_server::SchemaError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Portable<'a> {
    document: Option<&'a Value>,
    drop_null: bool,
}

impl<'a> Portable<'a> {
    /// An importer for schemas whose references all point inside themselves.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks in this document, such as an OpenAPI file, for references that a schema lacks.
    pub fn document(self, document: &'a Value) -> Self {
        Self { document: Some(document), ..self }
    }

    /// Gives every optional property of an input its plain type, which more hosts accept. A `null`
    /// that is sent for it then counts as absent. A recursive type that admits `null` still does.
    ///
    /// Without this, only a property with `"default": null` is treated so, since to many APIs
    /// `null` means "clear this".
    pub fn drop_null(self) -> Self {
        Self { drop_null: true, ..self }
    }

    /// A schema for [`Tool::with_schema`](crate::Tool::with_schema).
    ///
    /// # Errors
    ///
    /// If a reference points to nothing or to another file, or if the schema has a nested `$id`.
    pub fn input(&self, schema: Value) -> Result<Value, SchemaError> {
        let purpose =
            if self.drop_null { Purpose::ImportedInputWithoutNull } else { Purpose::ImportedInput };
        self.rewrite(schema, purpose).map(with_object_root)
    }

    /// A schema for [`Tool::output_schema`](crate::Tool::output_schema). It allows unknown fields,
    /// so that a service which adds one breaks no call. For the same reason `oneOf` becomes
    /// `anyOf`, and formats go.
    ///
    /// # Errors
    ///
    /// As for [`input`](Self::input).
    pub fn output(&self, schema: Value) -> Result<Value, SchemaError> {
        self.rewrite(schema, Purpose::ImportedOutput)
    }

    fn rewrite(&self, schema: Value, purpose: Purpose) -> Result<Value, SchemaError> {
        let mut schema = rewrite(schema, self.document.unwrap_or_default(), purpose)
            .map_err(|(_, fault)| SchemaError { faults: vec![fault.to_string()] })?;
        outgoing::prepare(&mut schema, purpose);
        Ok(schema)
    }

    /// A name for a tool or a parameter that every host accepts. Spaces and `./:[]{}` become `_`,
    /// so names that differ only in those come out the same. A name that is too long, or loses any
    /// other character, ends in a digest of the original, so that it stays distinct.
    ///
    /// ```
    /// assert_eq!(mcp_server::Portable::name("get /pets/{id}"), "get_pets_id");
    /// ```
    pub fn name(name: &str) -> String {
        let is_foreign = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
        let words: Vec<_> = name.split(is_foreign).filter(|word| !word.is_empty()).collect();
        let mut plain = words.join("_");
        let is_lossy = name.contains(|c| is_foreign(c) && !SEPARATORS.contains(c));
        if is_lossy || !(1..=MAX_NAME).contains(&plain.len()) {
            let suffix = format!("_{:.8}", digest::short(&name.into()));
            plain.truncate(MAX_NAME - suffix.len());
            plain.push_str(&suffix);
        }
        plain
    }
}
