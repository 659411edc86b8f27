//! What a study will do, in lines for a person.

use data::Schema;
use learn::Preset;
use protocol::{
    Study,
    graph::{Phase, Side},
    study::keys::{Data, Level},
};

use crate::console::{Console, count};

/// Prints what a study will do.
pub fn describe(study: &Study, console: Console) {
    console.say(&study.keys().name);
    study_lines(study).iter().for_each(|line| console.say(format!("  {line}")));
}

/// A line for each side of a study that it has.
pub fn study_lines(study: &Study) -> Vec<String> {
    let keys = study.keys();
    let helper = study.helper().map(|key| format!(", with the helper {}", key.short())).unwrap_or_default();
    let wanted: Vec<_> = keys.select.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    let lines = [
        ("Data", Some(data(study))),
        ("Model", model(study)),
        (if study.graph().has_model() { "Training" } else { "Rounds" }, rounds(study)),
        ("Stops at", stop_rules(study)),
        ("Cohorts", Some(format!("{} to {} volunteers{helper}", keys.cohort.min, keys.largest_cohort()))),
        ("Devices", (!wanted.is_empty()).then(|| wanted.join(", "))),
        ("Privacy", Some(privacy(study))),
    ];
    lines.into_iter().filter_map(|(side, words)| Some(format!("{side:10}{}", words?))).collect()
}

/// The bodies that are not built in, of the tasks that run on this side.
pub fn own_tasks(study: &Study, side: Side) -> Vec<&str> {
    let tasks = study.graph().tasks().iter().filter(|task| task.external && task.on == side);
    let mut names: Vec<_> = tasks.map(|task| &task.run[..]).collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn data(study: &Study) -> String {
    let schema = match &study.keys().data {
        Data::Rows(schema) => schema,
        Data::Tensors { .. } => return "whatever the volunteers' own code trains on".to_owned(),
        Data::Vector { length: 0 } => return "whatever the volunteers' own code works on".to_owned(),
        Data::Vector { length } => {
            let bound =
                study.keys().aggregate.bound.map(|bound| format!(", with an L2 norm of at most {bound}"));
            return format!("a vector of {}{}", count(length, "number"), bound.unwrap_or_default());
        }
    };
    let [channels, height, width] = schema.input_shape();
    let inputs = match schema {
        Schema::Images(_) => format!("images of {height}×{width} with {}", count(channels, "channel")),
        Schema::Table(_) => format!("a table of {}", count(schema.input_columns().len(), "column")),
        Schema::Text(_) => "text".to_owned(),
    };
    match schema.class_count() {
        _ if study.architecture().is_none() => inputs,
        _ if schema.is_regression() => format!("{inputs}, to predict the number {}", schema.label()),
        classes => format!("{inputs}, in {classes} classes"),
    }
}

fn model(study: &Study) -> Option<String> {
    let keys = study.keys();
    let kind = match (&keys.data, &keys.model.layers) {
        (Data::Tensors { shapes }, _) => count(shapes.len(), "tensor"),
        (_, Some(layers)) => count(layers.len(), "hidden layer"),
        (_, None) => format!("{:?}", keys.model.preset.unwrap_or(Preset::Mlp)).to_lowercase(),
    };
    study.graph().has_model().then(|| format!("{kind}, {} parameters", study.length()))
}

fn rounds(study: &Study) -> Option<String> {
    let (keys, graph) = (study.keys(), study.graph());
    graph.tasks().iter().find(|task| task.phase == Phase::Round)?;
    let mut words = match graph.has_controller() {
        true => "each round is started by the controller".to_owned(),
        false => count(keys.train.rounds, "round"),
    };
    if study.architecture().is_some() {
        let epochs = count(keys.train.epochs, "epoch");
        words += &format!(" of {epochs}, batch {}, learning rate {}", keys.train.batch, study.rate());
    }
    words.extend(graph.has_model().then(|| format!("; {}", keys.aggregate.strategy)));
    words.extend(
        keys.aggregate.sample.map(|share| format!("; {:.1}% of the volunteers in each", 100.0 * share)),
    );
    words.extend(keys.aggregate.buffer.map(|buffer| format!("; asynchronous, {buffer} updates at a time")));
    Some(words)
}

fn stop_rules(study: &Study) -> Option<String> {
    let stop = &study.keys().stop;
    let rules = [
        stop.accuracy.map(|accuracy| format!("accuracy {accuracy}")),
        stop.loss.map(|loss| format!("loss {loss}")),
        stop.patience.map(|rounds| format!("{} without progress", count(rounds, "round"))),
    ];
    rules.into_iter().flatten().reduce(|rules, rule| format!("{rules}, or {rule}"))
}

fn privacy(study: &Study) -> String {
    let Some(budget) = study.budget() else { return "masked sums, without noise".to_owned() };
    let level = if budget.level == Level::Example { "example" } else { "volunteer" };
    format!(
        "ε = {:.2} at δ = {:e} for each {level}; noise multiplier {:.3}, for at most {}",
        budget.epsilon,
        budget.delta,
        budget.noise,
        count(budget.rounds, "round")
    )
}
