//! The rules of a schema, in the form that `scan` and `mend` enforce.
//!
//! The rules admit every value that the schema admits. They may admit more, since they leave some
//! keywords out. [`Rules::unenforced`] lists those, and the full validator then checks the value
//! too.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashSet},
    ops::RangeInclusive,
};

use serde_json::{Number, Value};

use super::{digits::is_integer, error::SchemaFault, summary::ScanSummary, validator::Validator};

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
pub(super) enum SchemaOrigin {
    Derived,
    Written,
}

/// The index of a [`Node`] in [`Rules::nodes`].
pub(super) type NodeId = usize;
/// The node that admits every value.
pub(super) const ANY: NodeId = 0;
/// The node of the whole schema.
pub(super) const ROOT: NodeId = 1;

/// A compiled schema.
#[derive(Debug)]
pub(super) struct Rules {
    pub(super) origin: SchemaOrigin,
    pub(super) nodes: Vec<Node>,
    /// The JSON Pointers of the keywords that the nodes do not enforce.
    pub(super) unenforced: Vec<String>,
    /// Whether the schema has a keyword that the nodes may read more loosely than the validator.
    pub(super) is_approximate: bool,
    /// What is malformed in the schema, or cannot be compiled without the `validation` feature.
    pub(super) faults: Vec<SchemaFault>,
}

impl Rules {
    /// Whether a value that the scan finds to fit needs no validator.
    pub(super) fn are_complete(&self) -> bool {
        self.unenforced.is_empty() && !self.is_approximate
    }

    /// Whether the client chooses the keys of some object, or the shape of some value.
    pub(super) fn admits_maps(&self) -> bool {
        self.nodes[ROOT..].iter().any(|node| {
            let is_whole = node.all.is_empty() && node.unions.is_empty() && node.choices.is_none();
            let takes = |kind| is_whole && node.has_type(kind);
            !node.keyed.is_empty()
                || matches!(node.unknown_fields, UnknownFields::Checked(_))
                || takes(Type::Object) && node.unknown_fields == UnknownFields::Allowed
                || takes(Type::Array) && node.items == ANY && node.prefix.is_empty()
        })
    }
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
    /// `enum` or `const`.
    pub(super) choices: Option<Vec<Value>>,
    pub(super) bounds: Vec<Bound>,
    /// `minLength` and `maxLength`.
    pub(super) length: Option<RangeInclusive<u64>>,
    /// `pattern` and `format`, each with the words that describe it in an error message.
    pub(super) shapes: Vec<(String, Validator)>,
    /// `minItems` and `maxItems`.
    pub(super) count: Option<RangeInclusive<u64>>,
    pub(super) unique: bool,
    /// `prefixItems`: the members of a tuple.
    pub(super) prefix: Vec<NodeId>,
    pub(super) items: NodeId,
    pub(super) properties: BTreeMap<String, NodeId>,
    pub(super) required: Vec<String>,
    /// `patternProperties`.
    pub(super) keyed: Vec<(KeyPattern, NodeId)>,
    pub(super) unknown_fields: UnknownFields,
    /// `$ref` and `allOf`.
    pub(super) all: Vec<NodeId>,
    /// `anyOf` and `oneOf`.
    pub(super) unions: Vec<Vec<NodeId>>,
    /// Whether a union is an `anyOf`, which is how an untagged enum is derived.
    pub(super) has_any_of: bool,
    /// Whether the node has just one reference or one union, and no other rule.
    pub(super) forwards: bool,
    pub(super) summary: ScanSummary,
}

/// A lower or upper limit on a number.
#[derive(Debug)]
pub(super) struct Bound {
    pub(super) limit: Number,
    /// How an error message introduces the limit, such as "at least".
    pub(super) words: &'static str,
    /// Given how a number compares with the limit, whether the number is admitted.
    pub(super) holds: fn(Ordering) -> bool,
}

impl Bound {
    pub(super) fn admits(&self, number: &Number) -> bool {
        compare(number, &self.limit).is_some_and(self.holds)
    }
}

/// What becomes of the fields that an object's schema does not name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum UnknownFields {
    #[default]
    Allowed,
    Checked(NodeId),
    Refused,
    /// Removed before the type is decoded. Such a field might be an alias that `alias` did not
    /// recognise, and its value would then reach the type unchecked.
    Dropped,
}

/// A key of `patternProperties`. The two patterns that schemars writes for integer keys are matched
/// without a regex, so that they work without the `validation` feature.
#[derive(Debug)]
pub(super) enum KeyPattern {
    Unsigned,
    Signed,
    Matching(Validator),
}

impl KeyPattern {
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

    /// Checks an array's number of items, and `uniqueItems`. Any other kind of value passes.
    pub(super) fn admits_items(&self, value: &Value) -> bool {
        let Value::Array(items) = value else { return true };
        let repeats = self.unique && items.iter().collect::<HashSet<_>>().len() < items.len();
        !repeats && self.admits_count(items.len())
    }

    /// Checks `value` itself, but not its items or fields, nor the node's references and unions.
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
    pub(super) fn fields(&self, name: &str) -> impl Iterator<Item = NodeId> {
        let keyed = self.keyed.iter().filter(move |(key, _)| key.matches(name));
        self.properties.get(name).copied().into_iter().chain(keyed.map(|(_, id)| *id))
    }

    /// The only value that the node admits, if there is just one, as for the tag of an enum.
    pub(super) fn tag(&self) -> Option<&Value> {
        self.choices.as_ref().filter(|choices| choices.len() == 1)?.first()
    }

    pub(super) fn item(&self, index: usize) -> NodeId {
        self.prefix.get(index).copied().unwrap_or(self.items)
    }
}

/// The type of `value`. Every number counts as an integer, which is the narrower of the two types.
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

/// Numbers from this size on may not fit an `i128`.
pub(super) const HUGE: f64 = 1e38;

/// The exact value of an integer, however it is written.
pub(super) fn exact_integer(number: &Number) -> Option<i128> {
    let float = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < HUGE);
    number.as_i128().or_else(|| float().map(|float| float as i128))
}

fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    match (exact_integer(a), exact_integer(b)) {
        // Floats cannot tell large integers apart.
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}
