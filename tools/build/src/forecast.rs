//! What a build would run, why, and what it would cost.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use hipkiln_object::Target;
use serde::Serialize;

use crate::Result;
use crate::cache::Spent;
use crate::engine::{Label, Session, Task, Work};
use crate::inputs::EVICTED;
use crate::library::{Library, Miss};

/// Besides one module for every target, a sample takes up to this many jobs…
const SAMPLE: usize = 24;
/// …and no more than one in this many.
const SAMPLE_SHARE: usize = 8;

/// The result of [`crate::Build::plan`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The whole build.
    #[serde(flatten)]
    pub total: Estimate,
    /// Each target's share, which is what dropping it would save.
    pub targets: Vec<Estimate>,
    /// How many jobs can run at once.
    pub tokens: usize,
    /// How many jobs were run just now, as a sample. Their results are in the cache.
    pub sampled: usize,
    /// The jobs that would run. What a generator would write is not among them until it has run.
    pub jobs: Vec<Planned>,
}

/// The expected cost of some jobs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The target, except in the total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// How many jobs would run.
    pub to_run: usize,
    /// How many are cached.
    pub cached: usize,
    /// How many of those to run are left out of the figures, as nothing like them has been measured.
    pub unknown: usize,
    /// User plus system time.
    pub cpu_seconds: f64,
    /// The time with the tokens and memory at hand.
    pub wall_seconds: f64,
    /// The peak memory of the largest job.
    pub peak_rss_bytes: u64,
}

/// A job that would run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Planned {
    /// As in [`crate::Job`].
    pub kind: String,
    /// Its module.
    pub module: String,
    /// Its target.
    pub target: String,
    /// Its source file.
    pub source: Option<String>,
    /// Why it is not cached.
    pub reason: String,
    /// Its expected user plus system time.
    pub cpu_seconds: Option<f64>,
    /// Its expected peak memory.
    pub peak_rss_bytes: Option<u64>,
}

/// A job that would run, and whether with a precompiled header.
struct Coming {
    label: Label,
    reason: String,
    precompiled: bool,
}

pub(crate) fn forecast(
    library: &mut Library,
    session: &mut Session,
    sample: bool,
) -> Result<Forecast> {
    let mut generators = library.look_up_generators(session)?;
    let mut coming = Vec::new();
    let unmeasured = |session: &Session, task: &Task| session.past(&task.label).is_none();
    if sample {
        // Only running a generator tells how many jobs it stands for.
        let (now, later): (Vec<Miss>, _) =
            generators.into_iter().partition(|miss| unmeasured(session, &miss.task));
        generators = later;
        library.run(session, now.into_iter().map(|miss| miss.task).collect())?;
    }
    let mut misses = library.look_up(session)?;
    misses.extend(generators);
    let mut plan = session.plan_headers(&misses.iter().map(|miss| &miss.task).collect::<Vec<_>>());
    let headers = plan.headers.clone();
    let mut for_headers = BTreeMap::new();
    let taken = if sample { choose_sample(session, &misses) } else { HashSet::new() };
    let mut tasks = Vec::new();
    for (index, (miss, choice)) in
        misses.into_iter().zip(std::mem::take(&mut plan.choices)).enumerate()
    {
        if taken.contains(&index) {
            tasks.push(miss.task);
            plan.choices.push(choice);
            continue;
        }
        for_headers.extend(choice.map(|choice| (choice, miss.task.label.target)));
        let reason = miss.why.unwrap_or_else(|| reason(session, &miss.task));
        coming.push(Coming { label: miss.task.label, reason, precompiled: choice.is_some() });
    }
    session.run_planned(tasks, plan, &mut |session, task, result, control| {
        library.finished(session, task, result, control)
    })?;
    library.results.conclude(session)?;

    for (choice, target) in for_headers
        .into_iter()
        .filter(|(choice, _)| headers[*choice].cached(session.engine).is_none())
    {
        coming.push(Coming {
            label: headers[choice].label(target),
            reason: "several jobs share it".into(),
            precompiled: false,
        });
    }
    coming.extend(library.links_to_come().map(|label| Coming {
        label,
        reason: "its parts are to be made".into(),
        precompiled: false,
    }));
    Ok(add_up(session, coming))
}

