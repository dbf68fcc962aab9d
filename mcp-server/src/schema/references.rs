//! Replacing references with what they point to, within a budget.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    anchors,
    error::SchemaFault,
    merge::merge,
    tree::{descendants, list, local_pointer, reference_to, take},
};

/// How many bytes of schema may be copied. Definitions that each use the one before twice would
/// otherwise double the result at every level.
const BUDGET_BYTES: usize = 256 * 1024;
/// A target of up to this many bytes takes hardly more room than a reference to it.
const TINY_BYTES: usize = 64;
/// How many definitions in a row are followed when each only refers to the next.
const MAX_CHAIN: usize = 8;

/// Which references are replaced.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inlining {
    /// All but the recursive ones.
    All,
    /// Only a reference whose target has no other, so that no definition is sent twice.
    UsedOnce,
}

/// The targets of one document's references.
#[derive(Clone)]
pub(super) struct References {
    pub(super) inlining: Inlining,
    targets: BTreeMap<String, ReferenceTarget>,
    /// How many more bytes may be inlined.
    budget: usize,
    /// The names under `$defs` of the targets that are still referred to, by pointer.
    kept: BTreeMap<String, String>,
    /// The pointers in `kept` whose definitions have not been added to the result yet.
    unwritten: Vec<String>,
}

#[derive(Clone)]
struct ReferenceTarget {
    /// How many references lead to it.
    uses: usize,
    schema: Value,
    size: usize,
    refers_to: Vec<String>,
    /// Whether its references lead back to it. `None` until that is first asked.
    recursive: Option<bool>,
}

impl References {
    /// Collects a copy of each target, and passes it to `tidy`. Fails unless every reference is a
    /// pointer into `document`, or else into `outer`.
    pub(super) fn of(
        document: &Value,
        outer: &Value,
        tidy: fn(&mut Value),
    ) -> Result<Self, SchemaFault> {
        let mut targets = BTreeMap::<String, ReferenceTarget>::new();
        let mut wanted = vec![(String::new(), document, document)];
        while let Some((pointer, schema, home)) = wanted.pop() {
            if let Some(known) = targets.get_mut(&pointer) {
                known.uses += 1;
                continue;
            }
            let mut schema = without_definitions(schema);
            tidy(&mut schema);
            anchors::resolve(&mut schema, &pointer, home);
            let mut refers_to = Vec::new();
            for (at, part) in descendants(&schema) {
                let fail = |key, problem: &str| {
                    SchemaFault::invalid(&format!("{pointer}{at}/{key}"), problem)
                };
                let scoped = ["$id", "$dynamicRef", "$recursiveRef"];
                if let Some(key) = scoped.into_iter().find(|key| part.get(key).is_some()) {
                    return Err(fail(key, "a schema that uses this cannot be rewritten"));
                }
                let Some(reference) = part.get("$ref") else { continue };
                let to = local_pointer(reference).ok_or_else(|| {
                    fail("$ref", &format!("{reference} is not a pointer that starts with `#/`"))
                })?;
                let found =
                    [document, outer].into_iter().find_map(|it| Some((it.pointer(&to)?, it)));
                let (target, home) =
                    found.ok_or_else(|| fail("$ref", &format!("{reference} points to nothing")))?;
                refers_to.push(to.clone());
                wanted.push((to, target, home));
            }
            let size = schema.to_string().len();
            targets.insert(
                pointer,
                ReferenceTarget { uses: 1, schema, size, refers_to, recursive: None },
            );
        }
        Ok(Self { targets, ..Self::none() })
    }

    /// For a document without references, which then need not be copied and measured.
    pub(super) fn none() -> Self {
        let (targets, kept, unwritten) = Default::default();
        Self { inlining: Inlining::All, targets, budget: BUDGET_BYTES, kept, unwritten }
    }

    pub(super) fn inlining(self, inlining: Inlining) -> Self {
        Self { inlining, ..self }
    }

    /// The document itself, without its definitions.
    pub(super) fn root(&self) -> Value {
        self.targets[""].schema.clone()
    }

    pub(super) fn has_shared_target(&self) -> bool {
        self.targets.values().any(|target| target.uses > 1)
    }

    /// Replaces `schema`'s reference with its target. Gives `None` if there is no reference, if it
    /// is to stay, or if the budget is spent.
    pub(super) fn inline(&mut self, schema: &mut Value, is_root: bool) -> Option<()> {
        let pointer = local_pointer(schema.get("$ref")?)?;
        let target = self.targets.get(&pointer)?;
        let left = self.budget.checked_sub(target.size)?;
        let is_inlined = match self.inlining {
            _ if is_root => true,
            // Properties beside a reference, such as an enum's tag, must be merged with the
            // target's own, even if it is recursive. The target would otherwise refuse them as
            // unknown.
            Inlining::All => schema.get("properties").is_some() || !self.is_recursive(&pointer),
            Inlining::UsedOnce => {
                target.uses == 1
                    || target.size <= TINY_BYTES && target.refers_to.is_empty()
                    || self.needs_merging(schema, &pointer)
            }
        };
        is_inlined.then_some(())?;
        if self.targets[&pointer].uses > 1 {
            self.count_copy_of(&pointer);
        }
        self.budget = left;
        take(schema, "$ref");
        merge(schema, self.targets[&pointer].schema.clone());
        Some(())
    }

