//! Respelling what older drafts, OpenAPI 3.0 and script languages write, as JSON Schema 2020-12.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{
    merge::merge,
    tree::{ANNOTATIONS, for_each_child, list, take},
};

/// Respells one schema's own keywords, which would be misread once `$schema` is gone.
pub(super) fn modernize(schema: &mut Value) {
    // Lua and PHP have one value for an empty list and an empty map.
    if schema.get("required").is_some_and(|names| *names == json!({})) {
        take(schema, "required");
    }
    if schema.get("properties").is_some_and(|properties| *properties == json!([])) {
        schema["properties"] = json!({});
    }
    // Some generators write an empty `enum` when they cannot list the values.
    if schema["enum"] == json!([]) {
        take(schema, "enum");
    }
    if let Some(example) = take(schema, "example") {
        merge(schema, json!({"examples": [example]}));
    }
    if let Some(discriminator) = take(schema, "discriminator") {
        // Without the discriminator, branches that it does not map may have nothing to tell them
        // apart, so a value must be allowed to fit several.
        let_overlap(schema);
        for branch in schema.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten() {
            add_tag(branch, &discriminator);
        }
    }
    for keyword in ["externalDocs", "xml"] {
        take(schema, keyword);
    }
    modernize_drafts(schema);
    if take(schema, "nullable") == Some(true.into()) {
        admit_null(schema);
    }
}

/// Turns `oneOf` into `anyOf`, which admits a value that fits more than one branch.
pub(super) fn let_overlap(schema: &mut Value) {
    if let Some(branches) = take(schema, "oneOf") {
        merge(schema, json!({"anyOf": branches}));
    }
}

/// Makes a branch require the tag of an OpenAPI discriminator, with the values that are mapped to
/// the branch. With no mapping, OpenAPI says that the value is the schema's name. Many documents
/// use another spelling, so that name is given only as an example.
fn add_tag(branch: &mut Value, discriminator: &Value) {
    let (Some(tag), Some(reference)) =
        (discriminator["propertyName"].as_str(), branch["$ref"].as_str())
    else {
        return;
    };
    let name = reference.rsplit('/').next().unwrap_or_default();
    let mapping = discriminator["mapping"].as_object().into_iter().flatten();
    let mut values: Vec<_> =
        mapping.filter(|(_, to)| *to == reference || *to == name).map(|(value, _)| value).collect();
    values.sort();
    let rule =
        if values.is_empty() { json!({"examples": [name]}) } else { json!({"enum": values}) };
    merge(branch, json!({"properties": {tag: rule}, "required": [tag]}));
}

fn modernize_drafts(schema: &mut Value) {
    if schema["items"].is_array() {
        schema["prefixItems"] = schema["items"].take();
        schema["items"] = take(schema, "additionalItems").unwrap_or(json!({}));
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema[exclusive].is_boolean()
            && take(schema, exclusive) == Some(true.into())
            && let Some(limit) = take(schema, bound)
        {
            schema[exclusive] = limit;
        }
    }
    if let Some(Value::Object(dependencies)) = take(schema, "dependencies") {
        for (name, needs) in dependencies {
            let keyword = if needs.is_array() { "dependentRequired" } else { "dependentSchemas" };
            merge(schema, json!({keyword: {name: needs}}));
        }
    }
}

fn admit_null(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    if ["$ref", "allOf", "anyOf", "const", "not", "oneOf"].iter().any(|k| keywords.contains_key(*k))
    {
        let is_annotation = |(key, _): &(String, Value)| ANNOTATIONS.contains(&key.as_str());
        let (own, rules): (Map<_, _>, _) =
            std::mem::take(keywords).into_iter().partition(is_annotation);
        *keywords = own;
        keywords.insert("anyOf".into(), json!([rules, {"type": "null"}]));
        return;
    }
    if let Some(kind) = keywords.get_mut("type").filter(|kind| kind.is_string()) {
        *kind = json!([kind.take()]);
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(items)) = keywords.get_mut(keyword)
            && !items.contains(&null)
        {
            items.push(null);
        }
    }
}

/// Repairs what validators would refuse in one schema's lists: a boolean `required`, and repeated
/// items.
pub(super) fn repair_lists(schema: &mut Value) {
    // Draft 3 marks a required property in the property's own schema.
    let mut marked = Vec::new();
    for (name, property) in members(schema, "properties") {
        if property["required"].is_boolean() && take(property, "required") == Some(true.into()) {
            marked.push(name.clone());
        }
    }
    if schema["required"].is_boolean() {
        take(schema, "required");
    }
    if !marked.is_empty() {
        marked.sort();
        merge(schema, json!({"required": marked}));
    }
    for keyword in ["required", "type", "enum"] {
        schema.get_mut(keyword).into_iter().for_each(drop_repeats);
    }
    members(schema, "dependentRequired").for_each(|(_, names)| drop_repeats(names));
}

fn members<'a>(
    schema: &'a mut Value,
    keyword: &str,
) -> impl Iterator<Item = (&'a String, &'a mut Value)> {
    schema.get_mut(keyword).and_then(Value::as_object_mut).into_iter().flatten()
}

fn drop_repeats(list: &mut Value) {
    if let Value::Array(items) = list {
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(item.clone()));
    }
}

/// Removes every `x-` keyword at any depth, but for the one that MCP defines.
pub(super) fn drop_vendor_keys(schema: &mut Value) {
    if let Value::Object(keywords) = schema {
        keywords.retain(|keyword, _| !keyword.starts_with("x-") || keyword == "x-mcp-header");
    }
    for_each_child(schema, drop_vendor_keys);
}

/// Takes out of `required` each property that has `mark`. OpenAPI requires a `readOnly` property
/// only in a response, and a `writeOnly` one only in a request. This looks only at a `required` in
/// the same schema as the `properties`.
pub(super) fn unrequire(schema: &mut Value, mark: &str) {
    let is_marked =
        |name: &&Value| name.as_str().is_some_and(|name| schema["properties"][name][mark] == true);
    let required = list(schema.get("required").unwrap_or_default());
    let (marked, kept): (Vec<_>, Vec<_>) = required.iter().partition(is_marked);
    if !marked.is_empty() {
        schema["required"] = json!(kept);
    }
}
