//! A trained model with all that it needs to be used: its study, and the scaling of its inputs.

use data::{Dataset, Scaling, Schema};
use learn::{Architecture, Feature, OnnxInput, OnnxOutput, Trainer};

use crate::{Study, examples::Rows, study::keys::Data};

const STUDY_KEY: &str = "tabswarm.study";
const SCALING_KEY: &str = "tabswarm.scaling";

/// Why a model file cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// Its tensors are wrong.
    #[error(transparent)]
    Tensors(#[from] learn::Error),
    /// Its metadata is.
    #[error("its `{0}` is missing or damaged, so it is not a model that tabswarm wrote")]
    Metadata(&'static str),
    /// Its study has no layers.
    #[error("its study has no layers of tabswarm's, so only the callers' own code can use it")]
    NoLayers,
    /// The study has none.
    #[error("the study trains no model")]
    NoModel,
}

/// A model of a study.
#[derive(Clone, Debug)]
pub struct Model {
    /// The study, which has the layers and the schema.
    pub study: Study,
    /// The parameters.
    pub parameters: Vec<f32>,
    schema: Schema,
    architecture: Architecture,
    /// How inputs and targets were scaled in training.
    pub scaling: Scaling,
}

/// What a model says of one row.
#[derive(Clone, Debug, PartialEq)]
pub enum Prediction {
    /// The likeliest class, and the probability of each.
    Class(usize, Vec<f32>),
    /// A number, in the label's own unit.
    Value(f64),
}

impl Model {
    /// A model, if the study trains one on a schema's rows.
    pub fn new(study: &Study, parameters: Vec<f32>, scaling: Scaling) -> Option<Self> {
        let (schema, architecture) = (study.schema()?.clone(), study.architecture()?.clone());
        Some(Self { study: study.clone(), parameters, schema, architecture, scaling })
    }

    /// What its inputs are read by.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Its layers.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The safetensors file of any study's model, unless the study has none.
    pub(crate) fn file(
        study: &Study,
        parameters: Vec<f32>,
        scaling: Scaling,
    ) -> Option<Result<Vec<u8>, ModelError>> {
        match &study.keys().data {
            Data::Tensors { shapes } if study.graph().has_model() => Some(
                learn::tensors_to_safetensors(shapes, &parameters, &[(STUDY_KEY, study.text())])
                    .map_err(Into::into),
            ),
            _ => Some(Self::new(study, parameters, scaling)?.to_safetensors()),
        }
    }
    /// A safetensors file with PyTorch's names and layout, and the rest in its metadata.
    pub fn to_safetensors(&self) -> Result<Vec<u8>, ModelError> {
        self.with_metadata(|metadata| self.architecture().to_safetensors(&self.parameters, metadata))
    }

    /// Reads such a file.
    pub fn from_safetensors(file: &[u8]) -> Result<Self, ModelError> {
        let metadata = learn::safetensors_metadata(file)?;
        let study = metadata.get(STUDY_KEY).and_then(|text| Study::parse(text).ok());
        let study = study.ok_or(ModelError::Metadata(STUDY_KEY))?;
        let model = Self::new(&study, Vec::new(), Scaling::default()).ok_or(ModelError::NoLayers)?;
        let scaling = metadata.get(SCALING_KEY).and_then(|json| serde_json::from_str::<Scaling>(json).ok());
        let scaling = scaling.filter(|scaling| scaling.validate(&model.schema).is_ok());
        let parameters = model.architecture.load_safetensors(file)?;
        Ok(Self { parameters, scaling: scaling.ok_or(ModelError::Metadata(SCALING_KEY))?, ..model })
    }

    /// An ONNX file that takes a table's cells or an image's pixels as they are, and scales them itself.
    pub fn to_onnx(&self) -> Result<Vec<u8>, ModelError> {
        let schema = self.schema();
        let (scales, mut columns) = (self.scaling.features(schema), Vec::new());
        let mut features = Vec::new();
        for (place, scale) in scales.iter().enumerate() {
            let data::FeatureScale { centre, scale, fill, limit, indicates } = *scale;
            features.push(match indicates.and_then(|number| columns.binary_search(&number).ok()) {
                Some(column) => Feature::Missing { column },
                None => {
                    columns.push(place);
                    Feature::Number { column: columns.len() - 1, fill, centre, scale, limit }
                }
            });
        }
        let input = match schema {
            Schema::Images(_) => OnnxInput::Pixels { centre: &[0.0], scale: &[255.0] },
            Schema::Table(_) => {
                let double = scales.iter().any(|it| it.centre.abs() > 100.0 * it.scale);
                OnnxInput::Table { columns: columns.len(), features: &features, double }
            }
            Schema::Text(_) => OnnxInput::Raw,
        };
        let value = |(centre, scale)| OnnxOutput::Value { centre, scale };
        let output = self.scaling.target().map_or(OnnxOutput::Probabilities, value);
        self.with_metadata(|metadata| self.architecture().to_onnx(&self.parameters, input, output, metadata))
    }

    /// The study and the scaling to read the file back by, and for other tools the same in plain JSON.
    fn with_metadata(
        &self,
        write: impl FnOnce(&[(&str, &str)]) -> Result<Vec<u8>, learn::Error>,
    ) -> Result<Vec<u8>, ModelError> {
        let schema = self.schema();
        let classes: Vec<_> = (0..schema.class_count()).map(|class| schema.class_name(class)).collect();
        let named = schema.feature_names().into_iter().zip(self.scaling.features(schema));
        let (inputs, features): (Vec<_>, Vec<_>) = named
            .map(|(name, scale)| (scale.indicates.is_none().then(|| name.clone()), (name, scale)))
            .unzip();
        let entries = [
            (STUDY_KEY, self.study.text().to_owned()),
            (SCALING_KEY, serde_json::json!(self.scaling).to_string()),
            ("tabswarm.classes", serde_json::json!(classes).to_string()),
            ("tabswarm.columns", serde_json::json!(inputs.iter().flatten().collect::<Vec<_>>()).to_string()),
            ("tabswarm.features", serde_json::json!(features).to_string()),
            ("tabswarm.target", serde_json::json!(self.scaling.target()).to_string()),
        ];
        Ok(write(&entries.each_ref().map(|(key, value)| (*key, value.as_str())))?)
    }

    /// Shows `visit` each row's number and prediction, in order. The rows must be of this study's schema.
    pub fn predict(&self, rows: &Dataset, mut visit: impl FnMut(usize, Prediction)) {
        let rows = rows.scaled(&self.scaling);
        let mut trainer = Trainer::new(self.architecture(), 1);
        trainer.predict(&self.parameters, &Rows(&rows), &mut |row, outputs| {
            let likeliest = (0..outputs.len()).rev().max_by(|&a, &b| outputs[a].total_cmp(&outputs[b]));
            visit(
                row,
                match self.scaling.target() {
                    Some(_) => Prediction::Value(self.scaling.unscale_target(outputs[0])),
                    None => Prediction::Class(likeliest.unwrap_or(0), outputs.to_vec()),
                },
            );
        });
    }
}
