//! Checks what each task takes and gives, and how those values travel.

use std::collections::BTreeMap;

use super::{
    Builder, Graph, MODEL, Mode, OutputKeys, PART_LIMIT, Port, Root, SCALING, SUM_BOUNDS, Shape, Side,
    Vertex, Work, core,
    declared::{Shapes, check_networks, declared},
    order::{Placed, order},
};
use crate::{
    manifest::Task,
    study::{
        LENGTH_LIMIT, Problem,
        keys::{Keys, Level},
    },
    tasks::{Setting, Signature, built_in},
    value::{GLOBALS_LIMIT, TAG_LIMIT},
};

impl Graph {
    /// `length` is the model's, or the vector's.
    pub(crate) fn check(listed: Builder, keys: &Keys, length: usize) -> Result<Self, Problem> {
        check_networks(&listed.network, keys)?;
        let declared = declared(&listed, keys, length)?;
        let (networks, has_model) = (listed.network.clone(), listed.has_model());
        let mut graph = Self { tasks: Vec::new(), networks, globals: declared.clone(), has_model };
        let placed = order(&listed)?;
        for task in &placed {
            let earlier = graph.tasks.iter().filter(|earlier| task.ancestors.contains(&earlier.name));
            let given = earlier.flat_map(|it| &it.outputs).map(|(tag, port)| (tag.clone(), port.shape));
            let shapes = given.chain(declared.clone()).collect();
            graph.add(task, &shapes, keys, length).map_err(|why| task.problem(why))?;
        }
        let place = |work| graph.tasks.iter().position(|task| task.work == work);
        if let Some(fit) = place(Work::Volunteers(Task::Train))
            && place(Work::Root(Root::Aggregate)) != Some(fit + 1)
        {
            return Err(placed[fit].problem("needs a task that runs `aggregate`, and follows it alone"));
        }
        let only_trains = has_model && graph.round().len() == 3;
        for (key, refused, needs) in [
            (
                "aggregate.buffer",
                keys.aggregate.buffer.is_some() && !only_trains,
                "a round of only `fit` and `aggregate`",
            ),
            ("aggregate.sample", keys.aggregate.sample.is_some() && !has_model, "a task that runs `fit`"),
        ] {
            if refused {
                return Err(Problem::new(key, format!("needs {needs}")));
            }
        }
        Ok(graph)
    }

    fn add(&mut self, task: &Placed, shapes: &Shapes, keys: &Keys, length: usize) -> Result<(), String> {
        let (listed, core) = (&task.keys, core::work_of(&task.keys.run));
        let setting = Setting { schema: keys.data.schema(), config: &listed.config, shapes };
        let signature = match core {
            Some(
                Work::Volunteers(Task::Statistics | Task::Parameters | Task::Evaluate | Task::Report)
                | Work::Root(Root::Aggregate),
            ) if !self.has_model => {
                return Err("needs a task that runs `fit` beside it".into());
            }
            Some(work) => Some(core::signature(work, keys, length)?),
            None => built_in(&listed.run).map(|it| (it.signature)(&setting)).transpose()?,
        };
        let on = signature
            .as_ref()
            .map(|it| it.on)
            .or(listed.on)
            .ok_or("needs `on`: \"root\" or \"volunteers\"")?;
        let other = Work::Volunteers(Task::Other(self.tasks.len() as u16));
        let work = core.unwrap_or(if on == Side::Root { Work::Root(Root::Other) } else { other });
        let callers = core.is_some() && on == Side::Volunteers && keys.data.schema().is_none();
        let mut config = if callers { keys.config.clone() } else { BTreeMap::new() };
        config.extend(listed.config.clone());
        let outputs = listed.outputs.iter().map(|(tag, output)| (tag, output.keys()));
        check_modes(on, &listed.inputs, outputs.clone().map(|(_, output)| output.mode).collect())?;
        let mut vertex = Vertex {
            name: listed.name.clone(),
            on,
            run: listed.run.clone(),
            external: signature.is_none() || callers,
            phase: task.phase,
            after: listed.after.clone(),
            network: None,
            inputs: listed.inputs.clone(),
            outputs: BTreeMap::new(),
            config,
            work,
            reveals: "",
        };
        match signature {
            Some(signature) => follow(signature, task, &mut vertex)?,
            None => {
                let port =
                    |(tag, output): (&String, _)| Ok((tag.clone(), port(tag, output, shapes.get(tag))?));
                vertex.outputs = outputs.map(port).collect::<Result<_, String>>()?;
            }
        }
        check_modes(on, &vertex.inputs, vertex.outputs.values().map(|port| port.mode).collect())?;
        let gathers = vertex.outputs.values().any(|port| port.mode == Mode::Gather);
        if on == Side::Volunteers
            && (vertex.outputs.is_empty() || gathers && vertex.tags(Mode::Scatter).next().is_none())
        {
            return Err("needs an output, and for a \"gather\" a \"scatter\" input".into());
        }
        self.check_inputs(&vertex, shapes)?;
        self.take_outputs(&vertex, keys)?;
        let network = match &listed.network {
            Some(name) => self.networks.iter().find(|network| network.name == *name),
            None => self.networks.first(),
        };
        let undeclared = || {
            format!("uses the network {:?}, which is not declared", listed.network.as_deref().unwrap_or(""))
        };
        vertex.network = Some(network.ok_or_else(undeclared)?.clone()).filter(|_| vertex.is_summed());
        if keys.privacy.level != Level::None && vertex.is_summed() && built_in(&listed.run).is_some() {
            return Err("needs exact sums, which noise would drown; remove `privacy.level`".into());
        }
        if keys.privacy.level == Level::Example && vertex.is_summed() && (vertex.external || core.is_none()) {
            return Err("has no noise on its examples; use the `privacy.level` \"volunteer\"".into());
        }
        self.tasks.push(vertex);
        Ok(())
    }

