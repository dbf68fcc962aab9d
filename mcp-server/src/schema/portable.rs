//! Rewriting a schema into the part of JSON Schema that model APIs accept.

use serde_json::{Map, Value, json};

use super::{
    dialect::{drop_vendor_keys, let_overlap, modernize, repair_lists, unrequire},
    error::SchemaFault,
    merge::merge,
    purpose::Purpose,
    references::{Inlining, References, may_have_references},
    tree::{ANNOTATIONS, for_each_child, is_open_struct, list, take},
};

/// A reference that lies this many subschemas deep is not inlined. That bounds how deeply the
/// rewritten schema nests.
pub(super) const MAX_INLINING_DEPTH: usize = 32;
/// Inlining may grow an imported schema by a quarter, plus this many bytes.
const SLACK_BYTES: usize = 2048;

/// Spells out the `type` and `properties` that hosts expect of an input.
pub(super) fn with_object_root(mut schema: Value) -> Value {
    if let Value::Object(root) = &mut schema
        && *root.entry("type").or_insert("object".into()) == "object"
    {
        root.entry("properties").or_insert(json!({}));
    }
    schema
}

/// Rewrites `document` for `purpose`. A reference that is not found in `document` is looked up in
/// `outer`. If a reference cannot be followed, the error holds the unchanged document and the
/// fault.
pub(super) fn rewrite(
    mut document: Value,
    outer: &Value,
    purpose: Purpose,
) -> Result<Value, (Value, SchemaFault)> {
    let id = take(&mut document, "$id");
    if purpose.is_derived() && !may_have_references(&document) {
        return Ok(Rewriter { references: References::none(), purpose }.run_on(document));
    }
    let tidy = if purpose.is_derived() { |_: &mut Value| () } else { drop_vendor_keys };
    let references = match References::of(&document, outer, tidy) {
        Ok(references) => references,
        Err(fault) => {
            if let Some(id) = id {
                document["$id"] = id;
            }
            return Err((document, fault));
        }
    };
    let compact = (!purpose.is_derived() && references.has_shared_target()).then(|| {
        Rewriter { references: references.clone().inlining(Inlining::UsedOnce), purpose }.run()
    });
    let inlined = Rewriter { references, purpose }.run();
    // Choose between inlining everything and the compact form. Anything between them would help
    // nobody: a host that cannot follow references needs all of them gone.
    let size = |schema: &Value| schema.to_string().len();
    let is_much_smaller = |compact: &Value| size(compact) * 5 / 4 + SLACK_BYTES < size(&inlined);
    Ok(compact.filter(is_much_smaller).unwrap_or(inlined))
}

struct Rewriter {
    references: References,
    purpose: Purpose,
}

impl Rewriter {
    fn run(self) -> Value {
        let root = self.references.root();
        self.run_on(root)
    }

    fn run_on(mut self, mut root: Value) -> Value {
        if !self.purpose.is_output() {
            remove_null(&mut root);
        }
        self.visit(&mut root, 0);
        if !self.purpose.is_output() {
            // Remove `null` again, since inlining a reference may have brought one in.
            remove_null(&mut root);
        }
        while let Some((name, mut definition)) = self.references.next_kept() {
            self.visit(&mut definition, 1);
            root["$defs"][name] = definition;
        }
        root
    }

