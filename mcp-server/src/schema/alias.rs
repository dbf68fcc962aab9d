//! Recognising serde's aliases, which a derived schema does not list.
//!
//! Only the type's `Deserialize` impl knows its aliases. So this module decodes test inputs, called
//! *probes*, and reads serde's error messages:
//!
//! - To identify an unknown field, it sends that field twice. If it is an alias, serde's "duplicate
//!   field" error gives the field's main name.
//! - To list an enum's names, it sends a variant that cannot exist. serde's "unknown variant" error
//!   lists all that do.
//!
//! An untagged enum discards both errors, so no alias inside one is found.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
};

use serde_json::{Map, Value};

use super::{
    report::{PathStep, ValueFault, ValueProblem, explain},
    rules::{NodeId, ROOT, Rules, UnknownFields},
};

/// How many bytes of probes may be decoded for one call. After that, no further name counts as an
/// alias.
const BUDGET_BYTES: usize = 32 << 20;
/// The least that one probe takes from the budget, which bounds the number of small probes.
const MIN_COST_BYTES: usize = 16 << 10;

/// Decodes JSON text as the arguments' type, and gives serde's complaint if there is one.
pub(super) type TryDecode = fn(&str) -> Option<String>;

/// Mends a value to fit a node, without looking for aliases. Returns whether the value then fits.
type MendField<'a> = &'a dyn Fn(NodeId, &mut Value) -> bool;

/// What the probes for one call have found, and how much of their budget is left.
pub(super) struct Aliases {
    decode: TryDecode,
    budget: usize,
    /// For each enum that was probed, serde's list of its variants' names.
    variants: HashMap<NodeId, String>,
}

impl Aliases {
    pub(super) fn new(decode: TryDecode) -> Self {
        Self { decode, budget: BUDGET_BYTES, variants: HashMap::new() }
    }

    /// Whether `value` is known to name a variant of the enum at `id`.
    pub(super) fn is_variant(&self, id: NodeId, value: &Value) -> bool {
        let known = self.variants.get(&id).zip(value.as_str());
        known.is_some_and(|(names, text)| names.contains(&format!("`{text}`")))
    }

    /// Renames aliased fields to their main names, so that their rules apply, and learns the names
    /// of variants. Returns whether it renamed or learnt anything.
    pub(super) fn resolve(
        &mut self,
        rules: &Rules,
        arguments: &mut Value,
        mend_field: MendField<'_>,
    ) -> Result<bool, String> {
        let known = self.variants.len();
        let (route, names, renames) = Default::default();
        let mut search = AliasSearch { aliases: self, rules, mend_field, route, names, renames };
        search.visit(vec![ROOT], arguments)?;
        let renames = search.renames;
        rename(arguments, &renames);
        Ok(!renames.is_empty() || self.variants.len() > known)
    }
}

/// For each object, its aliases with their main names. An object is identified by its address,
/// since its path can be as long as the message.
type Renames = HashMap<*const Value, Vec<(String, String)>>;

/// Applies `renames`, innermost object first: changing an object moves the values in it, and so
/// changes their addresses.
fn rename(value: &mut Value, renames: &Renames) {
    let own = renames.get(&std::ptr::from_ref(value));
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, renames)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| rename(field, renames));
            for (alias, name) in own.into_iter().flatten() {
                let field = fields.remove(alias);
                fields.extend(field.map(|field| (name.clone(), field)));
            }
        }
        _ => {}
    }
}

struct AliasSearch<'a> {
    aliases: &'a mut Aliases,
    rules: &'a Rules,
    mend_field: MendField<'a>,
    /// The path from the root to the current value. Each step has its container if a probe must
    /// repeat the other members of that, as it must for an object or a tuple.
    route: Vec<(Option<&'a Value>, PathStep<'a>)>,
    /// The main name for each unknown name that was probed, or `None` if it is not an alias.
    names: HashMap<(NodeId, &'a str), Option<String>>,
    renames: Renames,
}

impl<'a> AliasSearch<'a> {
    fn visit(&mut self, ids: Vec<NodeId>, value: &'a Value) -> Result<(), String> {
        let (nodes, ids) = (&self.rules.nodes, self.alternatives(ids, value));
        match value {
            Value::String(_) if !ids.iter().any(|id| nodes[*id].admits(value)) => {
                ids.iter().filter(|id| nodes[**id].choices.is_some()).for_each(|id| self.list(*id));
            }
            Value::Array(items) => {
                let tuple = ids.iter().any(|id| !nodes[*id].prefix.is_empty()).then_some(value);
                for (index, item) in items.iter().enumerate() {
                    self.route.push((tuple, PathStep::Item(index)));
                    self.visit(ids.iter().map(|id| nodes[*id].item(index)).collect(), item)?;
                    self.route.pop();
                }
            }
            Value::Object(fields) => self.object(&ids, value, fields)?,
            _ => {}
        }
        Ok(())
    }

    /// The nodes behind the references and unions of `next`, without the variants whose tag differs
    /// from that of `value`.
    fn alternatives(&self, mut next: Vec<NodeId>, value: &Value) -> Vec<NodeId> {
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while let Some(id) = next.pop() {
            let node = &self.rules.nodes[id];
            let has_other_tag = node.required.iter().any(|name| {
                let tag = node.properties.get(name).and_then(|id| self.rules.nodes[*id].tag());
                tag.is_some_and(|tag| value.get(name) != Some(tag))
            });
            if seen.insert(id) && !has_other_tag {
                next.extend(node.all.iter().chain(node.unions.iter().flatten()));
                found.extend((node.all.is_empty() && node.unions.is_empty()).then_some(id));
            }
        }
        found
    }

