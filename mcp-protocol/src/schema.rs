//! Where the schemas inside a JSON Schema are.

use serde_json::Value;

/// Keywords whose value is a schema, or a list of them.
#[doc(hidden)]
pub const APPLICATORS: &[&str] = &[
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Keywords whose value maps names to schemas.
pub const TABLES: &[&str] = &[
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// The schemas directly inside `schema`, sorted by their pointers from it. Data that only looks
/// like a schema, such as a `default`, is left out.
#[doc(hidden)]
pub fn children(schema: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        if TABLES.contains(&keyword.as_str()) {
            let entries = value.as_object().into_iter().flatten();
            found.extend(entries.map(|(name, v)| (format!("/{keyword}/{}", escape(name)), v)));
        } else if APPLICATORS.contains(&keyword.as_str()) {
            match value {
                Value::Array(list) => {
                    found.extend(
                        list.iter().enumerate().map(|(i, v)| (format!("/{keyword}/{i}"), v)),
                    );
                }
                _ => found.push((format!("/{keyword}"), value)),
            }
        }
    }
    found.retain(|(_, child)| child.is_object() || child.is_boolean());
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
}

/// Escapes a name for use as one step of a JSON Pointer.
#[doc(hidden)]
pub fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}
