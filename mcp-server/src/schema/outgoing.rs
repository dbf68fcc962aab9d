//! The last step before a schema is sent: taking out the rules that clients cannot read.
//!
//! Removing a rule must never make a schema refuse a value that it admitted. Under a keyword such
//! as `not`, it would. So such a keyword is removed along with the rule.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{
    dialect::let_overlap,
    merge::respell_pattern_keys,
    pattern,
    purpose::Purpose,
    rules::FORMATS,
    tree::{for_each_child_under, take},
    validator::Validator,
};
use crate::base::warn;

/// Respells patterns for JavaScript. Removes those that have no spelling there, and the formats
/// that are not to be sent. Returns whether that removed a rule which Keel must still enforce on an
/// input.
pub(super) fn prepare(schema: &mut Value, purpose: Purpose) -> bool {
    let mut pass =
        OutgoingPass { purpose, references_lose: false, met_f32: false, lost: BTreeSet::new() };
    let mut definitions = schema["$defs"].as_object().into_iter().flat_map(Map::values);
    pass.references_lose = definitions.any(|definition| pass.visit(&mut definition.clone()));
    let is_loosened = pass.visit(schema);
    let is_imported_input = !purpose.is_derived() && !purpose.is_output();
    for pattern in pass.lost.iter().filter(|_| is_imported_input) {
        warn(format_args!(
            "an imported input loses the pattern `{pattern}`, which has no portable spelling in \
             JavaScript; it is neither sent nor enforced"
        ));
    }
    is_loosened || pass.met_f32
}

struct OutgoingPass {
    purpose: Purpose,
    /// Whether any schema under `$defs` loses a rule. If so, every reference is assumed to lose
    /// one.
    references_lose: bool,
    /// Whether the format `float` was removed. The range of an `f32` must still be enforced.
    met_f32: bool,
    /// The patterns that were removed.
    lost: BTreeSet<String>,
}

impl OutgoingPass {
    /// Prepares `schema` and all inside it. Returns whether it now admits more, because it lost a
    /// pattern or a standard format.
    fn visit(&mut self, schema: &mut Value) -> bool {
        let is_known = schema["format"].as_str().map(|format| FORMATS.contains(&format));
        // Services do not keep to the formats of their outputs, and clients discard a result that
        // breaks one.
        let loses_format = is_known == Some(true) && self.purpose == Purpose::ImportedOutput;
        if loses_format || is_known == Some(false) {
            self.met_f32 |= take(schema, "format").is_some_and(|format| format == "float");
        }
        let mut loosened = Vec::new();
        for_each_child_under(schema, |keyword, child| {
            if self.visit(child) && keyword != "$defs" {
                loosened.push(keyword.to_owned());
            }
        });
        for keyword in &loosened {
            let dependents: &[&str] = match keyword.as_str() {
                "not" => &["not"],
                "if" => &["if", "then", "else"],
                "contains" => &["maxContains"],
                // A subschema may have lost a `patternProperties` key. The fields that matched it
                // would then count as unevaluated, and be refused.
                "allOf" | "anyOf" | "oneOf" | "then" | "else" => &["unevaluatedProperties"],
                _ => &[],
            };
            dependents.iter().for_each(|dependent| drop(take(schema, dependent)));
            if keyword == "oneOf" {
                let_overlap(schema);
            }
        }
        let target_loses = self.references_lose && schema.get("$ref").is_some();
        if target_loses {
            take(schema, "unevaluatedProperties");
        }
        let loses_pattern = self.respell_pattern(schema) | self.respell_keys(schema);
        loses_format || loses_pattern || target_loses || !loosened.is_empty()
    }

    /// Respells `pattern`, or removes it if it has no spelling. Returns whether it was removed.
    fn respell_pattern(&mut self, schema: &mut Value) -> bool {
        let Some(written) = schema["pattern"].as_str() else { return false };
        match self.spelling(written) {
            Some(spelling) => {
                schema["pattern"] = spelling.into();
                false
            }
            None => take(schema, "pattern").is_some(),
        }
    }

    /// Respells the keys of `patternProperties`. Returns whether one was removed. The fields that
    /// matched it would then count as unknown, so the rules for unknown fields are removed too.
    fn respell_keys(&mut self, schema: &mut Value) -> bool {
        let Some(Value::Object(keyed)) = schema.get_mut("patternProperties") else { return false };
        let loses = respell_pattern_keys(keyed, |written| self.spelling(written));
        if loses {
            take(schema, "additionalProperties");
            take(schema, "unevaluatedProperties");
        }
        loses
    }

    /// The pattern as clients are sent it, or `None` if it must be removed. An imported pattern is
    /// also removed if the validator cannot compile it, for example because it is too large: its
    /// tool would otherwise fail to register.
    fn spelling(&mut self, written: &str) -> Option<String> {
        let spelling = pattern::for_clients(written).filter(|spelling| {
            self.purpose.is_derived()
                || cfg!(not(feature = "validation"))
                || Validator::new(&json!({"pattern": spelling}), None).is_ok()
        });
        self.lost.extend(spelling.is_none().then(|| written.to_owned()));
        spelling
    }
}
