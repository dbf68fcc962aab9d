//! Making a value fit its rules, where it has exactly one meaning, or finding out why it cannot.
//!
//! A walk only reads the value, and returns the change it would make. So the branches of a union
//! can be compared, and a result can be remembered, which keeps nested unions from taking
//! exponential time. Walks repeat until nothing changes: what comes out has been seen to fit.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use serde_json::{Map, Number, Value};

use super::{
    Mending,
    alias::Aliases,
    digits,
    report::{self, Fault, MAX_FAULTS, Problem, Step},
    rules::{Id, Node, Origin, Others, ROOT, Rules, Type, type_of},
    scan,
};

/// Each round unwraps one level of JSON inside strings, or of aliases.
const MAX_ROUNDS: usize = 12;
/// As in serde_json's parser, which sees each of those strings alone.
const MAX_NESTING: usize = 128;
/// Bounds the stack when every level of a value passes through several references and unions.
const MAX_WALK_DEPTH: usize = 5 * MAX_NESTING;
/// From here on a float may have lost its fraction or its last digits while it was parsed.
const INEXACT: f64 = 1e15;

/// Makes `value` fit, or gives one line for each fault.
pub(super) fn mend(rules: &Rules, value: &mut Value, mending: Mending) -> Result<(), Vec<String>> {
    mend_at(rules, ROOT, value, mending, None)
}

/// The same for any node. `aliases` are those of the type that the root was derived from.
pub(super) fn mend_at(
    rules: &Rules,
    id: Id,
    value: &mut Value,
    mending: Mending,
    mut aliases: Option<Aliases>,
) -> Result<(), Vec<String>> {
    for _ in 0..MAX_ROUNDS {
        normalize(value, 0).map_err(|problem| vec![problem.to_owned()])?;
        let (known, depth, met_unknown_name) = Default::default();
        let mut walk =
            Walk { rules, mending, aliases: aliases.as_ref(), known, depth, met_unknown_name };
        let fit = walk.visit(id, value);
        if fit.is_perfect() {
            return Ok(());
        }
        let faults: Vec<_> = fit.faults.iter().map(|fault| report::explain(rules, fault)).collect();
        let (change, met_unknown_name) = (fit.change, walk.met_unknown_name);
        // All else is mended first, or the type might stop short of the name it is asked about.
        if let Some(aliases) = aliases.as_mut().filter(|_| met_unknown_name)
            && (change.as_ref().is_some_and(|change| change.apply(value, Some(&Change::Drop)))
                || aliases.resolve(rules, value, mending).map_err(|fault| vec![fault])?)
        {
            continue;
        }
        match change {
            Some(change) if faults.is_empty() => change.apply(value, None),
            _ => return Err(faults),
        };
    }
    Err(vec!["too many levels of JSON inside strings; send plain JSON".to_owned()])
}

/// The integer that a float such as `25.0` certainly stands for.
pub(super) fn whole_float(number: &Number) -> Option<i64> {
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < INEXACT).then_some(float as i64)
}

