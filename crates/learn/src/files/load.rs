//! Reads safetensors files, whoever made them.

use std::collections::{BTreeMap, BTreeSet};

use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use super::Tensor;
use crate::{Architecture, Error};

/// The longest header, in bytes, of a safetensors file that is read. It holds the metadata and the list of tensors.
pub const MAX_HEADER: usize = 8 << 20;

/// The parameters that a file gave.
#[derive(Clone, Debug, PartialEq)]
pub struct Loaded {
    /// All of the model's parameters.
    pub parameters: Vec<f32>,
    /// Why the output layer starts afresh, if it does: a sentence for the user.
    pub fresh_output: Option<String>,
}

/// The metadata of a safetensors file, after checking the file's structure.
pub fn safetensors_metadata(file: &[u8]) -> Result<BTreeMap<String, String>, Error> {
    let (header, _) = open(file)?;
    Ok(header.metadata().iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect())
}

impl Architecture {
    /// Reads every parameter from a safetensors file with a `state_dict` like that of [`Self::to_pytorch`].
    ///
    /// F16, BF16 and F64 are converted. The outer modules that have parameters are matched in the order of their numbers,
    /// so the file's `nn.Sequential` need not have the same `Flatten` or `Dropout` modules. A tensor that is absent,
    /// spare, of another shape or not finite is an error.
    pub fn load_safetensors(&self, file: &[u8]) -> Result<Vec<f32>, Error> {
        self.load(file, None).map(|loaded| loaded.parameters)
    }

    /// As [`Self::load_safetensors`], but for a new task: if the file lacks the output layer, or has one for another
    /// number of outputs, that layer comes from `fresh`, which is a whole [`Self::initial_parameters`].
    pub fn start_from_safetensors(&self, file: &[u8], fresh: &[f32]) -> Result<Loaded, Error> {
        self.check_count(fresh)?;
        self.load(file, Some(fresh))
    }

    fn load(&self, file: &[u8], fresh: Option<&[f32]>) -> Result<Loaded, Error> {
        let (header, data) = open(file)?;
        let mut unread: BTreeMap<_, _> = header.tensors().into_iter().collect();
        let mut tensors = self.tensors();
        renumber(&mut tensors, &unread);
        let mut parameters = fresh.map_or_else(|| vec![0.0; self.parameter_count()], <[_]>::to_vec);
        let (hidden, output) = tensors.split_at(tensors.len() - 2);
        let fresh_output = fresh.and_then(|_| other_task(&output[0], &unread));
        for tensor in hidden.iter().chain(output.iter().filter(|_| fresh_output.is_none())) {
            let Some(found) = unread.remove(&tensor.name) else { return Err(self.absent(tensor, &header)) };
            read(tensor, found, data, &mut parameters)?;
        }
        match unread.keys().find(|&name| output.iter().all(|tensor| tensor.name != *name)) {
            Some(name) => {
                Err(blame(name, "the model has no place for it; list the layers that the file has".into()))
            }
            None => Ok(Loaded { parameters, fresh_output }),
        }
    }

    fn absent(&self, tensor: &Tensor, header: &Metadata) -> Error {
        let names = shorten(&header.offset_keys().join(", "));
        let problem = format!(
            "the model needs it, with the shape {:?}, but the file has only [{}]; save the `state_dict` of {}",
            tensor.shape,
            names.escape_debug(),
            self.to_pytorch()
        );
        blame(&tensor.name, problem)
    }
}

/// Copies the file's tensor `found` to the place of `tensor` in the parameters.
pub(super) fn read(
    tensor: &Tensor,
    found: &TensorInfo,
    data: &[u8],
    parameters: &mut [f32],
) -> Result<(), Error> {
    let Tensor { name, shape, range } = tensor;
    if found.shape != *shape {
        let found = shorten(&format!("{:?}", found.shape));
        return Err(blame(name, format!("the file has the shape {found}, but the model needs {shape:?}")));
    }
    let bytes = &data[found.data_offsets.0..found.data_offsets.1];
    convert(found.dtype, bytes, &mut parameters[range.clone()]).map_err(|problem| blame(name, problem))
}

