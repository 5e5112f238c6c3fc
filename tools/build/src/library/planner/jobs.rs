//! Plans the jobs that make one code object, given the recipes that the probes have found.

use std::sync::Arc;

use crate::host;
use crate::request::module::Language;
use hipkiln_engine::actions::{Compile, Link};
use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::clang::recipe::{Style, Unit};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::graph::{Graph, Job, Receipt};

/// The code object to make.
pub struct Goal {
    /// Its module and target, and no source.
    pub label: Label,
    pub slot: usize,
    pub delivered: Option<Box<Receipt>>,
}

impl Goal {
    fn compile(&self, unit: Unit) -> Job {
        let kind = if Language::of(&unit.source) == Language::Hip {
            Kind::Compile
        } else {
            Kind::Assemble
        };
        let label = Label {
            kind,
            source: Some(unit.source.clone()),
            ..self.label.clone()
        };
        let compile = match unit.recipe.pipeline.style {
            Style::Host => Compile::with(unit, host::job::run),
            _ => Compile::new(unit),
        };
        Job {
            owner: self.slot,
            ..Job::new(label, compile)
        }
    }
}

/// One source, whose own recipe ends in the code object.
pub fn whole(graph: &mut Graph, goal: Goal, unit: Unit) {
    let job = goal.compile(unit);
    graph.add(Job {
        delivered: goal.delivered,
        ..job
    });
}

/// Several sources whose recipes end in objects, and the link that joins those.
pub fn linked(graph: &mut Graph, goal: Goal, parts: Vec<Unit>, link: Link) {
    let mut inputs = Vec::new();
    for mut unit in parts {
        // clang defines a symbol for each unit's id, so the parts of one link need different ones.
        if Language::of(&unit.source) == Language::Hip {
            unit.id =
                Some(format!("-cuid={:x}", Digest::of(unit.source.as_bytes()).short()).into());
        }
        inputs.push(graph.add(goal.compile(unit)));
    }
    let job = Job::new(
        Label {
            kind: Kind::Link,
            ..goal.label
        },
        link,
    );
    graph.add(Job {
        inputs,
        owner: goal.slot,
        delivered: goal.delivered,
        ..job
    });
}

/// What to compile of the files that a generator wrote.
pub fn sources_among(names: impl Iterator<Item = String>) -> Vec<Arc<str>> {
    let mut sources = Vec::new();
    for name in names.filter(|name| name.ends_with(".hip") || Language::of(name) != Language::Hip) {
        // A name must not look like an option.
        sources.push(
            if name.starts_with(['-', '@']) {
                format!("./{name}")
            } else {
                name
            }
            .into(),
        );
    }
    sources.sort();
    sources
}

#[cfg(test)]
mod tests {
    use super::*;
    use hipkiln_engine::clang::recipe::Recipe;
    use hipkiln_engine::clang::recipe::transcript::{self, StandIns};

    #[test]
    fn generated_files_are_compiled_apart_and_linked_once() {
        let text = include_str!("../../../../../tests/data/transcripts/clang-19-assembly.txt");
        let stand_ins = StandIns {
            source: Some("/stand-in/source"),
            dir: "/project",
        };
        let plan = transcript::plan(&transcript::commands(text), stand_ins).unwrap();
        let (compile, link) = plan.passes[0].pipeline.split_link().unwrap();
        let [compile, link] = [compile, link]
            .map(|pipeline| Arc::new(Recipe::with_key(pipeline, Vec::new(), Digest::default())));
        let sources = sources_among(
            ["b.hip", "notes.txt", "-a.s", "c.hip"]
                .map(String::from)
                .into_iter(),
        );
        let unit = |source| Unit {
            recipe: compile.clone(),
            dir: "/".into(),
            source,
            defines: [].into(),
            id: None,
        };
        let label = Label {
            kind: Kind::Compile,
            module: "m".into(),
            target: None,
            source: None,
        };
        let mut graph = Graph::default();
        let link = Link {
            recipe: link,
            dir: "/".into(),
            files: Vec::new(),
        };
        linked(
            &mut graph,
            Goal {
                label,
                slot: 7,
                delivered: None,
            },
            sources.into_iter().map(unit).collect(),
            link,
        );

        let jobs: Vec<&Arc<Job>> = graph.ids().map(|id| graph.job(id)).collect();
        let names: Vec<String> = jobs.iter().map(|job| job.label.to_string()).collect();
        assert_eq!(
            names,
            [
                "assemble m (./-a.s)",
                "compile m (b.hip)",
                "compile m (c.hip)",
                "link m"
            ]
        );
        assert!(jobs[3].inputs.len() == 3 && jobs.iter().all(|job| job.owner == 7));
        let [b, c] = [1, 2].map(|at| &jobs[at].action_as::<Compile>().unwrap().unit);
        assert!(b.id.is_some() && b.id != c.id);
    }
}
