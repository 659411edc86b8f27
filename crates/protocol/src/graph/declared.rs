//! Checks the networks and the globals that a study declares.

use std::collections::BTreeMap;

use super::{Builder, Driver, FileForm, GlobalKeys, MODEL, Network, SCALING, Shape, check_name};
use crate::{
    examples,
    study::{Problem, keys::Keys},
    value::TAG_LIMIT,
};

pub(super) type Shapes = BTreeMap<String, Shape>;

pub(super) fn check_networks(networks: &[Network], keys: &Keys) -> Result<(), Problem> {
    for (item, network) in networks.iter().enumerate() {
        let fault = if let Err(why) = check_name(&network.name) {
            format!("has a name that is not plain: {why}")
        } else if item >= TAG_LIMIT {
            format!("is past the limit of {TAG_LIMIT} networks")
        } else if networks[..item].iter().any(|earlier| earlier.name == network.name) {
            "is a duplicate: an earlier network has that name".to_owned()
        } else {
            match (network.driver, &keys.aggregate.helper) {
                (Driver::Helper, None) => "needs the helper's key in `aggregate.helper`".to_owned(),
                (Driver::Mesh | Driver::Relay, Some(_)) => {
                    "must have the driver \"helper\", as the study pins one".to_owned()
                }
                _ => continue,
            }
        };
        return Err(Problem::in_item("network", item, format!("{:?} {fault}", network.name)));
    }
    Ok(())
}

/// The globals that are there before any task runs.
pub(super) fn declared(listed: &Builder, keys: &Keys, length: usize) -> Result<Shapes, Problem> {
    let mut shapes = Shapes::new();
    if listed.has_model() {
        shapes.insert(MODEL.to_owned(), Shape::Table { rows: Some(length), columns: 1 });
        shapes.extend(keys.data.schema().map(|_| (SCALING.to_owned(), Shape::Bytes)));
    }
    for (tag, global) in &listed.globals {
        let unusable = |why| Problem::new(&format!("globals.{tag}"), format!("cannot be used: {why}"));
        check_name(tag).map_err(unusable)?;
        if tag.contains('.') || listed.has_model() && [MODEL, SCALING].contains(&&tag[..]) {
            return Err(unusable("that tag has a dot, or is the run's own".to_owned()));
        }
        shapes.insert(tag.clone(), shape_of(global, keys).map_err(unusable)?);
    }
    Ok(shapes)
}

fn shape_of(global: &GlobalKeys, keys: &Keys) -> Result<Shape, String> {
    let GlobalKeys { values, text, rows, columns, file, form, hash } = global;
    let forms = [values.is_some(), text.is_some(), rows.or(*columns).is_some(), file.is_some()];
    if forms.iter().filter(|&&given| given).count() != 1
        || file.is_none() && (form.is_some() || hash.is_some())
    {
        return Err("give one of `values`, `text`, `file`, or `rows` and `columns`".into());
    }
    Ok(match (form, columns) {
        (Some(FileForm::Rows), _) => {
            let schema = keys.data.schema().ok_or("the study has no schema to read its rows by")?;
            Shape::Table { rows: None, columns: examples::table_columns(schema) }
        }
        _ if file.is_some() => Shape::Bytes,
        (_, Some(0)) => return Err("a table needs a column".into()),
        _ if forms[2] => {
            global.zeros().map(|_| Shape::Table { rows: *rows, columns: columns.unwrap_or(1) })?
        }
        _ => Shape::of(&global.written()?),
    })
}
