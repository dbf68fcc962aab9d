//! Keeping an untagged enum from giving a value to a variant whose rules it breaks.
//!
//! A schema admits a value that fits any variant. serde gives it to the first variant that can read
//! it, and knows nothing of a `range`, `length` or `pattern`. So a payment of 5000 with an approver
//! can pass the schema as an `Approved`, and arrive as a `Small`, whose amount is at most 100.
//!
//! The schema alone cannot say which variant serde takes, since a type may refuse a value by
//! itself, as an `IpAddr` does. But each variant that serde passes over makes one error. So:
//!
//! 1. A walk finds whether any variant with the value's shape has a rule that the value breaks.
//!    Most often none has, and the check ends.
//! 2. Otherwise the arguments are decoded once more, and the [`errors`] are counted.
//! 3. A second walk works out how many errors each choice of variants would make. The call is
//!    refused if the count fits a choice that breaks a rule.

mod errors;
mod reading;

use std::{collections::HashMap, ptr};

pub(super) use errors::Errors;
use reading::{Count, Reading, Shape};
use serde_json::{Map, Value};

use super::{
    report::{Fault, Problem, Step, explain},
    rules::{Id, Node, Origin, Others, ROOT, Rules, Type, type_of},
};

/// The rules of an input that has an untagged enum whose variants overlap.
#[derive(Debug)]
pub(super) struct Untagged(Rules);

impl Untagged {
    /// `None` unless the input needs this check. `as_generated` gives its schema before it was made
    /// portable, which still has the variants in serde's order.
    pub(super) fn new(enforced: &Rules, as_generated: impl FnOnce() -> Value) -> Option<Self> {
        const TYPES: [Type; 4] = [Type::Integer, Type::String, Type::Array, Type::Object];
        let overlap = |variants: &Vec<Id>| {
            let taking =
                |kind| variants.iter().filter(move |id| enforced.nodes[**id].has_type(kind));
            TYPES.into_iter().any(|kind| taking(kind).count() > 1)
        };
        let is_needed =
            enforced.nodes.iter().any(|node| node.has_any_of && node.unions.iter().any(overlap));
        is_needed.then(|| Self(Rules::compile(&as_generated(), Origin::Derived)))
    }

    /// Checks arguments that fit their schema. `decode` is [`Errors::of`] for their type.
    pub(super) fn check(
        &self,
        arguments: &Value,
        decode: fn(&Value) -> Option<Errors>,
    ) -> Result<(), String> {
        let walk = |errors| {
            Walk { rules: &self.0, errors, known: HashMap::new() }.part(ROOT, arguments).suspect
        };
        let Some(suspect) = walk(None) else { return Ok(()) };
        let errors = decode(arguments);
        match errors.as_ref().map_or(Some(suspect), |errors| walk(Some(errors))) {
            Some(fault) => {
                let cause = "the first alternative with this shape is the one that counts";
                Err(format!("{} ({cause})", explain(&self.0, &fault)))
            }
            None => Ok(()),
        }
    }
}

struct Walk<'a> {
    rules: &'a Rules,
    /// `None` in the first walk.
    errors: Option<&'a Errors>,
    /// The readings by the targets of references, which keep nested enums from taking exponential
    /// time.
    known: HashMap<(Id, *const Value), Reading<'a>>,
}

