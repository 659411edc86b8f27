//! NumPy's `.npz`: a zip of `.npy` arrays.

mod array;
mod dtype;
mod header;
pub mod npy;

use std::io::Cursor;

use ndarray::ArrayViewD;
use ndarray_npy::{WritableElement, WriteNpyExt};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub(crate) use array::Array;
pub(crate) use dtype::Kind;

use crate::error::{list, printable, quoted};
use crate::{Error, archive, limits};

type Zip<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// Whether the file is a zip with arrays in it.
pub(crate) fn has_arrays(file: &[u8]) -> bool {
    file.starts_with(b"PK")
        && Zip::new(Cursor::new(file))
            .is_ok_and(|zip| archive::names(&zip).any(|(_, name)| name.ends_with(".npy")))
}

/// Finds the array named `wanted`, and checks its header. No values are unpacked yet. `label` is for the advice.
pub(crate) fn open<'a>(file: &'a [u8], wanted: &str, label: &str) -> Result<Array<'a>, Error> {
    limits::check("bytes in its file", file.len() as u64, limits::FILE_BYTES)?;
    if !file.starts_with(b"PK") {
        return Err(Error::Format(describe(file)));
    }
    let zip = ZipArchive::new(Cursor::new(file)).map_err(Error::zip)?;
    let arrays: Vec<(usize, String)> = archive::names(&zip)
        .filter_map(|(index, name)| Some((index, name.strip_suffix(".npy")?.to_owned())))
        .collect();
    if arrays.is_empty() {
        return Err(Error::Format("a zip with no NumPy arrays and no pictures in it"));
    }
    // `X` is as common as `x`.
    let exact = arrays.iter().find(|(_, name)| name == wanted);
    match exact.or_else(|| arrays.iter().find(|(_, name)| name.eq_ignore_ascii_case(wanted))) {
        Some((index, name)) => Array::open(zip, *index, name, file.len() as u64),
        None => {
            let names: Vec<_> = arrays.iter().map(|(_, name)| quoted(name)).collect();
            Err(Error::MissingArray { name: printable(wanted), label: printable(label), found: list(&names) })
        }
    }
}

/// What a file that is no zip seems to be.
fn describe(file: &[u8]) -> &'static str {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    match file {
        [] => "empty",
        _ if file.starts_with(header::MAGIC) => "a single .npy array, not an .npz of images and labels",
        [0x1f, 0x8b, ..] => "a gzip archive, not an .npz",
        [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => "a single picture, not an .npz",
        _ if file.iter().take(512).all(is_text) => "text, such as a CSV, not an .npz",
        _ => "not an .npz",
    }
}

/// Builds a compressed `.npz` in memory.
pub(crate) struct Writer(ZipWriter<Cursor<Vec<u8>>>);

impl Writer {
    pub(crate) fn new() -> Self {
        Self(ZipWriter::new(Cursor::default()))
    }

    pub(crate) fn add<T: WritableElement>(
        &mut self,
        name: &str,
        shape: &[usize],
        values: &[T],
    ) -> Result<(), Error> {
        self.0.start_file(format!("{name}.npy"), SimpleFileOptions::default()).map_err(unwritten)?;
        ArrayViewD::from_shape(shape, values).map_err(unwritten)?.write_npy(&mut self.0).map_err(unwritten)
    }

    pub(crate) fn finish(self) -> Result<Vec<u8>, Error> {
        Ok(self.0.finish().map_err(unwritten)?.into_inner())
    }
}

fn unwritten(cause: impl ToString) -> Error {
    Error::Write(cause.to_string())
}