fn reason(session: &Session, task: &Task) -> String {
    let Some(past) = session.past(&task.label) else { return "it has not been built here".into() };
    let files = &session.engine.inputs.files;
    match &task.work {
        Work::Compile(unit) => match &unit.recipe.script.doubt {
            Some(doubt) => doubt.clone(),
            _ if files.digest(&unit.path()).map(|digest| digest.short()) != Some(past.source) => {
                format!("{} has changed", unit.source)
            }
            _ if unit.recipe.key.short() != past.recipe => {
                "the toolchain, flags or variables have changed".into()
            }
            _ if past.key == 0 => "its last result could not be cached".into(),
            _ if unit.key(session.engine).is_ok_and(|key| key.short() != past.key) => {
                "its macros have changed".into()
            }
            _ => EVICTED.into(),
        },
        Work::Generate(_) => {
            "its command, inputs or variables have changed, or it was evicted".into()
        }
        _ => "its parts have changed".into(),
    }
}

/// Among the jobs with no history: one module for every target, and others spread evenly.
fn choose_sample(session: &Session, misses: &[Miss]) -> HashSet<usize> {
    let mut kinds: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, Miss { task, .. }) in misses.iter().enumerate() {
        if matches!(task.work, Work::Compile(_)) && session.past(&task.label).is_none() {
            kinds.entry(task.label.kind).or_default().push(index);
        }
    }
    let mut taken = HashSet::new();
    for unmeasured in kinds.values() {
        let label = |index: usize| &misses[index].task.label;
        let middle = label(unmeasured[unmeasured.len() / 2]);
        taken.extend(unmeasured.iter().filter(|&&index| {
            (&label(index).module, &label(index).source) == (&middle.module, &middle.source)
        }));
        // Steps of the golden ratio keep clear of the periods in a grid of variants.
        let place = |step: usize| {
            ((step as f64 * 0.618_033_988_75).fract() * unmeasured.len() as f64) as usize
        };
        taken.extend(
            (1..=SAMPLE.min(unmeasured.len() / SAMPLE_SHARE)).map(|step| unmeasured[place(step)]),
        );
    }
    taken
}

/// The mean cost of some measured jobs, and their largest memory.
#[derive(Clone, Copy, Default)]
struct Mean {
    count: f64,
    cpu: f64,
    wall: f64,
    memory: u64,
}

impl Mean {
    fn add(&mut self, cpu: f64, wall: f64, memory: u64) {
        self.count += 1.0;
        self.cpu += (cpu - self.cpu) / self.count;
        self.wall += (wall - self.wall) / self.count;
        self.memory = self.memory.max(memory);
    }
}