    fn object(
        &mut self,
        ids: &[NodeId],
        object: &'a Value,
        fields: &'a Map<String, Value>,
    ) -> Result<(), String> {
        let nodes = &self.rules.nodes;
        let (mut known, mut unknown) = (Vec::new(), Vec::new());
        for (name, value) in fields {
            let mut inner: Vec<_> = ids.iter().flat_map(|id| nodes[*id].fields(name)).collect();
            if inner.is_empty() {
                inner.extend(ids.iter().filter_map(|id| match nodes[*id].unknown_fields {
                    UnknownFields::Checked(id) => Some(id),
                    _ => None,
                }));
            }
            if inner.is_empty() { &mut unknown } else { &mut known }.push((&**name, value));
            if !inner.is_empty() {
                self.route.push((Some(object), PathStep::Field(name)));
                self.visit(inner, value)?;
                self.route.pop();
            }
        }
        let Some(&id) = ids.iter().find(|id| !nodes[**id].properties.is_empty()) else {
            return Ok(());
        };
        for (alias, value) in unknown {
            if !self.names.contains_key(&(id, alias)) && self.aliases.budget > 0 {
                let name = self.identify(ids, id, &known, (alias, value))?;
                self.names.insert((id, alias), name);
            }
            let Some(Some(name)) = self.names.get(&(id, alias)) else { continue };
            let found = self.renames.entry(std::ptr::from_ref(object)).or_default();
            if fields.contains_key(name) || found.iter().any(|(_, taken)| taken == name) {
                return Err(self.refusal(alias, ValueProblem::Twice(name)));
            }
            found.push((alias.to_owned(), name.clone()));
        }
        Ok(())
    }

    /// The main name of the field that `alias` stands for in the struct at `id`, if it is an alias.
    fn identify(
        &mut self,
        ids: &[NodeId],
        id: NodeId,
        known: &[(&str, &Value)],
        (alias, value): (&str, &Value),
    ) -> Result<Option<String>, String> {
        let (rules, mend_field) = (self.rules, self.mend_field);
        let mut ask = |value: Option<&Value>| {
            let twice = value.into_iter().flat_map(|value| [(alias, value); 2]);
            let members = members(twice.chain(known.iter().copied()));
            self.ask(&format!("{{{}}}", members.trim_start_matches(',')))
        };
        let Some(complaint) = ask(Some(value)) else { return Ok(None) };
        if ask(None).as_ref() == Some(&complaint) {
            return Ok(None);
        }
        let properties = || ids.iter().flat_map(|id| &rules.nodes[*id].properties);
        // serde reports a duplicate only after it has decoded the first value. If that value needs
        // mending, the probe fails too early. So probe again with the value mended for each
        // property in turn.
        let mended = properties().filter_map(|(_, id)| {
            let mut mended = value.clone();
            let fits = mend_field(*id, &mut mended);
            (fits && mended != *value).then(|| ask(Some(&mended))).flatten()
        });
        let name = std::iter::once(complaint).chain(mended).find_map(|complaint| {
            let name = complaint.strip_prefix("duplicate field `")?.strip_suffix('`')?;
            properties().any(|(own, _)| own == name).then(|| name.to_owned())
        });
        // The field changed the outcome of decoding, so the type knows it. Dropping it would ignore
        // a real argument.
        if name.is_none()
            && rules.nodes[id].unknown_fields == UnknownFields::Dropped
            && !value.is_null()
        {
            return Err(self.refusal(alias, ValueProblem::Unknown(id)));
        }
        Ok(name)
    }

    /// Learns the names of the variants of the enum at `id`.
    fn list(&mut self, id: NodeId) {
        if !self.aliases.variants.contains_key(&id)
            && let Some(complaint) = self.ask(r#""\u0000""#)
            && let Some(names) = complaint.strip_prefix("unknown variant `\0`")
        {
            self.aliases.variants.insert(id, names.to_owned());
        }
    }

    /// Decodes the arguments with `inner` in place of the current value, and gives serde's error if
    /// there is one. In each object the path to `inner` is written first, so that serde reaches it
    /// before any fault elsewhere.
    fn ask(&mut self, inner: &str) -> Option<String> {
        if self.aliases.budget == 0 {
            return None;
        }
        let (mut text, mut tails) = (String::new(), Vec::new());
        for (container, step) in &self.route {
            match *step {
                PathStep::Field(name) => {
                    let fields = container.and_then(Value::as_object).into_iter().flatten();
                    let others = fields.map(|(key, v)| (&**key, v)).filter(|(key, _)| *key != name);
                    _ = write!(text, "{{{}:", Value::from(name));
                    tails.push(members(others) + "}");
                }
                PathStep::Item(index) => {
                    let items = container.and_then(Value::as_array).into_iter().flatten();
                    text.push('[');
                    text.extend(items.clone().take(index).map(|item| format!("{item},")));
                    let rest: String = items.skip(index + 1).map(|v| format!(",{v}")).collect();
                    tails.push(rest + "]");
                }
            }
        }
        text.push_str(inner);
        text.extend(tails.into_iter().rev());
        self.aliases.budget = self.aliases.budget.saturating_sub(text.len().max(MIN_COST_BYTES));
        (self.aliases.decode)(&text)
    }

    fn refusal(&self, field: &str, problem: ValueProblem<'_>) -> String {
        let above = self.route.iter().rev().map(|(_, step)| *step);
        let path = std::iter::once(PathStep::Field(field)).chain(above).collect();
        explain(self.rules, &ValueFault { path, problem })
    }
}

/// The members of a JSON object, each after a comma.
fn members<'a>(fields: impl Iterator<Item = (&'a str, &'a Value)>) -> String {
    fields.map(|(name, value)| format!(",{}:{value}", Value::from(name))).collect()
}
