//! Deriving a type's schema.

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform,
};
use serde_json::{Map, Value};

use super::{
    outgoing::{self, Source},
    portable::{MAX_DEPTH, Purpose, rewrite},
    prose::unwrap_lines,
    tree::take,
};

/// The most recursive types, and the most bytes, in a schema that schemars may inline by itself.
const MAX_UNROLLED: usize = 2;
const MAX_INLINED: usize = 64 * 1024;

/// The schema of what a `T` serializes to, as it is sent.
pub(crate) fn output<T: JsonSchema>() -> Value {
    let mut schema = derive::<T>(Purpose::Output);
    outgoing::prepare(&mut schema, Source::Derived);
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
    // A hand-written `JsonSchema` may refer in ways that only the full validator follows.
    let portable =
        |schema| rewrite(schema, &Value::Null, purpose).unwrap_or_else(|(as_is, _)| as_is);
    let finish = |schema| if purpose == Purpose::AsGenerated { schema } else { portable(schema) };
    let schema = generate(false);
    let Some(named) = schema["$defs"].as_object().map(Map::len) else {
        return finish(schema);
    };
    // schemars leaves out a field's `range`, `length` or `pattern` if its type is a reference, as
    // a newtype is. Its own inlining keeps them, but has no bound, so it runs only when it is
    // known to be small. That is plain to see if each named type is used once.
    let text = schema.to_string();
    let is_tree = text.matches(r#""$ref""#).count() == named && named <= MAX_DEPTH / 2;
    if !is_tree || text.len() > MAX_INLINED {
        let rewritten = portable(schema.clone());
        let recursive = rewritten["$defs"].as_object().map_or(0, Map::len);
        if recursive > MAX_UNROLLED || rewritten.to_string().len() > MAX_INLINED {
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
