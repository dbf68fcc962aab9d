//! Prefixes, state, scopes, filters and middleware, through nested toolsets.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use mcp_server::{
    Catalog, CompletionRequest, Ctx, Prompt, Resource, ResourcePage, ResourceTemplate, State,
    TaskOptions, Tool, ToolError, Toolset, protocol, store::MemoryStore, testing::TestClient,
};
use serde_json::json;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::{support::*, *};

#[tokio::test]
async fn one_tool_mounted_twice_gets_each_state_and_otherwise_an_outer_one() {
    let set = |name| Toolset::new(name).tool(telling("t")).prefix(format!("{name}_"));
    let outer = set("a").mount(set("b").state("b")).mount(set("c")).state("a");
    let server =
        builder().mount(outer).mount(set("d")).tool(telling("t")).state("server").build().unwrap();
    for client in both_eras(&server) {
        let mut all = Vec::new();
        for name in names(&client).await {
            all.push(format!("{name}={}", called(&client, &name).await));
        }
        assert_eq!(all, ["a_b_t=b", "a_c_t=a", "a_t=a", "d_t=server", "t=server"]);
    }
    let toolsets: Vec<_> = server.definitions().iter().map(|it| it.toolsets().join("/")).collect();
    assert_eq!(toolsets, ["a/b", "a/c", "a", "d", ""]);
}

#[tokio::test]
async fn middleware_runs_from_the_outside_in_and_sees_its_own_names_and_state() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noting = |toolset: Toolset| {
        let seen = seen.clone();
        toolset.around(move |ctx, next| {
            seen.lock().unwrap().push(format!(
                "{} {}",
                next.entry().name(),
                *ctx.state::<&str>().unwrap()
            ));
            next.run()
        })
    };
    let inner = noting(Toolset::new("inner")).prefix("in_").state("inner").tool(telling("t"));
    let outer = noting(Toolset::new("outer").mount(inner)).prefix("out_").state("outer");
    let server = builder()
        .mount(noting(Toolset::new("top").state("top").mount(outer)))
        .state("server")
        .tool(telling("t"));
    let client = TestClient::new(&server.build().unwrap());
    assert_eq!(
        [called(&client, "t").await, called(&client, "out_in_t").await],
        ["server", "inner"]
    );
    assert_eq!(*seen.lock().unwrap(), ["out_in_t top", "in_t outer", "t inner"]);
}

#[tokio::test]
async fn filters_and_scopes_add_up_and_a_prefix_opens_nothing() {
    let catalog = Catalog::new();
    let inner = Toolset::new("inner")
        .visible(|ctx, entry| entry.name() != *ctx.state::<&str>().unwrap())
        .tools(["hidden", "outer_hides", "open"].map(|name| telling(name).scopes(["own"])))
        .catalog(&catalog)
        .state("hidden")
        .scopes(["inner"])
        .prefix("in_");
    let outer = Toolset::new("outer").scopes(["outer"]).prefix("out_").mount(inner);
    let outer = outer.visible(|_, entry| entry.name() != "in_outer_hides");
    let server = builder().state("server").tool(telling("hidden")).mount(outer).build().unwrap();
    catalog.tools().insert(telling("later")).unwrap();
    assert_eq!(server.scopes(), ["inner", "outer", "own"]);

    let all = client_of(&server, "ada", &["inner", "outer", "own"]);
    assert_eq!(names(&all).await, ["hidden", "out_in_later", "out_in_open"]);
    assert_eq!(called(&all, "out_in_hidden").await, "Unknown tool: `out_in_hidden`");
    assert_eq!(called(&all, "out_in_later").await, "hidden");
    let some = client_of(&server, "bob", &["inner", "own"]);
    assert_eq!(called(&some, "out_in_open").await, "This needs the scopes: outer inner own");
    assert_eq!(called(&some, "out_in_later").await, "This needs the scopes: outer inner");
}

