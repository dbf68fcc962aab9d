//! Enforcing the range of an `f32`.
//!
//! schemars gives an `f32` a format and no bounds. serde turns a number past the range into an
//! infinity, and does not refuse it as it would for an integer. So the schema that Keel enforces
//! needs the bounds.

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
