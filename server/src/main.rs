#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default, freed memory goes back to the system after a second, and the next query of a script
/// spends a tenth of its time getting it again.
#[expect(unsafe_code, reason = "mimalloc's options have no safe wrapper")]
fn keep_freed_memory() {
    /// `mi_option_purge_delay`, in milliseconds.
    const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    // SAFETY: it sets a number, and no other thread has started.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, 10_000) }
}

fn main() -> std::process::ExitCode {
    keep_freed_memory();
    skep::cli::main()
}
