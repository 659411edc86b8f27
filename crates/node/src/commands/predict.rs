//! `tabswarm predict`: a run's model on new rows, as CSV.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use data::{Dataset, Labels, Sheet};
use protocol::{Model, Prediction};

use super::Trained;
use crate::{Shared, files};

#[derive(clap::Args)]
pub struct Args {
    /// The rows or photos to predict for. They need no labels
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    #[command(flatten)]
    trained: Trained,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let model = args.trained.open(shared)?;
    let rows = files::read_rows(&args.data, &model.study, Labels::Ignored)?;
    match write(&model, &rows, io::stdout().lock()) {
        // Whoever pipes into `head` has what they wanted.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// A line for each row, in order: a photo's path, the prediction, and each class's probability.
fn write(model: &Model, rows: &Dataset, out: impl Write) -> io::Result<()> {
    let (schema, mut out, mut headings) = (model.schema(), io::BufWriter::new(out), Sheet::default());
    let file = (!rows.is_empty() && rows.path(0).is_some()).then_some("file");
    Prediction::write_headings(schema, headings.texts(file));
    let mut written = out.write_all(&headings.into_bytes());
    model.predict(rows, |row, prediction| {
        let mut line = Sheet::default();
        prediction.write(schema, line.texts(rows.path(row)));
        if written.is_ok() {
            written = out.write_all(&line.into_bytes());
        }
    });
    written.and_then(|()| out.flush())
}

#[cfg(test)]
mod tests {
    use data::Scaling;
    use protocol::Study;

    use super::*;

    #[test]
    fn every_row_gets_a_line_and_no_class_becomes_a_formula() {
        let text = "name = 'a'\nmodel.preset = 'linear'\n[data]\nkind = 'table'\nlabel = 'y'\n\
                    classes = [-1, '=cmd()']\ncolumns = [{ name = 'x', scale = 1 }, { name = 'y' }]";
        let study = Study::load(text, &[]).unwrap();
        let schema = study.schema().unwrap();
        let (rows, _) = schema.load(b"x\n4\n?\n-4\n", Labels::Ignored, &mut |_| ()).unwrap();
        // The second class's score is 50x, and a missing x counts for the first.
        let parameters = vec![0.0, 200.0, 50.0, 0.0, 0.0, 0.0];
        let mut out = Vec::new();
        write(&Model::new(&study, parameters, Scaling::coarse(schema)).unwrap(), &rows, &mut out).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "prediction,p(-1),p(=cmd())\n'=cmd(),0,1\n-1,1,0\n-1,1,0\n"
        );
    }
}