#[tokio::test]
async fn prompts_take_the_prefix_and_uris_do_not_and_all_see_the_state() {
    type Name = State<&'static str>;
    let state = |ctx: Ctx| *ctx.state::<&str>().unwrap();
    let complete = |name: Name, _: CompletionRequest| async move { Ok(vec![name.to_string()]) };
    let prompt = Prompt::new("p", move |ctx, _: HashMap<String, String>| async move { state(ctx) });
    let template = ResourceTemplate::new(
        "a://{x}",
        "x",
        move |ctx, _, _: HashMap<String, String>| async move { state(ctx) },
    )
    .list(|name: Name, _| async move {
        Ok(ResourcePage::new([protocol::Resource::new("a://1", *name)]))
    });
    let toolset = Toolset::new("set")
        .prompt(prompt.argument(protocol::PromptArgument::new("x")).complete("x", complete))
        .resource(template.complete("x", complete))
        .resource(Resource::new("b://fixed", "fixed", move |ctx| async move { state(ctx) }))
        .prefix("set_")
        .scopes(["s"])
        .state("own");
    let server = builder().state("server").mount(toolset).build().unwrap();
    let completion =
        |reference| json!({ "ref": reference, "argument": { "name": "x", "value": "" } });
    for (method, params) in [
        ("prompts/get", json!({ "name": "set_p" })),
        ("resources/read", json!({ "uri": "a://1" })),
        ("resources/read", json!({ "uri": "b://fixed" })),
        ("resources/list", json!({})),
        ("completion/complete", completion(json!({ "type": "ref/prompt", "name": "set_p" }))),
        ("completion/complete", completion(json!({ "type": "ref/resource", "uri": "a://{x}" }))),
    ] {
        for (scopes, is_served) in [(&["s"][..], true), (&[], false)] {
            let reply = client_of(&server, "ada", scopes).request(method, params.clone()).await;
            assert_eq!(
                reply.is_ok_and(|it| it.to_string().contains(r#""own""#)),
                is_served,
                "{method} {params}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_another_replica_takes_up_is_still_in_its_toolset() {
    let store = MemoryStore::new();
    let replica = |state: &'static str| {
        let job = Tool::new("job", |ctx: Ctx| async move {
            ctx.confirm("go", "Go?").await?;
            Ok::<_, ToolError>(*ctx.state::<&str>().unwrap())
        });
        let toolset = Toolset::new("set")
            .tool(job.task(TaskOptions::new()))
            .prefix("set_")
            .scopes(["s"])
            .state(state);
        let toolset = toolset.around(|_, next| async move {
            let mut output = next.run().await?;
            output.edit_text(|text| text.push('!'));
            Ok(output)
        });
        builder().store(store.clone()).state("server").mount(toolset).build().unwrap()
    };
    let (a, b) = (replica("a"), replica("b"));
    let task = start_task(&client_of(&a, "ada", &["s"]), "set_job").await;
    let lacking = client_of(&b, "ada", &[]).with_tasks().request("tasks/get", task.clone()).await;
    assert_eq!(lacking.unwrap_err().message, "This needs the scopes: s");
    assert_eq!(finish_task(&client_of(&b, "ada", &["s"]), task).await, "b!");
}

#[test]
fn faults_name_their_toolsets() {
    let tool = || Tool::new("t", || async {});
    let page = || Resource::new("a://b", "b", |_| async { "" });
    let issues = || Toolset::new("issues").tool(tool()).resource(page());
    let error = builder()
        .tool(tool())
        .mount(Toolset::new("github").mount(issues()))
        .mount(issues().prefix("corp_"))
        .mount(Toolset::new("a b").scopes(["x y"]).result_budget(10).prefix("é").tool(telling("u")))
        .build()
        .unwrap_err();
    insta::assert_snapshot!(error, @r"
    7 faults:
    - toolset `a b`: `x y` is not a scope; write each on its own, in ASCII with no space or quote
    - toolset `a b`: its name must be ASCII letters, digits, `_` and `-`
    - toolset `a b`: a `result_budget` is in bytes, and at least 1000
    - tool `t`: the server and the toolset `github/issues` both have a tool `t`; rename one, or set a prefix
    - resource `a://b`: the toolset `github/issues` and the toolset `issues` with the prefix `corp_` both have a resource `a://b`; change one URI, since those take no prefix
    - tool `u`: `éu` is not a valid name; use 1 to 64 ASCII letters, digits, `_` and `-`
    - tool `u`: needs a `State<&str>`; provide one with `ServerBuilder::state`
    ");
}

#[test]
fn two_states_of_one_type_warn_only_in_one_place() {
    struct Events(Arc<Mutex<Vec<String>>>);
    impl<S: tracing::Subscriber> Layer<S> for Events {
        fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
            self.0.lock().unwrap().push(format!("{event:?}"));
        }
    }
    // With only one subscriber, tracing would let another test's thread decide that nobody listens.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let events = Arc::new(Mutex::new(Vec::new()));
    let _logging = tracing::subscriber::set_default(
        tracing_subscriber::registry().with(Events(events.clone())),
    );
    let twice = Toolset::new("twice").state(1_u8).state(2_u8);
    builder().state(1_u16).state(2_u16).state(1_u32).mount(twice.state(2_u32)).build().unwrap();
    let events = events.lock().unwrap();
    assert!(
        events.len() == 2
            && events[0].contains("the server was given two states of the type `u16`"),
        "{events:?}"
    );
    assert!(events[1].contains("the toolset `twice` was given two states of the type `u8`"));
}
