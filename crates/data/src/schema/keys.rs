//! The `[data]` table as it is written.
//!
//! One flat struct holds the keys of every kind. Serde reads an enum that is tagged by `kind` into a buffer first, and
//! its errors then lose their line.

use serde::{Deserialize, Serialize};

use super::{Column, ImageSchema, Schema, TableSchema, TextSchema};
use crate::{Class, Error, Value};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Table,
    Text,
    Images,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    kind: Kind,
    label: Option<String>,
    classes: Option<Vec<Class>>,
    names: Option<Vec<String>>,
    height: Option<usize>,
    width: Option<usize>,
    channels: Option<usize>,
    text: Option<String>,
    vocabulary: Option<usize>,
    tokens: Option<usize>,
    group: Option<String>,
    missing: Option<Vec<Value>>,
    encoding: Option<String>,
    columns: Option<Vec<Column>>,
}

impl Keys {
    fn check_kind(&self) -> Result<(), Error> {
        let images = (self.kind == Kind::Images, "\"images\"");
        let text = (self.kind == Kind::Text, "\"text\"");
        let tables = (self.kind != Kind::Images, "\"table\" or \"text\"");
        for (key, given, (allowed, kinds)) in [
            ("height", self.height.is_some(), images),
            ("width", self.width.is_some(), images),
            ("channels", self.channels.is_some(), images),
            ("text", self.text.is_some(), text),
            ("vocabulary", self.vocabulary.is_some(), text),
            ("tokens", self.tokens.is_some(), text),
            ("group", self.group.is_some(), tables),
            ("missing", self.missing.is_some(), tables),
            ("encoding", self.encoding.is_some(), tables),
            ("columns", self.columns.is_some(), tables),
        ] {
            if given && !allowed {
                return Err(Error::schema(key, format!("is only for data of kind {kinds}; remove it")));
            }
        }
        Ok(())
    }
}

fn required<T>(key: &'static str, value: Option<T>) -> Result<T, Error> {
    value.ok_or_else(|| Error::schema(key, "is missing, and data of this kind needs it"))
}

impl TryFrom<Keys> for Schema {
    type Error = Error;

    fn try_from(keys: Keys) -> Result<Self, Error> {
        keys.check_kind()?;
        let (classes, names) = (keys.classes.unwrap_or_default(), keys.names.unwrap_or_default());
        if keys.kind == Kind::Images {
            return Ok(Self::Images(ImageSchema {
                height: required("height", keys.height)?,
                width: required("width", keys.width)?,
                channels: keys.channels.unwrap_or(1),
                label: keys.label.unwrap_or_else(|| ImageSchema::LABEL.into()),
                classes,
                names,
            }));
        }
        let table = TableSchema {
            label: keys.label.unwrap_or_default(),
            classes,
            names,
            group: keys.group,
            missing: keys.missing.unwrap_or_default(),
            encoding: keys.encoding,
            columns: keys.columns.unwrap_or_default(),
        };
        if keys.kind == Kind::Table {
            return Ok(Self::Table(table));
        }
        Ok(Self::Text(TextSchema {
            table,
            text: required("text", keys.text)?,
            vocabulary: keys.vocabulary.unwrap_or(TextSchema::VOCABULARY),
            tokens: keys.tokens.unwrap_or(TextSchema::TOKENS),
        }))
    }
}

fn listed<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

impl From<Schema> for Keys {
    fn from(schema: Schema) -> Self {
        match schema {
            Schema::Images(images) => Self {
                kind: Kind::Images,
                label: Some(images.label),
                classes: listed(images.classes),
                names: listed(images.names),
                height: Some(images.height),
                width: Some(images.width),
                channels: Some(images.channels),
                ..Self::default()
            },
            Schema::Table(table) => Self {
                kind: Kind::Table,
                label: Some(table.label).filter(|label| !label.is_empty()),
                classes: listed(table.classes),
                names: listed(table.names),
                group: table.group,
                missing: listed(table.missing),
                encoding: table.encoding,
                columns: listed(table.columns),
                ..Self::default()
            },
            Schema::Text(text) => Self {
                kind: Kind::Text,
                text: Some(text.text),
                vocabulary: Some(text.vocabulary),
                tokens: Some(text.tokens),
                ..Schema::Table(text.table).into()
            },
        }
    }
}
