//! Elicitation forms: flat schemas that a client can show, and the answers to them.

use std::{any, collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::{
    derive::derive,
    mend::{Mending, mend, mend_at, whole_float},
    purpose::Purpose,
    ranges::bound_each_f32,
    report::Mismatch,
    rules::{ROOT, Rules, SchemaOrigin},
    tree::list,
};
use crate::base::ValueBudget;

/// The formats that the specification allows in a form.
const FORMATS: &[&str] = &["date", "date-time", "email", "uri"];

/// What schemars gives for a type: its schema, and those that it refers to.
type Generated = (Schema, Map<String, Value>);

/// A form's schema as it is sent, and the rules that an answer must fit.
pub(crate) struct Form {
    pub(crate) schema: Value,
    rules: Rules,
}

impl Form {
    pub(crate) fn derived<T: JsonSchema>() -> Result<Arc<Self>, String> {
        Self::recall(any::type_name::<T>(), T::json_schema, derive::<T>)
    }

    /// The type's last form, unless schemars now generates something else. That is rare, but a
    /// default can come from a function, and two types can have one name. Generating costs far less
    /// than making a form of the result.
    fn recall(
        name: &'static str,
        generate: fn(&mut SchemaGenerator) -> Schema,
        derive: fn(Purpose) -> Value,
    ) -> Result<Arc<Self>, String> {
        static KNOWN: RwLock<BTreeMap<&str, (Generated, Arc<Form>)>> = RwLock::new(BTreeMap::new());
        let mut generator = SchemaGenerator::default();
        let generated = (generate(&mut generator), generator.take_definitions(false));
        if let Some((_, form)) = KNOWN.read().get(name).filter(|(known, _)| *known == generated) {
            return Ok(form.clone());
        }
        let form = Arc::new(Self::of_whole(derive(Purpose::OpenInput))?);
        KNOWN.write().insert(name, (generated, form.clone()));
        Ok(form)
    }

    fn of_whole(mut whole: Value) -> Result<Self, String> {
        let schema = flat(&whole)?;
        bound_each_f32(&mut whole);
        Ok(Self { schema, rules: Rules::compile(&flat(&whole)?, SchemaOrigin::Written) })
    }

    /// Fails unless the form is flat and well formed.
    pub(crate) fn written(schema: Value) -> Result<Self, String> {
        check_fields(&schema)?;
        let rules = Rules::compile(&schema, SchemaOrigin::Written);
        let faults = rules.faults.iter().filter(|fault| !fault.needs_validation());
        match faults.map(ToString::to_string).min() {
            Some(fault) => Err(fault),
            None => Ok(Self { schema, rules }),
        }
    }

    /// Drops what the form did not ask for, and mends and checks the rest. Formats and patterns are
    /// checked only with the `validation` feature.
    pub(crate) fn check_answer(
        &self,
        content: &mut Map<String, Value>,
        mending: Mending,
        budget: ValueBudget,
    ) -> Result<(), String> {
        let form = &self.rules.nodes[ROOT];
        content.retain(|name, value| {
            let Some(field) = form.properties.get(name) else { return false };
            // Hosts send a field that the user left blank as "".
            let is_left_blank = value == ""
                && !form.required.contains(name)
                && mend_at(&self.rules, *field, value, Mending::Off, budget, None).is_err();
            !value.is_null() && !is_left_blank
        });
        for (name, value) in content.iter_mut() {
            // To JSON Schema 18.0 is an integer, but not to serde.
            if self.schema["properties"][name]["type"] == "integer"
                && let Some(whole) = value.as_number().and_then(whole_float)
            {
                *value = whole.into();
            }
        }
        let mut answer = Value::Object(std::mem::take(content));
        let checked = mend(&self.rules, &mut answer, mending, budget);
        if let Value::Object(fields) = answer {
            *content = fields;
        }
        checked.map_err(|faults| Mismatch::join(&faults))
    }
}

/// Reduces a derived schema to the keywords that the specification lists for a form. Fails if a
/// field is not flat.
fn flat(schema: &Value) -> Result<Value, String> {
    let is_struct = schema["type"] == "object"
        && ["oneOf", "anyOf", "patternProperties"].iter().all(|key| schema.get(key).is_none())
        && !schema["additionalProperties"].is_object();
    if !is_struct && schema["type"] != "null" {
        return Err("a form is a struct with named fields, and no flattened enum or map".to_owned());
    }
    let mut form = json!({"type": "object", "properties": {}});
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let mut field = only(field, keywords(name, field)?);
        if let Some(items) = field.get_mut("items") {
            *items = only(items, &["type", "enum"]);
        }
        form["properties"][name] = field;
    }
    if let Some(required) = schema.get("required") {
        form["required"] = required.clone();
    }
    Ok(form)
}