    /// Points `schema`'s reference to a changed copy of its target, and leaves the target to its
    /// other users. The copy's name ends in `label`. If `change` gives `None`, nothing is done.
    pub(super) fn refer_to_copy(
        &mut self,
        schema: &mut Value,
        label: &str,
        change: fn(&Value) -> Option<Value>,
    ) -> Option<()> {
        let pointer = local_pointer(schema.get("$ref")?)?;
        let target = self.targets.get(&pointer).filter(|target| target.uses > 1)?;
        let copy = format!("{pointer} {label}");
        if !self.targets.contains_key(&copy) {
            let changed = ReferenceTarget { schema: change(&target.schema)?, ..target.clone() };
            self.targets.insert(copy.clone(), changed);
            self.count_copy_of(&pointer);
        }
        schema["$ref"] = reference_to(&copy).into();
        Some(())
    }

    /// Records that a target was copied. Each reference inside it now occurs once more.
    fn count_copy_of(&mut self, pointer: &str) {
        for to in self.targets[pointer].refers_to.clone() {
            self.targets.entry(to).and_modify(|target| target.uses += 1);
        }
    }

    /// Points `schema`'s reference, if it has one, into the `$defs` of the result. A reference to
    /// the root is redirected too, so that the result can be nested in another schema.
    pub(super) fn keep(&mut self, schema: &mut Value) {
        let Some(pointer) = schema.get("$ref").and_then(local_pointer) else { return };
        if !self.kept.contains_key(&pointer) {
            let last = pointer.rsplit('/').next().filter(|last| !last.is_empty()).unwrap_or("Root");
            let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            while self.kept.values().any(|taken| *taken == name) {
                name = format!("{name}_{}", self.kept.len());
            }
            self.kept.insert(pointer.clone(), name);
            self.unwritten.push(pointer.clone());
        }
        schema["$ref"] = format!("#/$defs/{}", self.kept[&pointer]).into();
        if self.inlining == Inlining::All {
            return;
        }
        self.copy_marks(&pointer, schema);
        // Beside the reference, `required` and `additionalProperties` must know the target's
        // properties, as they would if it were inlined.
        let is_closed = schema["additionalProperties"] == false;
        for (name, property) in self.properties_of(&pointer) {
            let mut outline = json!({});
            if list(&schema["required"]).iter().any(|required| required == name) {
                copy_marks(property, &mut outline);
                sole_reference(property).inspect(|to| self.copy_marks(to, &mut outline));
            }
            if is_closed || outline != json!({}) {
                merge(schema, json!({"properties": {name: outline}}));
            }
        }
    }

    /// The target at `pointer`, then the target of that schema's own reference, and so on.
    fn chain(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        let schema_at = |pointer: &str| self.targets.get(pointer).map(|target| &target.schema);
        let next = move |schema: &&Value| schema_at(&sole_reference(schema)?);
        std::iter::successors(schema_at(pointer), next).take(MAX_CHAIN)
    }

    fn properties_of(&self, pointer: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.chain(pointer).filter_map(|schema| schema["properties"].as_object()).flatten()
    }

    fn copy_marks(&self, pointer: &str, to: &mut Value) {
        self.chain(pointer).for_each(|schema| copy_marks(schema, to));
    }

    /// Whether the target must be inlined for `referring` to work. There are two cases:
    /// `x-mcp-header` needs the `type` beside it, and a target that refuses unknown fields would
    /// refuse the properties that `referring` adds.
    fn needs_merging(&self, referring: &Value, pointer: &str) -> bool {
        let is_unknown = |name| self.properties_of(pointer).all(|(known, _)| known != name);
        let mut own = referring["properties"].as_object().into_iter().flatten();
        referring.get("x-mcp-header").is_some()
            || self.chain(pointer).any(|schema| schema["additionalProperties"] == false)
                && own.any(|(name, _)| is_unknown(name))
    }

    /// The next definition that the result needs, with its name.
    pub(super) fn next_kept(&mut self) -> Option<(String, Value)> {
        let pointer = self.unwritten.pop()?;
        Some((self.kept[&pointer].clone(), self.targets.get(&pointer)?.schema.clone()))
    }

    fn is_recursive(&mut self, pointer: &str) -> bool {
        let target = &self.targets[pointer];
        let recursive = target.recursive.unwrap_or_else(|| {
            let mut seen = BTreeSet::new();
            let mut next: Vec<&String> = target.refers_to.iter().collect();
            while let Some(reached) = next.pop() {
                if seen.insert(reached.as_str()) {
                    next.extend(&self.targets[reached].refers_to);
                }
            }
            seen.contains(pointer)
        });
        self.targets.entry(pointer.to_owned()).and_modify(|t| t.recursive = Some(recursive));
        recursive
    }
}

/// False only if `document` has no reference, anchor or id. The keyword of each starts with `$`.
pub(super) fn may_have_references(document: &Value) -> bool {
    match document {
        Value::Object(members) => members.iter().any(|(name, member)| {
            name.starts_with('$') && name != "$schema" || may_have_references(member)
        }),
        Value::Array(items) => items.iter().any(may_have_references),
        _ => false,
    }
}

/// The pointer of a schema's `$ref`, or of the one in an `allOf` of one schema.
fn sole_reference(schema: &Value) -> Option<String> {
    match list(&schema["allOf"]) {
        [only] if schema.get("$ref").is_none() => local_pointer(&only["$ref"]),
        _ => local_pointer(&schema["$ref"]),
    }
}

/// Copies `readOnly` and `writeOnly`, which decide whether an object requires the property.
fn copy_marks(from: &Value, to: &mut Value) {
    for mark in ["readOnly", "writeOnly"].into_iter().filter(|mark| from[mark] == true) {
        merge(to, json!({mark: true}));
    }
}

fn without_definitions(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else { return schema.clone() };
    let kept = keywords.iter().filter(|(key, _)| !matches!(key.as_str(), "$defs" | "definitions"));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}
