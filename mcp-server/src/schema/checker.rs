//! Decoding arguments against a compiled input schema.

use std::ptr;

use mcp_protocol::frame::MAX_DEPTH;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    alias::{Aliases, TryDecode},
    digits::OriginalDigits,
    header::HeaderParam,
    ignored::ParameterNames,
    mend::{Mending, mend_at},
    rules::{ROOT, Rules, SchemaOrigin},
    scan,
    untagged::{CountErrors, DiscardedErrors, UntaggedCheck},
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

/// Decodes as a handler's type, and keeps only what that shows of the arguments. With these, little
/// of the checker is generic, which makes a server of many tools quicker to build.
#[derive(Clone, Copy)]
pub(crate) struct Probes {
    complaint: TryDecode,
    count_errors: CountErrors,
}

impl Probes {
    pub(crate) fn of<T: DeserializeOwned>() -> Self {
        Self { complaint: complaint::<T>, count_errors: DiscardedErrors::of::<T> }
    }
}

/// Decodes JSON text as a handler's type, and keeps the value.
type Keep<'a> = &'a mut dyn FnMut(&str) -> serde_json::Result<()>;

impl Checker {
    /// Decodes the JSON text of a call's arguments. The error is written for a model.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        arguments: Option<&str>,
        mending: Mending,
        budget: ValueBudget,
    ) -> Result<T, String> {
        let mut decoded = None;
        let keep = &mut |text: &str| {
            decoded = Some(serde_json::from_str(text)?);
            Ok(())
        };
        self.decode_with(arguments.unwrap_or("{}"), mending, budget, Probes::of::<T>(), keep)?;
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
        self.conform(text, mending, budget, Probes::of::<Value>())
    }

    /// The arguments as [`Self::decode`] gives them to serde. `None` if it would refuse them.
    pub(crate) fn mended(
        &self,
        arguments: Option<&str>,
        mending: Mending,
        budget: ValueBudget,
        probes: Probes,
    ) -> Option<Value> {
        self.conform(arguments.unwrap_or("{}"), mending, budget, probes).ok()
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
        probes: Probes,
        keep: Keep<'_>,
    ) -> Result<(), String> {
        if self.fits_as_it_is(sent, budget) && keep(self.stand_in.unwrap_or(sent)).is_ok() {
            return Ok(());
        }
        let arguments = self.conform(sent, mending, budget, probes)?;
        // The type is decoded from text, since a `Value` cannot hold a 128-bit integer.
        let digits = OriginalDigits::find(&arguments, sent);
        let (text, count_errors) =
            (digits.text_of(&arguments), || (probes.count_errors)(&arguments, &digits));
        if let Err(error) = keep(&text) {
            let problem = match stopped_inside_number(&error, &text) {
                true => "a 128-bit integer must be written with all its digits".to_owned(),
                false => clip(&problem(&error), 400),
            };
            let path = count_errors().err().and_then(|refused| path_to(refused, &arguments));
            return Err(invalid_arguments(&[line(&path.unwrap_or_default(), &problem)]));
        }
        let Some(untagged) = &self.untagged else { return Ok(()) };
        untagged.check(&arguments, &|| count_errors().ok()).map_err(|it| invalid_arguments(&[it]))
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
        probes: Probes,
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
        let aliases =
            (self.rules.origin == SchemaOrigin::Derived).then(|| Aliases::new(probes.complaint));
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
