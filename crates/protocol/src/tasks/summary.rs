//! Statistics of every column, as if the volunteers' rows were in one table.
//!
//! The sum has the count of rows, and then for each field its moments and its bins, or a count for each category.

use data::{Content, Field, Sheet};

use super::{
    Call, Reply, Setting, Signature,
    bins::{Bins, PER_BIN},
    builtin::{check_keys, csv, fields, local},
    moments::{BOUND, Moments},
};
use crate::{
    Study,
    graph::{Mode, Shape, Side},
    value::{Config, Scalar, Table},
};

const SUM: &str = "tallies";
const MISMATCH: &str = "needs the `tallies` of a summary.measure task before it";

pub(super) fn measuring(setting: &Setting) -> Result<Signature, String> {
    check_keys(setting.config, &["bins"])?;
    let rows = Some(length(&fields(setting.schema)?, bins(setting.config)?));
    Ok(Signature {
        on: Side::Volunteers,
        inputs: vec![("rows", Mode::Local)],
        outputs: vec![(SUM, Mode::Sum, Shape::Table { rows, columns: 1 }, Some(BOUND))],
        reveals: "how many rows you have, and each column's total, total of squares and fine histogram",
    })
}

pub(super) fn measure(study: &Study, call: &Call) -> Result<Reply, String> {
    let (fields, equal) = (fields(study.schema())?, bins(&call.config)?);
    let rows = local(call, &fields)?.rows();
    let mut sum = vec![rows.len() as f64];
    for (at, field) in fields.iter().enumerate() {
        let cells = rows.clone().map(|row| row[at]).filter(|cell| !cell.is_nan());
        let counts = match field.content {
            Content::Number { centre, scale } => {
                let (bins, mut moments) = (Bins::new(centre, scale, equal), Moments::default());
                let mut counts = vec![0.0; Bins::length(equal)];
                for cell in cells {
                    moments.add((cell - centre) / scale);
                    counts[bins.place(cell)] += 1.0;
                }
                moments.write(field.name, &mut sum)?;
                counts
            }
            Content::Category(ref names) => {
                let mut counts = vec![0.0; names.len()];
                for cell in cells {
                    *counts.get_mut(cell as usize).ok_or("a row has an unknown category")? += 1.0;
                }
                counts
            }
        };
        sum.extend(counts);
    }
    Ok(Reply::with(SUM, Table::column(sum)))
}

pub(super) fn finishing(setting: &Setting) -> Result<Signature, String> {
    check_keys(setting.config, &["quantiles"])?;
    let fields = fields(setting.schema)?;
    let Some(&Shape::Table { rows: Some(rows), columns: 1 }) = setting.shapes.get(SUM) else {
        return Err(MISMATCH.into());
    };
    bins_in(&fields, rows)?;
    let figures = Shape::Table { rows: Some(fields.len()), columns: 4 + quantiles(setting.config)?.len() };
    Ok(Signature {
        on: Side::Root,
        inputs: vec![(SUM, Mode::Broadcast)],
        outputs: vec![
            ("summary", Mode::Broadcast, figures, None),
            ("summary_csv", Mode::Broadcast, Shape::Bytes, None),
            ("histograms_csv", Mode::Broadcast, Shape::Bytes, None),
        ],
        reveals: "",
    })
}

pub(super) fn finish(study: &Study, call: &Call) -> Result<Reply, String> {
    let (fields, quantiles) = (fields(study.schema())?, quantiles(&call.config)?);
    let sum = call.table(SUM)?.values();
    let equal = bins_in(&fields, sum.len())?;
    let (rows, mut rest) = (sum[0], &sum[1..]);

    let (mut figures, mut summary, mut histograms) = (Vec::new(), Sheet::default(), Sheet::default());
    summary.texts(["column", "count", "missing", "mean", "std"]);
    summary.texts(quantiles.iter().map(|(name, _)| name.as_str())).end_row();
    histograms.texts(["column", "category", "from", "below", "count"]).end_row();
    for field in &fields {
        let part = rest.split_off(..part_length(field, equal)).ok_or(MISMATCH)?;
        let mut line = |category: &str, bin: [f64; 3]| {
            bin.into_iter().fold(histograms.texts([field.name, category]), Sheet::number).end_row();
        };
        let mut row = match field.content {
            Content::Number { centre, scale } => {
                let (moments, counts) = part.split_first_chunk().ok_or(MISMATCH)?;
                let (moments, bins) = (Moments::read(moments), Bins::new(centre, scale, equal));
                let mut histogram = bins.histogram(counts);
                while histogram.pop_if(|bin| bin[2] == 0.0).is_some() {}
                histogram.into_iter().skip_while(|bin| bin[2] == 0.0).for_each(|bin| line("", bin));
                let count = moments.count;
                let deviation =
                    if count < 2.0 { f64::NAN } else { (moments.spread() / (count - 1.0)).sqrt() };
                let first = [count, rows - count, centre + scale * moments.mean(), scale * deviation];
                first.into_iter().chain(quantiles.iter().map(|&(_, at)| bins.quantile(counts, at))).collect()
            }
            Content::Category(ref names) => {
                names.iter().zip(part).for_each(|(name, &count)| line(name, [f64::NAN, f64::NAN, count]));
                let count: f64 = part.iter().sum();
                vec![count, rows - count]
            }
        };
        row.resize(4 + quantiles.len(), f64::NAN);
        row.iter().copied().fold(summary.text(field.name), Sheet::number).end_row();
        figures.extend(row);
    }
    let mut reply = Reply::with("summary", Table::new(4 + quantiles.len(), figures)?);
    reply.outputs.extend([csv("summary_csv", summary), csv("histograms_csv", histograms)]);
    Ok(reply)
}

/// How many equal bins a histogram has.
fn bins(config: &Config) -> Result<usize, String> {
    match config.get("bins") {
        None => Ok(20),
        Some(&Scalar::Int(bins @ 1..=1000)) => Ok(bins as usize),
        Some(other) => Err(format!("needs `bins` to be a whole number from 1 to 1000, and not {other}")),
    }
}

/// The heading of each quantile, and its share of the rows.
fn quantiles(config: &Config) -> Result<Vec<(String, f64)>, String> {
    const WRONG: &str =
        "needs `quantiles` to be a text of at most 100 percentages, such as \"2.5, 50, 97.5\"";
    let text = match config.get("quantiles") {
        None => "5, 25, 50, 75, 95",
        Some(Scalar::Text(text)) if text.split(',').count() <= 100 => text,
        Some(_) => return Err(WRONG.into()),
    };
    let quantile = |text: &str| {
        let percent = text.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
        percent.map(|percent: f64| (format!("{percent}%"), percent / 100.0)).ok_or(WRONG.into())
    };
    text.split(',').map(quantile).collect()
}

fn part_length(field: &Field, bins: usize) -> usize {
    match &field.content {
        Content::Number { .. } => Moments::LENGTH + Bins::length(bins),
        Content::Category(names) => names.len(),
    }
}

fn length(fields: &[Field], bins: usize) -> usize {
    1 + fields.iter().map(|field| part_length(field, bins)).sum::<usize>()
}

/// The `bins` that gave a sum of this length, so that a study need not say it twice.
fn bins_in(fields: &[Field], sum: usize) -> Result<usize, String> {
    let least = length(fields, 1);
    let bins = 1 + sum.saturating_sub(least) / (length(fields, 2) - least).max(PER_BIN);
    if length(fields, bins) == sum { Ok(bins) } else { Err(MISMATCH.into()) }
}
