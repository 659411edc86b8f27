//! Lloyd's k-means over a table's columns of numbers, each measured in the study's scale for it.
//!
//! The sum has each cluster's count of rows, and then for each cluster the moments of each column.

use data::{Content, Schema, Sheet};

use super::{
    Call, Reply, Setting, Signature,
    builtin::{check_keys, csv, fields, local},
    moments::{BOUND, MOST, Moments},
};
use crate::{
    Study,
    graph::{Mode, Shape, Side},
    value::Table,
};

const CENTROIDS: &str = "centroids";
const SUM: &str = "totals";
/// How many standard deviations from the mean of a normal distribution the mean of either half lies.
const HALF_MEAN: f64 = 0.8;

/// A column that is clustered by.
struct Axis<'a> {
    name: &'a str,
    /// Its place in a local row.
    at: usize,
    centre: f64,
    scale: f64,
}

impl Axis<'_> {
    fn standardise(&self, number: f64) -> f64 {
        (number - self.centre) / self.scale
    }
}

fn axes(schema: Option<&Schema>) -> Result<Vec<Axis<'_>>, String> {
    let inputs = fields(schema)?.into_iter().take(schema.map_or(0, Schema::plain_len));
    let axes = inputs.enumerate().filter_map(|(at, field)| match field.content {
        Content::Number { centre, scale } => Some(Axis { name: field.name, at, centre, scale }),
        Content::Category(_) => None,
    });
    Some(Vec::from_iter(axes)).filter(|axes| !axes.is_empty()).ok_or("needs a column with a `scale`".into())
}

/// The shapes of the centroids and of the sum, if the centroids fit the study.
fn shapes(axes: &[Axis], centroids: Option<&Shape>) -> Result<(Shape, usize), String> {
    let wanted = axes.len();
    match centroids {
        Some(&Shape::Table { rows: Some(clusters @ 1..), columns }) if columns == wanted => {
            if clusters > MOST / columns {
                return Err(format!("can find at most {} clusters in {columns} columns", MOST / columns));
            }
            Ok((Shape::Table { rows: Some(clusters), columns }, clusters * (1 + columns * Moments::LENGTH)))
        }
        _ => Err(format!(
            "needs a global with a row for each cluster and a column for each of the study's {wanted} columns of \
             numbers, such as `centroids = {{ rows = 3, columns = {wanted} }}`"
        )),
    }
}

/// The centroids of a call, and the length of the sum that goes with them.
fn centroids<'a>(call: &'a Call, axes: &[Axis]) -> Result<(&'a Table, usize), String> {
    let table = call.table(CENTROIDS)?;
    let shape = Shape::Table { rows: Some(table.rows().len()), columns: table.columns() };
    if !table.values().iter().all(|number| number.is_finite()) {
        return Err("a centroid has a missing or infinite number".into());
    }
    Ok((table, shapes(axes, Some(&shape))?.1))
}

pub(super) fn assigning(setting: &Setting) -> Result<Signature, String> {
    check_keys(setting.config, &[])?;
    let (_, length) = shapes(&axes(setting.schema)?, setting.shapes.get(CENTROIDS))?;
    Ok(Signature {
        on: Side::Volunteers,
        inputs: vec![(CENTROIDS, Mode::Broadcast), ("rows", Mode::Local)],
        outputs: vec![(SUM, Mode::Sum, Shape::Table { rows: Some(length), columns: 1 }, Some(BOUND))],
        reveals: "how many of your rows are in each cluster, their totals and their totals of squares",
    })
}

pub(super) fn assign(study: &Study, call: &Call) -> Result<Reply, String> {
    let axes = axes(study.schema())?;
    let (centroids, _) = centroids(call, &axes)?;
    let standard = centroids.values().iter().zip(axes.iter().cycle()).map(|(&it, axis)| axis.standardise(it));
    let standard: Vec<_> = standard.collect();
    let mut sum = vec![0.0; centroids.rows().len()];
    let mut moments = vec![Moments::default(); standard.len()];
    let mut point = Vec::new();
    for row in local(call, &fields(study.schema())?)?.rows() {
        point.clear();
        point.extend(axes.iter().map(|axis| axis.standardise(row[axis.at])));
        if point.iter().all(|number| number.is_nan()) {
            continue;
        }
        // `max` takes the NaN of a missing cell for zero.
        let distance = |to: &[f64]| to.iter().zip(&point).map(|(a, b)| ((a - b) * (a - b)).max(0.0)).sum();
        let distances = standard.chunks(axes.len()).map(distance).enumerate();
        let nearest = distances.min_by(|a: &(_, f64), b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at);
        sum[nearest] += 1.0;
        moments[nearest * axes.len()..].iter_mut().zip(&point).for_each(|(it, &number)| it.add(number));
    }
    for (moments, axis) in moments.iter().zip(axes.iter().cycle()) {
        moments.write(axis.name, &mut sum)?;
    }
    Ok(Reply::with(SUM, Table::column(sum)))
}

