//! Reporting panics without waiting for the host to read standard error.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    io::Write,
    panic::{self, PanicHookInfo},
    ptr, thread,
};

/// Replaces Rust's default panic hook, but not one that the program has set. The default hook
/// blocks on standard error, so if the host never reads that, a handler that panics never replies.
pub(crate) fn replace_default_hook() {
    // `take_hook` installs the default hook, so a second call returns the default to compare with.
    let [current, default] = [(); 2].map(|()| panic::take_hook());
    let is_default = ptr::eq(&raw const *current, &raw const *default);
    panic::set_hook(if is_default { Box::new(report) } else { current });
}

fn report(panic: &PanicHookInfo<'_>) {
    let (thread, backtrace) = (thread::current(), Backtrace::capture());
    let name = thread.name().unwrap_or("<unnamed>");
    let mut stderr = mcp_server::stderr();
    _ = match backtrace.status() {
        BacktraceStatus::Captured => writeln!(stderr, "thread '{name}' {panic}\n{backtrace}"),
        _ => writeln!(stderr, "thread '{name}' {panic}"),
    };
    // In these cases the process is about to end, and a report that is still queued would be lost.
    if cfg!(panic = "abort") || name == "main" {
        _ = stderr.flush();
    }
}
