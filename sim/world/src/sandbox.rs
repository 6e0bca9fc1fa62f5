//! Keeps a run's panics and endless loops from taking the campaign with them.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Once};
use std::thread;
use std::time::Duration;

/// Real time is counted in naps, so that a suspended campaign does not look hung when it wakes.
const NAP: Duration = Duration::from_secs(1);

/// Below the size of a huge page, which the kernel would clear afresh for each run.
const STACK_SIZE: usize = 1 << 20;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Shows another thread that a run is getting somewhere.
#[derive(Clone)]
pub struct Pulse(Arc<AtomicU64>);

impl Pulse {
    /// The work that follows is bound to end, however long it takes.
    pub const TRUSTED: u64 = u64::MAX;

    /// Trusted until its first beat.
    pub fn new() -> Pulse {
        Pulse(Arc::new(Pulse::TRUSTED.into()))
    }

    pub fn beat(&self, progress: u64) {
        self.0.store(progress, Ordering::Relaxed);
    }
}

/// Does `work` on a fresh thread, as madsim needs. If its pulse stops for `seconds`, the thread
/// is left behind and the last beat is returned.
pub fn isolate<T: Send + 'static>(
    seconds: u32,
    work: impl FnOnce(Pulse) -> T + Send + 'static,
) -> Result<T, u64> {
    let pulse = Pulse::new();
    let (sender, receiver) = mpsc::sync_channel(1);
    let watched = pulse.clone();
    let worker = thread::Builder::new().stack_size(STACK_SIZE);
    let worker =
        worker.spawn(move || _ = sender.send(work(watched))).expect("a thread for the run");
    let (mut last, mut naps) = (0, 0);
    while naps < seconds {
        match receiver.recv_timeout(NAP) {
            Err(RecvTimeoutError::Timeout) => {
                let beat = pulse.0.load(Ordering::Relaxed);
                naps = if beat == last && beat != Pulse::TRUSTED { naps + 1 } else { 0 };
                last = beat;
            }
            result => {
                worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
                return Ok(result.expect("a thread that ends well has sent its result"));
            }
        }
    }
    Err(last)
}

/// Turns a panic into its message and place, and prints nothing.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                return usual(info);
            }
            let place = info.location().map(|at| format!(" at {}:{}", at.file(), at.line()));
            let message = info.payload_as_str().unwrap_or("no message");
            PANIC.set(format!("panicked{}: {message}", place.unwrap_or_default()));
        }));
    });
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    result.map_err(|_| PANIC.take())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_its_message() {
        let message = catch(|| panic!("no {}", "quorum")).unwrap_err();
        assert!(message.contains("sandbox.rs:") && message.ends_with(": no quorum"), "{message}");
    }

    #[test]
    fn work_that_stops_beating_is_left_behind() {
        let (_unblocks_at_the_end, blocked) = mpsc::channel::<()>();
        let result = isolate(1, move |pulse| {
            pulse.beat(7);
            blocked.recv()
        });
        assert_eq!(result, Err(7));
    }
}
