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
//! 2. Otherwise the arguments are decoded once more, and the `decoder` counts the errors.
//! 3. A second walk works out how many errors each choice of variants would make. The call is
//!    refused if the count fits a choice that breaks a rule.

mod prediction;

use prediction::{ErrorRange, Prediction, ShapeMatch};
use serde_json::{Map, Value};

use super::{
    decoder::DiscardedErrors,
    memo::Memo,
    report::{PathStep, ValueFault, ValueProblem, explain},
    rules::{Node, NodeId, ROOT, Rules, SchemaOrigin, Type, UnknownFields, type_of},
};

/// The rules of an input that has an untagged enum whose variants overlap.
#[derive(Debug)]
pub(super) struct UntaggedCheck(Rules);

impl UntaggedCheck {
    /// `None` unless the input has an untagged enum with two variants of the same JSON type.
    /// `as_generated` gives the schema before it was made portable, which still has the variants in
    /// serde's order.
    pub(super) fn new(enforced: &Rules, as_generated: impl FnOnce() -> Value) -> Option<Self> {
        const TYPES: [Type; 4] = [Type::Integer, Type::String, Type::Array, Type::Object];
        let overlap = |variants: &Vec<NodeId>| {
            let taking =
                |kind| variants.iter().filter(move |id| enforced.nodes[**id].has_type(kind));
            TYPES.into_iter().any(|kind| taking(kind).count() > 1)
        };
        let is_needed =
            enforced.nodes.iter().any(|node| node.has_any_of && node.unions.iter().any(overlap));
        is_needed.then(|| Self(Rules::compile(&as_generated(), SchemaOrigin::Derived)))
    }

    /// Checks arguments that fit their schema. `decode` counts the errors in decoding them.
    pub(super) fn check(
        &self,
        arguments: &Value,
        decode: impl FnOnce() -> Option<DiscardedErrors>,
    ) -> Result<(), String> {
        let walk = |errors| {
            VariantWalk { rules: &self.0, errors, known: Memo::default() }
                .part(ROOT, arguments)
                .suspect
        };
        let Some(suspect) = walk(None) else { return Ok(()) };
        let errors = decode();
        match errors.as_ref().map_or(Some(suspect), |errors| walk(Some(errors))) {
            Some(fault) => {
                let cause = "the first alternative with this shape is the one that counts";
                Err(format!("{} ({cause})", explain(&self.0, &fault)))
            }
            None => Ok(()),
        }
    }
}

struct VariantWalk<'a> {
    rules: &'a Rules,
    /// The errors that were counted while decoding. `None` in the first walk.
    errors: Option<&'a DiscardedErrors>,
    known: Memo<Prediction<'a>>,
}

impl<'a> VariantWalk<'a> {
    /// Predicts for the root, a field or an item, and compares that with the errors that were
    /// counted for it.
    fn part(&mut self, id: NodeId, value: &'a Value) -> Prediction<'a> {
        let prediction = self.visit(id, value);
        // A flattened `Option` that is absent also makes a "missing field" error. No schema
        // requires that field, which is how such errors are left out of the count.
        let is_required = |name: &str| {
            self.rules.nodes.iter().any(|node| node.required.iter().any(|it| it == name))
        };
        match self.errors.and_then(|errors| errors.count(value, is_required)) {
            Some(counted) => prediction.settled_by(counted),
            None => prediction,
        }
    }

    fn visit(&mut self, id: NodeId, value: &'a Value) -> Prediction<'a> {
        let node = &self.rules.nodes[id];
        self.known.step(value);
        let mut prediction = own_prediction(id, node, value);
        match value {
            _ if prediction.shape == ShapeMatch::Other => return prediction,
            Value::Object(fields) => prediction.and(self.object(node, fields)),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    prediction.and(self.part(node.item(index), item).under(PathStep::Item(index)));
                }
            }
            _ => {}
        }
        for &target in &node.all {
            prediction.and(self.remembered(target, value));
        }
        for variants in &node.unions {
            let mut variants = variants.iter().map(|variant| self.visit(*variant, value));
            prediction.and(match value {
                // An `Option` takes `null` with no error. A unit variant takes it after one error
                // for each variant before it.
                Value::Null if node.has_any_of => Prediction::of_null(variants.collect()),
                _ if node.has_any_of => Prediction::of_untagged(variants),
                // In a tagged enum serde goes straight to the tag's variant, with no errors. A
                // string that names no variant may be an alias.
                _ => (variants.find(|variant| variant.shape != ShapeMatch::Other)).unwrap_or(
                    if value.is_string() { Prediction::default() } else { Prediction::other() },
                ),
            });
        }
        // An `Option` looks like an enum with a variant for `null`, but makes no errors of its own.
        let is_null = |id: &NodeId| self.rules.nodes[*id].types.as_deref() == Some(&[Type::Null]);
        let may_be_option = node.unions.iter().flatten().any(is_null);
        if node.forwards && !may_be_option { prediction } else { prediction.may_refuse_at_once() }
    }

