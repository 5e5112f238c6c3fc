//! Adds the jobs of one goal to the graph, given the recipes that the probes have found.

use std::sync::Arc;

use hipkiln_engine::actions::{Compile, Link};
use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::clang::recipe::{Style, Unit};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::graph::{Action, Graph, Job, Receipt};
use hipkiln_object::Target;

use crate::generator::Generate;
use crate::host;
use crate::request::module::Language;

/// What the jobs of one goal share.
pub(super) struct Jobs {
    pub module: Arc<str>,
    pub target: Target,
    /// The number of the goal.
    pub owner: usize,
}

impl Jobs {
    pub fn add_generator(&self, graph: &mut Graph, generate: Generate) {
        graph.add(self.job(Kind::Generate, None, generate));
    }

    /// One source, whose own recipe ends in the code object. `delivered` is the receipt of the code
    /// object that is in place.
    pub fn add_whole(&self, graph: &mut Graph, unit: Unit, delivered: Option<Box<Receipt>>) {
        let mut job = self.compile(unit);
        job.delivered = delivered;
        graph.add(job);
    }

    /// Several sources whose recipes end in objects, and the link that joins those.
    pub fn add_linked(
        &self,
        graph: &mut Graph,
        parts: Vec<Unit>,
        link: Link,
        delivered: Option<Box<Receipt>>,
    ) {
        let mut job = self.job(Kind::Link, None, link);
        job.delivered = delivered;
        for mut unit in parts {
            // clang defines a symbol for each unit's id, so the parts of one link need their own.
            if Language::of(&unit.source) == Language::Hip {
                let id = Digest::of(unit.source.as_bytes()).short();
                unit.own_options.push(format!("-cuid={id:x}"));
            }
            job.inputs.push(graph.add(self.compile(unit)));
        }
        graph.add(job);
    }

    fn compile(&self, unit: Unit) -> Job {
        let kind = match Language::of(&unit.source) {
            Language::Hip => Kind::Compile,
            Language::Assembly | Language::AssemblyWithCpp => Kind::Assemble,
        };
        let source = unit.source.clone();
        let compile = match unit.recipe.pipeline.style {
            Style::Host => Compile::with(unit, host::job::run),
            _ => Compile::new(unit),
        };
        self.job(kind, Some(source), compile)
    }

    fn job(&self, kind: Kind, source: Option<Arc<str>>, action: impl Action + 'static) -> Job {
        let label = Label {
            kind,
            module: self.module.clone(),
            target: Some(self.target),
            source,
        };
        let mut job = Job::new(label, action);
        job.owner = self.owner;
        job
    }
}

#[cfg(test)]
mod tests {
    use hipkiln_engine::clang::recipe::Recipe;
    use hipkiln_engine::clang::recipe::transcript::{self, StandIns};

    use super::*;
    use crate::library::planner::sources;

    #[test]
    fn generated_files_are_compiled_apart_for_one_link() {
        let text = include_str!("../../../../../tests/data/transcripts/clang-19-assembly.txt");
        let stand_ins = StandIns {
            source: Some("/stand-in/source"),
            dir: "/project",
        };
        let plan = transcript::plan(&transcript::commands(text), stand_ins).unwrap();
        let (compile, link) = plan.passes[0].pipeline.split_link().unwrap();
        let recipe = |pipeline| Arc::new(Recipe::with_key(pipeline, Vec::new(), Digest::default()));
        let compile = recipe(compile);
        let names = ["b.hip", "notes.txt", "-a.s", "c.hip"].map(String::from);
        let mut units = Vec::new();
        for source in sources::among(&names) {
            units.push(Unit {
                recipe: compile.clone(),
                dir: "/".into(),
                source,
                defines: [].into(),
                own_options: Vec::new(),
                embeds_placeholder: false,
                product: hipkiln_engine::clang::recipe::Product::Code,
            });
        }
        let link = Link {
            recipe: recipe(link),
            dir: "/".into(),
            files: Vec::new(),
        };
        let goal = Jobs {
            module: "m".into(),
            target: "gfx90a".parse().unwrap(),
            owner: 7,
        };
        let mut graph = Graph::default();
        goal.add_linked(&mut graph, units, link, None);

        let jobs: Vec<&Arc<Job>> = graph.ids().map(|id| graph.job(id)).collect();
        let labels: Vec<String> = jobs.iter().map(|job| job.label.to_string()).collect();
        assert_eq!(
            labels,
            [
                "assemble m (./-a.s) for gfx90a",
                "compile m (b.hip) for gfx90a",
                "compile m (c.hip) for gfx90a",
                "link m for gfx90a"
            ]
        );
        assert_eq!(jobs[3].inputs.len(), 3);
        assert!(jobs.iter().all(|job| job.owner == 7));
        let id = |at: usize| &jobs[at].action_as::<Compile>().unwrap().unit.own_options;
        assert!(!id(1).is_empty());
        assert_ne!(id(1), id(2));
    }
}
