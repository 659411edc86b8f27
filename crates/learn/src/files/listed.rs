//! Files for models that callers define: a list of tensors, named "0", "1" and so on.

use std::collections::BTreeMap;

use super::{Tensor, VERSION, load, safetensors};
use crate::Error;

/// A safetensors file with these tensors, whose values lie end to end. The same arguments give the same bytes.
pub fn tensors_to_safetensors(
    shapes: &[Vec<usize>],
    values: &[f32],
    metadata: &[(&str, &str)],
) -> Result<Vec<u8>, Error> {
    let (tensors, expected) = list(shapes);
    if values.len() != expected {
        return Err(Error::ParameterCount { expected, found: values.len() });
    }
    let metadata = metadata.iter().chain(&[("tabswarm.version", VERSION)]);
    Ok(safetensors::write(
        tensors,
        values,
        &metadata.map(|&(key, value)| (key.into(), value.into())).collect(),
    ))
}

/// Reads what [`tensors_to_safetensors`] wrote, or any file with those names and shapes.
///
/// F16, BF16 and F64 are converted. A tensor that is absent, spare, of another shape or not finite is an error.
pub fn tensors_from_safetensors(shapes: &[Vec<usize>], file: &[u8]) -> Result<Vec<f32>, Error> {
    let (header, data) = load::open(file)?;
    let mut unread: BTreeMap<_, _> = header.tensors().into_iter().collect();
    let (tensors, count) = list(shapes);
    let mut values = vec![0.0; count];
    for tensor in &tensors {
        let Tensor { name, shape, .. } = tensor;
        let absent = || {
            let hint = r#"name the tensors "0", "1" and so on, in the order of `data.shapes`"#;
            load::blame(name, format!("the model needs it, with the shape {shape:?}; {hint}"))
        };
        load::read(tensor, unread.remove(name).ok_or_else(absent)?, data, &mut values)?;
    }
    match unread.keys().next() {
        Some(name) => Err(load::blame(name, "`data.shapes` has no place for it".into())),
        None => Ok(values),
    }
}

/// The tensors, and how many values they have. An empty shape is a scalar.
fn list(shapes: &[Vec<usize>]) -> (Vec<Tensor<'_>>, usize) {
    let (mut tensors, mut end) = (Vec::new(), 0);
    for (index, shape) in shapes.iter().enumerate() {
        let range = end..end + shape.iter().product::<usize>();
        end = range.end;
        tensors.push(Tensor { name: index.to_string(), shape, range });
    }
    (tensors, end)
}