/// The header, and the bytes of the tensors.
pub(super) fn open(file: &[u8]) -> Result<(Metadata, &[u8]), Error> {
    if file.starts_with(b"PK\x03\x04") {
        return Err(Error::File("it is a zip archive, like a `.pt` or `.npz` file".into()));
    }
    let parts = file.split_first_chunk().and_then(|(&length, rest)| {
        let length = usize::try_from(u64::from_le_bytes(length)).ok()?;
        rest.split_at_checked(length).filter(|_| length <= MAX_HEADER)
    });
    let (header, data) = parts.ok_or_else(|| {
        Error::File(format!("it does not start with a header of at most {MAX_HEADER} bytes"))
    })?;
    // Parsing checks that the tensors lie end to end. `SafeTensors::read_metadata` can overflow on their total.
    let header: Metadata = serde_json::from_slice(header)
        .map_err(|error| Error::File(shorten(&error.to_string()).escape_debug().to_string()))?;
    if header.data_len() != data.len() {
        return Err(Error::File(format!(
            "its tensors need {} bytes, and it has {}",
            header.data_len(),
            data.len()
        )));
    }
    Ok((header, data))
}

/// Gives the model's outer modules the numbers of the file's, in order. Any left over keep their distances.
fn renumber(tensors: &mut [Tensor], file: &BTreeMap<String, &TensorInfo>) {
    fn split(name: &str) -> Option<(u32, &str)> {
        name.split_once('.').and_then(|(number, rest)| Some((number.parse().ok()?, rest)))
    }
    let mut theirs = file.keys().filter_map(|name| Some(split(name)?.0)).collect::<BTreeSet<_>>().into_iter();
    let (mut module, mut shift) = (None, 0);
    for tensor in tensors {
        let Some((ours, rest)) = split(&tensor.name) else { continue };
        if module.replace(ours) != Some(ours) {
            shift = theirs.next().map_or(shift, |theirs| i64::from(theirs) - i64::from(ours));
        }
        tensor.name = format!("{}.{rest}", i64::from(ours) + shift);
    }
}

/// Says why the file's output layer is of no use, if it is absent or differs in its number of outputs alone.
fn other_task(weights: &Tensor, file: &BTreeMap<String, &TensorInfo>) -> Option<String> {
    let (name, needed) = (&weights.name, weights.shape);
    let why = match file.get(name).map(|found| &found.shape[..]) {
        None => format!("the file has no tensor {name:?}"),
        Some(found @ &[units, inputs]) if units != needed[0] && inputs == needed[1] => {
            format!("tensor {name:?} has the shape {found:?} in the file, and {needed:?} in the model")
        }
        Some(_) => return None,
    };
    Some(format!("the output layer starts afresh, since {why}"))
}

fn convert(dtype: Dtype, bytes: &[u8], values: &mut [f32]) -> Result<(), String> {
    fn each<const N: usize>(bytes: &[u8], values: &mut [f32], read: impl Fn([u8; N]) -> f32) {
        values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &bytes)| *value = read(bytes));
    }
    match dtype {
        Dtype::F32 => each(bytes, values, f32::from_le_bytes),
        Dtype::F64 => each(bytes, values, |bytes| f64::from_le_bytes(bytes) as f32),
        Dtype::BF16 => each(bytes, values, |[low, high]| f32::from_le_bytes([0, 0, low, high])),
        Dtype::F16 => each(bytes, values, |bytes| widen_half(u16::from_le_bytes(bytes))),
        other => return Err(format!("it holds {other:?} values; save it as F32, F16, BF16 or F64")),
    }
    match values.iter().position(|value| !value.is_finite()) {
        Some(index) => Err(format!("its value number {index} is NaN, infinite or too large for F32")),
        None => Ok(()),
    }
}

/// Moves the fields of an IEEE half into a single, and makes up for the exponents' biases. Infinity becomes NaN.
fn widen_half(bits: u16) -> f32 {
    let (sign, rest) = (u32::from(bits & 0x8000), u32::from(bits & 0x7fff));
    if rest >= 0x7c00 { f32::NAN } else { f32::from_bits(sign << 16 | rest << 13) * (1u128 << 112) as f32 }
}

pub(super) fn blame(name: &str, problem: String) -> Error {
    Error::Tensor { name: shorten(name), problem }
}

/// Keeps a file's own text from flooding a message.
fn shorten(text: &str) -> String {
    text.char_indices().nth(200).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
