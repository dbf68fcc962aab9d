//! The ranges of number types, for which schemars writes a format in place of bounds.

use serde_json::{Value, json};

use super::tree::for_each_child;

/// serde makes an infinity of a number past this type's range, where integers refuse theirs.
pub(super) const F32: &[&str] = &["float"];
pub(super) const ALL: &[&str] = &["float", "int", "int32", "int64", "uint32"];

/// `f32::MAX` as it is printed, which is a little more than its exact value.
const LARGEST_F32: f64 = 3.4028235e38;

/// Gives each number with one of these formats the bounds that it lacks.
pub(super) fn spell_out(schema: &mut Value, formats: &[&str]) {
    let (least, most) = match schema["format"].as_str().filter(|it| formats.contains(it)) {
        Some("float") => (json!(-LARGEST_F32), json!(LARGEST_F32)),
        Some("int32") => (json!(i32::MIN), json!(i32::MAX)),
        Some("uint32") => (json!(0), json!(u32::MAX)),
        Some(_) => (json!(i64::MIN), json!(i64::MAX)),
        None => return for_each_child(schema, |child| spell_out(child, formats)),
    };
    for (keyword, bound) in [("minimum", least), ("maximum", most)] {
        if schema.get(keyword).is_none() {
            schema[keyword] = bound;
        }
    }
}
