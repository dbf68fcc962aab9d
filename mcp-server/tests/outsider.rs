//! Builds the source of Apps, Skills and `Local` a second time, as part of a crate that has only
//! the public API, and serves the two extensions from there.

#![allow(dead_code, unreachable_pub)]

#[path = "../src/ext/apps.rs"]
mod apps;
#[path = "../src/ext/local/mod.rs"]
mod local;
#[path = "../src/ext/skills/mod.rs"]
mod skills;

use apps::AppTool;
use mcp_server::*;
use serde_json::json;

#[tokio::test]
async fn apps_and_skills_need_nothing_private() {
    let skill = [("a/SKILL.md", "---\nname: a\ndescription: b\n---\n")];
    let server = Server::builder("outsider", "1.0.0")
        .extension(apps::Apps::new().app(apps::App::new("ui://page", "page", "<p>")))
        .extension(skills::Skills::from_files(skill).unwrap())
        .tool(Tool::new("show", || async {}).app("ui://page"));
    let client = testing::TestClient::new(&server.build().unwrap());
    let listed = client.request("skills/list", json!({})).await.unwrap();
    assert_eq!(listed["skills"][0]["uri"], "skill://a/SKILL.md");
    assert_eq!(client.resource("ui://page").await.unwrap().contents[0].as_text(), Some("<p>"));
}
