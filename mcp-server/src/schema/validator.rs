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
        let mut schema = schema.clone();
        respell_patterns(&mut schema);
        let options = jsonschema::options().offline().should_validate_formats(true);
        // Another crate in the build may turn on the validator's own checks of these.
        let options = (ANNOTATION_FORMATS.into_iter())
            .fold(options, |options, format| options.with_format(format, |_| true));
        options.build(&schema).map(Self).map_err(|error| {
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

/// Gives each pattern the spelling in which the validator matches what JavaScript would. It looks
/// under unknown keywords too, since a reference may lead there.
#[cfg(feature = "validation")]
fn respell_patterns(schema: &mut Value) {
    use super::{pattern::for_validator, references::merge, tree::TABLES};
    if let Value::Array(schemas) = schema {
        return schemas.iter_mut().for_each(respell_patterns);
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "default" | "examples", _) => {}
            ("pattern", Value::String(pattern)) => *pattern = for_validator(pattern),
            ("patternProperties", Value::Object(keyed)) => {
                for (pattern, mut rule) in std::mem::take(keyed) {
                    respell_patterns(&mut rule);
                    match keyed.entry(for_validator(&pattern)) {
                        serde_json::map::Entry::Vacant(free) => drop(free.insert(rule)),
                        serde_json::map::Entry::Occupied(same) => merge(same.into_mut(), rule),
                    }
                }
            }
            (keyword, Value::Object(named)) if TABLES.contains(&keyword) => {
                named.values_mut().for_each(respell_patterns);
            }
            (_, other) => respell_patterns(other),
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
