//! Schemas, readers, statistics and splits for volunteers' data.
//!
//! A [`Schema`] is the study's description of the data: a table, a text column or images. [`Draft::infer`] works one
//! out from a sample. The schema [loads](Schema::load) a file into a [`Dataset`], which hands out features and targets
//! row by row, and a [`Reading`], which tells the file's owner what was read. Each volunteer's
//! [statistics](Dataset::statistics) are averaged elsewhere into a [`Scaling`] that all of them then apply.
//!
//! Files are untrusted: every size is checked against the [`limits`] before memory is taken for it.
//!
//! ```
//! use tabswarm_data::{Labels, Scaling, Schema};
//!
//! let schema: Schema = toml::from_str(r#"
//!     kind = "table"
//!     label = "stage"
//!     classes = [0, [1, 2]]
//!     columns = [{ name = "age", centre = 50, scale = 10 }, { name = "stage" }]
//! "#)?;
//! let (data, reading) = schema.load(b"Stage;Age\n2;61,5\n0;?\n0;38,5\n", Labels::Required, &mut |_| ())?;
//! assert_eq!((reading.rows, reading.missing), (3, 1));
//!
//! let scaling = Scaling::from_means(&schema, &data.statistics());
//! let mut features = [0.0; 2];
//! data.scaled(&scaling).features(1, &mut features);
//! assert_eq!(schema.feature_names(), ["age", "age is missing"]);
//! assert_eq!(features, [0.0, 1.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod dataset;
mod error;
mod images;
mod infer;
mod labels;
pub mod limits;
mod load;
mod npz;
mod photos;
mod plain;
mod reading;
mod scaling;
mod schema;
mod sheet;
mod slices;
mod split;
mod statistics;
mod table;
mod text;
mod value;

pub use dataset::Dataset;
pub use error::Error;
pub use infer::{Draft, Hints};
pub use load::Labels;
pub use npz::npy;
pub use photos::{PhotoZip, Photos};
pub use plain::{Content, Field};
pub use reading::{Preview, Problem, Reading, Summary};
pub use scaling::{FeatureScale, Scaling};
pub use schema::{Column, ImageSchema, Schema, TableSchema, TextSchema};
pub use sheet::Sheet;
pub use split::Split;
pub use table::rare;
pub use value::{Class, Value};