impl<'a> Walk<'a> {
    /// Reads the root, a field or an item, and compares the errors that were counted for it.
    fn part(&mut self, id: Id, value: &'a Value) -> Reading<'a> {
        let reading = self.visit(id, value);
        // A flattened `Option` makes an error for a missing field too, which no schema requires.
        let is_required = |name: &str| {
            self.rules.nodes.iter().any(|node| node.required.iter().any(|it| it == name))
        };
        match self.errors.and_then(|errors| errors.count(value, is_required)) {
            Some(counted) => reading.settled_by(counted),
            None => reading,
        }
    }

    fn visit(&mut self, id: Id, value: &'a Value) -> Reading<'a> {
        let node = &self.rules.nodes[id];
        let mut reading = own_reading(id, node, value);
        match value {
            _ if reading.shape == Shape::Other => return reading,
            Value::Object(fields) => reading.and(self.object(node, fields)),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    reading.and(self.part(node.item(index), item).under(Step::Item(index)));
                }
            }
            _ => {}
        }
        for &target in &node.all {
            reading.and(self.remembered(target, value));
        }
        for variants in &node.unions {
            let mut variants = variants.iter().map(|variant| self.visit(*variant, value));
            reading.and(match value {
                // An `Option` takes it with no error, and a unit variant after some.
                Value::Null if node.has_any_of => Reading::of_null(variants.collect()),
                _ if node.has_any_of => Reading::of_untagged(variants),
                // A tag takes serde straight to its variant. A name that none has may be an alias.
                _ => (variants.find(|variant| variant.shape != Shape::Other)).unwrap_or(
                    if value.is_string() { Reading::default() } else { Reading::other() },
                ),
            });
        }
        // An `Option` looks like an enum with a variant for `null`, but makes no errors of its own.
        let is_null = |id: &Id| self.rules.nodes[*id].types.as_deref() == Some(&[Type::Null]);
        let may_be_option = node.unions.iter().flatten().any(is_null);
        if node.forwards && !may_be_option { reading } else { reading.may_refuse_at_once() }
    }

    fn remembered(&mut self, id: Id, value: &'a Value) -> Reading<'a> {
        let key = (id, ptr::from_ref(value));
        if let Some(reading) = self.known.get(&key) {
            return reading.clone();
        }
        // A reference that leads back to itself adds nothing.
        self.known.insert(key, Reading::default());
        let reading = self.visit(id, value);
        self.known.insert(key, reading.clone());
        reading
    }

    fn object(&mut self, node: &Node, fields: &'a Map<String, Value>) -> Reading<'a> {
        let lacks_field = node.required.iter().any(|name| !fields.contains_key(name));
        let mut reading = if lacks_field { Reading::other() } else { Reading::default() };
        for (name, value) in fields {
            reading.and(match (node.fields(name).next(), node.others) {
                (Some(id), _) | (None, Others::Checked(id)) => {
                    self.part(id, value).under(Step::Field(name))
                }
                (None, Others::Refused) => Reading::other(),
                (None, Others::Allowed | Others::Dropped) => continue,
            });
        }
        reading
    }
}

/// How a value fits one node, without what it holds.
fn own_reading<'a>(id: Id, node: &Node, value: &'a Value) -> Reading<'a> {
    let kind = if value.is_f64() { Type::Number } else { type_of(value) };
    // An integer past 64 bits is a float here, and has no fraction.
    let is_of_type = node.has_type(kind) || value.is_number() && node.admits(value);
    if !is_of_type || node.tag().is_some_and(|tag| tag != value) {
        return Reading::other();
    }
    // An enum refuses by itself a name that is neither listed nor an alias.
    if node.choices.is_some() || node.admits(value) && node.admits_items(value) {
        return Reading::default();
    }
    let suspect = Some(Fault { path: Vec::new(), problem: Problem::Misfit(id, value) });
    if has_only_rules_of_a_type(node) {
        Reading { shape: Shape::Doubtful, suspect, ..Reading::default() }
    } else {
        Reading { breaking: Some(Count::default()), suspect, ..Reading::default() }
    }
}

/// Whether the rules are those of an array, a tuple, a `char` or a narrow or unsigned integer. Such
/// a type refuses what breaks them, but an attribute can make the same rules.
fn has_only_rules_of_a_type(node: &Node) -> bool {
    const LIMITS: [i64; 7] = [0, 255, 65_535, -128, 127, -32_768, 32_767];
    let is_limit = |limit: Option<i64>| limit.is_some_and(|limit| LIMITS.contains(&limit));
    node.bounds.iter().all(|bound| is_limit(bound.limit.as_i64()) && !node.has_type(Type::Number))
        && node.count.as_ref().is_none_or(|count| count.start() == count.end())
        && node.length.as_ref().is_none_or(|length| *length == (1..=1))
        && node.shapes.is_empty()
        && !node.unique
}
