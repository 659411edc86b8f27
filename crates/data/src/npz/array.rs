//! One `.npy` array in a zip. Its values are streamed, so a wide type costs no memory.

use std::io::{self, Read};

use super::Zip;
use super::dtype::Dtype;
use super::header::{Fault, Header};
use crate::{Error, archive, limits};

/// A multiple of every type's size.
pub(super) const CHUNK_BYTES: usize = 1 << 16;

/// An array whose header agrees with the zip's directory and is within the limits.
pub(crate) struct Array<'a> {
    zip: Zip<'a>,
    index: usize,
    header_bytes: u64,
    name: String,
    /// How many values there are.
    pub(crate) length: usize,
    pub(crate) dtype: Dtype,
    pub(crate) shape: Vec<usize>,
    /// Whether the first axis varies fastest, rather than the last.
    pub(crate) fortran: bool,
}

impl<'a> Array<'a> {
    pub(super) fn open(mut zip: Zip<'a>, index: usize, name: &str, file_bytes: u64) -> Result<Self, Error> {
        let (size, header) = {
            let mut entry = zip.by_index(index).map_err(Error::zip)?;
            (entry.size(), Header::read(&mut entry))
        };
        limits::check("bytes in one unpacked array", size, limits::UNPACKED_BYTES)?;
        if archive::is_bomb(size, file_bytes) {
            let problem = format!(
                "would unpack to {size} bytes, over {} times the file's size; if that is right, save it uncompressed",
                limits::EXPANSION
            );
            return Err(Error::array(name, problem));
        }

        let Header { bytes: header_bytes, dtype, shape, length, fortran } =
            header.map_err(|fault| match fault {
                Fault::Io(cause) => Error::damaged(cause),
                Fault::Unreadable => Error::damaged(format!("array `{name}` has no readable header")),
                Fault::Type(why) => Error::array(name, why),
            })?;
        if (length as u64).saturating_mul(dtype.bytes as u64).saturating_add(header_bytes) != size {
            return Err(Error::damaged(format!("the shape of array `{name}` does not match its size")));
        }
        Ok(Self { zip, index, header_bytes, name: name.into(), length, dtype, shape, fortran })
    }

    /// An error about this array.
    pub(crate) fn error(&self, problem: impl Into<String>) -> Error {
        Error::array(&self.name, problem)
    }

    /// The shape as NumPy prints it.
    pub(crate) fn shape_text(&self) -> String {
        format!("({}{})", crate::error::list(&self.shape), if self.shape.len() == 1 { "," } else { "" })
    }

    /// Unpacks the values' bytes, in the order that they are stored.
    pub(crate) fn for_each_chunk(
        &self,
        mut visit: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut zip = self.zip.clone();
        let mut entry = zip.by_index(self.index).map_err(Error::damaged)?;
        io::copy(&mut entry.by_ref().take(self.header_bytes), &mut io::sink()).map_err(Error::damaged)?;
        let mut buffer = vec![0; CHUNK_BYTES];
        let mut left = self.length * self.dtype.bytes;
        while left > 0 {
            let chunk = &mut buffer[..left.min(CHUNK_BYTES)];
            entry.read_exact(chunk).map_err(Error::damaged)?;
            visit(chunk)?;
            left -= chunk.len();
        }
        // The checksum is only compared on reading past the end.
        match entry.read(&mut buffer).map_err(Error::damaged)? {
            0 => Ok(()),
            _ => Err(Error::damaged(format!("array `{}` is longer than it claims", self.name))),
        }
    }

    /// Decodes the values, and passes each with its position in storage.
    pub(crate) fn for_each(
        &self,
        mut visit: impl FnMut(usize, f64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut position = 0;
        self.for_each_chunk(|chunk| {
            for bytes in chunk.chunks_exact(self.dtype.bytes) {
                visit(position, self.dtype.decode(bytes))?;
                position += 1;
            }
            Ok(())
        })
    }

    /// The row, counted from 0, of the value stored at `position`.
    pub(crate) fn row_of(&self, position: usize) -> usize {
        let rows = self.shape[0];
        if self.fortran { position % rows } else { position / (self.length / rows) }
    }
}