pub(super) fn updating(setting: &Setting) -> Result<Signature, String> {
    check_keys(setting.config, &[])?;
    let (centroids, length) = shapes(&axes(setting.schema)?, setting.shapes.get(CENTROIDS))?;
    if !matches!(setting.shapes.get(SUM), Some(&Shape::Table { rows, columns: 1 }) if rows == Some(length)) {
        return Err("needs the `totals` of a kmeans.assign task before it".into());
    }
    Ok(Signature {
        on: Side::Root,
        inputs: vec![(CENTROIDS, Mode::Broadcast), (SUM, Mode::Broadcast)],
        outputs: vec![
            (CENTROIDS, Mode::Broadcast, centroids, None),
            ("clusters_csv", Mode::Broadcast, Shape::Bytes, None),
        ],
        reveals: "",
    })
}

pub(super) fn update(study: &Study, call: &Call) -> Result<Reply, String> {
    let axes = axes(study.schema())?;
    let (old, length) = centroids(call, &axes)?;
    let sum = Some(call.table(SUM)?.values()).filter(|sum| sum.len() == length);
    let (sizes, moments) = sum.ok_or("the totals do not fit the centroids")?.split_at(old.rows().len());
    let moments: Vec<_> = moments.as_chunks().0.iter().map(Moments::read).collect();
    let clusters: Vec<_> = moments.chunks(axes.len()).collect();

    let mut sheet = Sheet::default();
    sheet.texts(["cluster", "rows", "inertia"]).texts(axes.iter().map(|axis| axis.name)).end_row();
    let mut new: Vec<_> = old.rows().map(<[f64]>::to_vec).collect();
    for (at, (centroid, cluster)) in new.iter_mut().zip(&clusters).enumerate() {
        for ((number, moments), axis) in centroid.iter_mut().zip(*cluster).zip(&axes) {
            if moments.count >= 1.0 {
                *number = axis.centre + axis.scale * moments.mean();
            }
        }
        let first = [at as f64 + 1.0, sizes[at], inertia(cluster)];
        first.iter().chain(&*centroid).copied().fold(&mut sheet, Sheet::number).end_row();
    }
    place_repeats(old, &mut new, &clusters, &axes);

    let mut reply = Reply::with(CENTROIDS, Table::new(axes.len(), new.concat())?);
    reply.outputs.extend([csv("clusters_csv", sheet)]);
    reply.metrics.insert("loss".into(), inertia(&moments));
    Ok(reply)
}

fn inertia(moments: &[Moments]) -> f64 {
    moments.iter().map(|it| it.spread()).sum()
}

/// A centroid that repeats an earlier one can get no rows. The first such takes half of the cluster with the
/// most inertia, cut across its widest column, and the others wait their turn as repeats of the first centroid.
/// So a table of zeros grows into k clusters, one a round, and nobody's row is needed to start from.
fn place_repeats(old: &Table, new: &mut [Vec<f64>], clusters: &[&[Moments]], axes: &[Axis]) {
    let repeats =
        old.rows().enumerate().filter(|&(at, row)| old.rows().take(at).any(|earlier| earlier == row));
    let mut repeats = repeats.map(|(at, _)| at).peekable();
    let loosest = largest(clusters.iter().map(|cluster| inertia(cluster)));
    let widest = largest(clusters[loosest].iter().map(|moments| moments.spread()));
    let moments = clusters[loosest][widest];
    let step = HALF_MEAN * (moments.spread() / moments.count).sqrt() * axes[widest].scale;
    if let Some(placed) = repeats.next_if(|_| step.is_normal()) {
        new[placed] = new[loosest].clone();
        new[placed][widest] += step;
        new[loosest][widest] -= step;
    }
    repeats.for_each(|waiting| new[waiting] = new[0].clone());
}

fn largest(numbers: impl Iterator<Item = f64>) -> usize {
    numbers.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at)
}
