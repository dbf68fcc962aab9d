//! Combining two schemas into one.

use serde_json::{Map, Value, json, map::Entry};

use super::tree::{ANNOTATIONS, list};

/// Adds the keywords of `other` to `schema`. Where both have an annotation, `schema`'s is kept.
/// Where both have a rule and the two cannot be joined, `other`'s goes under `allOf`.
pub(super) fn merge(schema: &mut Value, other: Value) {
    if *schema == true {
        *schema = json!({});
    }
    let (Value::Object(ours), Value::Object(theirs)) =
        (schema, if other == false { json!({"not": {}}) } else { other })
    else {
        return;
    };
    let mut clashes = Vec::new();
    for (key, value) in theirs {
        match (key.as_str(), ours.get_mut(&key), value) {
            (_, None, value) => drop(ours.insert(key, value)),
            (_, Some(own), value) if *own == value || ANNOTATIONS.contains(&key.as_str()) => {}
            ("required" | "allOf", Some(Value::Array(own)), Value::Array(mut more)) => {
                more.retain(|item| !own.contains(item));
                own.append(&mut more);
            }
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                for (name, property) in more {
                    merge(own.entry(name).or_insert(true.into()), property);
                }
            }
            (_, _, value) => clashes.push(Value::from_iter([(key, value)])),
        }
    }
    if !clashes.is_empty() {
        clashes.extend_from_slice(ours.get("allOf").map_or(&[], list));
        ours.insert("allOf".into(), clashes.into());
    }
}

/// Replaces each key of a `patternProperties` with what `spell` gives for it. If two keys get the
/// same spelling, their schemas are merged. A key for which `spell` gives `None` is removed.
/// Returns whether any was.
pub(super) fn respell_pattern_keys(
    pattern_properties: &mut Map<String, Value>,
    mut spell: impl FnMut(&str) -> Option<String>,
) -> bool {
    let mut removed_any = false;
    for (written, schema) in std::mem::take(pattern_properties) {
        match spell(&written).map(|spelling| pattern_properties.entry(spelling)) {
            Some(Entry::Vacant(free)) => drop(free.insert(schema)),
            Some(Entry::Occupied(same)) => merge(same.into_mut(), schema),
            None => removed_any = true,
        }
    }
    removed_any
}
