//! Keeping an untagged enum from giving a value to a variant whose rules it breaks.
//!
//! A schema admits a value that fits any variant. serde gives it to the first variant that can read
//! it, and knows nothing of a `range`, `length` or `pattern`. So `{"amount": 5000, "approver": "A"}`
//! can pass as an `Approved`, and arrive as a `Small`, whose amount is at most 100.
//!
//! A broken rule does not show that this will happen, since a `u8`, an array or a type of the
//! author's refuses such a value by itself, and serde then tries the next variant. So:
//!
//! 1. A walk follows serde's order. It finds the most values that types could have refused, if the
//!    arguments were to end up with a rule broken. Most often they cannot end up so.
//! 2. If they can, they are decoded once, and the [`refusals`] are counted. More than the
//!    walk's number shows that serde passed over every variant that it had to.

mod refusals;

use std::collections::{HashMap, HashSet};

pub(super) use refusals::count as count_refusals;
use serde_json::{Map, Value};

use super::{
    ranges,
    report::{Fault, Problem, Step, explain},
    rules::{Id, Node, Origin, Others, ROOT, Rules, Type, type_of},
};

/// The rules of an input that has an untagged enum whose variants overlap.
#[derive(Debug)]
pub(super) struct Untagged {
    rules: Rules,
    /// The nodes of those enums.
    overlapping: HashSet<Id>,
}

impl Untagged {
    /// `None` unless the input needs this check. `open` gives its schema as serde reads it: a struct
    /// refuses unknown fields there only if it has `deny_unknown_fields`.
    pub(super) fn new(enforced: &Rules, open: impl FnOnce() -> Value) -> Option<Self> {
        overlapping(enforced).next()?;
        let mut schema = open();
        ranges::spell_out(&mut schema, ranges::ALL);
        // As if it were hand-written, so that a `Uuid`'s format shows when that type will refuse.
        let rules = Rules::compile(&schema, Origin::Written);
        Some(Self { overlapping: overlapping(&rules).collect(), rules })
    }

    /// Checks arguments that fit their schema. `count_refusals` decodes them as their type.
    pub(super) fn check(
        &self,
        arguments: &Value,
        count_refusals: fn(&Value) -> usize,
    ) -> Result<(), String> {
        let mut walk = Walk { untagged: self, known: HashMap::new() };
        match walk.visit(ROOT, arguments, false).breach {
            Some((most, fault)) if count_refusals(arguments) <= most => {
                let cause = "the first alternative with this shape is the one that counts";
                Err(format!("{} ({cause})", explain(&self.rules, &fault)))
            }
            _ => Ok(()),
        }
    }
}

/// What serde could make of a value, as the type of one node.
#[derive(Clone, Default)]
struct Reading<'a> {
    /// The value has another type, tag or set of fields, so serde certainly does not take it.
    is_other_shape: bool,
    /// If serde takes the value at all, it is with a rule broken.
    always_breaks: bool,
    /// The most refusals by the variants that serde tries inside the value.
    refusals: usize,
    /// Set if serde could take it with a rule broken: the most refusals in that case, and the rule.
    breach: Option<(usize, Fault<'a>)>,
}

impl<'a> Reading<'a> {
    /// Adds the reading of a part of the value, or of the same value by another node.
    fn and(&mut self, other: Self) {
        let own = self.breach.take().map(|(most, fault)| (most + other.refusals, fault));
        let theirs = other.breach.map(|(most, fault)| (most + self.refusals, fault));
        self.breach = theirs.into_iter().chain(own).max_by_key(|(most, _)| *most);
        self.refusals += other.refusals;
        self.is_other_shape |= other.is_other_shape;
        self.always_breaks |= other.always_breaks;
    }

    fn under(mut self, step: Step<'a>) -> Self {
        self.breach.iter_mut().for_each(|(_, fault)| fault.path.push(step));
        self
    }
}

struct Walk<'a> {
    untagged: &'a Untagged,
    /// The readings by the targets of references, which keep nested enums from taking exponential
    /// time.
    known: HashMap<(Id, *const Value, bool), Reading<'a>>,
}

