//! Mending a value that does not fit its rules but has exactly one meaning, such as `"25"` for an
//! integer, or else finding its faults.
//!
//! Mending goes in rounds. In each, a walk reads the value and returns a [`Verdict`]: the faults
//! that it found, and the repair that it would make. The repair is applied, and the next round
//! begins. Only a round that finds nothing to repair succeeds, so the result has been checked as a
//! whole.
//!
//! The walk never changes the value itself. That lets it compare the verdicts of a union's
//! branches. It also lets it cache verdicts, without which nested unions would take exponential
//! time.

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use mcp_protocol::frame::MAX_DEPTH;
use serde_json::{Map, Number, Value};

use super::{
    alias::Aliases,
    digits,
    memo::Memo,
    report::{MAX_FAULTS, Mismatch, PathStep, ValueFault, ValueProblem},
    rules::{Node, NodeId, ROOT, Rules, SchemaOrigin, Type, UnknownFields, type_of},
};
use crate::base::{Unparsed, ValueBudget, json::sorted_members};

/// The most rounds for one value. A round decodes one level of JSON inside strings, or resolves one
/// level of aliases.
const MAX_ROUNDS: usize = 12;
/// How many calls of `visit` may be on the stack at once. Each level of a value can pass through
/// several references and unions, and each of those is one more call.
const MAX_NESTED_VISITS: usize = 5 * MAX_DEPTH;
/// A float of this size or more may have lost its fraction or its last digits when it was parsed.
const FIRST_INEXACT: f64 = 1e15;

/// Whether a value that does not fit, but has exactly one meaning, is repaired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mending {
    On,
    /// Nothing is converted. But `null` still counts as absent, for an optional field and for the
    /// arguments as a whole.
    Off,
    /// Nothing is converted, and `null` does not count as absent. This is for checking outputs.
    Exact,
}

/// Mends `value` to fit the whole schema, or gives the reasons why it cannot. `budget` is for
/// the JSON that it reads out of strings.
pub(super) fn mend(
    rules: &Rules,
    value: &mut Value,
    mending: Mending,
    budget: ValueBudget,
) -> Result<(), Vec<Mismatch>> {
    mend_at(rules, ROOT, value, mending, budget, None)
}

/// Like [`mend`], but against the node `id`. With `aliases`, unknown names are tried as aliases of
/// the type that the schema was derived from.
pub(super) fn mend_at(
    rules: &Rules,
    id: NodeId,
    value: &mut Value,
    mending: Mending,
    mut budget: ValueBudget,
    mut aliases: Option<Aliases>,
) -> Result<(), Vec<Mismatch>> {
    let only = |line: String| vec![Mismatch::Other(line)];
    for _ in 0..MAX_ROUNDS {
        normalize(value, 0).map_err(only)?;
        let (known, depth, met_unknown_name, unparsed) = Default::default();
        let mut walk = MendWalk {
            rules,
            mending,
            aliases: aliases.as_ref(),
            budget,
            unparsed,
            known,
            depth,
            met_unknown_name,
        };
        let verdict = walk.visit(id, value);
        if verdict.is_perfect() {
            return Ok(());
        }
        if let Some(why) = walk.unparsed.filter(|_| !verdict.faults.is_empty()) {
            return Err(only(format!("the JSON inside strings has {why}")));
        }
        budget = walk.budget;
        let faults: Vec<_> =
            verdict.faults.iter().map(|fault| Mismatch::new(rules, fault)).collect();
        let (repair, met_unknown_name) = (verdict.repair, walk.met_unknown_name);
        let mend_field =
            |id, field: &mut Value| mend_at(rules, id, field, mending, budget, None).is_ok();
        // Aliases are found by decoding the value, and serde stops at its first error. So every
        // other repair is applied first, in a round of its own. Unknown fields are not dropped yet,
        // since they may be the aliases.
        if let Some(aliases) = aliases.as_mut().filter(|_| met_unknown_name)
            && (repair
                .as_ref()
                .is_some_and(|repair| repair.apply(value, Some(&Repair::DropUnknown)))
                || aliases.resolve(rules, value, &mend_field).map_err(only)?)
        {
            continue;
        }
        match repair {
            Some(repair) if faults.is_empty() => repair.apply(value, None),
            _ => return Err(faults),
        };
    }
    Err(only("too many levels of JSON inside strings; send plain JSON".to_owned()))
}

/// The integer that a float such as `25.0` certainly stands for.
pub(super) fn whole_float(number: &Number) -> Option<i64> {
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < FIRST_INEXACT).then_some(float as i64)
}