/// Bounds the nesting, and spells numbers the same with and without `arbitrary_precision`.
fn normalize(value: &mut Value, depth: usize) -> Result<(), &'static str> {
    match value {
        Value::Array(_) | Value::Object(_) if depth == MAX_NESTING => {
            Err("nested more than 128 levels deep")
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

#[derive(Clone, PartialEq, Eq)]
enum Change {
    Set(Value),
    /// Of a `null` that stands for an absent field.
    Remove,
    /// Of a field that the schema does not name.
    Drop,
    Fields(BTreeMap<String, Rc<Change>>),
    Items(BTreeMap<usize, Rc<Change>>),
}

impl Change {
    /// Removals that equal `except` are left undone. Says whether anything changed.
    fn apply(&self, value: &mut Value, except: Option<&Self>) -> bool {
        let mut changed = false;
        match (self, value) {
            (Self::Set(new), value) => (*value, changed) = (new.clone(), true),
            (Self::Items(changes), Value::Array(items)) => {
                for (index, change) in changes {
                    changed |= change.apply(&mut items[*index], except);
                }
            }
            (Self::Fields(changes), Value::Object(fields)) => fields.retain(|name, field| {
                let Some(change) = changes.get(name) else { return true };
                let goes = change.is_removal() && except != Some(change);
                changed |= goes || change.apply(field, except);
                !goes
            }),
            _ => {}
        }
        changed
    }

    fn is_removal(&self) -> bool {
        matches!(self, Self::Remove | Self::Drop)
    }
}

/// How a value fits a node. The default is a perfect fit.
#[derive(Clone, Default)]
struct Fit<'a> {
    change: Option<Rc<Change>>,
    /// The change does more than remove fields.
    converts: bool,
    faults: Vec<Fault<'a>>,
    /// The type or the tag is wrong, so in a union another branch was meant.
    foreign: bool,
}

impl<'a> Fit<'a> {
    fn changed(change: Change) -> Self {
        let converts = !change.is_removal();
        Self { change: Some(Rc::new(change)), converts, ..Self::default() }
    }

    fn failed(problem: Problem<'a>) -> Self {
        Self { faults: vec![Fault { path: Vec::new(), problem }], ..Self::default() }
    }

    fn is_perfect(&self) -> bool {
        self.change.is_none() && self.faults.is_empty()
    }

    /// Adds how the same value fits another node. Of two changes to one place, the second waits
    /// for the next round.
    fn and(&mut self, other: Self) {
        self.converts |= other.converts;
        self.foreign |= other.foreign;
        self.faults.extend(other.faults);
        self.faults.truncate(MAX_FAULTS);
        match (self.change.as_mut().map(Rc::make_mut), other.change.as_deref()) {
            (None, _) => self.change = other.change,
            (Some(Change::Fields(own)), Some(Change::Fields(more))) => own.extend(more.clone()),
            (Some(Change::Items(own)), Some(Change::Items(more))) => own.extend(more.clone()),
            _ => {}
        }
    }

    /// Turns the fit of a field or item into that of its container.
    fn under(mut self, step: Step<'a>) -> Self {
        self.faults.iter_mut().for_each(|fault| fault.path.push(step));
        let change = self.change.map(|change| match step {
            Step::Field(name) => Change::Fields([(name.to_owned(), change)].into()),
            Step::Item(index) => Change::Items([(index, change)].into()),
        });
        Self { change: change.map(Rc::new), foreign: false, ..self }
    }
}

struct Walk<'a> {
    rules: &'a Rules,
    mending: Mending,
    aliases: Option<&'a Aliases>,
    /// How values fit the targets of references: the only nodes that can be reached in two ways.
    known: HashMap<(Id, *const Value), Fit<'a>>,
    depth: usize,
    /// A field or a choice was not among those listed, and so may be an alias.
    met_unknown_name: bool,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, id: Id, value: &'a Value) -> Fit<'a> {
        let node = &self.rules.nodes[id];
        if self.depth == MAX_WALK_DEPTH {
            return Fit::failed(Problem::TooDeep);
        }
        if !node.admits(value) && !self.aliases.is_some_and(|known| known.is_variant(id, value)) {
            self.met_unknown_name |= node.choices.is_some() && value.is_string();
            return self.misfit(id, value);
        }
        self.depth += 1;
        let mut fit = match value {
            Value::Object(fields) => self.object(id, fields),
            Value::Array(items) => self.array(id, value, items),
            Value::Number(number) => self.number(node, number),
            _ => Fit::default(),
        };
        for &part in &node.all {
            fit.and(self.remembered(part, value));
        }
        for branches in &node.unions {
            fit.and(self.union(id, branches, value));
        }
        self.depth -= 1;
        fit
    }

    fn remembered(&mut self, id: Id, value: &'a Value) -> Fit<'a> {
        let key = (id, std::ptr::from_ref(value));
        if let Some(fit) = self.known.get(&key) {
            return fit.clone();
        }
        // A reference that leads back to itself adds no rule.
        self.known.insert(key, Fit::default());
        let fit = self.visit(id, value);
        self.known.insert(key, fit.clone());
        fit
    }

    /// A string that does not fit may hold the JSON of something that does, and `[]` is how PHP
    /// writes an empty map.
    fn misfit(&self, id: Id, value: &'a Value) -> Fit<'a> {
        let node = &self.rules.nodes[id];
        let text =
            if value.as_array().is_some_and(Vec::is_empty) { Some("{}") } else { value.as_str() };
        let text = text.filter(|_| self.mending == Mending::On);
        // A `u128` gets a long integer's digits back from the client's text. The handler of a
        // run-time schema would get it rounded.
        let keeps_digits =
            self.rules.origin == Origin::Derived && text.is_some_and(digits::is_integer);
        let inner = text.and_then(|text| scan::parse(self.rules, text).ok()).filter(|inner| {
            let inexact = !inner.is_i64()
                && !inner.is_u64()
                && inner.as_f64().is_some_and(|f| f.abs() >= INEXACT);
            // Only with `arbitrary_precision` does a number parse that no float can hold.
            let is_endless = inner.is_number() && inner.as_f64().is_none();
            !inner.is_string()
                && !is_endless
                && node.admits(inner)
                && (!inexact || node.has_type(Type::Number) || keeps_digits)
        });
        // Text that only breaks a string's rules was still meant as text.
        match inner.filter(|_| !node.has_type(Type::String) || node.choices.is_some()) {
            Some(inner) => Fit::changed(Change::Set(inner)),
            None => Fit {
                foreign: !node.has_type(type_of(value)) || node.choices.is_some(),
                ..Fit::failed(Problem::Misfit(id, value))
            },
        }
    }

    fn number(&self, node: &Node, number: &Number) -> Fit<'a> {
        let respell = self.mending == Mending::On && !node.has_type(Type::Number);
        match whole_float(number).filter(|_| respell) {
            Some(whole) => Fit::changed(Change::Set(whole.into())),
            None => Fit::default(),
        }
    }

    fn array(&mut self, id: Id, value: &'a Value, items: &'a [Value]) -> Fit<'a> {
        let node = &self.rules.nodes[id];
        if !node.admits_items(value) {
            return Fit::failed(Problem::Misfit(id, value));
        }
        let mut fit = Fit::default();
        for (index, item) in items.iter().enumerate() {
            if fit.faults.len() < MAX_FAULTS {
                fit.and(self.visit(node.item(index), item).under(Step::Item(index)));
            }
        }
        fit
    }

    fn object(&mut self, id: Id, fields: &'a Map<String, Value>) -> Fit<'a> {
        let node = &self.rules.nodes[id];
        let mut fit = Fit::default();
        // Sorted, so that `preserve_order` does not change which faults are reported.
        let mut sorted: Vec<_> = fields.iter().collect();
        sorted.sort_unstable_by_key(|(name, _)| *name);
        for (name, value) in sorted {
            if fit.faults.len() < MAX_FAULTS {
                fit.and(self.field(id, name, value).under(Step::Field(name)));
            }
        }
        for name in &node.required {
            let property = node.properties.get(name).copied();
            let value = fields.get(name);
            if value.is_none() {
                // The tag of an externally tagged variant is the name of its only field.
                fit.foreign |= node.properties.len() == 1;
                fit.and(Fit::failed(Problem::Missing(property)).under(Step::Field(name)));
            }
            if let Some(tag) = property.and_then(|id| self.rules.nodes[id].tag()) {
                fit.foreign |= value != Some(tag);
            }
        }
        fit
    }

    fn field(&mut self, parent: Id, name: &str, value: &'a Value) -> Fit<'a> {
        let node = &self.rules.nodes[parent];
        let mut ids = node.fields(name).peekable();
        if ids.peek().is_none() {
            self.met_unknown_name |= matches!(node.others, Others::Refused | Others::Dropped);
            return match node.others {
                Others::Allowed => Fit::default(),
                Others::Checked(id) => self.visit(id, value),
                Others::Refused => Fit::failed(Problem::Unknown(parent)),
                Others::Dropped => Fit::changed(Change::Drop),
            };
        }
        let mut fit = Fit::default();
        for id in ids {
            fit.and(self.visit(id, value));
        }
        if let Some(&id) = node.properties.get(name)
            && !fit.is_perfect()
            && self.mending != Mending::Exact
            && !node.required.iter().any(|required| required == name)
            && (value.is_null()
                || value == "null" && self.mending == Mending::On && !self.takes_text(id))
        {
            return Fit::changed(Change::Remove);
        }
        fit
    }

    /// Whether some alternative is a string other than a fixed choice.
    fn takes_text(&self, id: Id) -> bool {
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

    fn union(&mut self, id: Id, branches: &[Id], value: &'a Value) -> Fit<'a> {
        let mut fits = Vec::new();
        for &branch in branches {
            let fit = self.visit(branch, value);
            if fit.is_perfect() {
                return fit;
            }
            fits.push(fit);
        }
        choose(id, value, fits)
    }
}

/// Settles a union of which no branch fits as it is.
fn choose<'a>(id: Id, value: &'a Value, mut fits: Vec<Fit<'a>>) -> Fit<'a> {
    let rank = |fit: &Fit<'_>| match fit.faults.len() {
        0 => (false, 0, fit.converts),
        faults => (fit.foreign, faults, false),
    };
    let best = fits.iter().map(rank).min().unwrap_or((true, 1, false));
    fits.retain(|fit| rank(fit) == best);
    match best {
        (_, 0, true) if fits.iter().any(|fit| fit.change != fits[0].change) => {
            Fit::failed(Problem::Ambiguous(id, value))
        }
        (_, 0, _) => fits.swap_remove(0),
        (false, ..) if fits.len() == 1 => fits.swap_remove(0),
        (foreign, ..) => Fit { foreign, ..Fit::failed(Problem::Misfit(id, value)) },
    }
}
