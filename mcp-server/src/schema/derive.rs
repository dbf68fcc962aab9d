//! Deriving a type's schema.

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform,
};
use serde_json::{Map, Value};

use super::{
    outgoing,
    portable::{MAX_INLINING_DEPTH, rewrite},
    prose::unwrap_lines,
    purpose::Purpose,
    tree::take,
};

/// schemars is asked to inline a schema only if it has at most this many recursive types, and at
/// most this many bytes.
const MAX_RECURSIVE_TYPES: usize = 2;
const MAX_INLINED_BYTES: usize = 64 * 1024;

/// The schema of what a `T` serializes to, as it is sent.
pub(crate) fn output<T: JsonSchema>() -> Value {
    let mut schema = derive::<T>(Purpose::Output);
    outgoing::prepare(&mut schema, Purpose::Output);
    schema
}

/// The portable schema of a `T`, which still has the patterns and formats that cannot be sent.
pub(super) fn derive<T: JsonSchema>(purpose: Purpose) -> Value {
    derive_with(SchemaGenerator::into_root_schema_for::<T>, purpose)
}

fn derive_with(root: fn(SchemaGenerator) -> Schema, purpose: Purpose) -> Value {
    let generate = |inline| {
        let mut settings =
            SchemaSettings::draft2020_12().with_transform(RecursiveTransform(unwrap_description));
        settings.inline_subschemas = inline;
        if purpose == Purpose::Output {
            settings = settings.for_serialize();
        }
        let mut schema = root(settings.into_generator()).to_value();
        take(&mut schema, "title");
        schema
    };
    // A hand-written `JsonSchema` impl may have references that `rewrite` cannot follow. Its schema
    // is then kept as it is, for the full validator.
    let portable =
        |schema| rewrite(schema, &Value::Null, purpose).unwrap_or_else(|(as_is, _)| as_is);
    let finish = |schema| if purpose == Purpose::AsGenerated { schema } else { portable(schema) };
    let schema = generate(false);
    let Some(named) = schema["$defs"].as_object().map(Map::len) else {
        return finish(schema);
    };
    // schemars leaves out a field's `range`, `length` or `pattern` if the field's type is a
    // reference, as a newtype is. It keeps them if it inlines types itself, but it sets no limit on
    // the size of the result. So it is asked to only when the result is known to be small. That is
    // certain if each named type is used once. Otherwise Keel's own inlining, which has a budget,
    // measures it first.
    let text = schema.to_string();
    let is_tree = text.matches(r#""$ref""#).count() == named && named <= MAX_INLINING_DEPTH / 2;
    if !is_tree || text.len() > MAX_INLINED_BYTES {
        let rewritten = portable(schema.clone());
        let recursive = rewritten["$defs"].as_object().map_or(0, Map::len);
        if recursive > MAX_RECURSIVE_TYPES || rewritten.to_string().len() > MAX_INLINED_BYTES {
            return if purpose == Purpose::AsGenerated { schema } else { rewritten };
        }
    }
    finish(generate(true))
}

fn unwrap_description(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = unwrap_lines(description);
    }
}
