//! A process's own streams, signals and exit status. Each test runs itself again as the server.

use std::{
    env,
    fs::File,
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{self, Stdio},
    sync::{Arc, Barrier},
    thread,
    time::Duration,
};

use mcp_server::{Ctx, Limits, Tool, ToolError, Toolset};
use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    signal::unix::{SignalKind, signal},
};

use crate::support::*;

const IS_SERVER: &str = "KEEL_TEST_IS_SERVER";
/// Leaves the server without `start_in_place`.
const KEEPS_TASKS: &str = "KEEL_TEST_KEEPS_TASKS";
/// Ends what the test harness prints before the server starts.
const READY: &str = "the server starts here";

/// In the test, the command that runs the server. In that command's process, it never returns.
fn command(limits: fn(&mut Limits)) -> Command {
    if env::var_os(IS_SERVER).is_some() {
        println!("\n{READY}");
        // As in a real `main`, the runtime is dropped before the exit, and waits for its threads.
        let main = move || {
            let mut runtime = tokio::runtime::Builder::new_multi_thread();
            runtime.worker_threads(2).enable_all().build()?.block_on(serve(limits))
        };
        let served = thread::spawn(main).join().unwrap();
        process::exit(served.inspect_err(|error| eprintln!("{error}")).is_err().into());
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(IS_SERVER, "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

async fn serve(limits: fn(&mut Limits)) -> std::io::Result<()> {
    let noisy = || async {
        println!("from the tool");
        let child = Command::new("sh").args(["-c", "echo from its child; cat"]).status().await?;
        Ok(child.success())
    };
    let again = |ctx: Ctx| async move {
        mcp_transport_stdio::serve(ctx.server().clone()).await.unwrap_err().to_string()
    };
    let until_sigterm = |ctx: Ctx| async move {
        let mut terminate = signal(SignalKind::terminate())?;
        ctx.progress(1.0, None);
        terminate.recv().await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok("finished")
    };
    // It catches no signal itself, and ends with the drain that only a signal begins here.
    let until_sigint = |ctx: Ctx| async move {
        ctx.progress(1.0, None);
        ctx.cancellation().cancelled().await;
    };
    let barrier = Arc::new(Barrier::new(2));
    let meet = move || {
        let barrier = barrier.clone();
        async move { _ = barrier.wait() }
    };
    let compute = async |ctx: Ctx, arguments: Value| {
        if arguments["text"] == "for ever" {
            ctx.progress(1.0, None);
            while !ctx.is_cancelled() {
                thread::yield_now();
            }
        }
        "computed"
    };
    let echo_later = async |_: Ctx, arguments: Value| {
        tokio::time::sleep(Duration::from_millis(1)).await;
        arguments["text"].as_str().unwrap().to_owned()
    };
    let is_in_task = || async { tokio::task::try_id().is_some() };
    let wrapped = Toolset::new("wrapped").tool(Tool::new("behind_middleware", is_in_task));
    let server = builder(limits)
        .start_in_place(env::var_os(KEEPS_TASKS).is_none())
        .mount(wrapped.around(|_, next| next.run()))
        .tool(Tool::new("with_ctx", move |_: Ctx| is_in_task()))
        .tool(Tool::with_schema("compute", json!({ "type": "object" }), compute))
        .tool(Tool::with_schema("echo_later", json!({ "type": "object" }), echo_later))
        .tool(Tool::new("noisy", noisy))
        .tool(Tool::new("again", again))
        .tool(Tool::new("until_sigterm", until_sigterm))
        .tool(Tool::new("until_sigint", until_sigint))
        .tool(Tool::new("fails", || async {
            Err::<(), ToolError>("no such order".repeat(20).into())
        }))
        .tool(Tool::new("panics", || async { assert!(env::var_os(IS_SERVER).is_none()) }))
        .tool(Tool::new("meet", meet));
    mcp_transport_stdio::serve(server.build().unwrap()).await
}

async fn start(limits: fn(&mut Limits)) -> (Host<ChildStdin, ChildStdout>, Child) {
    start_command(&mut command(limits)).await
}

async fn start_command(command: &mut Command) -> (Host<ChildStdin, ChildStdout>, Child) {
    let mut child = command.spawn().unwrap();
    let mut host = Host::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());
    while host.output.next_line().await.unwrap().unwrap() != READY {}
    (host, child)
}

fn terminate(child: &Child) {
    send(Signal::TERM, child);
}

fn send(signal: Signal, child: &Child) {
    let pid = Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, signal).unwrap();
}

/// Waits for an exit with status 0, and gives what was on standard error.
async fn exits(child: Child) -> String {
    let exit = tokio::time::timeout(Duration::from_secs(20), child.wait_with_output());
    let output = exit.await.expect("the server is still running").unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn prints_go_to_stderr_and_children_read_nothing() {
    let (mut host, child) = start(|_| {}).await;
    assert_eq!(text(&host.ask(call(1, "noisy", "")).await), "true");
    assert_eq!(text(&host.ask(call(2, "echo", "next")).await), "next");
    assert!(host.finish().await.is_empty());
    assert_eq!(exits(child).await, "from the tool\nfrom its child\n");
}

#[tokio::test]
async fn the_standard_streams_are_served_only_once() {
    let (mut host, _child) = start(|_| {}).await;
    assert!(text(&host.ask(call(1, "again", "")).await).contains("already being served"));
    assert_eq!(text(&host.ask(call(2, "echo", "next")).await), "next");
}

#[tokio::test]
async fn at_the_end_of_input_every_reply_leaves_before_the_exit() {
    let (mut host, child) =
        start(|limits| limits.end_of_input_drain = Duration::from_millis(50)).await;
    host.write(call(1, "large", "")).await;
    host.write(call(2, "stuck", "")).await;
    let mut replies = host.finish().await;
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(text(&replies[0]).len(), 4 << 20);
    assert!(replies[1]["error"].is_object());
    assert_eq!(exits(child).await, "");
}

#[tokio::test]
async fn one_reply_to_a_closed_pipe_ends_the_server() {
    let (Host { mut input, output }, child) = start(|_| {}).await;
    drop(output);
    input.write_all((call(1, "echo", "a") + "\n").as_bytes()).await.unwrap();
    assert_eq!(exits(child).await, "");
}

#[tokio::test]
async fn sigterm_ends_an_idle_server_whose_input_is_open() {
    let (mut host, child) = start(|limits| limits.shutdown_drain = Duration::MAX).await;
    assert_eq!(text(&host.ask(call(1, "echo", "a")).await), "a");
    terminate(&child);
    assert_eq!(exits(child).await, "");
}

#[tokio::test]
async fn sigterm_lets_a_call_finish() {
    let (mut host, child) = start(|_| {}).await;
    assert_eq!(host.ask(call(1, "until_sigterm", "")).await["method"], "notifications/progress");
    terminate(&child);
    assert_eq!(text(&host.next().await), "finished");
    exits(child).await;
}

#[tokio::test]
async fn sigint_begins_the_same_drain_and_a_second_signal_does_not_cut_it_short() {
    let (mut host, child) =
        start(|limits| limits.shutdown_drain = Duration::from_millis(100)).await;
    assert_eq!(host.ask(call(1, "until_sigint", "")).await["method"], "notifications/progress");
    send(Signal::INT, &child);
    terminate(&child);
    let reply = host.next().await;
    assert!(reply["error"]["message"].as_str().unwrap().contains("shut down"), "{reply}");
    exits(child).await;

    let (mut host, child) = start(|_| {}).await;
    assert_eq!(text(&host.ask(call(1, "echo", "a")).await), "a");
    send(Signal::INT, &child);
    assert_eq!(exits(child).await, "");
}

#[tokio::test]
async fn a_standard_error_that_nobody_reads_holds_up_no_reply_and_no_exit() {
    // Node gives its children sockets where others give pipes.
    let (_unread, socket) = UnixStream::pair().unwrap();
    for stderr in [Stdio::piped(), OwnedFd::from(socket).into()] {
        let mut child = command(|_| {}).env("RUST_BACKTRACE", "1").stderr(stderr).spawn().unwrap();
        let mut host = Host::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());
        while host.output.next_line().await.unwrap().unwrap() != READY {}
        let failing = async {
            for id in 0..2000 {
                let tool = if id % 40 == 0 { "panics" } else { "fails" };
                let reply = host.ask(call(id, tool, "")).await;
                assert!(reply.to_string().contains("Internal error"), "{reply}");
            }
            host.finish().await;
            child.wait().await.unwrap()
        };
        let status = tokio::time::timeout(Duration::from_secs(60), failing).await;
        assert!(status.expect("the server is held up").success());
    }
}

#[tokio::test]
async fn a_panic_is_reported_by_the_programs_own_hook_if_it_has_one() {
    const HAS_HOOK: &str = "KEEL_TEST_HAS_HOOK";
    if env::var_os(HAS_HOOK).is_some() {
        std::panic::set_hook(Box::new(|_| eprintln!("from the hook")));
    }
    for (variable, expected) in [(HAS_HOOK, "from the hook"), (IS_SERVER, "panicked at")] {
        let mut child = command(|_| {}).env(variable, "1").spawn().unwrap();
        let mut host = Host::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());
        while host.output.next_line().await.unwrap().unwrap() != READY {}
        host.ask(call(1, "panics", "")).await;
        host.finish().await;
        let said = exits(child).await;
        assert!(said.lines().next().unwrap().contains(expected), "{said}");
    }
}

