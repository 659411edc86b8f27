//! NumPy's `.npy` by itself: one array of numbers, as callers send and collect them.

use std::io::{self, Read};

use ndarray::{ArrayViewD, IxDyn, ShapeBuilder};
use ndarray_npy::WriteNpyExt;

use super::array::CHUNK_BYTES;
use super::header::{Fault, Header};
use crate::Error;

/// An array's shape, and its numbers row after row.
pub type Numbers = (Vec<usize>, Vec<f64>);

/// Reads the next array, of any real type and byte order and of at most `limit` numbers, and not a byte past it.
/// None if the input has ended before it.
pub fn read(from: &mut impl Read, limit: usize) -> Result<Option<Numbers>, Error> {
    let mut first = Vec::new();
    if from.take(1).read_to_end(&mut first).map_err(unread)? == 0 {
        return Ok(None);
    }
    let Header { dtype, shape, length, fortran, .. } = Header::read(&mut first.as_slice().chain(&mut *from))
        .map_err(|fault| match fault {
            Fault::Io(cause) => unread(cause),
            Fault::Unreadable => Error::Unusable("this is no .npy array; write one with numpy.save".into()),
            Fault::Type(_) => {
                Error::Unusable("the array does not hold real numbers; save it as floats or integers".into())
            }
        })?;
    if length > limit {
        return Err(Error::Unusable(format!(
            "the array has {length} numbers, and at most {limit} are taken"
        )));
    }
    // Memory is taken as the numbers arrive, so a header alone costs none.
    let (mut values, mut buffer) = (Vec::new(), vec![0; CHUNK_BYTES]);
    while values.len() < length {
        let chunk = &mut buffer[..(length - values.len()).min(CHUNK_BYTES / dtype.bytes) * dtype.bytes];
        from.read_exact(chunk).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::Unusable(format!("the array ends before its {length} numbers do"))
            }
            _ => unread(cause),
        })?;
        values.extend(chunk.chunks_exact(dtype.bytes).map(|bytes| dtype.decode(bytes)));
    }
    if fortran && let Ok(stored) = ArrayViewD::from_shape(IxDyn(&shape).f(), &values) {
        values = stored.iter().copied().collect();
    }
    Ok(Some((shape, values)))
}

/// An array of float64, from numbers that are row after row.
///
/// # Panics
/// If the numbers do not fill the shape.
pub fn write(shape: &[usize], values: &[f64]) -> Vec<u8> {
    let mut file = Vec::new();
    let array = ArrayViewD::from_shape(shape, values).expect("the numbers fill the shape");
    array.write_npy(&mut file).expect("memory can be written to");
    file
}

fn unread(cause: io::Error) -> Error {
    Error::Unusable(format!("the array cannot be read: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(descriptor: &str, fortran: &str, shape: &str, content: &[u8]) -> Vec<u8> {
        let text = format!("{{'descr': {descriptor}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [b"\x93NUMPY\x01\0", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), content].concat()
    }

    #[test]
    fn arrays_follow_one_another_until_the_input_ends() {
        let long: Vec<_> = (0..20_000).map(f64::from).collect();
        let files = [
            write(&[20_000], &long),
            file("'>i2'", "False", "(2,)", &[255, 254, 1, 0]),
            file("'|u1'", "True", "(2, 3)", &[1, 4, 2, 5, 3, 6]),
            file("'<f2'", "False", "()", &[0, 0x3e]),
            write(&[0, 3], &[]),
        ];
        let all = files.concat();
        let mut input = all.as_slice();
        let arrays: Vec<_> = std::iter::from_fn(|| read(&mut input, 20_000).unwrap()).collect();
        let expected = [
            (vec![20_000], long),
            (vec![2], vec![-2.0, 256.0]),
            (vec![2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
            (vec![], vec![1.5]),
            (vec![0, 3], vec![]),
        ];
        assert_eq!(arrays, expected);
    }

    #[test]
    fn what_is_no_array_of_numbers_is_refused_with_the_cause() {
        for (input, words) in [
            (b"1,2,3\n4,5,6\n".to_vec(), "no .npy array"),
            (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "no .npy array"),
            (file("'<c8'", "False", "(1,)", &[0; 8]), "real numbers"),
            (file("'|O'", "False", "(1,)", &[0; 8]), "real numbers"),
            (file("[('a', '<f4')]", "False", "(1,)", &[0; 4]), "real numbers"),
            (file("'<f4'", "False", "(3,)", &[0; 11]), "ends before its 3 numbers"),
            (file("'<f4'", "False", "(11,)", &[]), "11 numbers, and at most 10"),
            (file("'<f4'", "False", "(4294967296, 4294967296)", &[]), "at most 10"),
        ] {
            let error = read(&mut input.as_slice(), 10).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
