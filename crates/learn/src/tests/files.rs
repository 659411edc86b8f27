//! Writing and reading model files. `examples/export.rs` has other programs read them.

use std::io::Cursor;

use ndarray::ArrayD;
use ndarray_npy::ReadNpyExt;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use super::*;
use crate::{Error, Feature, OnnxInput, OnnxOutput, Preset, safetensors_metadata};

/// A file of zeros, unless bytes are given, as the library writes it.
fn file(tensors: &[(&str, Dtype, &[usize], &[u8])]) -> Vec<u8> {
    let zeros = [0; 1024];
    let views = tensors.iter().map(|&(name, dtype, shape, bytes)| {
        let len = shape.iter().product::<usize>() * dtype.bitsize() / 8;
        let bytes = if bytes.is_empty() { &zeros[..len] } else { bytes };
        (name, TensorView::new(dtype, shape.to_vec(), bytes).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

fn saved(case: &Case) -> Vec<u8> {
    case.architecture.to_safetensors(&case.parameters, &[]).unwrap()
}

#[test]
fn the_model_file_has_pytorch_names_and_layout() {
    let case = Case::new([1, 28, 28], &Preset::Lenet.layers([1, 28, 28]), 10, 0);
    let save = |metadata| case.architecture.to_safetensors(&case.parameters, metadata).unwrap();
    let bytes = save(&[("study", "\"Ünï\"\n"), ("round", "3")]);
    assert_eq!(bytes, save(&[("round", "3"), ("study", "\"Ünï\"\n")]));

    let file = SafeTensors::deserialize(&bytes).unwrap();
    let shapes: [(_, &[usize]); 5] =
        [(0, &[6, 1, 5, 5]), (3, &[16, 6, 5, 5]), (7, &[120, 256]), (9, &[84, 120]), (11, &[10, 84])];
    let mut values = Vec::new();
    for (index, shape) in shapes {
        for (name, shape) in [("weight", shape), ("bias", &shape[..1])] {
            let tensor = file.tensor(&format!("{index}.{name}")).unwrap();
            assert_eq!(tensor.shape(), shape);
            values.extend(tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes));
        }
    }
    assert_eq!(values, case.parameters);

    let metadata = safetensors_metadata(&bytes).unwrap();
    assert_eq!(metadata["study"], "\"Ünï\"\n");
    assert_eq!(metadata["tabswarm.version"], "1");
    assert_eq!(
        metadata["tabswarm.pytorch"],
        "nn.Sequential(nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), \
         nn.Flatten(), nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10))"
    );
    assert_eq!(
        case.architecture.to_safetensors(&[0.0], &[]),
        Err(Error::ParameterCount { expected: 44_426, found: 1 })
    );
}

#[test]
fn safetensors_and_npz_hold_the_same_tensors_and_load_again() {
    for (case, name, shape) in [
        (Case::rich(0, 0.1), "5.shortcut.0.weight", &[6, 4, 1, 1][..]),
        (Case::rich(0, 0.1), "7.bias", &[6, 3, 3]),
        (Case::text(0), "0.weight", &[9, 5]),
    ] {
        let bytes = saved(&case);
        assert_eq!(case.architecture.load_safetensors(&bytes).unwrap(), case.parameters);
        let tensors = SafeTensors::deserialize(&bytes).unwrap();
        assert_eq!(tensors.tensor(name).unwrap().shape(), shape);
        let mut npz =
            zip::ZipArchive::new(Cursor::new(case.architecture.to_npz(&case.parameters).unwrap())).unwrap();
        assert_eq!(npz.len(), tensors.len());
        for (name, tensor) in tensors.iter() {
            let array = ArrayD::<f32>::read_npy(npz.by_name(&format!("{name}.npy")).unwrap()).unwrap();
            assert_eq!(array.shape(), tensor.shape());
            assert_eq!(array.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(), tensor.data());
        }
    }
}

#[test]
fn other_precisions_are_converted() {
    let model = Architecture::new([4, 1, 1], &[], Output::Value).unwrap();
    let halves = [0x3c00u16, 0xc100, 0x0001, 0x7bff].map(u16::to_le_bytes);
    for (dtype, bias) in [(Dtype::BF16, &[0x20, 0xbe][..]), (Dtype::F64, &(-0.15625f64).to_le_bytes())] {
        let bytes =
            file(&[("0.weight", Dtype::F16, &[1, 4], halves.as_flattened()), ("0.bias", dtype, &[1], bias)]);
        assert_eq!(model.load_safetensors(&bytes).unwrap(), [1.0, -2.5, 2f32.powi(-24), 65_504.0, -0.15625]);
    }
}

#[test]
fn modules_without_parameters_need_not_agree() {
    let source = Case::new([3, 1, 1], &vec![dense(3); 11], 3, 0);
    let with_dropout = vec![[dense(3), Layer::Dropout { rate: 0.5 }]; 11].concat();
    let model = Architecture::new([3, 1, 1], &with_dropout, 3).unwrap();
    assert_eq!(model.load_safetensors(&saved(&source)).unwrap(), source.parameters);
}

#[test]
fn an_output_layer_for_another_task_starts_afresh() {
    let source = Case::new([3, 1, 1], &[dense(4), RELU], 5, 0);
    let model = Architecture::new([3, 1, 1], &[frozen(dense(4)), RELU], 2).unwrap();
    let fresh = model.initial_parameters(&mut seeded(9));
    let loaded = model.start_from_safetensors(&saved(&source), &fresh).unwrap();
    assert_eq!(loaded.parameters, [&source.parameters[..16], &fresh[16..]].concat());
    assert!(
        loaded.fresh_output.unwrap().contains(r#""3.weight" has the shape [5, 4] in the file, and [2, 4]"#)
    );
    assert_eq!(
        model.load_safetensors(&saved(&source)).unwrap_err().to_string(),
        r#"tensor "3.weight": the file has the shape [5, 4], but the model needs [2, 4]"#
    );
    let headless = file(&[("0.weight", Dtype::F32, &[4, 3], &[]), ("0.bias", Dtype::F32, &[4], &[])]);
    let loaded = model.start_from_safetensors(&headless, &fresh).unwrap();
    assert_eq!(loaded.parameters, [&[0.0; 16], &fresh[16..]].concat());
    let same = source.architecture.start_from_safetensors(&saved(&source), &[0.0; 41]).unwrap();
    assert_eq!((same.parameters, same.fresh_output), (source.parameters, None));
}

#[test]
fn a_file_that_does_not_fit_is_refused_with_the_cause() {
    let model = Architecture::new([2, 1, 1], &[], Output::Value).unwrap();
    let weight = ("0.weight", Dtype::F32, &[1, 2][..], &[][..]);
    let with_bias = |dtype, bytes: &[u8]| file(&[weight, ("0.bias", dtype, &[1], bytes)]);
    let header = |json: &str| [&(json.len() as u64).to_le_bytes()[..], json.as_bytes()].concat();
    let vast = |index: u64| {
        let [start, end] = [index, index + 1].map(|at| at * (u64::MAX / 8));
        format!(r#""{index}":{{"dtype":"U8","shape":[{}],"data_offsets":[{start},{end}]}}"#, end - start)
    };
    let long = "\u{1b}".repeat(100_000);
    for (bytes, expected) in [
        (file(&[weight]), r#"tensor "0.bias": the model needs it, with the shape [1]"#),
        (
            file(&[("fc.weight", Dtype::F32, &[1, 2], &[])]),
            "has only [fc.weight]; save the `state_dict` of nn.",
        ),
        (file(&[("0.weight", Dtype::F32, &[2, 1], &[])]), "the shape [2, 1], but the model needs [1, 2]"),
        (
            file(&[weight, ("0.bias", Dtype::F32, &[1], &[]), (&long, Dtype::F32, &[1], &[])]),
            "no place for it",
        ),
        (with_bias(Dtype::I64, &[]), "it holds I64 values"),
        (with_bias(Dtype::F32, &f32::NAN.to_le_bytes()), "NaN"),
        (with_bias(Dtype::F64, &1e300f64.to_le_bytes()), "too large"),
        (with_bias(Dtype::F16, &[0, 0x7c]), "infinite"),
        (model.to_npz(&[0.0; 3]).unwrap(), "a zip archive"),
        (Vec::new(), "not a usable safetensors file"),
        (header(r#"{"a":{"dtype":"U8","shape":[0],"data_offsets":[9,0]}}"#), "invalid offset"),
        (vec![0xff; 64], "a header of at most"),
        (header(&"[".repeat(100_000)), "not a usable"),
        (header(&format!("{{{}}}", (0..8).map(vast).collect::<Vec<_>>().join(","))), "not a usable"),
    ] {
        let message = model.load_safetensors(&bytes).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert!(message.len() < 2000 && !message.contains(char::is_control), "{message}");
    }
}

#[test]
fn a_cut_file_is_refused_and_a_damaged_one_never_panics() {
    let case = Case::text(0);
    let (bytes, mut rng) = (saved(&case), seeded(0));
    for at in 0..bytes.len() {
        assert!(case.architecture.load_safetensors(&bytes[..at]).is_err());
        let mut damaged = bytes.clone();
        damaged[at] = b"0123456789\",:[]{}\xff"[rng.random_range(0..18)];
        if let Ok(loaded) = case.architecture.start_from_safetensors(&damaged, &case.parameters) {
            assert!(loaded.parameters.iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn an_onnx_export_that_does_not_fit_the_model_is_refused() {
    let (table, text, image) = (Case::new([1, 1, 1], &[], 2, 0), Case::text(0), Case::mixed(0));
    let number = |column, scale| [Feature::Number { column, fill: 0.0, centre: 0.0, scale, limit: 8.0 }];
    let cells = |features| OnnxInput::Table { columns: 1, features, double: false };
    let pixels = |scale| OnnxInput::Pixels { centre: &[0.0], scale };
    let export = |case: &Case, input, output| case.architecture.to_onnx(&case.parameters, input, output, &[]);
    let [sound, beyond, flat] = [number(0, 1.0), number(1, 1.0), number(0, 0.0)];
    assert!(export(&table, cells(&sound), OnnxOutput::Probabilities).is_ok());
    for (case, input, output, expected) in [
        (&table, cells(&[]), OnnxOutput::Raw, "0 features are described"),
        (&table, cells(&beyond), OnnxOutput::Raw, "one of the 1 columns"),
        (&table, cells(&flat), OnnxOutput::Raw, "a scale of 0"),
        (&table, OnnxInput::Raw, OnnxOutput::Value { centre: 0.0, scale: 1.0 }, "only regression"),
        (&text, pixels(&[255.0]), OnnxOutput::Raw, "only the ids"),
        (&image, pixels(&[255.0; 3]), OnnxOutput::Raw, "each of 2 channels"),
    ] {
        let message = export(case, input, output).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn listed_tensors_come_back_and_a_file_that_does_not_fit_is_named() {
    use crate::{tensors_from_safetensors, tensors_to_safetensors};
    // Past ten, the order of the names is not that of the tensors.
    let shapes = [vec![vec![2, 3], vec![]], vec![vec![1]; 10]].concat();
    let values: Vec<_> = (0..17).map(|value| value as f32).collect();
    let file = tensors_to_safetensors(&shapes, &values, &[("round", "3")]).unwrap();
    assert_eq!(tensors_from_safetensors(&shapes, &file).unwrap(), values);
    assert_eq!(crate::safetensors_metadata(&file).unwrap()["round"], "3");
    assert_eq!(::safetensors::SafeTensors::deserialize(&file).unwrap().tensor("0").unwrap().shape(), [2, 3]);

    let problem = |shapes: &[Vec<usize>]| tensors_from_safetensors(shapes, &file).unwrap_err().to_string();
    assert!(problem(&[vec![3, 2]]).contains("has the shape [2, 3], but the model needs [3, 2]"));
    assert!(problem(&shapes[..11]).contains("\"11\": `data.shapes` has no place"));
    assert!(problem(&[&shapes[..], &[vec![4]]].concat()).contains("\"12\": the model needs it"));
    assert!(tensors_to_safetensors(&shapes, &values[1..], &[]).is_err());
}