#[tokio::test]
async fn reports_that_were_dropped_are_counted_once_standard_error_is_read() {
    let (mut host, mut child) = start(|_| {}).await;
    let failing = async {
        for id in 0..3000 {
            host.ask(call(id, "fails", "")).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), failing).await.expect("the server is held up");
    let (mut lines, mut accounted) = (BufReader::new(child.stderr.take().unwrap()).lines(), 0);
    while accounted < 3000 {
        let line = lines.next_line().await.unwrap().unwrap();
        match line.split_once(" lines were dropped") {
            Some((count, _)) => return assert_eq!(accounted + count.parse::<u32>().unwrap(), 3000),
            None => assert!(line.ends_with("use `ToolError::user` to show it"), "{line}"),
        }
        accounted += 1;
    }
    panic!("nothing was dropped");
}

#[tokio::test]
async fn sigterm_ends_a_server_whose_host_has_stopped_reading() {
    let (mut host, child) = start(|limits| limits.shutdown_drain = Duration::ZERO).await;
    host.write(call(1, "large", "")).await;
    host.output.get_mut().read_u8().await.unwrap();
    terminate(&child);
    assert_eq!(exits(child).await, "");
}

/// A launcher can pass on a stream that it has made non-blocking for its own event loop.
#[tokio::test]
async fn non_blocking_streams_are_served() {
    let mut command = command(|_| {});
    let [(input, stdin), (output, stdout)] = [(); 2].map(|()| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).and(theirs.set_nonblocking(true)).unwrap();
        (tokio::net::UnixStream::from_std(ours).unwrap(), OwnedFd::from(theirs))
    });
    let child = command.stdin(stdin).stdout(stdout).spawn().unwrap();
    drop(command);
    let mut host = Host::new(input, output);
    while host.output.next_line().await.unwrap().unwrap() != READY {}
    for id in 0..2 {
        assert_eq!(text(&host.ask(call(id, "large", "")).await).len(), 4 << 20);
    }
    drop(host);
    assert_eq!(exits(child).await, "");
}