    fn check_inputs(&self, task: &Vertex, shapes: &Shapes) -> Result<(), String> {
        let mut columns = 0_usize;
        for (tag, &mode) in task.inputs.iter().filter(|(_, mode)| **mode != Mode::Local) {
            let undeclared = format!(
                "takes `{tag}`, which is not declared in `[globals]`, and no task that it follows gives it"
            );
            let shape = shapes.get(tag).ok_or(undeclared)?;
            // The sums of the default tasks are used up by the node.
            if !self.globals.contains_key(tag) && task.work != Work::Root(Root::Aggregate) {
                return Err(format!("takes `{tag}`, which is only for the node's own use"));
            }
            if mode == Mode::Scatter && *shape == Shape::Bytes {
                return Err(format!("scatters `{tag}`, which is bytes; only a table has rows to scatter"));
            }
            columns = columns.saturating_add(if mode == Mode::Scatter { shape.columns() } else { 0 });
        }
        let size =
            |port: &Port| if port.mode == Mode::Gather { port.shape.columns() } else { port.shape.length() };
        let unmasked = matches!(task.work, Work::Volunteers(Task::Other(_))) && !task.is_summed();
        if unmasked
            && columns.max(task.outputs.values().map(size).fold(0, usize::saturating_add)) > PART_LIMIT
        {
            return Err(format!("takes or gives more than {PART_LIMIT} numbers for one item"));
        }
        Ok(())
    }

    fn take_outputs(&mut self, task: &Vertex, keys: &Keys) -> Result<(), String> {
        if task.sum_length() > LENGTH_LIMIT {
            return Err(format!("sums more than {LENGTH_LIMIT} numbers"));
        }
        let stored =
            matches!(task.work, Work::Volunteers(Task::Submit | Task::Other(_)) | Work::Root(Root::Other));
        for (tag, port) in task.outputs.iter().filter(|_| stored) {
            let file = keys.globals.get(tag).is_some_and(|global| global.file.is_some());
            if file || self.has_model && [MODEL, SCALING].contains(&&tag[..]) {
                return Err(format!("gives `{tag}`, which it cannot change"));
            }
            let shape = *self.globals.entry(tag.clone()).or_insert(port.shape);
            // The rows of a gather are as many as were scattered, which only the run can tell.
            if !(shape.admits(port.shape) || port.mode == Mode::Gather && port.shape.admits(shape)) {
                return Err(format!(
                    "gives `{tag}` as {}, which does not match the global: {shape}",
                    port.shape
                ));
            }
        }
        let numbers = self.globals.iter().filter(|(tag, _)| *tag != MODEL).map(|(_, shape)| shape.length());
        if self.globals.len() > TAG_LIMIT || numbers.fold(0, usize::saturating_add) > GLOBALS_LIMIT / 8 {
            return Err(format!(
                "takes the run past {TAG_LIMIT} globals, or past {GLOBALS_LIMIT} bytes in them"
            ));
        }
        Ok(())
    }
}

