//! Decoding arguments against a compiled input schema.

use std::{marker::PhantomData, ptr};

use mcp_protocol::frame::MAX_DEPTH;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    alias::{Aliases, TryDecode},
    decoder::Decoder,
    digits::OriginalDigits,
    header::HeaderParam,
    ignored::ParameterNames,
    mend::{Mending, mend_at},
    rules::{ROOT, Rules, SchemaOrigin},
    scan,
    untagged::UntaggedCheck,
    validator::Validator,
    wording::{clip, line},
};
use crate::base::{Target, ValueBudget};

/// A compiled input schema, which checks and decodes the arguments of each call.
#[derive(Debug)]
pub(crate) struct Checker {
    pub(super) rules: Rules,
    /// Present for a hand-written schema, and for a derived one that the rules cover only in part.
    pub(super) validator: Option<Validator>,
    pub(super) untagged: Option<UntaggedCheck>,
    /// `Structs` if the arguments' type has no map and no `Value` in it.
    pub(super) target: Target,
    pub(super) parameters: ParameterNames,
    pub(super) header_params: Vec<HeaderParam>,
    /// For an input without parameters, the JSON text that is decoded in place of the arguments.
    pub(super) stand_in: Option<&'static str>,
}

/// Decodes text as a handler's type, and keeps only serde's error.
#[derive(Clone, Copy)]
pub(crate) struct Probe(TryDecode);

impl Probe {
    pub(crate) fn of<T: DeserializeOwned>() -> Self {
        Self(complaint::<T>)
    }
}

/// Decodes a handler's type, and keeps the value. With this, little of the checker is generic, which
/// makes a server of many tools quicker to build.
trait Keep {
    fn keep_text(&mut self, text: &str) -> serde_json::Result<()>;
    /// Gives whether it succeeded.
    fn keep_value(&mut self, value: &Value, decoder: &Decoder<'_>) -> bool;
}

impl<T: DeserializeOwned> Keep for Option<T> {
    fn keep_text(&mut self, text: &str) -> serde_json::Result<()> {
        *self = Some(serde_json::from_str(text)?);
        Ok(())
    }

    fn keep_value(&mut self, value: &Value, decoder: &Decoder<'_>) -> bool {
        let Ok(decoded) = decoder.decode(PhantomData, value) else { return false };
        *self = Some(decoded);
        true
    }
}

impl Checker {
    /// Decodes the JSON text of a call's arguments. The error is written for a model.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        arguments: Option<&str>,
        mending: Mending,
        budget: ValueBudget,
    ) -> Result<T, String> {
        let mut decoded = None;
        self.decode_with(
            arguments.unwrap_or("{}"),
            mending,
            budget,
            Probe::of::<T>(),
            &mut decoded,
        )?;
        Ok(decoded.expect("it succeeds only after a value is kept"))
    }

    /// Like [`Self::decode`], for a handler that takes any JSON, which then needs no second parse.
    pub(crate) fn decode_any(
        &self,
        arguments: Option<&str>,
        mending: Mending,
        budget: ValueBudget,
    ) -> Result<Value, String> {
        let text = arguments.unwrap_or("{}");
        if self.fits_as_it_is(text, budget)
            && let Ok(decoded) = serde_json::from_str(text)
        {
            return Ok(decoded);
        }
        self.conform(text, mending, budget, Probe::of::<Value>())
    }

    /// The arguments as [`Self::decode`] gives them to serde. `None` if it would refuse them.
    pub(crate) fn mended(
        &self,
        arguments: Option<&str>,
        mending: Mending,
        budget: ValueBudget,
        probe: Probe,
    ) -> Option<Value> {
        self.conform(arguments.unwrap_or("{}"), mending, budget, probe).ok()
    }

    fn fits_as_it_is(&self, text: &str, budget: ValueBudget) -> bool {
        // The values of a message have been counted already, as if they all went into structs.
        (self.validator.is_none() || self.rules.are_complete())
            && self.untagged.is_none()
            && (self.target == Target::Structs
                || budget.surely_covers(text)
                || budget.check_tree(&[text]).is_ok())
            && scan::fits(&self.rules, text)
    }

