//! Handlers on state that cannot leave its thread.

mod engine;
mod queue;

use std::{
    fmt, io,
    panic::{self, AssertUnwindSafe},
    rc::Rc,
    sync::Arc,
    thread,
};

use engine::{Engine, Job, Pool};
use futures_util::{FutureExt, future::join_all};
use tokio::sync::oneshot;

use crate::{Ctx, ToolError};

/// What a main thread has on Linux. Interpreters recurse, and are tuned for it.
const STACK_BYTES: usize = 8 * 1024 * 1024;

/// A `Send + Sync` handle to state that is neither, such as an interpreter.
///
/// Each *engine* owns one `T`, on the caller's `LocalSet` or on a thread of its own. Calls on one
/// engine interleave at their awaits, so hold no `RefCell` borrow across one. A call goes to the
/// engine with the fewest calls under way, among those that are not computing at that moment. A
/// burst waits, and callers take turns. The engines stop when the last handle is dropped.
///
/// ```
/// use std::{cell::Cell, rc::Rc};
/// use mcp_server::{Ctx, Local, Tool};
///
/// let counter = Local::thread(|| Rc::new(Cell::new(0)))?;
/// let count = Tool::new("count", move |ctx: Ctx| {
///     counter.run(&ctx, |counter, _ctx| async move {
///         counter.set(counter.get() + 1);
///         Ok(counter.get())
///     })
/// });
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Local<T>(Arc<PoolOwner<T>>);

/// Stops the engines when it is dropped. The engines hold the [`Pool`] itself, so they do not keep
/// this alive.
struct PoolOwner<T>(Arc<Pool<T>>);

