//! Turning a schema into its [`Rules`].

use std::{
    cmp::Ordering,
    collections::{HashMap, HashSet},
};

use serde_json::{Value, json};

use super::{
    error::SchemaFault,
    rules::{Bound, FORMATS, KeyPattern, Node, NodeId, Rules, SchemaOrigin, UnknownFields},
    summarize::summarized,
    tree::{ANNOTATIONS, escape, is_old_draft, is_open_struct, list, local_pointer},
    validator::{ANNOTATION_FORMATS, Validator},
};

/// Keywords that only the full validator enforces.
const VALIDATOR_ONLY: &[&str] = &[
    "$dynamicRef",
    "$recursiveRef",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "maxProperties",
    "minProperties",
    "multipleOf",
    "not",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Keywords that mean something else under an older `$schema`. The rules read them as 2020-12 does.
const DIFFERENT_IN_OLDER_DRAFTS: &[&str] = &["contentEncoding", "contentMediaType", "prefixItems"];

impl Rules {
    pub(super) fn compile(document: &Value, origin: SchemaOrigin) -> Self {
        let rules = Self {
            origin,
            nodes: vec![summarized(Node::default())],
            unenforced: Vec::new(),
            is_approximate: false,
            faults: Vec::new(),
        };
        let mut compiler = Compiler { document, rules, ids: HashMap::new(), queue: Vec::new() };
        compiler.id(String::new());
        while let Some((id, at)) = compiler.queue.pop() {
            compiler.rules.nodes[id] = summarized(compiler.node(&at));
        }
        compiler.rules
    }
}

struct Compiler<'a> {
    document: &'a Value,
    rules: Rules,
    ids: HashMap<String, NodeId>,
    queue: Vec<(NodeId, String)>,
}