    fn visit(&mut self, schema: &mut Value, depth: usize) {
        if *schema == true {
            *schema = json!({});
        }
        if !schema.is_object() {
            return;
        }
        for _ in depth..MAX_INLINING_DEPTH {
            lift_only_branch(schema, "allOf");
            if self.references.inline(schema, depth == 0).is_none() {
                break;
            }
        }
        for keyword in
            ["$schema", "$defs", "definitions", "$anchor", "$dynamicAnchor", "$recursiveAnchor"]
        {
            take(schema, keyword);
        }
        modernize(schema);
        // A derived input keeps a name that is required twice, because `Input::compile` reports
        // that as a fault.
        if !matches!(self.purpose, Purpose::ClosedInput | Purpose::OpenInput) {
            repair_lists(schema);
        }
        match self.purpose {
            Purpose::ClosedInput | Purpose::OpenInput => spread_shared_fields(schema),
            // The branches of a `oneOf` come to allow unknown fields below, so a value may then fit
            // more than one.
            Purpose::ImportedOutput => let_overlap(schema),
            _ => {}
        }
        self.references.keep(schema);
        // `null` is removed twice. Doing it before the children are visited lets an optional enum
        // add its variants to the field's own description. Doing it after them catches a `null`
        // that was behind a reference.
        let optional = self.null_is_absent(schema);
        for name in &optional {
            let property = &mut schema["properties"][name];
            remove_null(property);
            if self.references.inlining == Inlining::UsedOnce {
                lift_only_branch(property, "allOf");
                self.references.refer_to_copy(property, "without null", without_null);
            }
        }
        for_each_child(schema, |child| self.visit(child, depth + 1));
        optional.iter().for_each(|name| remove_null(&mut schema["properties"][name]));
        match self.purpose {
            Purpose::ClosedInput | Purpose::OpenInput => {}
            Purpose::Output | Purpose::ImportedOutput => unrequire(schema, "writeOnly"),
            _ => unrequire(schema, "readOnly"),
        }

        replace_const(schema);
        join_choices(schema, "oneOf");
        join_choices(schema, "anyOf");
        add_items(schema);
        if self.purpose == Purpose::ClosedInput && is_open_struct(schema) {
            schema["additionalProperties"] = false.into();
        }
        // `deny_unknown_fields` applies only to deserializing. A serialized value can have more
        // fields than its schema lists, such as the tag of a struct.
        for keyword in ["additionalProperties", "unevaluatedProperties"] {
            if self.purpose.is_output() && schema[keyword] == false {
                take(schema, keyword);
            }
        }
    }

    /// The properties for which `null` means the same as leaving them out.
    fn null_is_absent(&self, schema: &Value) -> Vec<String> {
        let is_absent = |(name, property): &(&String, &Value)| {
            !list(&schema["required"]).iter().any(|required| required == *name)
                && match self.purpose {
                    Purpose::Output | Purpose::ImportedOutput => false,
                    Purpose::ImportedInput => property.get("default").is_some_and(Value::is_null),
                    _ => true,
                }
        };
        let properties = schema["properties"].as_object().into_iter().flatten();
        properties.filter(is_absent).map(|(name, _)| name.clone()).collect()
    }
}

/// A copy of a definition that does not admit `null`, if the definition does.
fn without_null(definition: &Value) -> Option<Value> {
    let mut branches = list(&definition["anyOf"]).iter().chain(list(&definition["oneOf"]));
    let admits_null = definition["nullable"] == true
        || list(&definition["type"]).contains(&"null".into())
        || list(&definition["enum"]).contains(&Value::Null)
        || branches.any(|branch| branch["type"] == "null");
    admits_null.then(|| {
        let mut copy = definition.clone();
        take(&mut copy, "nullable");
        remove_null(&mut copy);
        copy
    })
}

/// Makes `schema` stop admitting `null`, unless that is all that it admits.
fn remove_null(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    for keyword in ["type", "enum", "anyOf", "oneOf"] {
        let is_null = |item: &Value| match keyword {
            "type" => item == "null",
            "enum" => item.is_null(),
            _ => item["type"] == "null",
        };
        if let Some(Value::Array(items)) = keywords.get_mut(keyword)
            && !items.iter().all(is_null)
        {
            items.retain(|item| !is_null(item));
        }
    }
    if let [only] = list(keywords.get("type").unwrap_or_default()) {
        keywords.insert("type".into(), only.clone());
    }
    keywords.retain(|keyword, value| keyword != "default" || !value.is_null());
    lift_only_branch(schema, "anyOf");
    lift_only_branch(schema, "oneOf");
}

/// If the list under `keyword` has just one schema, merges that into `schema` in place of the list.
fn lift_only_branch(schema: &mut Value, keyword: &str) {
    if let [only] = list(&schema[keyword]) {
        let only = only.clone();
        take(schema, keyword);
        merge(schema, only);
    }
}