#[tokio::test]
async fn input_that_cannot_be_read_is_an_error() {
    let folder = File::open(env!("CARGO_MANIFEST_DIR")).unwrap();
    let output = command(|_| {}).stdin(folder).output().await.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("directory"), "{output:?}");
}

#[tokio::test]
async fn a_terminal_gets_a_hint() {
    let mut command = command(|_| {});
    let keyboard = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
    let path = pty::ptsname(&keyboard, Vec::new()).unwrap();
    let child = command.stdin(File::open(path.to_str().unwrap()).unwrap()).spawn().unwrap();
    let mut keyboard = File::from(keyboard);
    let control_d = b"\x04";
    keyboard.write_all(control_d).unwrap();
    let hint = exits(child).await;
    assert!(hint.starts_with("fixture is an MCP server") && hint.lines().count() == 1, "{hint}");
}

/// Each `meet` blocks its worker thread until another runs.
#[tokio::test]
async fn a_tool_that_blocks_its_thread_holds_up_no_other_call() {
    let (mut host, _child) = start(|_| {}).await;
    for round in 0..300 {
        let calls = async {
            host.write(call(1, "meet", "")).await;
            if round % 2 == 0 {
                assert_eq!(text(&host.ask(call(2, "echo", "free")).await), "free");
            }
            assert!(host.ask(call(3, "meet", "")).await["result"].is_object());
            assert!(host.next().await["result"].is_object());
        };
        let outcome = tokio::time::timeout(Duration::from_secs(20), calls).await;
        outcome.unwrap_or_else(|_| panic!("round {round} was held up"));
    }
}