/// Kind, use of a precompiled header, source and module; the wider groups leave the last ones out.
type Group = (&'static str, bool, Option<Arc<str>>, Option<Arc<str>>);

/// Takes a job's cost to be that of its module, source or kind, times a factor for its target.
struct Model {
    groups: HashMap<Group, Mean>,
    factors: HashMap<(&'static str, Option<Target>), Mean>,
}

impl Model {
    fn groups_of(label: &Label, precompiled: bool) -> [Group; 3] {
        let (kind, source) = (label.kind, label.source.clone());
        [
            (kind, precompiled, source.clone(), Some(label.module.clone())),
            (kind, precompiled, source, None),
            (kind, precompiled, None, None),
        ]
    }

    fn fit(measured: &[(Label, bool, Spent)]) -> Model {
        let mut model = Model { groups: HashMap::new(), factors: HashMap::new() };
        for (label, precompiled, spent) in measured {
            let [module, ..] = Model::groups_of(label, *precompiled);
            model.groups.entry(module).or_default().add(
                spent.cpu_seconds.into(),
                spent.wall_seconds.into(),
                spent.peak_rss_bytes,
            );
        }
        // Each module counts once, for however many targets it was measured.
        for ((kind, precompiled, source, _), mean) in model.groups.clone() {
            let wider: HashSet<Group> =
                [(kind, precompiled, source, None), (kind, precompiled, None, None)].into();
            wider.into_iter().for_each(|group| {
                model.groups.entry(group).or_default().add(mean.cpu, mean.wall, mean.memory)
            });
        }
        let widest = measured
            .iter()
            .map(|(label, used, _)| model.groups[&Model::groups_of(label, *used)[0]].count)
            .fold(0.0, f64::max);
        for (label, precompiled, spent) in measured {
            let module = model.groups[&Model::groups_of(label, *precompiled)[0]];
            if module.count * 2.0 > widest && module.cpu > 0.0 {
                let factor = f64::from(spent.cpu_seconds) / module.cpu;
                model.factors.entry((label.kind, label.target)).or_default().add(factor, factor, 0);
            }
        }
        model
    }

    fn guess(&self, job: &Coming) -> Option<Mean> {
        let groups = [job.precompiled, !job.precompiled]
            .into_iter()
            .flat_map(|used| Model::groups_of(&job.label, used));
        let mean = groups.into_iter().find_map(|group| self.groups.get(&group))?;
        let factor =
            self.factors.get(&(job.label.kind, job.label.target)).map_or(1.0, |factor| factor.cpu);
        Some(Mean { cpu: mean.cpu * factor, wall: mean.wall * factor, ..*mean })
    }
}

fn add_up(session: &mut Session, coming: Vec<Coming>) -> Forecast {
    let seen = session.tally.labels();
    let labels = seen.iter().map(|(label, _)| label).chain(coming.iter().map(|job| &job.label));
    let measured: Vec<_> = labels
        .filter_map(|label| {
            session.past(label).map(|past| (label.clone(), past.precompiled, past.spent))
        })
        .collect();
    let model = Model::fit(&measured);

    let sampled = seen.iter().filter(|(_, ran)| *ran).count();
    let mut forecast = Forecast { tokens: session.pool.jobs(), sampled, ..Forecast::default() };
    // Each estimate, with its longest job.
    let mut rows: BTreeMap<Option<Target>, (Estimate, f64)> = BTreeMap::new();
    for row in seen.iter().flat_map(|(label, _)| [None, label.target]) {
        rows.entry(row).or_default().0.cached += 1;
    }
    for job in coming {
        let own = session
            .past(&job.label)
            .filter(|past| past.precompiled == job.precompiled)
            .map(|past| past.spent);
        let own = own.map(|s| Mean {
            count: 1.0,
            cpu: s.cpu_seconds.into(),
            wall: s.wall_seconds.into(),
            memory: s.peak_rss_bytes,
        });
        let guess = own.or_else(|| model.guess(&job));
        for row in [None, job.label.target] {
            let ((estimate, longest), Mean { cpu, wall, memory, .. }) =
                (rows.entry(row).or_default(), guess.unwrap_or_default());
            estimate.to_run += 1;
            estimate.unknown += usize::from(guess.is_none());
            estimate.cpu_seconds += cpu;
            estimate.wall_seconds += wall;
            estimate.peak_rss_bytes = estimate.peak_rss_bytes.max(memory);
            *longest = longest.max(wall);
        }
        forecast.jobs.push(Planned {
            kind: job.label.kind.into(),
            module: job.label.module.to_string(),
            target: job.label.target.map(|target| target.to_string()).unwrap_or_default(),
            source: job.label.source.as_deref().map(Into::into),
            reason: job.reason,
            cpu_seconds: guess.map(|guess| guess.cpu),
            peak_rss_bytes: guess.map(|guess| guess.memory),
        });
    }
    for (target, (mut estimate, longest)) in rows {
        let fit_in_memory = session.pool.memory() / estimate.peak_rss_bytes.max(1);
        let lanes = fit_in_memory.clamp(1, session.pool.jobs() as u64);
        estimate.wall_seconds = (estimate.wall_seconds / lanes as f64).max(longest);
        estimate.target = target.map(|target| target.to_string());
        match target {
            None => forecast.total = estimate,
            Some(_) => forecast.targets.push(estimate),
        }
    }
    forecast
}
