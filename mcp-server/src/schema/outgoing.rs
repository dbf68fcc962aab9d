//! The last step before a schema is sent: taking out the rules that clients cannot read.
//!
//! A schema that loses a rule here must only come to admit more. So a keyword that would turn the
//! loss into a refusal, as `not` does, goes too.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{
    dialect::let_overlap,
    pattern,
    references::merge,
    rules::FORMATS,
    tree::{for_each_child_under, take},
    validator::Validator,
};
use crate::error::warn;

/// Where a schema is from, which decides what is worth sending.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Derived,
    ImportedInput,
    /// Services do not keep to their formats, and clients discard a result that breaks one.
    ImportedOutput,
}

/// Respells patterns, and removes those that have no spelling and formats that are not to be sent.
/// Says whether a rule went that an input must still keep.
pub(super) fn prepare(schema: &mut Value, source: Source) -> bool {
    let mut pass = Pass { source, references_lose: false, met_f32: false, lost: BTreeSet::new() };
    let mut definitions = schema["$defs"].as_object().into_iter().flat_map(Map::values);
    pass.references_lose = definitions.any(|definition| pass.visit(&mut definition.clone()));
    let is_loosened = pass.visit(schema);
    for pattern in pass.lost.iter().filter(|_| source == Source::ImportedInput) {
        warn(format_args!(
            "an imported input loses the pattern `{pattern}`, which has no portable spelling in \
             JavaScript; it is neither sent nor enforced"
        ));
    }
    is_loosened || pass.met_f32
}

struct Pass {
    source: Source,
    /// Whether any definition loses a rule, and so any reference may.
    references_lose: bool,
    met_f32: bool,
    /// The patterns that were removed.
    lost: BTreeSet<String>,
}

impl Pass {
    /// Says whether the schema now admits more, for the lack of a pattern or a known format.
    fn visit(&mut self, schema: &mut Value) -> bool {
        let is_known = schema["format"].as_str().map(|format| FORMATS.contains(&format));
        let loses_format = is_known == Some(true) && self.source == Source::ImportedOutput;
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
                // These may have lost the pattern that a key was known by.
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

    /// Says whether the pattern was removed.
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

    /// Says whether a pattern for keys was removed. Its keys would then count as unknown, so the
    /// rule for those goes with it.
    fn respell_keys(&mut self, schema: &mut Value) -> bool {
        let Some(Value::Object(keyed)) = schema.get_mut("patternProperties") else { return false };
        let mut loses = false;
        for (written, rule) in std::mem::replace(keyed, Map::new()) {
            match self.spelling(&written) {
                Some(spelling) if keyed.contains_key(&spelling) => {
                    merge(&mut keyed[&spelling], rule)
                }
                Some(spelling) => drop(keyed.insert(spelling, rule)),
                None => loses = true,
            }
        }
        if loses {
            take(schema, "additionalProperties");
            take(schema, "unevaluatedProperties");
        }
        loses
    }

    /// An imported pattern that the validator cannot compile, as for its size, would cost its tool.
    fn spelling(&mut self, written: &str) -> Option<String> {
        let spelling = pattern::for_clients(written).filter(|spelling| {
            self.source == Source::Derived
                || cfg!(not(feature = "validation"))
                || Validator::new(&json!({"pattern": spelling}), None).is_ok()
        });
        self.lost.extend(spelling.is_none().then(|| written.to_owned()));
        spelling
    }
}
