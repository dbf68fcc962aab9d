//! The full JSON Schema validator, which exists only with the `validation` feature.

use serde_json::Value;

use super::error::SchemaFault;

/// Formats that are sent and never enforced. Checking them takes Unicode's tables for domain names,
/// which every server would then carry.
pub(super) const ANNOTATION_FORMATS: [&str; 2] = ["idn-email", "idn-hostname"];

#[cfg(feature = "validation")]
#[derive(Debug)]
pub(super) struct Validator {
    compiled: jsonschema::Validator,
    has_unions: bool,
}

/// Up to this many values, a fault under a schema with unions is located.
#[cfg(feature = "validation")]
const MAX_EXPLAINED_VALUES: usize = 10_000;

impl Validator {
    /// Compiles a whole schema, whose `faults` so far are those that compiling its rules found.
    ///
    /// The validator stops at the first fault, which is usually among those already. So its fault
    /// is added only if it has a new place. A fault at the root says least, and is added only if
    /// there is no other.
    pub(super) fn of_whole_schema(schema: &Value, faults: &mut Vec<SchemaFault>) -> Option<Self> {
        let fault = match Self::new(schema, None) {
            Ok(validator) => return Some(validator),
            Err(fault) => fault,
        };
        let is_at_root = fault.pointer() == Some("");
        if !faults.iter().any(|known| is_at_root || known.pointer() == fault.pointer()) {
            faults.push(fault);
        }
        None
    }
}

#[cfg(feature = "validation")]
impl Validator {
    /// Compiles `schema`. A fault is reported at the pointer `at` if that is given, and otherwise
    /// at its own place in `schema`.
    pub(super) fn new(schema: &Value, at: Option<&str>) -> Result<Self, SchemaFault> {
        use super::pattern::{for_linear_engine, for_validator};
        // Make these formats accept anything, because another crate in the build may turn on the
        // validator's own checks of them.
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
        let text = schema.to_string();
        let has_unions = [r#""anyOf":"#, r#""oneOf":"#].iter().any(|key| text.contains(key));
        let new = |compiled| Self { compiled, has_unions };
        if has_boundary {
            let mut linear = respelt.clone();
            respell_patterns(&mut linear, &mut |spelling| for_linear_engine(spelling));
            let options = options.clone().with_pattern_options(jsonschema::PatternOptions::regex());
            // The linear engine cannot compile a lookaround or a backreference. A schema that has
            // one falls back to the backtracking engine, below.
            if let Ok(validator) = options.build(&linear) {
                return Ok(new(validator));
            }
        }
        options.build(&respelt).map(new).map_err(|error| {
            let problem = super::wording::clip(&error.to_string(), 300);
            SchemaFault::invalid(at.unwrap_or(error.instance_path().as_str()), problem)
        })
    }

    pub(super) fn accepts(&self, value: &Value) -> bool {
        self.compiled.is_valid(value)
    }

    /// Reports the first fault only: finding all would take memory for each bad item of a list.
    pub(super) fn check(&self, value: &Value) -> Result<(), String> {
        use super::wording::{line, preview};
        // For a union, the validator finds all the faults of every branch regardless.
        if self.has_unions && size(value) > MAX_EXPLAINED_VALUES {
            let hint = format!("with up to {MAX_EXPLAINED_VALUES} values, this error says which");
            let fault = format!("a rule of the schema is broken; {hint}");
            return if self.accepts(value) { Ok(()) } else { Err(fault) };
        }
        self.compiled.validate(value).map_err(|error| {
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

/// How many values `value` is made of.
#[cfg(feature = "validation")]
fn size(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.values().map(size).sum(),
        _ => 0,
    }
}

/// Replaces each pattern with what `spell` gives for it. It looks under unknown keywords too, since
/// a reference may lead there.
#[cfg(feature = "validation")]
fn respell_patterns(schema: &mut Value, spell: &mut dyn FnMut(&str) -> String) {
    use super::{merge::respell_pattern_keys, tree::TABLES};
    if let Value::Array(schemas) = schema {
        return schemas.iter_mut().for_each(|schema| respell_patterns(schema, spell));
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "default" | "examples", _) => {}
            ("pattern", Value::String(pattern)) => *pattern = spell(pattern),
            ("patternProperties", Value::Object(keyed)) => {
                keyed.values_mut().for_each(|schema| respell_patterns(schema, spell));
                respell_pattern_keys(keyed, |pattern| Some(spell(pattern)));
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
    pub(super) fn new(_: &Value, at: Option<&str>) -> Result<Self, SchemaFault> {
        Err(SchemaFault::NeedsValidation { at: at.unwrap_or_default().to_owned() })
    }

    pub(super) fn accepts(&self, _: &Value) -> bool {
        match *self {}
    }

    pub(super) fn check(&self, _: &Value) -> Result<(), String> {
        match *self {}
    }
}
