//! Names and shapes that the specification allows and some hosts do not.

use std::{fmt::Debug, sync::Mutex};

use mcp_server::Tool;
use serde_json::json;
use tracing::{Event, Level, Metadata, Subscriber, field::Field, span};

use crate::support::*;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Warnings;

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span() && *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| line += &format!("{value:?} "));
        WARNINGS.lock().unwrap().push(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn what_only_some_hosts_reject_is_a_warning() {
    // Global, because a scoped subscriber misses events that another thread meets first.
    tracing::subscriber::set_global_default(Warnings).unwrap();
    let plain = json!({"type": "object", "properties": {"a-b_1": {}}});
    let named = |name: &str| json!({"type": "object", "properties": {name: {}}});
    for (name, schema, warning) in [
        ("a".repeat(64), plain.clone(), None),
        ("b".repeat(65), plain.clone(), Some("over 64 characters")),
        ("c".repeat(128), plain.clone(), Some("over 64 characters")),
        ("files.read".into(), plain, Some("with a dot")),
        ("brackets".into(), named("page[size]"), Some("a parameter called `page[size]`")),
        ("accent".into(), named("größe"), Some("a parameter called `größe`")),
        ("openapi".into(), json!({"type": "object", "nullable": true}), Some("`nullable`")),
        ("regex".into(), json!({"type": "object", "pattern": r"a\:"}), Some("at /pattern: ")),
        (
            "keys".into(),
            json!({"type": "object", "patternProperties": {"]": {}}}),
            Some("a lone `]`"),
        ),
        ("union".into(), json!({"type": "object", "anyOf": [{}]}), Some("`anyOf` at the root")),
    ] {
        builder().tool(Tool::with_schema(&name, schema, |_, _| async {})).build().unwrap();
        let all = WARNINGS.lock().unwrap().clone();
        let said: Vec<_> = all.iter().filter(|line| line.contains(&format!("`{name}`"))).collect();
        assert_eq!(said.len(), usize::from(warning.is_some()), "{name}: {said:?}");
        assert!(warning.is_none_or(|part| said[0].contains(part)), "{said:?}");
    }

    let output = Tool::new("output", || async {}).output_schema(json!({"pattern": "^a]$"}));
    let skills = tempfile::tempdir().unwrap();
    for name in ["good", "misnamed"] {
        std::fs::create_dir(skills.path().join(name)).unwrap();
        let manifest = "---\nname: good\ndescription: a\n---\n";
        std::fs::write(skills.path().join(name).join("SKILL.md"), manifest).unwrap();
    }
    let skills = mcp_server::skills::Skills::from_folder_skipping_faulty(&skills).unwrap();
    _ = mcp_server::Portable::new().input(json!({"properties": {"a": {"pattern": "(?i)lost"}}}));
    builder().tool(output).extension(skills).build().unwrap();
    let all = WARNINGS.lock().unwrap().clone();
    for parts in [
        ["`output`: outputSchema at /pattern", r"write `^a\]$`"],
        ["left out", "misnamed"],
        ["(?i)lost", "nor enforced"],
    ] {
        assert!(all.iter().any(|line| parts.iter().all(|part| line.contains(part))), "{all:?}");
    }
}

#[test]
fn a_name_that_the_specification_rules_out_is_a_fault() {
    for name in ["", "two words", "a/b", "größe", &"d".repeat(129)] {
        let error = builder().tool(Tool::new(name, || async {})).build().unwrap_err();
        assert!(error.faults()[0].message().contains("not a valid name"), "{error}");
    }
}
