//! What the benchmark's clients share, so that they differ only in their SDK.
//!
//! A client calls the stdio server that its arguments start. The driver sends each [`Load`] as a
//! JSON-RPC request on standard input. The reply has the number of calls made, and the result of
//! each distinct call for the driver to check.

use std::{
    env, io,
    process::Command,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::{runtime::Runtime, task::JoinSet};

/// One SDK's client.
pub trait Caller: Sized + Send + Sync + 'static {
    /// The SDK's own type for a tool's result.
    type Output: Serialize + Clone + PartialEq + Send + Sync;

    fn connect(server: Command) -> impl Future<Output = Result<Self>>;

    fn call(
        &self,
        name: &str,
        arguments: &Map<String, Value>,
    ) -> impl Future<Output = Result<Self::Output>> + Send;
}

#[derive(Deserialize)]
#[serde(bound = "")]
struct Request<Output> {
    id: u64,
    params: Load<Output>,
}

/// Calls to make in turn, again and again.
#[derive(Deserialize)]
#[serde(bound = "")]
struct Load<Output> {
    calls: Vec<Call<Output>>,
    in_flight: usize,
    time: Duration,
    most_calls: usize,
    #[serde(skip)]
    sent: AtomicUsize,
}

#[derive(Deserialize)]
#[serde(bound = "")]
struct Call<Output> {
    name: String,
    arguments: Map<String, Value>,
    /// Every later result must equal it.
    #[serde(skip)]
    first_result: OnceLock<Output>,
}

/// Makes the calls that the driver asks for, until standard input ends.
pub fn serve<C: Caller>() -> Result<()> {
    let mut arguments = env::args_os().skip(1);
    let mut server = Command::new(arguments.next().context("name the server's command")?);
    server.args(arguments);
    let runtime = Runtime::new()?;
    let client = Arc::new(runtime.block_on(C::connect(server))?);
    for line in io::stdin().lines() {
        let Request { id, params } = serde_json::from_str(&line?)?;
        let result = runtime.block_on(run(&client, Arc::new(params)))?;
        println!("{}", json!({ "jsonrpc": "2.0", "id": id, "result": result }));
    }
    runtime.block_on(async { drop(client) });
    Ok(())
}

async fn run<C: Caller>(client: &Arc<C>, load: Arc<Load<C::Output>>) -> Result<Value> {
    let end = Instant::now() + load.time;
    let callers: JoinSet<_> =
        (0..load.in_flight).map(|_| call_until(end, client.clone(), load.clone())).collect();
    let count: usize = callers.join_all().await.into_iter().sum::<Result<_>>()?;
    let results: Vec<_> = load.calls.iter().map_while(|call| call.first_result.get()).collect();
    Ok(json!({ "count": count, "results": results }))
}

/// Gives the number of calls that it made.
async fn call_until<C: Caller>(
    end: Instant,
    client: Arc<C>,
    load: Arc<Load<C::Output>>,
) -> Result<usize> {
    let mut count = 0;
    while Instant::now() < end {
        let number = load.sent.fetch_add(1, Ordering::Relaxed);
        if number >= load.most_calls {
            break;
        }
        let call = &load.calls[number % load.calls.len()];
        let result = client.call(&call.name, &call.arguments).await?;
        let first = call.first_result.get_or_init(|| result.clone());
        ensure!(*first == result, "two results of `{}` differ", call.name);
        count += 1;
    }
    Ok(count)
}
