//! Writes safetensors files.

use std::collections::BTreeMap;

use serde_json::json;

use super::Tensor;
use crate::{Architecture, Error};

impl Architecture {
    /// A safetensors file with the `state_dict` of [`Self::to_pytorch`]. The same arguments give the same bytes.
    ///
    /// Besides `metadata`, the file records `format`, `tabswarm.version`, `tabswarm.input` (channels, height and width)
    /// and `tabswarm.pytorch`.
    pub fn to_safetensors(&self, parameters: &[f32], metadata: &[(&str, &str)]) -> Result<Vec<u8>, Error> {
        self.check_count(parameters)?;
        let pytorch = self.to_pytorch();
        let metadata =
            self.metadata(&[metadata, &[("format", "pt"), ("tabswarm.pytorch", &pytorch)]].concat());
        Ok(write(self.tensors(), parameters, &metadata))
    }
}

/// The `safetensors` crate would write the header in a hash map's order, which differs from one run to the next.
pub(super) fn write(tensors: Vec<Tensor>, values: &[f32], metadata: &BTreeMap<String, String>) -> Vec<u8> {
    let mut header = BTreeMap::from([("__metadata__".to_owned(), json!(metadata))]);
    for Tensor { name, shape, range } in tensors {
        let bytes = [4 * range.start, 4 * range.end];
        header.insert(name, json!({ "data_offsets": bytes, "dtype": "F32", "shape": shape }));
    }
    let mut header = json!(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    let mut file = [&(header.len() as u64).to_le_bytes()[..], &header].concat();
    file.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    file
}
