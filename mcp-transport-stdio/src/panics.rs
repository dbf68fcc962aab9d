//! Reporting panics without waiting for the host to read standard error.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    io::Write,
    panic::{self, PanicHookInfo},
    ptr, thread,
};

/// Rust's own hook writes to standard error in the thread that panicked, and so could hold up a
/// handler's reply for good. A hook of the program's own is left in place.
pub(crate) fn replace_default_hook() {
    // Taking a hook leaves the default in its place, so the second one is the default.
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
    if cfg!(panic = "abort") || name == "main" {
        _ = stderr.flush();
    }
}
