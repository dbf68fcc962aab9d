//! Decoding arguments against a compiled input schema.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    HeaderParam,
    alias::{Aliases, Decode},
    digits,
    ignored::Parameters,
    mend::mend_at,
    report::{clip, line},
    rules::{Origin, ROOT, Rules},
    scan,
    untagged::{Errors, Untagged},
    validator::Validator,
};

#[derive(Debug)]
pub(crate) struct Checker {
    pub(super) rules: Rules,
    /// Present for a hand-written schema, and for a derived one that the rules cover only in part.
    pub(super) validator: Option<Validator>,
    pub(super) untagged: Option<Untagged>,
    pub(super) parameters: Parameters,
    pub(super) header_params: Vec<HeaderParam>,
    /// What an input without parameters is decoded from, whatever it is sent.
    pub(super) stand_in: Option<&'static str>,
}

/// Whether a value that does not fit, but has exactly one meaning, is repaired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mending {
    On,
    /// `null` still counts as absent, for optional inputs and for the arguments as a whole.
    Off,
    /// Not even that.
    Exact,
}

impl Checker {
    /// Decodes the JSON text of a call's arguments. The error is written for a model.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        arguments: Option<&str>,
        mending: Mending,
    ) -> Result<T, String> {
        let text = arguments.unwrap_or("{}");
        if self.validator.is_none()
            && self.untagged.is_none()
            && scan::fits(&self.rules, text)
            && let Ok(decoded) = serde_json::from_str(self.stand_in.unwrap_or(text))
        {
            return Ok(decoded);
        }
        self.mend_and_decode(self.parse(text)?, text, mending)
    }

    /// Decodes arguments that are already parsed, with the same outcome as [`Self::decode`].
    pub(crate) fn decode_value<T: DeserializeOwned>(
        &self,
        arguments: Value,
        mending: Mending,
    ) -> Result<T, String> {
        let text = arguments.to_string();
        self.mend_and_decode(arguments, &text, mending)
    }

    /// `sent` is the text that `arguments` were parsed from.
    fn mend_and_decode<T: DeserializeOwned>(
        &self,
        arguments: Value,
        sent: &str,
        mending: Mending,
    ) -> Result<T, String> {
        let arguments = self.conform(arguments, mending, complaint::<T>)?;
        let decoded = T::deserialize(&arguments).or_else(|_| {
            // Only text can hold a 128-bit integer. It also gives better errors than a `Value`,
            // which under `arbitrary_precision` says only "invalid number".
            let text = digits::restore(&arguments, sent);
            let mut source = serde_json::Deserializer::from_str(&text);
            serde_path_to_error::deserialize(&mut source).map_err(|error| {
                let problem = match stopped_inside_number(error.inner(), &text) {
                    true => "a 128-bit integer must be written with all its digits".to_owned(),
                    false => clip(&problem(error.inner()), 400),
                };
                refusal(&[line(&error.path().to_string(), &problem)])
            })
        })?;
        if let Some(untagged) = &self.untagged {
            untagged.check(&arguments, Errors::of::<T>).map_err(|fault| refusal(&[fault]))?;
        }
        Ok(decoded)
    }

    pub(crate) fn header_params(&self) -> &[HeaderParam] {
        &self.header_params
    }

    pub(crate) fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn parse(&self, text: &str) -> Result<Value, String> {
        scan::parse(&self.rules, text).map_err(|error| {
            refusal(&[format!(
                "cannot be read ({error}); send whole Unicode characters, with no lone surrogate, \
                 and nest less than 128 levels deep"
            )])
        })
    }

    fn conform(
        &self,
        mut arguments: Value,
        mending: Mending,
        decode: Decode,
    ) -> Result<Value, String> {
        if let Some(text) = self.stand_in {
            return self.parse(text);
        }
        let is_nothing = arguments == "null" || arguments == "";
        if arguments.is_null() || (mending == Mending::On && is_nothing) {
            arguments = json!({});
        }
        let absent = self.header_params.iter().filter(|param| param.find(&arguments).is_null());
        let absent: Vec<_> = absent.collect();
        let aliases = (self.rules.origin == Origin::Derived).then(|| Aliases::new(decode));
        mend_at(&self.rules, ROOT, &mut arguments, mending, aliases)
            .map_err(|faults| refusal(&faults))?;
        // Under an alias, a value would reach the handler with no header to announce it.
        if let Some(param) = absent.iter().find(|param| !param.find(&arguments).is_null()) {
            let problem = "is repeated in a header, so it must be sent under this exact name";
            return Err(refusal(&[line(&param.path().join("."), problem)]));
        }
        if let Some(validator) = &self.validator {
            validator.check(&arguments).map_err(|fault| refusal(&[fault]))?;
        }
        Ok(arguments)
    }
}

fn complaint<T: DeserializeOwned>(text: &str) -> Option<String> {
    serde_json::from_str::<T>(text).err().as_ref().map(problem)
}

/// serde_json reads a 128-bit integer up to a point or an exponent, and takes that for bad syntax.
fn stopped_inside_number(error: &serde_json::Error, one_line: &str) -> bool {
    let last_read = error.column().checked_sub(1).and_then(|at| one_line.as_bytes().get(at));
    error.is_syntax() && matches!(last_read, Some(b'.' | b'e'))
}

/// serde's message, without a position in text that the client never wrote.
fn problem(error: &serde_json::Error) -> String {
    let said = error.to_string();
    said.rsplit_once(" at line ").map_or(&*said, |(problem, _)| problem).to_owned()
}

fn refusal(faults: &[String]) -> String {
    match faults {
        [only] => format!("Invalid arguments: {only}"),
        _ => format!("Invalid arguments:\n- {}", faults.join("\n- ")),
    }
}