impl<T> Drop for PoolOwner<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<T: 'static> Local<T> {
    /// One engine on the current thread, which it can share with a transport. A call that computes
    /// for long then holds up the transport too.
    ///
    /// # Panics
    ///
    /// Outside a `tokio::task::LocalSet` or a `LocalRuntime`.
    pub fn new(state: T) -> Self {
        let pool = Pool::new(1);
        tokio::task::spawn_local(Engine::new(&pool, 0).serve(state));
        Self(Arc::new(PoolOwner(pool)))
    }

    /// One engine on a thread of its own, where `build` makes its state. This does not wait for
    /// `build`. If that panics, the engine has stopped.
    ///
    /// # Errors
    ///
    /// If the thread or its runtime cannot be made.
    pub fn thread(build: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        let local = Self(Arc::new(PoolOwner(Pool::new(1))));
        local.start(0, build)?;
        Ok(local)
    }

    /// Several engines, each on a thread of its own, where `build` makes its state. The rounds of
    /// one call may run on different engines.
    ///
    /// # Errors
    ///
    /// As for [`thread`](Self::thread), and if `engines` is 0.
    pub fn pool(engines: usize, build: impl Fn() -> T + Send + Sync + 'static) -> io::Result<Self> {
        if engines == 0 {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a pool needs an engine"));
        }
        let (local, build) = (Self(Arc::new(PoolOwner(Pool::new(engines)))), Arc::new(build));
        for index in 0..engines {
            let build = build.clone();
            local.start(index, move || build())?;
        }
        Ok(local)
    }

    fn start(&self, index: usize, build: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let engine = Engine::new(&self.0.0, index);
        let thread = thread::Builder::new().name(format!("engine-{index}")).stack_size(STACK_BYTES);
        thread
            .spawn(move || {
                tokio::task::LocalSet::new()
                    .block_on(&runtime, async { engine.serve(build()).await });
            })
            .map(drop)
    }

    /// Sets how many calls may be under way on each engine. The default is 64, and 1 keeps calls
    /// from interleaving.
    #[must_use]
    pub fn max_running(self, calls: usize) -> Self {
        self.0.0.set_max_running(calls.max(1));
        self
    }

    /// Runs a handler on an engine, with the whole [`Ctx`]. Its future need not be `Send`.
    ///
    /// Dropping the returned future drops the handler's, so cancellation treats it like any other.
    /// A panic resumes in the caller, and so fails only this call. If the engine has stopped, this
    /// fails with an internal error.
    pub fn run<R, F, Fut>(
        &self,
        ctx: &Ctx,
        handler: F,
    ) -> impl Future<Output = Result<R, ToolError>> + Send + use<T, R, F, Fut>
    where
        R: Send + 'static,
        F: FnOnce(Rc<T>, Ctx) -> Fut + Send + 'static,
        Fut: Future<Output = Result<R, ToolError>> + 'static,
    {
        let (handle, handoff) = (self.0.clone(), ctx.handoff());
        let (job, outcome) = job(async move |state| handoff.run(|ctx| handler(state, ctx)).await);
        let caller = queue::caller(ctx.transport().get());
        async move {
            handle.0.enqueue(caller, job).await;
            outcome.await?
        }
    }

    /// Runs `visit` on one engine, in turn with the calls. It is for work outside a request, such
    /// as asking a script which tools it has. It fails if `visit` panics or every engine has
    /// stopped.
    pub fn any<R, F, Fut>(
        &self,
        visit: F,
    ) -> impl Future<Output = Result<R, ToolError>> + Send + use<T, R, F, Fut>
    where
        R: Send + 'static,
        F: FnOnce(Rc<T>) -> Fut + Send + 'static,
        Fut: Future<Output = R> + 'static,
    {
        let handle = self.0.clone();
        let (job, outcome) = job(async move |state| visit(state).await);
        async move {
            handle.0.enqueue(None, job).await;
            without_panic(outcome).await
        }
    }

    /// Runs `visit` on every engine, ahead of queued calls. Use it to load new code. An engine
    /// that is computing is visited at its call's next await.
    ///
    /// It gives one result for each engine, which is an error if `visit` panicked there or the
    /// engine has stopped.
    pub fn each<R, F, Fut>(
        &self,
        visit: F,
    ) -> impl Future<Output = Vec<Result<R, ToolError>>> + Send + use<T, R, F, Fut>
    where
        R: Send + 'static,
        F: Fn(Rc<T>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = R> + 'static,
    {
        let (handle, visit) = (self.0.clone(), Arc::new(visit));
        let (jobs, outcomes): (Vec<_>, Vec<_>) = (0..handle.0.engines())
            .map(|_| {
                let visit = visit.clone();
                let (job, outcome) = job(async move |state| visit(state).await);
                (job, without_panic(outcome))
            })
            .unzip();
        let outcomes = join_all(outcomes);
        async move {
            jobs.into_iter().enumerate().for_each(|(index, job)| handle.0.visit(index, job));
            outcomes.await
        }
    }
}

async fn without_panic<R>(
    outcome: impl Future<Output = Result<R, ToolError>>,
) -> Result<R, ToolError> {
    let outcome = AssertUnwindSafe(outcome).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(ToolError::internal("the visit panicked")))
}

/// Wraps work for an engine, and gives the future of its outcome.
fn job<T: 'static, R: Send + 'static>(
    work: impl AsyncFnOnce(Rc<T>) -> R + Send + 'static,
) -> (Job<T>, impl Future<Output = Result<R, ToolError>> + Send) {
    let (mut sender, receiver) = oneshot::channel();
    let job: Job<T> = Box::new(move |state| {
        Box::pin(async move {
            let outcome = tokio::select! {
                biased;
                () = sender.closed() => return,
                outcome = AssertUnwindSafe(async { work(state).await }).catch_unwind() => outcome,
            };
            _ = sender.send(outcome);
        })
    });
    let outcome = receiver.map(|outcome| match outcome {
        Ok(outcome) => Ok(outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))),
        Err(_) => Err(ToolError::internal("the engine has stopped")),
    });
    (job, outcome)
}

impl<T> Clone for Local<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Local<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").field("engines", &self.0.0.engines()).finish()
    }
}