/// The thread that reads is then stuck in a write, and the other must take over.
#[tokio::test]
async fn a_host_may_send_everything_before_it_reads_anything() {
    let (mut host, child) = start(|_| {}).await;
    let text_of = |id: u64| id.to_string().repeat(500);
    let sending = async {
        for id in 0..2000 {
            host.write(call(id, "echo", &text_of(id))).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), sending)
        .await
        .expect("the server stopped reading");
    let replies = host.finish().await;
    assert_eq!(replies.len(), 2000);
    assert!(replies.iter().all(|it| text(it) == text_of(it["id"].as_u64().unwrap())));
    assert_eq!(exits(child).await, "");
}

/// The quick calls make the next one start on the thread that read it.
#[tokio::test]
async fn a_tool_that_blocks_its_thread_sends_progress_and_can_be_cancelled() {
    let (mut host, child) = start(|_| {}).await;
    let calls = async {
        for id in 0..20 {
            for _ in 0..20 {
                assert_eq!(text(&host.ask(call(100, "compute", "")).await), "computed");
            }
            let progress = host.ask(call(id, "compute", "for ever")).await;
            assert_eq!(progress["params"]["progressToken"], id);
            let params = json!({ "requestId": id });
            let method = "notifications/cancelled";
            host.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string())
                .await;
        }
        assert!(host.finish().await.is_empty());
    };
    tokio::time::timeout(Duration::from_secs(60), calls).await.expect("the server is held up");
    assert_eq!(exits(child).await, "");
}

/// The replies fill the pipe, so that one is written in part by its task and the rest later.
#[tokio::test]
async fn replies_from_tasks_stay_whole_while_the_host_does_not_read() {
    let (mut host, _child) = start(|_| {}).await;
    let sent = |id: u64| id.to_string().repeat(2000);
    for id in 100..250 {
        host.write(call(id, "echo_later", &sent(id))).await;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let replies = host.finish().await;
    assert_eq!(replies.len(), 150);
    for reply in replies {
        assert_eq!(text(&reply), sent(reply["id"].as_u64().unwrap()));
    }
}

#[tokio::test]
async fn a_tool_with_a_context_or_middleware_starts_in_a_task_unless_the_server_says_otherwise() {
    for tool in ["with_ctx", "behind_middleware"] {
        for keeps_tasks in [true, false] {
            let mut command = command(|_| {});
            let (mut host, child) =
                start_command(command.envs(keeps_tasks.then_some((KEEPS_TASKS, "1")))).await;
            let is_in_task = text(&host.ask(call(1, tool, "")).await) == "true";
            assert_eq!(is_in_task, keeps_tasks, "{tool}");
            host.finish().await;
            exits(child).await;
        }
    }
}
