//! A selection only ever hides.

use std::collections::HashMap;

use mcp_server::{
    Catalog, Resource, ResourceTemplate, Selection, Server, Toolset, testing::TestClient,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::{support::*, *};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// `b` is in `a`, and `d` is in a catalog. Each has a tool that reads and one that writes.
fn server() -> Server {
    let tools = |name| {
        [telling(&format!("{name}_read")).read_only(true), telling(&format!("{name}_write"))]
    };
    let set = |name| Toolset::new(name).tools(tools(name));
    let catalog = Catalog::new();
    catalog.tools().replace_all(tools("d")).unwrap();
    let c = set("c").resource(Resource::new("c://page", "page", |_| async { "text" }));
    let server = builder().state("ran").mount(set("a").mount(set("b"))).mount(c);
    server.mount(Toolset::new("d").catalog(&catalog)).tool(telling("own")).build().unwrap()
}

#[tokio::test]
async fn it_keeps_the_named_toolsets_those_inside_and_the_servers_own() {
    let select = |selection| TestClient::new(&server().select(&selection).unwrap());
    let a = select(Selection::new().toolsets(["a"]));
    assert_eq!(names(&a).await, ["a_read", "a_write", "b_read", "b_write", "own"]);
    assert!(a.list_resources().await.unwrap().is_empty() && a.resource("c://page").await.is_err());
    assert_eq!(a.request("tools/list", json!({})).await.unwrap()["cacheScope"], "private");
    assert_eq!(
        names(&select(Selection::new().toolsets(["b", "d"]).read_only(true))).await,
        ["b_read", "d_read"]
    );
    assert!(select(Selection::new().read_only(true)).resource("c://page").await.is_ok());

    let narrow = server().select(&Selection::new().toolsets(["c", "d"])).unwrap();
    let error = narrow.select(&Selection::new().toolsets(["a"])).unwrap_err();
    assert_eq!(error.to_string(), "Unknown toolset: `a`. This server has: c, d");
}

#[tokio::test]
async fn hiding_a_resource_does_not_hand_its_uri_to_a_template() {
    let secret = Resource::new("files://secret", "secret", |_| async { "guarded" });
    let any =
        ResourceTemplate::new("files://{name}", "any", |_, _, _: HashMap<String, String>| async {
            "open"
        });
    let server = builder().mount(Toolset::new("admin").resource(secret).scopes(["admin"]));
    let server = server.mount(Toolset::new("files").resource(any)).build().unwrap();
    let client =
        client_of(&server.select(&Selection::new().toolsets(["files"])).unwrap(), "ada", &[]);
    assert!(
        client.resource("files://other").await.is_ok()
            && client.resource("files://secret").await.is_err()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_selection_brings_a_tool_back_and_what_is_listed_is_what_runs(
        selections in prop::collection::vec((prop::sample::subsequence(&NAMES[..], 0..3), prop::bool::weighted(0.3)), 1..4),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let mut server = server();
            let all = names(&TestClient::new(&server)).await;
            let mut before = all.clone();
            for (toolsets, read_only) in selections {
                server = server.select(&Selection::new().toolsets(toolsets).read_only(read_only)).unwrap_or(server);
                let client = TestClient::new(&server);
                let listed = names(&client).await;
                for name in &all {
                    assert_eq!(called(&client, name).await == "ran", listed.contains(name), "{name}");
                    assert!(before.contains(name) || !listed.contains(name), "{name}");
                }
                before = listed;
            }
        });
    }
}