/// Checks that a hand-written form has only flat fields, and requires only fields that it has.
fn check_fields(schema: &Value) -> Result<(), String> {
    let fields = schema["properties"].as_object().filter(|_| schema["type"] == "object");
    let fields = fields.ok_or(r#"a form needs "type": "object" and "properties""#)?;
    for (name, field) in fields {
        keywords(name, field)?;
        if field.get("format").is_some_and(|format| !is_listed(format)) {
            return Err(format!(
                "the format of field `{name}` must be one of {}",
                FORMATS.join(", ")
            ));
        }
    }
    let is_field = |name: &&Value| name.as_str().is_some_and(|name| fields.contains_key(name));
    if let Some(name) = list(&schema["required"]).iter().find(|name| !is_field(name)) {
        return Err(format!("the form requires {name}, but has no such field"));
    }
    Ok(())
}

/// The values that an enum or boolean property can have, as text.
pub(crate) fn choices(property_schema: &Value) -> Vec<String> {
    let schema = property_schema;
    let listed = schema.get("const").map_or(list(&schema["enum"]), std::slice::from_ref);
    if listed.is_empty() && schema["type"] == "boolean" {
        return vec!["true".to_owned(), "false".to_owned()];
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let branches = list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"]));
    listed.iter().filter(|v| !v.is_null()).map(text).chain(branches.flat_map(choices)).collect()
}

/// The keywords that a field of this kind may have, or an error if it is not flat.
fn keywords(name: &str, field: &Value) -> Result<&'static [&'static str], String> {
    let all = |values: &Value, is_good: fn(&Value) -> bool| {
        values.as_array().is_some_and(|values| values.iter().all(is_good))
    };
    let is_titled: fn(&Value) -> bool = |v| v["const"].is_string() && v["title"].is_string();
    let is_text = field.get("enum").is_none()
        && field.get("oneOf").is_none_or(|options| all(options, is_titled));
    let items = &field["items"];
    let is_multi_select = (items["type"] == "string" && all(&items["enum"], Value::is_string))
        || all(&items["anyOf"], is_titled);
    Ok(match field["type"].as_str() {
        Some("string") if all(&field["enum"], Value::is_string) => {
            &["type", "title", "description", "default", "enum"]
        }
        Some("string") if is_text => &[
            "type",
            "title",
            "description",
            "default",
            "minLength",
            "maxLength",
            "format",
            "oneOf",
        ],
        Some("integer" | "number") => {
            &["type", "title", "description", "default", "minimum", "maximum"]
        }
        Some("boolean") => &["type", "title", "description", "default"],
        Some("array") if is_multi_select => {
            &["type", "title", "description", "default", "items", "minItems", "maxItems"]
        }
        _ => {
            return Err(format!(
                "field `{name}` is not flat: a form holds only strings, numbers, booleans, enums \
                 of strings, and lists of such enums"
            ));
        }
    })
}

/// A copy of `schema` with only these keywords, and with no format that a form cannot have.
fn only(schema: &Value, keywords: &[&str]) -> Value {
    let kept = schema.as_object().into_iter().flatten().filter(|(key, value)| {
        keywords.contains(&key.as_str()) && (*key != "format" || is_listed(value))
    });
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn is_listed(format: &Value) -> bool {
    FORMATS.iter().any(|listed| format == listed)
}