    fn remembered(&mut self, id: NodeId, value: &'a Value) -> Prediction<'a> {
        Memo::recall(self, |walk| &mut walk.known, (id, value), |walk| walk.visit(id, value))
    }

    fn object(&mut self, node: &Node, fields: &'a Map<String, Value>) -> Prediction<'a> {
        let lacks_field = node.required.iter().any(|name| !fields.contains_key(name));
        let mut prediction = if lacks_field { Prediction::other() } else { Prediction::default() };
        for (name, value) in fields {
            prediction.and(match (node.fields(name).next(), node.unknown_fields) {
                (Some(id), _) | (None, UnknownFields::Checked(id)) => {
                    self.part(id, value).under(PathStep::Field(name))
                }
                (None, UnknownFields::Refused) => Prediction::other(),
                (None, UnknownFields::Allowed | UnknownFields::Dropped) => continue,
            });
        }
        prediction
    }
}

/// The prediction from one node's own rules, without looking at the value's items or fields.
fn own_prediction<'a>(id: NodeId, node: &Node, value: &'a Value) -> Prediction<'a> {
    let kind = if value.is_f64() { Type::Number } else { type_of(value) };
    // An integer past 64 bits is a float here, and has no fraction.
    let is_of_type = node.has_type(kind) || value.is_number() && node.admits(value);
    if !is_of_type || node.tag().is_some_and(|tag| tag != value) {
        return Prediction::other();
    }
    // An enum refuses by itself a name that is neither listed nor an alias.
    if node.choices.is_some() || node.admits(value) && node.admits_items(value) {
        return Prediction::default();
    }
    let suspect = Some(ValueFault { path: Vec::new(), problem: ValueProblem::Misfit(id, value) });
    if has_only_rules_of_a_type(node) {
        Prediction { shape: ShapeMatch::Doubtful, suspect, ..Prediction::default() }
    } else {
        Prediction { breaking: Some(ErrorRange::default()), suspect, ..Prediction::default() }
    }
}

/// Whether the node's rules could all come from a Rust type: an array, a tuple, a `char`, or a
/// narrow or unsigned integer. Such a type refuses a value that breaks them. But an attribute can
/// produce the same rules, and serde does not enforce those.
fn has_only_rules_of_a_type(node: &Node) -> bool {
    const LIMITS: [i64; 7] = [0, 255, 65_535, -128, 127, -32_768, 32_767];
    let is_limit = |limit: Option<i64>| limit.is_some_and(|limit| LIMITS.contains(&limit));
    node.bounds.iter().all(|bound| is_limit(bound.limit.as_i64()) && !node.has_type(Type::Number))
        && node.count.as_ref().is_none_or(|count| count.start() == count.end())
        && node.length.as_ref().is_none_or(|length| *length == (1..=1))
        && node.shapes.is_empty()
        && !node.unique
}
