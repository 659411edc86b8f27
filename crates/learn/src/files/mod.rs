//! Model files. All of them name and lay out the tensors as the `state_dict` of an `nn.Sequential` does.

mod graph;
mod listed;
mod load;
mod npz;
mod onnx;
mod protobuf;
mod pytorch;
mod safetensors;

use std::{collections::BTreeMap, ops::Range};

pub(crate) use self::graph::{Attribute, Element, Graph};
pub use self::{
    listed::{tensors_from_safetensors, tensors_to_safetensors},
    load::{Loaded, MAX_HEADER, safetensors_metadata},
    onnx::{Feature, OnnxInput, OnnxOutput},
};
use crate::{
    Architecture, Error,
    architecture::Module,
    layers::{Portable, tensor_len},
};

/// Raised whenever the tensors' names or layout, or the meaning of our metadata, change.
const VERSION: &str = "1";

/// A named part of the parameters.
struct Tensor<'a> {
    name: String,
    shape: &'a [usize],
    range: Range<usize>,
}

impl Architecture {
    /// In the order of the parameters.
    fn tensors(&self) -> Vec<Tensor<'_>> {
        tensors_within(&self.modules, "")
    }

    fn check_count(&self, parameters: &[f32]) -> Result<(), Error> {
        let (expected, found) = (self.parameter_count(), parameters.len());
        if expected == found { Ok(()) } else { Err(Error::ParameterCount { expected, found }) }
    }

    /// The caller's metadata, and what every file says about itself.
    fn metadata(&self, given: &[(&str, &str)]) -> BTreeMap<String, String> {
        let input = format!("{:?}", self.input().sides());
        let own = [("tabswarm.version", VERSION), ("tabswarm.input", &input)];
        given.iter().chain(&own).map(|&(key, value)| (key.into(), value.into())).collect()
    }
}

fn tensors_within<'a>(modules: &'a [Module], prefix: &str) -> Vec<Tensor<'a>> {
    let of = |(index, module): (usize, &'a Module)| match module {
        Module::Flatten => Vec::new(),
        Module::Layer(layer, start) => tensors_of(&**layer, *start, &format!("{prefix}{index}")),
        Module::Residual { layers, shortcut } => {
            let mut tensors = tensors_within(layers, &format!("{prefix}{index}.layers."));
            tensors.extend(tensors_within(shortcut, &format!("{prefix}{index}.shortcut.")));
            tensors
        }
    };
    modules.iter().enumerate().flat_map(of).collect()
}

/// The weights and biases, as far as it has them, of a layer whose parameters begin at `start`.
fn tensors_of<'a>(layer: &'a dyn Portable, mut start: usize, path: &str) -> Vec<Tensor<'a>> {
    let parts = [("weight", layer.weight_shape()), ("bias", layer.bias_shape())];
    let tensor = |(part, shape)| {
        let range = start..start + tensor_len(shape);
        start = range.end;
        Tensor { name: format!("{path}.{part}"), shape, range }
    };
    parts.into_iter().filter(|(_, shape)| !shape.is_empty()).map(tensor).collect()
}
