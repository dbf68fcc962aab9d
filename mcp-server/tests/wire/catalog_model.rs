//! Seeded updates of two catalogs, compared with plain maps.

use std::collections::BTreeMap;

use mcp_server::{Catalog, Tool, Update, testing::TestClient};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::json;

use crate::support::*;

/// The second catalog's prefix makes its `a` clash with the first one's `xa`.
const PREFIXES: [&str; 2] = ["", "x"];
const NAMES: [&str; 6] = ["a", "b", "c", "xa", "xb", "z"];

/// The version of each tool, by its name.
type Model = BTreeMap<&'static str, usize>;

#[derive(Clone, Debug)]
enum Edit {
    Insert(&'static str),
    Remove(&'static str),
    ReplaceAll(Vec<&'static str>),
}

fn is_hidden(version: usize) -> bool {
    version.is_multiple_of(5)
}

fn tool(name: &str, version: usize) -> Tool {
    let tool = Tool::new(name, move || async move { version }).description(version.to_string());
    if is_hidden(version) { tool.visible(|_| false) } else { tool }
}

fn apply(edit: Edit, version: usize, update: Update, model: &mut Model) -> Update {
    match edit {
        Edit::Insert(name) => {
            model.insert(name, version);
            update.insert(tool(name, version))
        }
        Edit::Remove(name) => {
            model.remove(name);
            update.remove::<Tool>(name)
        }
        Edit::ReplaceAll(names) => {
            *model = names.iter().map(|name| (*name, version)).collect();
            update.replace_all(names.iter().map(|name| tool(name, version)))
        }
    }
}

/// What the server serves, unless two names clash.
fn merged(models: &[Model; 2]) -> Option<BTreeMap<String, usize>> {
    let all = PREFIXES.iter().zip(models).flat_map(|(prefix, model)| {
        model.iter().map(move |(name, version)| (format!("{prefix}{name}"), *version))
    });
    let all: BTreeMap<_, _> = all.collect();
    (all.len() == models[0].len() + models[1].len()).then_some(all)
}

#[tokio::test]
async fn every_update_leaves_what_a_map_would_hold() {
    let catalogs = [Catalog::new(), Catalog::new()];
    let server = builder().page_size(3).catalog(&catalogs[0]);
    let server = server.catalog_with_prefix(PREFIXES[1], &catalogs[1]).build().unwrap();
    let (client, mut models) = (TestClient::new(&server), [Model::new(), Model::new()]);
    let edit = prop_oneof![
        3 => prop::sample::select(&NAMES[..]).prop_map(Edit::Insert),
        3 => prop::sample::select(&NAMES[..]).prop_map(Edit::Remove),
        1 => prop::sample::subsequence(&NAMES[..], 0..4).prop_map(Edit::ReplaceAll),
    ];
    let updates = (0..2_usize, prop::collection::vec(edit, 0..4));
    let (mut runner, mut clashes) = (TestRunner::deterministic(), 0);
    for version in 0..500 {
        let (index, edits) = updates.new_tree(&mut runner).unwrap().current();
        let mut next = models.clone();
        let add = |update, edit| apply(edit, version, update, &mut next[index]);
        let outcome = catalogs[index].apply(edits.into_iter().fold(Update::new(), add));
        assert_eq!(outcome.is_ok(), merged(&next).is_some());
        if let Ok(change) = outcome {
            let (before, now) = (&models[index], &next[index]);
            let names = |had: bool, has: bool| -> Vec<_> {
                let differ = NAMES.into_iter().filter(|name| before.get(name) != now.get(name));
                differ
                    .filter(|n| (before.contains_key(n), now.contains_key(n)) == (had, has))
                    .collect()
            };
            assert_eq!(change.added, names(false, true));
            assert_eq!(change.removed, names(true, false));
            assert_eq!(change.replaced, names(true, true));
            models = next;
        } else {
            clashes += 1;
        }

        let mut served = merged(&models).unwrap();
        let scope = if served.values().any(|it| is_hidden(*it)) { "private" } else { "public" };
        assert_eq!(client.request("tools/list", json!({})).await.unwrap()["cacheScope"], scope);
        served.retain(|_, version| !is_hidden(*version));
        let listed = client.list_tools().await.unwrap().into_iter();
        let listed = listed.map(|tool| (tool.name, tool.description.unwrap().parse().unwrap()));
        assert_eq!(listed.collect::<Vec<_>>(), Vec::from_iter(served.clone()));
        for name in NAMES {
            let ran = client.tool(name, json!({})).await.ok();
            assert_eq!(ran.map(|it| text(&it).parse().unwrap()), served.get(name).copied());
        }
    }
    assert!(clashes > 10, "only {clashes} updates clashed");
}