impl Compiler<'_> {
    /// The id of the node for the subschema at a pointer. A new one is queued to be compiled later,
    /// so that a recursive schema is compiled only once.
    fn id(&mut self, at: String) -> NodeId {
        *self.ids.entry(at).or_insert_with_key(|at| {
            self.queue.push((self.rules.nodes.len(), at.clone()));
            self.rules.nodes.push(Node::default());
            self.rules.nodes.len() - 1
        })
    }

    fn ids(&mut self, at: &str, schemas: &Value) -> Result<Vec<NodeId>, &'static str> {
        let count = schemas.as_array().map(Vec::len).filter(|count| *count > 0);
        let count = count.ok_or("expected a list of one or more schemas")?;
        Ok((0..count).map(|index| self.id(format!("{at}/{index}"))).collect())
    }

    fn node(&mut self, at: &str) -> Node {
        let mut node = Node::default();
        let schema = self.document.pointer(at).unwrap_or_default();
        let Value::Object(keywords) = schema else {
            if !schema.is_boolean() {
                self.rules
                    .faults
                    .push(SchemaFault::invalid(at, "expected a schema: an object or a boolean"));
            }
            node.types = (*schema == false).then(Vec::new);
            return node;
        };
        if !at.is_empty() && keywords.contains_key("$id") {
            // An `$id` changes what the references inside it point to, so this subschema is left to
            // the full validator.
            self.rules.unenforced.push(format!("{at}/$id"));
            return node;
        }
        // Up to draft 7, a reference hides the keywords beside it.
        let hides = is_old_draft(self.document) && keywords.contains_key("$ref");
        for (keyword, value) in keywords.iter().filter(|(key, _)| !hides || *key == "$ref") {
            let at = format!("{at}/{keyword}");
            if let Err(problem) = self.keyword(&mut node, schema, keyword, value, &at) {
                self.rules.faults.push(SchemaFault::invalid(&at, problem));
            }
        }
        if self.rules.origin == SchemaOrigin::Derived
            && is_open_struct(schema)
            && !node.properties.is_empty()
        {
            node.unknown_fields = UnknownFields::Dropped;
        }
        node.bounds.sort_by_key(|bound| bound.words);
        node.shapes.sort_by(|a, b| a.0.cmp(&b.0));
        node.forwards = node.all.len() + node.unions.len() == 1
            && keywords.keys().filter(|key| !ANNOTATIONS.contains(&key.as_str())).count() == 1;
        node
    }

    fn keyword(
        &mut self,
        node: &mut Node,
        schema: &Value,
        keyword: &str,
        value: &Value,
        at: &str,
    ) -> Result<(), &'static str> {
        let mut bound = |words, holds| {
            let limit = value.as_number().ok_or("expected a number")?.clone();
            node.bounds.push(Bound { limit, words, holds });
            Ok::<_, &'static str>(())
        };
        self.rules.is_approximate |=
            DIFFERENT_IN_OLDER_DRAFTS.contains(&keyword) && self.document.get("$schema").is_some();
        match keyword {
            "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => {
                self.rules.unenforced.push(at.into());
            }
            "minimum" => bound("at least", Ordering::is_ge)?,
            "maximum" => bound("at most", Ordering::is_le)?,
            "exclusiveMinimum" => bound("above", Ordering::is_gt)?,
            "exclusiveMaximum" => bound("below", Ordering::is_lt)?,
            "type" => {
                let names = if value.is_array() { value.clone() } else { json!([value]) };
                node.types = Some(serde_json::from_value(names).map_err(|_| {
                    "expected null, boolean, integer, number, string, array or object, as a string"
                })?);
            }
            "enum" | "const" => {
                let choices = match keyword {
                    "enum" => value.as_array().ok_or("expected a list of values")?.clone(),
                    _ => vec![value.clone()],
                };
                if node.choices.is_some() || choices.iter().any(|c| c.is_array() || c.is_object()) {
                    self.rules.unenforced.push(at.into());
                } else {
                    node.choices = Some(choices);
                }
            }
            "minLength" | "maxLength" | "minItems" | "maxItems" => {
                let limit = value.as_f64().filter(|limit| *limit >= 0.0 && limit.fract() == 0.0);
                let limit = limit.ok_or("expected an integer of 0 or more")? as u64;
                let range =
                    if keyword.ends_with("Items") { &mut node.count } else { &mut node.length };
                let (min, max) = range.take().unwrap_or(0..=u64::MAX).into_inner();
                *range = Some(if keyword.starts_with("min") { limit..=max } else { min..=limit });
            }
            "pattern" => {
                let pattern = value.as_str().ok_or("expected a regular expression")?;
                let shape = self.validator(keyword, value, at);
                node.shapes.extend(shape.map(|shape| (format!("matching `{pattern}`"), shape)));
            }
            "format" => {
                let format = value.as_str().ok_or("expected the name of a format")?;
                // In a derived schema, only `email` and `uri` come from an attribute on a plain
                // string. Other formats belong to types, such as a UUID, that check the text
                // themselves.
                let enforced = if self.rules.origin == SchemaOrigin::Derived {
                    &["email", "uri"]
                } else {
                    FORMATS
                };
                if enforced.contains(&format) && !ANNOTATION_FORMATS.contains(&format) {
                    let shape = self.validator(keyword, value, at);
                    node.shapes
                        .extend(shape.map(|shape| (format!("in the format `{format}`"), shape)));
                }
            }
            "uniqueItems" => node.unique = value.as_bool().ok_or("expected a boolean")?,
            "prefixItems" => node.prefix = self.ids(at, value)?,
            "items" if value.is_array() => node.prefix = self.ids(at, value)?,
            "items" => node.items = self.id(at.into()),
            "additionalItems" if schema["items"].is_array() => node.items = self.id(at.into()),
            "required" => {
                node.required = serde_json::from_value(value.clone())
                    .map_err(|_| "expected a list of property names")?;
            }
            "properties" => {
                for name in value.as_object().ok_or("expected an object of schemas")?.keys() {
                    node.properties.insert(name.clone(), self.id(format!("{at}/{}", escape(name))));
                }
            }
            "patternProperties" => {
                for pattern in value.as_object().ok_or("expected an object of schemas")?.keys() {
                    let at = format!("{at}/{}", escape(pattern));
                    let key = match pattern.as_str() {
                        r"^\d+$" => Some(KeyPattern::Unsigned),
                        r"^-?\d+$" => Some(KeyPattern::Signed),
                        other => {
                            self.validator("pattern", &other.into(), &at).map(KeyPattern::Matching)
                        }
                    };
                    node.keyed.extend(key.map(|key| (key, self.id(at))));
                }
            }
            "additionalProperties" if *value == false => {
                node.unknown_fields = UnknownFields::Refused
            }
            "additionalProperties" => {
                node.unknown_fields = UnknownFields::Checked(self.id(at.into()))
            }
            "allOf" => node.all.extend(self.ids(at, value)?),
            "anyOf" | "oneOf" => {
                node.unions.push(self.ids(at, value)?);
                node.has_any_of |= keyword == "anyOf";
                // The rules treat `oneOf` as `anyOf`. That is exact for an enum's variants, which
                // exclude each other. Hand-written branches may overlap, so they need the full
                // validator.
                if keyword == "oneOf" && self.rules.origin == SchemaOrigin::Written {
                    if !list(value).iter().all(|branch| branch.get("const").is_some()) {
                        self.rules.unenforced.push(at.into());
                    }
                    let texts = list(value).iter().filter_map(|branch| branch["const"].as_str());
                    self.rules.is_approximate |= is_old_draft(self.document)
                        || texts.collect::<HashSet<_>>().len() < list(value).len();
                }
            }
            "$ref" => match local_pointer(value) {
                Some(target) if self.document.pointer(&target).is_some() => {
                    node.all.push(self.id(target))
                }
                Some(_) => return Err("this points to nothing; define it under `$defs`"),
                None => self.rules.unenforced.push(at.into()),
            },
            _ if VALIDATOR_ONLY.contains(&keyword) => self.rules.unenforced.push(at.into()),
            _ => {}
        }
        Ok(())
    }

    /// A validator for one keyword alone. If that cannot be compiled, the fault is recorded.
    fn validator(&mut self, keyword: &str, value: &Value, at: &str) -> Option<Validator> {
        let built = Validator::new(&json!({keyword: value}), Some(at));
        built.map_err(|fault| self.rules.faults.push(fault)).ok()
    }
}