/// Refuses a value that nests past [`MAX_DEPTH`]. The parser's own limit is not enough, because it
/// starts again for each string that mending reads as JSON.
///
/// Also turns `-0` and each number that is no 64-bit integer into an `f64`, so that the outcome is
/// the same with and without serde_json's `arbitrary_precision` feature.
fn normalize(value: &mut Value, depth: usize) -> Result<(), String> {
    match value {
        Value::Array(_) | Value::Object(_) if depth == MAX_DEPTH => {
            Err(format!("nested more than {MAX_DEPTH} levels deep"))
        }
        Value::Array(items) => items.iter_mut().try_for_each(|v| normalize(v, depth + 1)),
        Value::Object(fields) => fields.values_mut().try_for_each(|v| normalize(v, depth + 1)),
        Value::Number(number) if !number.is_u64() && number.as_i64().is_none_or(|n| n == 0) => {
            *number =
                number.as_f64().and_then(Number::from_f64).ok_or("a number is out of range")?;
            Ok(())
        }
        _ => Ok(()),
    }
}

/// A change that makes a value fit.
#[derive(Clone, PartialEq, Eq)]
enum Repair {
    Set(Value),
    /// Removes a field whose `null` means that it is absent.
    RemoveNull,
    /// Removes a field that the schema does not name.
    DropUnknown,
    Fields(BTreeMap<String, Rc<Repair>>),
    Items(BTreeMap<usize, Rc<Repair>>),
}

impl Repair {
    /// Applies the repair, but skips removals of the kind `except`. Returns whether anything
    /// changed.
    fn apply(&self, value: &mut Value, except: Option<&Self>) -> bool {
        let mut changed = false;
        match (self, value) {
            (Self::Set(new), value) => (*value, changed) = (new.clone(), true),
            (Self::Items(repairs), Value::Array(items)) => {
                for (index, repair) in repairs {
                    changed |= repair.apply(&mut items[*index], except);
                }
            }
            (Self::Fields(repairs), Value::Object(fields)) => fields.retain(|name, field| {
                let Some(repair) = repairs.get(name) else { return true };
                let goes = repair.is_removal() && except != Some(repair);
                changed |= goes || repair.apply(field, except);
                !goes
            }),
            _ => {}
        }
        changed
    }

    fn is_removal(&self) -> bool {
        matches!(self, Self::RemoveNull | Self::DropUnknown)
    }
}

/// How a value fits a node. The default is a perfect fit.
#[derive(Clone, Default)]
struct Verdict<'a> {
    repair: Option<Rc<Repair>>,
    /// Whether the repair changes a value, and does not only remove fields.
    converts: bool,
    faults: Vec<ValueFault<'a>>,
    /// Whether the type or the tag is wrong. In a union, that means that the sender meant another
    /// branch.
    is_wrong_branch: bool,
}

impl<'a> Verdict<'a> {
    fn repaired(repair: Repair) -> Self {
        let converts = !repair.is_removal();
        Self { repair: Some(Rc::new(repair)), converts, ..Self::default() }
    }

    fn failed(problem: ValueProblem<'a>) -> Self {
        Self { faults: vec![ValueFault { path: Vec::new(), problem }], ..Self::default() }
    }

    fn is_perfect(&self) -> bool {
        self.repair.is_none() && self.faults.is_empty()
    }

    /// Adds another verdict on the same value. If both repair the same place, only one repair is
    /// kept, and the next round finds the other again.
    fn and(&mut self, other: Self) {
        self.converts |= other.converts;
        self.is_wrong_branch |= other.is_wrong_branch;
        self.faults.extend(other.faults);
        self.faults.truncate(MAX_FAULTS);
        match (self.repair.as_mut().map(Rc::make_mut), other.repair.as_deref()) {
            (None, _) => self.repair = other.repair,
            (Some(Repair::Fields(own)), Some(Repair::Fields(more))) => own.extend(more.clone()),
            (Some(Repair::Items(own)), Some(Repair::Items(more))) => own.extend(more.clone()),
            _ => {}
        }
    }

    /// Turns the verdict on a field or an item into one on the object or array that holds it.
    fn under(mut self, step: PathStep<'a>) -> Self {
        self.faults.iter_mut().for_each(|fault| fault.path.push(step));
        let repair = self.repair.map(|repair| match step {
            PathStep::Field(name) => Repair::Fields([(name.to_owned(), repair)].into()),
            PathStep::Item(index) => Repair::Items([(index, repair)].into()),
        });
        Self { repair: repair.map(Rc::new), is_wrong_branch: false, ..self }
    }
}

