//! Small neural networks, trained with SIMD, natively or in WebAssembly.
//!
//! A model is an [`Architecture`] and one flat vector of parameters, in PyTorch's order and layout. A [`Trainer`]
//! improves that vector on some [`Examples`], and [`Combine`] merges the updates of several cohorts. Randomness is
//! passed in, and one seed gives one result on one machine.
//!
//! ```
//! use rand::{SeedableRng, rngs::ChaCha8Rng};
//! use tabswarm_learn::{Architecture, Examples, Preset, Sgd, Trainer};
//!
//! struct Xor;
//!
//! impl Examples for Xor {
//!     fn len(&self) -> usize {
//!         4
//!     }
//!     fn label(&self, row: usize) -> usize {
//!         (row ^ row >> 1) & 1
//!     }
//!     fn features(&self, row: usize, out: &mut [f32]) {
//!         out.copy_from_slice(&[(row & 1) as f32, (row >> 1) as f32]);
//!     }
//! }
//!
//! let mut rng = ChaCha8Rng::seed_from_u64(1);
//! let input = [2, 1, 1];
//! let architecture = Architecture::new(input, &Preset::Mlp.layers(input), 2)?;
//! let mut parameters = architecture.initial_parameters(&mut rng);
//! let mut trainer = Trainer::new(&architecture, 4);
//! let sgd = Sgd { lr: 0.02, momentum: 0.9, weight_decay: 0.0 };
//! trainer.train(&mut parameters, &Xor, sgd, 100, &mut rng, &mut |_, _| true);
//! assert_eq!(trainer.evaluate(&parameters, &Xor).accuracy, 1.0);
//! # Ok::<(), tabswarm_learn::Error>(())
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | describe a model | [`Layer`] or [`Preset`], with an [`Input`] and an [`Output`] |
//! | train it | [`Trainer::train`] or [`Trainer::train_private`], with [`Sgd`] or [`AdamW`] and a [`Schedule`] |
//! | train in slices, or with a [`Pull`] | [`Trainer::begin`], [`Trainer::advance`], [`Trainer::finish`] |
//! | turn the mean update into the next model | [`strategies`] |
//! | train on several threads | [`Trainer::with_threads`] |
//! | weigh classes | [`Trainer::set_class_weights`], [`balanced_weights`] |
//! | share only what trains | [`Architecture::update`], [`Architecture::apply`], [`Architecture::trainable_count`] |
//! | measure it | [`Trainer::evaluate`], and [`Trainer::report`] for a confusion matrix and AUC that can be summed |
//! | use it | [`Trainer::predict`] |
//! | read a file | [`Architecture::load_safetensors`], [`Architecture::start_from_safetensors`], [`safetensors_metadata`] |
//! | write one | [`Architecture::to_safetensors`], [`Architecture::to_npz`], [`Architecture::to_onnx`] |
//!
//! # Inside
//!
//! Examples go through the network a few dozen at a time. Activations are matrices with a row for each feature and a
//! column, or *lane*, for each example. A row of an image is then contiguous, so a convolution is a matrix product over
//! runs of its input, and pooling, ReLU and per-example norms work on whole SIMD vectors.

mod architecture;
mod builder;
mod combine;
mod error;
mod files;
mod kernels;
mod layer;
mod layers;
mod loss;
mod network;
mod optimiser;
mod report;
pub mod strategies;
#[cfg(test)]
mod tests;
mod trainer;

pub use architecture::{
    Architecture, Input, MAX_ACTIVATIONS, MAX_LAYERS, MAX_NESTING, MAX_PARAMETERS, MAX_PRODUCTS, Output,
};
pub use combine::Combine;
pub use error::Error;
pub use files::{
    Feature, Loaded, MAX_HEADER, OnnxInput, OnnxOutput, safetensors_metadata, tensors_from_safetensors,
    tensors_to_safetensors,
};
pub use layer::{Layer, Preset};
pub use loss::balanced_weights;
pub use optimiser::{AdamW, Decay, Optimiser, Pull, Schedule, Sgd};
pub use report::{Auc, REPORTED_CLASSES, Report};
pub use trainer::{Course, Evaluation, Examples, PrivateSteps, Trainer};