/// Copies a struct's own fields into each variant of its flattened enum, so that every variant
/// lists all the names that it allows. A second flattened enum is copied into each variant too, and
/// is handled in the same way when that variant is visited.
fn spread_shared_fields(schema: &mut Value) {
    if let Some(rest) = take(schema, "unevaluatedProperties") {
        schema["additionalProperties"] = rest;
    }
    for part in list(&take(schema, "allOf").unwrap_or_default()) {
        merge(schema, part.clone());
    }
    let Some(union) = ["oneOf", "anyOf"].into_iter().find(|key| schema[key].is_array()) else {
        return;
    };
    let is_shared = |key: &str| {
        key != union
            && matches!(
                key,
                "properties"
                    | "patternProperties"
                    | "additionalProperties"
                    | "required"
                    | "allOf"
                    | "anyOf"
            )
    };
    let Value::Object(keywords) = schema else { return };
    let (mut shared, own): (Map<_, _>, _) =
        std::mem::take(keywords).into_iter().partition(|(key, _)| is_shared(key));
    *keywords = own;
    if !shared.is_empty() {
        shared.insert("type".into(), "object".into());
        for variant in schema[union].as_array_mut().into_iter().flatten() {
            merge(variant, shared.clone().into());
        }
    }
}

/// Replaces `const` with an `enum` of one value, and gives an `enum` the `type` of its values.
fn replace_const(schema: &mut Value) {
    if let Some(value) = take(schema, "const") {
        merge(schema, json!({"enum": [value]}));
    }
    let kind = |value: &Value| match value {
        Value::String(_) => Some("string"),
        Value::Bool(_) => Some("boolean"),
        _ => (value.is_i64() || value.is_u64()).then_some("integer"),
    };
    if let [first, rest @ ..] = list(schema.get("enum").unwrap_or_default())
        && let Some(name) = kind(first)
        && rest.iter().all(|value| kind(value) == Some(name))
        && schema.get("type").is_none()
    {
        schema["type"] = name.into();
    }
}

/// Joins the branches that only list values into one `enum`, and their docs into its description.
fn join_choices(schema: &mut Value, union: &str) {
    let is_plain = |key: &String| key == "type" || key == "enum" || ANNOTATIONS.contains(&&**key);
    let is_choice = |branch: &&Value| {
        branch["enum"].is_array() && branch.as_object().is_some_and(|b| b.keys().all(is_plain))
    };
    let branches = list(schema.get(union).unwrap_or_default());
    let Some(kind) = branches.iter().find(is_choice).and_then(|b| b.get("type")) else { return };
    let (choices, others): (Vec<_>, Vec<_>) =
        branches.iter().partition(|branch| is_choice(branch) && branch["type"] == *kind);
    if choices.len() == 1 && !others.is_empty() {
        return;
    }
    let values: Vec<_> = choices.iter().flat_map(|choice| list(&choice["enum"])).collect();
    let mut joined = json!({"type": kind, "enum": values});
    let docs = choices.iter().filter_map(|choice| {
        let names: Vec<_> = list(&choice["enum"]).iter().map(Value::to_string).collect();
        let doc: Vec<_> =
            ["title", "description"].iter().filter_map(|k| choice[k].as_str()).collect();
        (!doc.is_empty()).then(|| format!("- {}: {}", names.join(", "), doc.join(". ")))
    });
    let intro = schema["description"].as_str().filter(|_| others.is_empty());
    let lines: Vec<_> = intro.map(str::to_owned).into_iter().chain(docs).collect();
    if !lines.is_empty() {
        joined["description"] = lines.join("\n").into();
    }
    if others.is_empty() {
        take(schema, union);
        take(schema, "description");
        merge(schema, joined);
    } else {
        schema[union] = [&joined].into_iter().chain(others).cloned().collect();
    }
}

/// Gives every array an object for `items`. A host that does not know `prefixItems` applies `items`
/// to every member of a tuple, so it must admit each of them.
fn add_items(schema: &mut Value) {
    let members = list(schema.get("prefixItems").unwrap_or_default()).to_vec();
    if schema["items"] == false {
        take(schema, "items");
        merge(schema, json!({"maxItems": members.len()}));
    }
    let is_array = schema["type"] == "array" || list(&schema["type"]).contains(&"array".into());
    if !is_array || schema.get("items").is_some() || schema.get("unevaluatedItems").is_some() {
        return;
    }
    let mut kinds = Vec::new();
    for member in &members {
        let kind = match member["type"].as_str() {
            Some(name) if name != "array" && name != "object" => json!({"type": name}),
            _ => json!({}),
        };
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    schema["items"] = match kinds.as_slice() {
        _ if schema["maxItems"] != members.len() || kinds.contains(&json!({})) => json!({}),
        [] => json!({}),
        [only] => only.clone(),
        _ => json!({"anyOf": kinds}),
    };
}
