//! When the allocator gives freed memory back to the system.
#![expect(unsafe_code, reason = "mimalloc's controls have no safe wrappers")]

use std::time::Duration;

const CHECK_PERIOD: Duration = Duration::from_millis(20);

/// By default it goes back after a second, and the next query of a script spends a tenth of its
/// time getting it again.
pub fn keep_freed() {
    /// `mi_option_purge_delay`, in milliseconds.
    const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    // SAFETY: it sets a number, and no other thread has started.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, 10_000) }
}

fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}

/// From now on, nothing freed is kept while the process holds more than `limit` bytes.
pub fn release_above(limit: usize) {
    std::thread::spawn(move || {
        while let Some(resident) = resident_bytes() {
            if resident > limit {
                // SAFETY: any thread may call it at any time.
                unsafe { libmimalloc_sys::mi_collect(true) }
            }
            std::thread::sleep(CHECK_PERIOD);
        }
    });
}