impl<'a> Walk<'a> {
    /// Rules count only `in_variant`: inside a variant that overlaps with another.
    fn visit(&mut self, id: Id, value: &'a Value, in_variant: bool) -> Reading<'a> {
        let node = &self.untagged.rules.nodes[id];
        let mut reading = Reading::default();
        if !node.has_type(type_of(value)) || node.choices.is_some() && !node.admits(value) {
            return Reading { is_other_shape: true, ..reading };
        }
        if in_variant && !(node.admits(value) && node.admits_items(value)) {
            // A fraction is of another type than an integer, and no broken rule.
            reading.is_other_shape = value.is_f64() && !node.has_type(Type::Number);
            reading.always_breaks = true;
            let fault = Fault { path: Vec::new(), problem: Problem::Misfit(id, value) };
            reading.breach = Some((0, fault));
        }
        match value {
            Value::Object(fields) => reading.and(self.object(node, fields, in_variant)),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    reading.and(
                        self.visit(node.item(index), item, in_variant).under(Step::Item(index)),
                    );
                }
            }
            _ => {}
        }
        for &target in &node.all {
            reading.and(self.remembered(target, value, in_variant));
        }
        let in_variant = in_variant || self.untagged.overlapping.contains(&id);
        for variants in &node.unions {
            reading.and(self.variants(node, variants, value, in_variant));
        }
        reading
    }

    fn remembered(&mut self, id: Id, value: &'a Value, in_variant: bool) -> Reading<'a> {
        let key = (id, std::ptr::from_ref(value), in_variant);
        if !self.known.contains_key(&key) {
            // A reference that leads back to itself adds nothing.
            self.known.insert(key, Reading::default());
            let reading = self.visit(id, value, in_variant);
            self.known.insert(key, reading);
        }
        self.known[&key].clone()
    }

    fn object(
        &mut self,
        node: &Node,
        fields: &'a Map<String, Value>,
        in_variant: bool,
    ) -> Reading<'a> {
        let is_other_shape = node.required.iter().any(|name| !fields.contains_key(name));
        let mut reading = Reading { is_other_shape, ..Reading::default() };
        for (name, value) in fields {
            match (node.fields(name).next(), node.others) {
                (Some(id), _) | (None, Others::Checked(id)) => {
                    reading.and(self.visit(id, value, in_variant).under(Step::Field(name)));
                }
                (None, Others::Refused) => reading.is_other_shape = true,
                (None, Others::Allowed | Others::Dropped) => {}
            }
        }
        reading
    }

    fn variants(
        &mut self,
        node: &Node,
        variants: &[Id],
        value: &'a Value,
        in_variant: bool,
    ) -> Reading<'a> {
        let mut outcome = Reading { is_other_shape: true, ..Reading::default() };
        // The most refusals in the variants that serde has passed over.
        let mut before = 0;
        for &variant in variants {
            let Reading { is_other_shape, always_breaks, refusals, breach } =
                self.visit(variant, value, in_variant);
            if !is_other_shape {
                let breach = breach.map(|(most, fault)| (before + most, fault));
                let breach = breach.or(outcome.breach);
                outcome =
                    Reading { is_other_shape, always_breaks, refusals: before + refusals, breach };
                if !always_breaks {
                    return outcome;
                }
            }
            // A tag takes serde straight to its variant.
            if node.has_any_of {
                before += refusals + usize::from(always_breaks);
            }
        }
        Reading { refusals: outcome.refusals.max(before), ..outcome }
    }
}

/// The untagged enums in which two variants take the same type of JSON.
fn overlapping(rules: &Rules) -> impl Iterator<Item = Id> {
    const TYPES: [Type; 4] = [Type::Integer, Type::String, Type::Array, Type::Object];
    let overlap = move |variants: &Vec<Id>| {
        let taking = |kind| variants.iter().filter(move |id| rules.nodes[**id].has_type(kind));
        TYPES.into_iter().any(|kind| taking(kind).count() > 1)
    };
    let nodes = rules.nodes.iter().enumerate();
    nodes.filter(move |(_, node)| node.has_any_of && node.unions.iter().any(overlap)).map(|it| it.0)
}
