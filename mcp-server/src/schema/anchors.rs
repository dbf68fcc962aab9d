//! Turning references to anchors, and dynamic references, into plain JSON Pointers.
//!
//! A dynamic reference differs from a plain one only in a schema with several `$id`s, and such a
//! schema is never rewritten.

use serde_json::{Value, json};

use super::{
    merge::merge,
    tree::{descendants, escape, reference_to, take},
};

/// Rewrites the references in `schema`, which is a copy of what lies at `pointer` in `home`. One
/// whose anchor is not found is left as it is.
pub(super) fn resolve(schema: &mut Value, pointer: &str, home: &Value) {
    let mut found = Vec::new();
    for (at, part) in descendants(schema) {
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some(name) = part[keyword].as_str().and_then(|text| text.strip_prefix('#')) else {
                continue;
            };
            let place = format!("{pointer}{at}");
            let target = match keyword {
                "$recursiveRef" => recursion_root(home, &place, pointer),
                "$ref" if name.is_empty() || name.starts_with('/') => None,
                _ if name.is_empty() || name.starts_with('/') => Some(name.to_owned()),
                _ => anchored(home, &place, name),
            };
            found.extend(target.map(|target| (at.clone(), keyword, target)));
        }
    }
    for (at, keyword, target) in found {
        if let Some(part) = schema.pointer_mut(&at) {
            take(part, keyword);
            merge(part, json!({"$ref": reference_to(&target)}));
        }
    }
}

/// The pointer that `"$recursiveRef": "#"` stands for at `place`: the outermost schema around it
/// with `$recursiveAnchor`, or else the root. The root of an OpenAPI document is not a schema, so
/// there `component` is used instead.
fn recursion_root(home: &Value, place: &str, component: &str) -> Option<String> {
    let marked = enclosing(home, place).find(|(_, schema)| schema["$recursiveAnchor"] == true);
    let unmarked = if home.get("openapi").is_some() { component } else { "" };
    Some(marked.map_or(unmarked, |(at, _)| at).to_owned())
}

/// The pointer of the schema with the anchor `name`. One that encloses `place` is preferred to any
/// other in `home`.
fn anchored(home: &Value, place: &str, name: &str) -> Option<String> {
    let has_it = |schema: &Value| schema["$anchor"] == name || schema["$dynamicAnchor"] == name;
    if let Some((at, _)) = enclosing(home, place).find(|(_, schema)| has_it(schema)) {
        return Some(at.to_owned());
    }
    let components = home["components"]["schemas"].as_object().into_iter().flatten();
    let components =
        components.map(|(name, it)| (format!("/components/schemas/{}", escape(name)), it));
    [(String::new(), home)].into_iter().chain(components).find_map(|(root, schema)| {
        let found = descendants(schema).into_iter().find(|(_, schema)| has_it(schema));
        found.map(|(at, _)| root + &at)
    })
}

/// The values around `place`, from the root inwards, each with its pointer.
fn enclosing<'a>(home: &'a Value, place: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let pointers = place.match_indices('/').map(|(end, _)| &place[..end]);
    pointers.filter_map(|at| Some((at, home.pointer(at)?)))
}
