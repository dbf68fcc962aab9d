//! Changes that reach subscribers on another replica.

use mcp_server::{
    Resource,
    protocol::Revision,
    testing::{TestClient, TestListener},
};
use tokio::time::{sleep, timeout};

use crate::support::*;

async fn heard(listener: &mut TestListener) -> Vec<String> {
    let mut uris = Vec::new();
    while let Ok(told) = timeout(5 * SECOND, listener.next()).await {
        uris.push(serde_json::json!(told)["params"]["uri"].as_str().unwrap().to_owned());
    }
    uris
}

#[tokio::test(start_paused = true)]
async fn an_update_is_heard_once_on_each_replica_and_a_gap_counts_for_all() {
    for revision in [Revision::LATEST, Revision::V2025_11_25] {
        let world = World::default();
        let page = || world.builder().resource(Resource::new("a://1", "page", |_| async { "" }));
        let [a, b] = [(); 2].map(|()| world.replica_of(page()));
        a.server.resource_updated("a://2");
        sleep(SECOND).await;
        let listen = async |it: &Replica| {
            TestClient::new(&it.server).revision(revision).listen(&["a://1", "a://2"]).await
        };
        let [mut near, mut far] = [listen(&a).await, listen(&b).await];
        for loses_hints in [false, true] {
            a.link.state.lock().unwrap().loses_hints = loses_hints;
            _ = ["a://1", "a://3"].map(|uri| a.server.resource_updated(uri));
            assert_eq!([heard(&mut near).await, heard(&mut far).await], [["a://1"]; 2]);
        }

        a.cut(true);
        (0..1000).for_each(|n| a.server.resource_updated(format!("b://{n}")));
        assert!(heard(&mut far).await.is_empty());
        a.cut(false);
        assert_eq!(heard(&mut far).await, ["a://1", "a://2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_reaches_other_replicas_whatever_becomes_of_the_runtime_that_it_came_from() {
    let world = World::default();
    let replica = || {
        world.replica_of(world.builder().resource(Resource::new("a://1", "page", |_| async { "" })))
    };
    let mut far = TestClient::new(&replica().server).listen(&["a://1"]).await;
    let other_runtime = || tokio::runtime::Builder::new_current_thread().build().unwrap();
    let update_and_stop = |near: &Replica| {
        on_a_thread(|| other_runtime().block_on(async { near.server.resource_updated("a://1") }));
    };

    let built_here = replica();
    for _ in 0..2 {
        update_and_stop(&built_here);
        assert_eq!(heard(&mut far).await, ["a://1"]);
    }

    // It knows of no other runtime until it serves a request.
    let built_outside = on_a_thread(replica);
    update_and_stop(&built_outside);
    TestClient::new(&built_outside.server).resource("a://1").await.unwrap();
    assert_eq!(heard(&mut far).await, ["a://1"]);

    // This runtime stays, and never runs again.
    let idle = other_runtime();
    let built_on_idle = on_a_thread(|| idle.block_on(async { replica() }));
    on_a_thread(|| built_on_idle.server.resource_updated("a://1"));
    built_on_idle.server.resource_updated("a://1");
    assert_eq!(heard(&mut far).await, ["a://1"]);
    idle.shutdown_background();
}

fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}
