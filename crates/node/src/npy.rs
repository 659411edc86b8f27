//! NumPy's `.npy`, in which callers send and collect numbers.

pub use data::npy::{Numbers, read, write};
