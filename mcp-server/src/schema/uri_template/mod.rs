//! URI templates (RFC 6570, levels 1 to 4). Apart from `expand`, this reads them backwards: from a
//! URI to its variables.
//!
//! The RFC defines only expansion, and several sets of values can expand to one URI. The choices
//! made here are:
//!
//! - `{name}` and `{+name}` need at least one character. Every other form may be absent.
//! - A variable takes as much as it can, but leaves room for the part after it: `{name}{.ext}`
//!   reads `a.tar.gz` as `a.tar` and `gz`.
//! - The parameters of `{?a}`, `{&a}` and `{;a}` come in any order. Unknown ones are ignored, and
//!   of a repeated one the last counts. Parameters written as literal text keep their place.
//! - `+` is a plus sign, and a `%` that starts no escape is a percent sign.

mod expand;
mod parse;
mod part;
mod split;
#[cfg(test)]
mod tests;
mod token;
mod values;

use std::cmp::Reverse;

use serde_json::{Map, Value};

pub use expand::expand_uri;
use part::{TemplatePart, VariableSlot};
use token::Token;

/// A parsed template that URIs can be matched against.
#[derive(Clone, Debug)]
pub(crate) struct UriTemplate {
    parts: Vec<TemplatePart>,
}

/// A URI that is decoded once, to be matched against many templates.
pub(crate) struct DecodedUri(Vec<Token>);

impl DecodedUri {
    /// `None` if its escapes are not UTF-8, so that it matches no template.
    pub(crate) fn new(uri: &str) -> Option<Self> {
        token::decode(uri).map(Self)
    }
}

/// How narrow a template is. Among the templates that match one URI, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Specificity {
    literal_characters: usize,
    crossable_delimiters: Reverse<usize>,
    unbounded_slots: Reverse<usize>,
}

impl UriTemplate {
    /// Parses a template. The error says what is wrong and where.
    pub(crate) fn parse(template: &str) -> Result<Self, String> {
        parse::parts(template).map(|parts| Self { parts })
    }

    /// The names of the variables, each once, in order of appearance.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        let mut seen = std::collections::HashSet::new();
        let variables = self.slots().flat_map(|slot| &slot.variables);
        variables.map(|variable| variable.name.as_str()).filter(move |name| seen.insert(*name))
    }

    /// Whether a URI can match without giving `variable` a value.
    pub(crate) fn is_optional(&self, variable: &str) -> bool {
        let required = self.slots().filter(|slot| slot.is_required());
        required.flat_map(|slot| &slot.variables).all(|other| other.name != variable)
    }

    /// The decoded values of the variables that `uri` holds, or `None` if it does not match.
    ///
    /// A value is a string. That of an exploded variable is a list of strings, or a map of
    /// strings where the URI holds `key=value` pairs.
    pub(crate) fn matches(&self, uri: &DecodedUri) -> Option<Map<String, Value>> {
        values::read(&split::among(&self.parts, &uri.0)?)
    }

    /// A template ranks higher if it has more literal text. Ties go to the one whose variables can
    /// cross fewer of `/`, `?` and `#`, and then to the one with fewer variables of unlimited
    /// length.
    pub(crate) fn specificity(&self) -> Specificity {
        let literals = self.parts.iter().map(|part| match part {
            TemplatePart::Literal(tokens) => tokens.len(),
            TemplatePart::Slot(_) => 0,
        });
        let crossable = self
            .slots()
            .filter(|slot| !slot.named)
            .flat_map(|slot| "/?#".chars().filter(|mark| !slot.stops.contains(*mark)));
        let unbounded = self.slots().filter(|slot| slot.max_length().is_none());
        Specificity {
            literal_characters: literals.sum(),
            crossable_delimiters: Reverse(crossable.count()),
            unbounded_slots: Reverse(unbounded.count()),
        }
    }

    fn slots(&self) -> impl Iterator<Item = &VariableSlot> {
        self.parts.iter().filter_map(|part| match part {
            TemplatePart::Literal(_) => None,
            TemplatePart::Slot(slot) => Some(slot),
        })
    }
}
