//! Checking a tool's results against its output schema, as clients do.

use serde_json::Value;

use super::{
    error::{SchemaFault, fail_if_any},
    mend::{Mending, mend},
    report::Mismatch,
    rules::{Rules, SchemaOrigin, Type, UnknownFields},
    scan,
    validator::Validator,
};
use crate::base::ValueBudget;

/// A compiled output schema, whose root may have any type.
#[derive(Debug)]
pub(crate) struct OutputSchema {
    rules: Rules,
    validator: Option<Validator>,
}

impl OutputSchema {
    /// Compiles a derived schema, or gives `None` if results need no check. A type keeps to its own
    /// schema except in one case: serde_json writes NaN and the infinities as `null`. So only a
    /// schema with a float needs a check.
    pub(crate) fn derived(schema: &Value) -> Option<Self> {
        let mut rules = Rules::compile(schema, SchemaOrigin::Derived);
        // An enum's variants in an output do not list the fields of the struct that flattens the
        // enum, as they do in an input. So a field that a node does not name must be allowed.
        for node in
            rules.nodes.iter_mut().filter(|node| node.unknown_fields == UnknownFields::Dropped)
        {
            node.unknown_fields = UnknownFields::Allowed;
        }
        let mut types = rules.nodes.iter().flat_map(|node| node.types.iter().flatten());
        types.any(|kind| *kind == Type::Number).then_some(Self { rules, validator: None })
    }

    /// Compiles a hand-written schema, or gives the message of each fault in it.
    pub(crate) fn written(schema: &Value) -> Result<Self, Vec<String>> {
        if !schema.is_object() {
            return Err(vec![
                SchemaFault::invalid("", "an output schema is a JSON object").to_string(),
            ]);
        }
        let mut rules = Rules::compile(schema, SchemaOrigin::Written);
        let mut faults = std::mem::take(&mut rules.faults);
        let mut validator = None;
        if cfg!(feature = "validation") {
            validator = Validator::of_whole_schema(schema, &mut faults)
                .filter(|_| !rules.unenforced.is_empty());
        } else {
            // Clients enforce an output schema themselves, so a rule that Keel cannot check is no
            // fault.
            faults.retain(|fault| !fault.needs_validation());
        }
        fail_if_any(&faults).map(|()| Self { rules, validator })
    }

    /// Checks the JSON text of a result's structured content.
    pub(crate) fn check(&self, json: Option<&str>) -> Result<(), String> {
        let json = json.ok_or("it has no structured content")?;
        let is_derived = self.rules.origin == SchemaOrigin::Derived;
        if (is_derived && !json.contains("null"))
            || (self.validator.is_none() && scan::fits(&self.rules, json))
        {
            return Ok(());
        }
        // A result that is nested too deeply to be parsed is left for the client to check.
        let Ok(mut value) = ValueBudget::UNLIMITED.parse(json) else { return Ok(()) };
        match mend(&self.rules, &mut value, Mending::Exact, ValueBudget::UNLIMITED) {
            Err(faults) if is_derived => {
                let nulled = faults.iter().find(|fault| matches!(fault, Mismatch::UnwantedNull(_)));
                let cause = "JSON has only null for NaN and infinity";
                nulled.map_or(Ok(()), |fault| Err(format!("{fault} ({cause})")))?;
            }
            outcome => outcome.map_err(|faults| Mismatch::join(&faults))?,
        }
        self.validator.as_ref().map_or(Ok(()), |validator| validator.check(&value))
    }
}