/// Gives a task the inputs and outputs of its built-in body. Those that the study lists must agree.
fn follow(signature: Signature, task: &Placed, vertex: &mut Vertex) -> Result<(), String> {
    let Signature { on, inputs, outputs, reveals } = signature;
    vertex.reveals = reveals;
    vertex.inputs = inputs.into_iter().map(|(tag, mode)| (tag.to_owned(), mode)).collect();
    let ports =
        outputs.into_iter().map(|(tag, mode, shape, bound)| (tag.to_owned(), Port { mode, shape, bound }));
    vertex.outputs = ports.collect();
    let agrees = |port: &Port, listed: OutputKeys| {
        port.mode == listed.mode
            && listed.length.is_none_or(|length| length == port.shape.length())
            && listed.columns.is_none_or(|columns| columns == port.shape.columns())
            && listed.bound.is_none_or(|bound| Some(bound) == port.bound)
    };
    let listed = &task.keys;
    let same = listed.on.is_none_or(|side| side == on)
        && listed.inputs.iter().all(|(tag, mode)| vertex.inputs.get(tag) == Some(mode))
        && (listed.outputs.iter())
            .all(|(tag, it)| vertex.outputs.get(tag).is_some_and(|port| agrees(port, it.keys())));
    if same { Ok(()) } else { Err(format!("does not match its body, which is {}", vertex.signature())) }
}

/// An output of a body that is not built in, so that the study must give its type.
fn port(tag: &str, output: OutputKeys, global: Option<&Shape>) -> Result<Port, String> {
    let OutputKeys { mode, length, columns, bound } = output;
    let shape = match (length, columns.unwrap_or(1), global) {
        (None, _, Some(shape)) if columns.is_none() => *shape,
        (None, columns @ 1.., _) => Shape::Table { rows: None, columns },
        (Some(length), columns @ 1.., _) if length.is_multiple_of(columns) => {
            Shape::Table { rows: Some(length / columns), columns }
        }
        _ => return Err(format!("gives `{tag}` a `length` that does not fill rows of its `columns`")),
    };
    let (least, most) = SUM_BOUNDS.into_inner();
    match (mode, bound) {
        (Mode::Sum, Some(bound)) if SUM_BOUNDS.contains(&bound) && shape.length() > 0 => {}
        (Mode::Sum, _) => {
            return Err(format!(
                "must give its sum a length and a bound from {least:e} to {most:e}, as in \
                 `{tag} = {{ mode = \"sum\", length = 10, bound = 100 }}`"
            ));
        }
        (_, Some(_)) => return Err(format!("gives `{tag}` a `bound`, which only a sum has")),
        (Mode::Gather, _) if shape == Shape::Bytes => return Err(format!("gathers `{tag}`, which is bytes")),
        _ => {}
    }
    Ok(Port { mode, shape, bound })
}

/// The rules of the collectives. Every volunteer runs them on the study that it is offered.
fn check_modes(on: Side, inputs: &BTreeMap<String, Mode>, outputs: Vec<Mode>) -> Result<(), String> {
    let takes = |mode| inputs.values().any(|its| *its == mode);

    let gives_other_than = |mode| outputs.iter().any(|its| *its != mode);
    let fault = match on {
        Side::Root if inputs.values().any(|mode| *mode != Mode::Broadcast) => {
            "runs on the root, so it would wait on a collective that nobody else is in; its inputs are \"broadcast\""
        }
        Side::Root if gives_other_than(Mode::Broadcast) => {
            "runs on the root, so it would wait on a collective that nobody else is in; it can only \"broadcast\" its result"
        }
        Side::Root => return Ok(()),
        _ if takes(Mode::Sum) || takes(Mode::Gather) => {
            "has an input that is not \"broadcast\", \"scatter\" or \"local\""
        }
        _ if outputs.iter().any(|mode| matches!(mode, Mode::Scatter | Mode::Local)) => {
            "has an output that is not \"sum\", \"gather\" or \"broadcast\""
        }
        _ if takes(Mode::Local) && gives_other_than(Mode::Sum) => {
            "reads local data, so each of its outputs must be a \"sum\": nothing else is masked"
        }
        _ if takes(Mode::Local) && takes(Mode::Scatter) => {
            "reads local data, so it cannot take a \"scatter\" input, which could single out one volunteer"
        }
        _ if takes(Mode::Scatter) && gives_other_than(Mode::Gather) => {
            "scatters, so each of its outputs must be a \"gather\""
        }
        _ if outputs.first().is_some_and(|&first| gives_other_than(first)) => {
            "has outputs of different modes"
        }
        _ => return Ok(()),
    };
    Err(fault.to_owned())
}
