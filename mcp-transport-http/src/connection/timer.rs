//! Applies two time limits where hyper has one: a long one between requests, and a short one for a
//! request's headers.
//!
//! hyper's header timeout starts as soon as the last response is done, so it covers both. Set
//! short, it closes idle connections that a proxy still means to use, and a request that crosses
//! the close is lost. Set long, it lets a client hold a connection by sending headers slowly. So
//! hyper is given a [`RequestTimer`], which picks the limit:
//!
//! | The connection | Limit | Counted from |
//! | --- | --- | --- |
//! | Has made no request yet | `http_header_time` | Its opening |
//! | Is between requests | `http_idle_time` | The start of the wait |
//! | Has sent part of a later request's headers | `http_header_time` | Their first byte |

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use hyper::rt::{Sleep, Timer};
use mcp_server::Limits;
use tokio::time::{self, Instant};

/// The timer of one socket. hyper asks it for a sleep whenever it begins to wait for a request, and
/// closes the connection if that sleep ends before the headers do.
#[derive(Clone)]
pub(super) struct RequestTimer(Arc<State>);

struct State {
    opened: Instant,
    header_time: Duration,
    idle_time: Duration,
    has_had_request: AtomicBool,
    /// A wait for a request has begun, and nothing has been read since.
    awaits_first_byte: AtomicBool,
    /// The last write could not go ahead, so hyper still holds part of a response.
    is_write_blocked: AtomicBool,
}

impl RequestTimer {
    pub(super) fn new(limits: &Limits) -> Self {
        Self(Arc::new(State {
            opened: Instant::now(),
            header_time: limits.http_header_time,
            idle_time: limits.http_idle_time,
            has_had_request: false.into(),
            awaits_first_byte: false.into(),
            is_write_blocked: false.into(),
        }))
    }

    /// Begins a wait for a request. The returned future ends when the wait has taken too long.
    pub(super) fn begin_wait(&self) -> RequestTimeout {
        let state = self.0.clone();
        state.awaits_first_byte.store(true, Relaxed);
        let (phase, time) = match state.has_had_request.load(Relaxed) {
            true => (Phase::BetweenRequests, state.idle_time),
            false => (Phase::Headers, state.header_time.saturating_sub(state.opened.elapsed())),
        };
        RequestTimeout { state, phase, sleep: Box::pin(time::sleep(time)) }
    }

    pub(super) fn note_read(&self) {
        self.0.awaits_first_byte.store(false, Relaxed);
    }

    pub(super) fn note_write<T>(&self, write: &Poll<T>) {
        self.0.is_write_blocked.store(write.is_pending(), Relaxed);
    }

    /// Records that a request's headers are complete. They may have been in hyper's buffer already,
    /// so this ends the wait even if there was no read.
    pub(super) fn note_request(&self) {
        self.0.has_had_request.store(true, Relaxed);
        self.0.awaits_first_byte.store(false, Relaxed);
    }

    /// Whether the last response is fully written, and nothing has been read since.
    pub(super) fn is_idle(&self) -> bool {
        self.0.awaits_first_byte.load(Relaxed) && !self.0.is_write_blocked.load(Relaxed)
    }
}

/// Ignores the time that hyper asks for, since the times come from the server's limits.
impl Timer for RequestTimer {
    fn sleep(&self, _: Duration) -> Pin<Box<dyn Sleep>> {
        Box::pin(self.begin_wait())
    }

    fn sleep_until(&self, _: std::time::Instant) -> Pin<Box<dyn Sleep>> {
        Box::pin(self.begin_wait())
    }
}

/// Ends when one wait for a request has taken too long.
pub(super) struct RequestTimeout {
    state: Arc<State>,
    phase: Phase,
    sleep: Pin<Box<time::Sleep>>,
}

#[derive(PartialEq)]
enum Phase {
    BetweenRequests,
    Headers,
}

impl Sleep for RequestTimeout {}

impl Future for RequestTimeout {
    type Output = ();

    /// hyper polls this after each read that leaves the headers unfinished, so it notices the first
    /// byte without being woken for it.
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { state, phase, sleep } = &mut *self;
        if *phase == Phase::BetweenRequests && !state.awaits_first_byte.load(Relaxed) {
            *phase = Phase::Headers;
            sleep.set(time::sleep(state.header_time));
        }
        sleep.as_mut().poll(cx)
    }
}