    fn decode_with(
        &self,
        sent: &str,
        mending: Mending,
        budget: ValueBudget,
        probe: Probe,
        kept: &mut dyn Keep,
    ) -> Result<(), String> {
        if self.fits_as_it_is(sent, budget) && kept.keep_text(self.stand_in.unwrap_or(sent)).is_ok()
        {
            return Ok(());
        }
        let arguments = self.conform(sent, mending, budget, probe)?;
        let digits = OriginalDigits::new(&arguments, sent);
        let decoder = Decoder::new(&digits);
        // The value comes first: text cannot lend a string with escapes, nor, under
        // `arbitrary_precision`, give a flattened field a float. But only text gives a `RawValue`,
        // and serde's own words for an error.
        if !kept.keep_value(&arguments, &decoder) {
            let text = digits.text();
            kept.keep_text(&text).map_err(|error| {
                let problem = match stopped_inside_number(&error, &text) {
                    true => "a 128-bit integer must be written with all its digits".to_owned(),
                    false => clip(&problem(&error), 400),
                };
                let path = decoder.refused().and_then(|refused| path_to(refused, &arguments));
                invalid_arguments(&[line(&path.unwrap_or_default(), &problem)])
            })?;
        }
        let Some(untagged) = &self.untagged else { return Ok(()) };
        let count_errors = || {
            let decoder = Decoder::counting(&digits);
            kept.keep_value(&arguments, &decoder).then(|| decoder.into_errors())
        };
        untagged.check(&arguments, count_errors).map_err(|fault| invalid_arguments(&[fault]))
    }

    pub(crate) fn header_params(&self) -> &[HeaderParam] {
        &self.header_params
    }

    pub(crate) fn parameters(&self) -> &ParameterNames {
        &self.parameters
    }

    pub(crate) fn target(&self) -> Target {
        self.target
    }

    /// Parses and mends the arguments, and checks them against every rule of the schema.
    fn conform(
        &self,
        sent: &str,
        mending: Mending,
        mut budget: ValueBudget,
        probe: Probe,
    ) -> Result<Value, String> {
        spend(&mut budget, sent)?;
        let mut arguments = parse(sent)?;
        if let Some(text) = self.stand_in {
            return parse(text);
        }
        let is_nothing = arguments == "null" || arguments == "";
        if arguments.is_null() || (mending == Mending::On && is_nothing) {
            arguments = json!({});
        }
        let aliases = (self.rules.origin == SchemaOrigin::Derived).then(|| Aliases::new(probe.0));
        mend_at(&self.rules, ROOT, &mut arguments, mending, budget, aliases)
            .map_err(|faults| invalid_arguments(&faults))?;
        // A header parameter that was absent before mending and is present now was sent under an
        // alias. Its value would reach the handler without having been compared with the header.
        let is_new = |param: &&HeaderParam| param.is_in(&arguments) && param.find(sent).is_null();
        if let Some(param) = self.header_params.iter().find(is_new) {
            let problem = "is repeated in a header, so it must be sent under this exact name";
            return Err(invalid_arguments(&[line(&param.path().join("."), problem)]));
        }
        if let Some(validator) = &self.validator {
            validator.check(&arguments).map_err(|fault| invalid_arguments(&[fault]))?;
        }
        Ok(arguments)
    }
}

fn spend(budget: &mut ValueBudget, text: &str) -> Result<(), String> {
    budget
        .spend(text)
        .map_err(|why| invalid_arguments(&[format!("cannot be read, because of {why}")]))
}

fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| {
        invalid_arguments(&[format!(
            "cannot be read ({error}); send whole Unicode characters, with no lone surrogate, and \
             nest less than {MAX_DEPTH} levels deep"
        )])
    })
}

/// serde's error for decoding `text` as a `T`, if there is one.
fn complaint<T: DeserializeOwned>(text: &str) -> Option<String> {
    match serde_json::from_str::<T>(text) {
        Ok(_) => None,
        Err(error) => Some(problem(&error)),
    }
}

/// The steps from `root` to the value inside it that has this address.
fn path_to(address: *const Value, root: &Value) -> Option<String> {
    match root {
        _ if ptr::eq(root, address) => Some(String::new()),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(name, field)| Some(format!(".{name}{}", path_to(address, field)?))),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| Some(format!("[{index}]{}", path_to(address, item)?))),
        _ => None,
    }
}

/// Whether serde_json failed on a 128-bit integer that has a fraction or an exponent. It stops at
/// the `.` or the `e`, and reports only a syntax error.
fn stopped_inside_number(error: &serde_json::Error, one_line: &str) -> bool {
    let last_read = error.column().checked_sub(1).and_then(|at| one_line.as_bytes().get(at));
    error.is_syntax() && matches!(last_read, Some(b'.' | b'e'))
}

/// serde's message without its line and column. Those refer to text that Keel wrote, so they would
/// mislead the client.
fn problem(error: &serde_json::Error) -> String {
    let said = error.to_string();
    said.rsplit_once(" at line ").map_or(&*said, |(problem, _)| problem).to_owned()
}

fn invalid_arguments(faults: &[impl ToString]) -> String {
    let faults: Vec<_> = faults.iter().map(ToString::to_string).collect();
    match faults.as_slice() {
        [only] => format!("Invalid arguments: {only}"),
        _ => format!("Invalid arguments:\n- {}", faults.join("\n- ")),
    }
}
