//! The header of an `.npy` array.

use std::io::{self, Read};

use ndarray_npy::npy::header;

use super::dtype::{Dtype, NOT_NUMBERS};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's header for a plain array takes 128 bytes.
const TEXT_BYTES: u32 = 4096;

pub(super) struct Header {
    /// Its own size.
    pub bytes: u64,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// How many values follow, or `usize::MAX` if more.
    pub length: usize,
    pub fortran: bool,
}

pub(super) enum Fault {
    Io(io::Error),
    Unreadable,
    /// What the array holds instead of numbers, and what to do.
    Type(&'static str),
}

impl Header {
    /// Takes the header and not a byte more, because the rest of a pipe may be long in coming.
    pub(super) fn read(from: &mut impl Read) -> Result<Self, Fault> {
        let mut start = Vec::new();
        let mut take = |count: u32| {
            let mut part = vec![0; count as usize];
            from.read_exact(&mut part).map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => Fault::Unreadable,
                _ => Fault::Io(cause),
            })?;
            start.extend(&part);
            Ok(part)
        };
        // The parser allocates whatever length is claimed and backtracks at every bracket, so bound both first.
        let width = match take(8)?.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            _ => return Err(Fault::Unreadable),
        };
        let claimed = take(width)?.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
        if claimed > TEXT_BYTES {
            return Err(Fault::Unreadable);
        }
        if take(claimed)?.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
            return Err(Fault::Type(NOT_NUMBERS));
        }
        let header::Header { type_descriptor, layout, shape } =
            header::Header::from_reader(&mut &*start).map_err(|_| Fault::Unreadable)?;
        let descriptor = type_descriptor.as_string().ok_or(NOT_NUMBERS);
        let dtype = descriptor.and_then(|text| Dtype::parse(text)).map_err(Fault::Type)?;
        let length = shape.iter().fold(1usize, |length, &axis| length.saturating_mul(axis));
        Ok(Self { bytes: start.len() as u64, dtype, shape, length, fortran: layout.is_fortran() })
    }
}
