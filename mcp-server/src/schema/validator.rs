//! The full JSON Schema validator, which exists only with the `validation` feature.

use serde_json::Value;

use super::tree::fault;

pub(super) const NEEDS_FEATURE: &str =
    "enforcing this needs the `validation` feature; turn it on, or remove the rule";

/// Formats that are sent and never enforced. Checking them takes Unicode's tables for domain names,
/// which every server would then carry.
pub(super) const ANNOTATION_FORMATS: [&str; 2] = ["idn-email", "idn-hostname"];

#[cfg(feature = "validation")]
#[derive(Debug)]
pub(super) struct Validator(jsonschema::Validator);

#[cfg(feature = "validation")]
impl Validator {
    /// Compiles `schema`. A fault is placed `at` a pointer, or else where it is in `schema`.
    pub(super) fn new(schema: &Value, at: Option<&str>) -> Result<Self, String> {
        use super::pattern::{for_linear_engine, for_validator};
        // Another crate in the build may turn on the validator's own checks of these formats.
        let options = ANNOTATION_FORMATS.into_iter().fold(
            jsonschema::options().offline().should_validate_formats(true),
            |options, format| options.with_format(format, |_| true),
        );
        let (mut respelt, mut has_boundary) = (schema.clone(), false);
        respell_patterns(&mut respelt, &mut |pattern| {
            let spelling = for_validator(pattern);
            has_boundary |= for_linear_engine(&spelling) != spelling;
            spelling
        });
        if has_boundary {
            let mut linear = respelt.clone();
            respell_patterns(&mut linear, &mut |spelling| for_linear_engine(spelling));
            let options = options.clone().with_pattern_options(jsonschema::PatternOptions::regex());
            // It fails if a pattern has a lookaround of its own, or a backreference.
            if let Ok(validator) = options.build(&linear) {
                return Ok(Self(validator));
            }
        }
        options.build(&respelt).map(Self).map_err(|error| {
            let problem = super::report::clip(&error.to_string(), 300);
            fault(at.unwrap_or(error.instance_path().as_str()), problem)
        })
    }

    pub(super) fn accepts(&self, value: &Value) -> bool {
        self.0.is_valid(value)
    }

    /// Reports the first fault only: finding all would take memory for each bad item of a list.
    pub(super) fn check(&self, value: &Value) -> Result<(), String> {
        use super::report::{line, preview};
        self.0.validate(value).map_err(|error| {
            let mut path = String::new();
            for step in error.instance_path() {
                path += &match step {
                    jsonschema::paths::LocationSegment::Property(name) => format!(".{name}"),
                    jsonschema::paths::LocationSegment::Index(index) => format!("[{index}]"),
                };
            }
            line(&path, &error.masked_with(preview(error.instance())).to_string())
        })
    }
}

/// Replaces each pattern, under unknown keywords too, since a reference may lead there.
#[cfg(feature = "validation")]
fn respell_patterns(schema: &mut Value, spell: &mut dyn FnMut(&str) -> String) {
    use super::{references::merge, tree::TABLES};
    if let Value::Array(schemas) = schema {
        return schemas.iter_mut().for_each(|schema| respell_patterns(schema, spell));
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "default" | "examples", _) => {}
            ("pattern", Value::String(pattern)) => *pattern = spell(pattern),
            ("patternProperties", Value::Object(keyed)) => {
                for (pattern, mut rule) in std::mem::take(keyed) {
                    respell_patterns(&mut rule, spell);
                    match keyed.entry(spell(&pattern)) {
                        serde_json::map::Entry::Vacant(free) => drop(free.insert(rule)),
                        serde_json::map::Entry::Occupied(same) => merge(same.into_mut(), rule),
                    }
                }
            }
            (keyword, Value::Object(named)) if TABLES.contains(&keyword) => {
                named.values_mut().for_each(|schema| respell_patterns(schema, spell));
            }
            (_, other) => respell_patterns(other, spell),
        }
    }
}

#[cfg(not(feature = "validation"))]
#[derive(Debug)]
pub(super) enum Validator {}

#[cfg(not(feature = "validation"))]
impl Validator {
    pub(super) fn new(_: &Value, at: Option<&str>) -> Result<Self, String> {
        Err(fault(at.unwrap_or_default(), NEEDS_FEATURE))
    }

    pub(super) fn accepts(&self, _: &Value) -> bool {
        match *self {}
    }

    pub(super) fn check(&self, _: &Value) -> Result<(), String> {
        match *self {}
    }
}
