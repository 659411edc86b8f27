//! Spreading the node's work over its cores.

/// Maps each item, on all cores. The results come in order, so they never depend on the number of threads.
///
/// `RAYON_NUM_THREADS=1` keeps the work on the caller's thread, where it also stays in a tab.
pub fn spread<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    #[cfg(not(target_arch = "wasm32"))]
    if items.len() > 1 && threads() > 1 {
        use rayon::prelude::*;
        return items.into_par_iter().map(&work).collect();
    }
    items.into_iter().map(work).collect()
}

/// How many threads [`spread`] may use.
pub(crate) fn threads() -> usize {
    #[cfg(not(target_arch = "wasm32"))]
    return rayon::current_num_threads();
    #[cfg(target_arch = "wasm32")]
    1
}
