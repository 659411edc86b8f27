//! What a volunteer will not accept from the node.

use std::collections::BTreeSet;

use crate::{
    Digest, PeerKey, Study,
    control::Shared,
    graph::{MODEL, Mode, check_name},
    identity::Statement,
    manifest::{GLOBAL_CHUNK, Global, Manifest},
    plan::Plan,
    study::BOUNDS,
    value::{GLOBALS_LIMIT, TAG_LIMIT},
};

/// Something that an honest node never does. The volunteer stops, and says why.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Breach {
    #[error("offered other terms than the ones that you agreed to")]
    OtherTerms,
    #[error("gave volunteers different models or settings for one round")]
    OtherInputs,
    #[error("sent two different plans for one update")]
    TwoPlans,
    #[error("planned a group that is smaller or weaker than the study allows")]
    WeakPlan,
    #[error("listed a volunteer twice, or one who did not sign")]
    FalseRoster,
    #[error("listed a deal under the name of a volunteer who did not make it")]
    CopiedDeal,
    #[error("asked two different questions about the same shares")]
    TwoQueries,
    #[error("asked a question that it had not committed to")]
    UncommittedQuery,
    #[error("asked for sums over two different sets of volunteers")]
    TwoSets,
    #[error("asked for a sum over too few volunteers")]
    SmallSet,
    #[error("asked for a sum with a deal that was not checked")]
    UncheckedDeal,
    #[error("asked for a sum that the group had not agreed on")]
    Unagreed,
    #[error("sent a model that does not match its own announcement")]
    FalseModel,
    #[error("announced values other than those that the study gives to the task")]
    FalseGlobals,
}

pub(super) fn require(holds: bool, breach: Breach) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(breach) }
}

/// Holds a manifest to the study.
pub(super) fn check_manifest(study: &Study, manifest: &Manifest) -> Result<(), Breach> {
    let bound = study.fixed_bound().map_or(BOUNDS.contains(&manifest.bound), |fixed| fixed == manifest.bound);
    let rounds = manifest.round <= study.keys().train.rounds;
    let schema = study.schema().filter(|_| study.architecture().is_some());
    let scaling = schema.is_none_or(|schema| manifest.statistics.scaling.validate(schema).is_ok())
        && manifest.statistics.cap != Some(0);
    require(manifest.study == study.hash() && bound && rounds && scaling, Breach::OtherTerms)?;

    let graph = study.graph();
    let task =
        manifest.ending.is_none().then(|| graph.task(manifest.task).ok_or(Breach::OtherTerms)).transpose()?;
    let takes_model = task.map_or(graph.has_model(), |task| graph.takes_model(task));
    require(manifest.chunks.len() == if takes_model { study.chunk_count() } else { 0 }, Breach::FalseModel)?;

    let mut globals = &manifest.globals[..];
    let is_cut = |global: &Global| global.chunks.len() == (global.length as usize).div_ceil(GLOBAL_CHUNK);
    if task.is_some() && Shared::goes_to(study, manifest.task) {
        let control = globals.split_off_first();
        require(control.is_some_and(|it| Shared::fits(study, it) && is_cut(it)), Breach::FalseGlobals)?;
    }
    let declared = globals.iter().map(|it| &it.tag[..]).filter(|tag| graph.globals().contains_key(*tag));
    let wanted = task.into_iter().flat_map(|task| task.tags(Mode::Broadcast));
    let allowed = |global: &Global| {
        let open = task.is_some_and(|task| task.external) && check_name(&global.tag).is_ok();
        (open || graph.globals().contains_key(&global.tag))
            && is_cut(global)
            && study.pinned(&global.tag).is_none_or(|hash| hash == global.hash())
    };
    // Beside their content, there is room for the model's scaling and the few bytes that frame each.
    let small = globals.iter().map(|it| u64::from(it.length)).sum::<u64>()
        <= (GLOBALS_LIMIT + 4 * GLOBAL_CHUNK) as u64;
    let listed = globals.len() <= TAG_LIMIT + 1 && globals.is_sorted_by(|a, b| a.tag < b.tag);
    let complete = declared.eq(wanted.filter(|tag| !(takes_model && *tag == MODEL)));
    require(small && listed && complete && globals.iter().all(allowed), Breach::FalseGlobals)
}

/// Holds a plan to the study, and to the manifest that this peer trained from.
pub(super) fn check_plan(study: &Study, manifest: &Manifest, plan: &Plan, me: PeerKey) -> Result<(), Breach> {
    let helper = plan.helper.as_ref().map(|helper| helper.peer());
    require(plan.study == study.hash() && helper == study.helper(), Breach::OtherTerms)?;
    require(study.quorums(plan.roster.len()) == Some(plan.quorums), Breach::WeakPlan)?;

    let inputs: Digest = manifest.digest();
    let everybody = || plan.roster.iter().chain(&plan.helper);
    let same_inputs = everybody().all(|member| member.value.inputs == inputs);
    let same_task = (plan.task, plan.bound) == (manifest.task, manifest.bound);
    require(plan.inputs == inputs && same_task && same_inputs, Breach::OtherInputs)?;

    let mut seen = BTreeSet::new();
    require(everybody().all(|member| seen.insert(member.peer())), Breach::FalseRoster)?;
    // A dealer in helper mode relies on the helper alone, which checks the rest.
    let relied_on = if helper == Some(me) { &plan.roster } else { plan.holders() };
    require(relied_on.iter().all(|member| member.is_by(&member.peer())), Breach::FalseRoster)
}
