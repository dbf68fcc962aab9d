//! The range of an `f32`, for which schemars writes a format in place of bounds. serde makes an
//! infinity of a number past it, where an integer refuses one past its own.

use serde_json::Value;

use super::tree::for_each_child;

/// `f32::MAX` as it is printed, which is a little more than its exact value.
const LARGEST: f64 = 3.4028235e38;

/// Gives each `f32` in a derived schema the bounds that it lacks.
pub(super) fn bound_each_f32(schema: &mut Value) {
    if schema["format"] != "float" {
        return for_each_child(schema, bound_each_f32);
    }
    for (keyword, bound) in [("minimum", -LARGEST), ("maximum", LARGEST)] {
        if schema.get(keyword).is_none() {
            schema[keyword] = bound.into();
        }
    }
}
