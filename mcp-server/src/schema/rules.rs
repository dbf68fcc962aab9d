//! The rules of a schema, in the form that `scan` and `mend` enforce.
//!
//! The rules admit whatever the schema admits. Where they admit more, [`Rules::partial`] says so,
//! and the full validator has the last word.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashSet},
    ops::RangeInclusive,
};

use serde_json::{Number, Value};

use super::{digits::is_integer, summary::Summary, validator::Validator};

/// The formats that JSON Schema defines. Others, such as `uint32`, upset some hosts.
pub(super) const FORMATS: &[&str] = &[
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "idn-email",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "time",
    "uri",
    "uri-reference",
    "uri-template",
    "uuid",
];

/// Where a schema came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Derived,
    Written,
}

/// The place of a [`Node`] in its [`Rules`].
pub(super) type Id = usize;
/// The node that admits every value.
pub(super) const ANY: Id = 0;
pub(super) const ROOT: Id = 1;

#[derive(Debug)]
pub(super) struct Rules {
    pub(super) origin: Origin,
    pub(super) nodes: Vec<Node>,
    /// The places of the keywords that the nodes do not enforce.
    pub(super) partial: Vec<String>,
    /// What is malformed in the schema, or cannot be compiled without the `validation` feature.
    pub(super) faults: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

/// One subschema. The default admits every value.
#[derive(Debug, Default)]
pub(super) struct Node {
    pub(super) types: Option<Vec<Type>>,
    pub(super) choices: Option<Vec<Value>>,
    pub(super) bounds: Vec<Bound>,
    pub(super) length: Option<RangeInclusive<u64>>,
    /// Patterns and formats, each with the words that describe it.
    pub(super) shapes: Vec<(String, Validator)>,
    pub(super) count: Option<RangeInclusive<u64>>,
    pub(super) unique: bool,
    pub(super) prefix: Vec<Id>,
    pub(super) items: Id,
    pub(super) properties: BTreeMap<String, Id>,
    pub(super) required: Vec<String>,
    pub(super) keyed: Vec<(Key, Id)>,
    pub(super) others: Others,
    /// `$ref` and `allOf`.
    pub(super) all: Vec<Id>,
    /// `anyOf` and `oneOf`.
    pub(super) unions: Vec<Vec<Id>>,
    /// Whether a union is an `anyOf`, which is how an untagged enum is derived.
    pub(super) has_any_of: bool,
    /// Set if the node does nothing but name a reference or one union.
    pub(super) forwards: bool,
    pub(super) summary: Summary,
}

#[derive(Debug)]
pub(super) struct Bound {
    pub(super) limit: Number,
    pub(super) words: &'static str,
    pub(super) holds: fn(Ordering) -> bool,
}

impl Bound {
    pub(super) fn admits(&self, number: &Number) -> bool {
        compare(number, &self.limit).is_some_and(self.holds)
    }
}

/// What becomes of the fields that an object's schema does not name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Others {
    #[default]
    Allowed,
    Checked(Id),
    Refused,
    /// Hidden from the type, where an alias that went unnoticed would get past its field's rules.
    Dropped,
}

/// A pattern for the keys of a map. Integer keys need no regex, and so no feature.
#[derive(Debug)]
pub(super) enum Key {
    Unsigned,
    Signed,
    Matching(Validator),
}

impl Key {
    fn matches(&self, key: &str) -> bool {
        match self {
            Self::Unsigned => !key.starts_with('-') && is_integer(key),
            Self::Signed => is_integer(key),
            Self::Matching(pattern) => pattern.accepts(&key.into()),
        }
    }
}

impl Node {
    pub(super) fn has_type(&self, wanted: Type) -> bool {
        let covers = |own: &Type| *own == wanted || (*own, wanted) == (Type::Number, Type::Integer);
        self.types.as_ref().is_none_or(|types| types.iter().any(covers))
    }

    pub(super) fn summarized(self) -> Self {
        Self { summary: Summary::of(&self), ..self }
    }

    fn lists(&self, is_it: impl Fn(&Value) -> bool) -> bool {
        self.choices.as_ref().is_none_or(|choices| choices.iter().any(is_it))
    }

    pub(super) fn admits_text(&self, text: &str) -> bool {
        self.has_type(Type::String)
            && self.lists(|choice| choice == text)
            && self.length.as_ref().is_none_or(|l| l.contains(&(text.chars().count() as u64)))
            && self.shapes.iter().all(|(_, shape)| shape.accepts(&text.into()))
    }

    pub(super) fn admits_count(&self, items: usize) -> bool {
        self.count.as_ref().is_none_or(|count| count.contains(&(items as u64)))
    }

    /// Checks how many items an array has, and that none is repeated which must not be.
    pub(super) fn admits_items(&self, value: &Value) -> bool {
        let Value::Array(items) = value else { return true };
        let repeats = self.unique && items.iter().collect::<HashSet<_>>().len() < items.len();
        !repeats && self.admits_count(items.len())
    }

    /// Checks `value` itself, but not what it holds.
    pub(super) fn admits(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.admits_text(text),
            Value::Number(number) => {
                let whole = !number.is_f64() || number.as_f64().is_some_and(|f| f.fract() == 0.0);
                let equals = |n: &Number| compare(number, n) == Some(Ordering::Equal);
                self.has_type(if whole { Type::Integer } else { Type::Number })
                    && self.lists(|choice| choice.as_number().is_some_and(equals))
                    && self.bounds.iter().all(|bound| bound.admits(number))
            }
            _ => self.has_type(type_of(value)) && self.lists(|choice| choice == value),
        }
    }

    /// The nodes that apply to a field by its name or by a pattern.
    pub(super) fn fields(&self, name: &str) -> impl Iterator<Item = Id> {
        let keyed = self.keyed.iter().filter(move |(key, _)| key.matches(name));
        self.properties.get(name).copied().into_iter().chain(keyed.map(|(_, id)| *id))
    }

    /// The only value allowed, if there is just one.
    pub(super) fn tag(&self) -> Option<&Value> {
        self.choices.as_ref().filter(|choices| choices.len() == 1)?.first()
    }

    pub(super) fn item(&self, index: usize) -> Id {
        self.prefix.get(index).copied().unwrap_or(self.items)
    }
}

pub(super) fn type_of(value: &Value) -> Type {
    match value {
        Value::Null => Type::Null,
        Value::Bool(_) => Type::Boolean,
        Value::Number(_) => Type::Integer,
        Value::String(_) => Type::String,
        Value::Array(_) => Type::Array,
        Value::Object(_) => Type::Object,
    }
}

fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    let whole = |number: &Number| {
        let float = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e38);
        number.as_i128().or_else(|| float().map(|float| float as i128))
    };
    match (whole(a), whole(b)) {
        // Floats cannot tell large integers apart.
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}