/// One round's pass over a value.
struct MendWalk<'a> {
    rules: &'a Rules,
    mending: Mending,
    aliases: Option<&'a Aliases>,
    budget: ValueBudget,
    /// Why some string was not read as JSON.
    unparsed: Option<Unparsed>,
    /// Verdicts for the targets of references. No other node can be reached in two ways.
    known: Memo<Verdict<'a>>,
    /// How many calls of `visit` are on the stack.
    depth: usize,
    /// Whether the walk met a field or an enum value that the schema does not list. It may be an
    /// alias.
    met_unknown_name: bool,
}

impl<'a> MendWalk<'a> {
    fn visit(&mut self, id: NodeId, value: &'a Value) -> Verdict<'a> {
        let node = &self.rules.nodes[id];
        self.known.step(value);
        if self.depth == MAX_NESTED_VISITS {
            return Verdict::failed(ValueProblem::TooDeep);
        }
        if !node.admits(value) && !self.aliases.is_some_and(|known| known.is_variant(id, value)) {
            self.met_unknown_name |= node.choices.is_some() && value.is_string();
            return self.misfit(id, value);
        }
        self.depth += 1;
        let mut verdict = match value {
            Value::Object(fields) => self.object(id, fields),
            Value::Array(items) => self.array(id, value, items),
            Value::Number(number) => self.number(node, number),
            _ => Verdict::default(),
        };
        for &part in &node.all {
            verdict.and(self.remembered(part, value));
        }
        for branches in &node.unions {
            verdict.and(self.union(id, branches, value));
        }
        self.depth -= 1;
        verdict
    }

    /// Like `visit`, with the verdict cached.
    fn remembered(&mut self, id: NodeId, value: &'a Value) -> Verdict<'a> {
        Memo::recall(self, |walk| &mut walk.known, (id, value), |walk| walk.visit(id, value))
    }

    /// The verdict on a value that its node does not admit. Two such values can be repaired: a
    /// string that holds the JSON of something that fits, and `[]`, which is how PHP writes an
    /// empty map.
    fn misfit(&mut self, id: NodeId, value: &'a Value) -> Verdict<'a> {
        let node = &self.rules.nodes[id];
        let text =
            if value.as_array().is_some_and(Vec::is_empty) { Some("{}") } else { value.as_str() };
        // Where free text is admitted, a string that breaks a rule such as `maxLength` was still
        // meant as text, so it is not read as JSON.
        let is_free_text = node.has_type(Type::String) && node.choices.is_none();
        let text = text.filter(|_| self.mending == Mending::On && !is_free_text);
        // An integer past 64 bits is rounded here. For a derived type that does no harm, since
        // `digits` restores it from the client's text. The handler of a hand-written schema would
        // get the rounded number, so there the string is refused.
        let keeps_digits =
            self.rules.origin == SchemaOrigin::Derived && text.is_some_and(digits::is_integer);
        let mut budget = self.budget;
        let inner = text.and_then(|text| {
            budget.spend(text).map_err(|why| self.unparsed = Some(why)).ok()?;
            serde_json::from_str(text).ok()
        });
        let inner = inner.filter(|inner: &Value| {
            let inexact = !inner.is_i64()
                && !inner.is_u64()
                && inner.as_f64().is_some_and(|f| f.abs() >= FIRST_INEXACT);
            // Only with `arbitrary_precision` does a number parse that no float can hold.
            let is_endless = inner.is_number() && inner.as_f64().is_none();
            !inner.is_string()
                && !is_endless
                && node.admits(inner)
                && (!inexact || node.has_type(Type::Number) || keeps_digits)
        });
        match inner {
            Some(inner) => {
                self.budget = budget;
                Verdict::repaired(Repair::Set(inner))
            }
            None => Verdict {
                is_wrong_branch: !node.has_type(type_of(value)) || node.choices.is_some(),
                ..Verdict::failed(ValueProblem::Misfit(id, value))
            },
        }
    }

    /// Repairs a float such as `25.0` where only an integer fits.
    fn number(&self, node: &Node, number: &Number) -> Verdict<'a> {
        let respell = self.mending == Mending::On && !node.has_type(Type::Number);
        match whole_float(number).filter(|_| respell) {
            Some(whole) => Verdict::repaired(Repair::Set(whole.into())),
            None => Verdict::default(),
        }
    }

    fn array(&mut self, id: NodeId, value: &'a Value, items: &'a [Value]) -> Verdict<'a> {
        let node = &self.rules.nodes[id];
        if !node.admits_items(value) {
            return Verdict::failed(ValueProblem::Misfit(id, value));
        }
        let mut verdict = Verdict::default();
        for (index, item) in items.iter().enumerate() {
            if verdict.faults.len() < MAX_FAULTS {
                verdict.and(self.visit(node.item(index), item).under(PathStep::Item(index)));
            }
        }
        verdict
    }

    fn object(&mut self, id: NodeId, fields: &'a Map<String, Value>) -> Verdict<'a> {
        let node = &self.rules.nodes[id];
        let mut verdict = Verdict::default();
        // Sorted, so that `preserve_order` does not change which faults are reported.
        for (name, value) in sorted_members(fields) {
            if verdict.faults.len() < MAX_FAULTS {
                verdict.and(self.field(id, name, value).under(PathStep::Field(name)));
            }
        }
        for name in &node.required {
            let property = node.properties.get(name).copied();
            let value = fields.get(name);
            if value.is_none() {
                // The tag of an externally tagged variant is the name of its only field.
                verdict.is_wrong_branch |= node.properties.len() == 1;
                verdict.and(
                    Verdict::failed(ValueProblem::Missing(property)).under(PathStep::Field(name)),
                );
            }
            if let Some(tag) = property.and_then(|id| self.rules.nodes[id].tag()) {
                verdict.is_wrong_branch |= value != Some(tag);
            }
        }
        verdict
    }

    fn field(&mut self, parent: NodeId, name: &str, value: &'a Value) -> Verdict<'a> {
        let node = &self.rules.nodes[parent];
        let mut ids = node.fields(name).peekable();
        if ids.peek().is_none() {
            self.met_unknown_name |=
                matches!(node.unknown_fields, UnknownFields::Refused | UnknownFields::Dropped);
            return match node.unknown_fields {
                UnknownFields::Allowed => Verdict::default(),
                UnknownFields::Checked(id) => self.visit(id, value),
                UnknownFields::Refused => Verdict::failed(ValueProblem::Unknown(parent)),
                UnknownFields::Dropped => Verdict::repaired(Repair::DropUnknown),
            };
        }
        let mut verdict = Verdict::default();
        for id in ids {
            verdict.and(self.visit(id, value));
        }
        if let Some(&id) = node.properties.get(name)
            && !verdict.is_perfect()
            && self.mending != Mending::Exact
            && !node.required.iter().any(|required| required == name)
            && (value.is_null()
                || value == "null" && self.mending == Mending::On && !self.takes_text(id))
        {
            return Verdict::repaired(Repair::RemoveNull);
        }
        verdict
    }

    /// Whether the node, or one of its branches, admits free text. If so, `"null"` may be meant as
    /// that text.
    fn takes_text(&self, id: NodeId) -> bool {
        let (mut next, mut seen) = (vec![id], HashSet::new());
        while let Some(id) = next.pop() {
            let node = &self.rules.nodes[id];
            if seen.insert(id) && node.has_type(Type::String) && node.choices.is_none() {
                if node.all.is_empty() && node.unions.is_empty() {
                    return true;
                }
                next.extend(node.all.iter().chain(node.unions.iter().flatten()));
            }
        }
        false
    }

    fn union(&mut self, id: NodeId, branches: &[NodeId], value: &'a Value) -> Verdict<'a> {
        let mut verdicts = Vec::new();
        for &branch in branches {
            let verdict = self.visit(branch, value);
            if verdict.is_perfect() {
                return verdict;
            }
            verdicts.push(verdict);
        }
        choose(id, value, verdicts)
    }
}

/// Picks the verdict for a union of which no branch fits as it is.
///
/// Best is a branch that only removes fields, then one that converts values. If several convert in
/// different ways, the value is ambiguous. If every branch has faults, those of the closest are
/// reported, or else the union as a whole is.
fn choose<'a>(id: NodeId, value: &'a Value, mut verdicts: Vec<Verdict<'a>>) -> Verdict<'a> {
    let rank = |verdict: &Verdict<'_>| match verdict.faults.len() {
        0 => (false, 0, verdict.converts),
        faults => (verdict.is_wrong_branch, faults, false),
    };
    let best = verdicts.iter().map(rank).min().unwrap_or((true, 1, false));
    verdicts.retain(|verdict| rank(verdict) == best);
    match best {
        (_, 0, true) if verdicts.iter().any(|verdict| verdict.repair != verdicts[0].repair) => {
            Verdict::failed(ValueProblem::Ambiguous(id, value))
        }
        (_, 0, _) => verdicts.swap_remove(0),
        (false, ..) if verdicts.len() == 1 => verdicts.swap_remove(0),
        (is_wrong_branch, ..) => {
            Verdict { is_wrong_branch, ..Verdict::failed(ValueProblem::Misfit(id, value)) }
        }
    }
}
