//! Chooses the precompiled headers that pay for themselves.
//!
//! Units that could share a header form a tree, with one include on each edge. Parsing is taken to
//! cost as much as the headers' size, and the cheapest set of nodes is precompiled.

use std::collections::HashMap;
use std::sync::Arc;

use super::header::Header;
use crate::digest::Digest;

/// Making a header and proving it harmless, as a multiple of parsing its text.
const MAKING: f64 = 2.3;
/// Using one whose templates are instantiated, and one whose templates are not.
const USING: [f64; 2] = [0.1, 0.2];
/// A header stays in the cache, so each of its users is expected to profit this many times.
const REUSE: f64 = 1.5;

/// What earlier builds have left of a header.
#[derive(Clone, PartialEq)]
pub(crate) enum Known {
    /// This many lone units could have used it, but it would not have paid for them.
    Wanted(u32),
    Stored,
    /// It failed its tests, for this reason.
    Refused(String),
}

struct Node {
    header: Header,
    known: Known,
    /// Whether it holds what has probably made another header fail its tests, which are dear.
    is_suspect: bool,
    /// The units whose leading includes end here.
    units: Vec<usize>,
    /// How many units of earlier builds count as more of those.
    wanted_before: u32,
    children: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Forest {
    nodes: Vec<Node>,
    roots: Vec<usize>,
    /// By the node above, the folder and the header's key.
    numbers: HashMap<(Option<usize>, Arc<str>, Digest), usize>,
    /// By node and the nearest precompiled node above: the least cost, and whether to precompile.
    best: HashMap<(usize, Option<usize>), (f64, bool)>,
}

#[derive(Default)]
pub(crate) struct Choice {
    /// Each header to use, and its users.
    pub headers: Vec<(Header, Vec<usize>)>,
    /// The units that get none, and why.
    pub plain: Vec<(Vec<usize>, String)>,
    /// The keys of headers, and how often each is [`Known::Wanted`] from now on.
    pub wanted: Vec<(Digest, u32)>,
}

impl Forest {
    /// Adds a unit that could use any of these headers, each of which extends the one before.
    pub fn add(
        &mut self,
        unit: usize,
        headers: Vec<Header>,
        mut known: impl FnMut(&Header) -> Known,
    ) {
        let mut above = None;
        for header in headers {
            let fresh = self.nodes.len();
            let node =
                *self.numbers.entry((above, header.dir.clone(), header.key())).or_insert(fresh);
            if node == fresh {
                match above {
                    Some(above) => self.nodes[above].children.push(node),
                    None => self.roots.push(node),
                }
                let (known, units, children) = (known(&header), Vec::new(), Vec::new());
                self.nodes.push(Node {
                    header,
                    known,
                    is_suspect: false,
                    units,
                    wanted_before: 0,
                    children,
                });
            } else {
                self.nodes[node].header.unseen.extend(header.unseen);
            }
            above = Some(node);
        }
        if let Some(last) = above {
            self.nodes[last].units.push(unit);
        }
    }

    /// Sets how often each header that has not been made was wanted before.
    pub fn recall_wishes(&mut self, times_wanted: impl Fn(&Header) -> u32) {
        for node in &mut self.nodes {
            if let Known::Wanted(times) = &mut node.known {
                *times = times_wanted(&node.header);
            }
        }
    }

    pub fn choose(mut self) -> Choice {
        let mut choice = Choice::default();
        for root in std::mem::take(&mut self.roots) {
            self.mark_suspects(root, false);
            let path = self.count_earlier_builds(root);
            let before = choice.headers.len();
            self.assign(root, None, None, &mut choice);
            let chosen = choice.headers[before..].last().map(|(header, _)| header.includes.len());
            choice.wanted.extend(self.new_wishes(&path, chosen));
        }
        choice.headers.retain(|(_, users)| !users.is_empty());
        choice
    }

    /// Marks what extends a refused header, and what is only a little shorter than one. Returns how
    /// many includes a header may have if it is to avoid the faults at and below this node.
    fn mark_suspects(&mut self, node: usize, extends_refused: bool) -> usize {
        let is_refused = matches!(self.nodes[node].known, Known::Refused(_));
        let includes = &self.nodes[node].header.includes;
        let (length, mut most) = (includes.len(), usize::MAX);
        if is_refused {
            // The project's headers are the likelier cause. Without one, the search halves the list.
            most = includes.iter().rposition(|it| !it.is_from_toolchain).unwrap_or(length / 2);
        }
        let children = self.nodes[node].children.clone();
        for &child in &children {
            let below = self.mark_suspects(child, extends_refused || is_refused);
            // A header that other units share too is worth its own trial.
            if children.len() == 1 && self.nodes[node].units.is_empty() {
                most = most.min(below);
            }
        }
        self.nodes[node].is_suspect = extends_refused || length > most;
        most
    }

    /// In a tree of one unit, counts the earlier units' wishes as users. So a header is made once
    /// going without it has cost about as much as making it would. Returns the nodes that were
    /// wished for, from the longest header to the shortest.
    fn count_earlier_builds(&mut self, root: usize) -> Vec<(usize, u32)> {
        let mut path = vec![root];
        loop {
            let node = &self.nodes[path[path.len() - 1]];
            match (node.units.len(), node.children.as_slice()) {
                (1, []) => break,
                (0, &[child]) => path.push(child),
                _ => return Vec::new(),
            }
        }
        let (mut wishes, mut wanted_more) = (Vec::new(), 0);
        for &number in path.iter().rev() {
            let node = &mut self.nodes[number];
            match node.known {
                Known::Wanted(times) => {
                    // A unit that wanted a longer header wanted this one too.
                    node.wanted_before = times.saturating_sub(wanted_more);
                    wanted_more = wanted_more.max(times);
                    wishes.push((number, times));
                }
                Known::Refused(_) => {}
                Known::Stored => break,
            }
        }
        wishes
    }

    /// The counts with this unit's wish. The wishes that the header with `chosen` includes has
    /// answered must not pay for a shorter one too.
    fn new_wishes(&self, wishes: &[(usize, u32)], chosen: Option<usize>) -> Vec<(Digest, u32)> {
        let (mut counts, mut answered) = (Vec::new(), 0);
        for &(node, times) in wishes {
            let (header, times) = (&self.nodes[node].header, times.saturating_add(1));
            if chosen == Some(header.includes.len()) {
                // Its own count stays, for the units that arrive while it is being made.
                counts.push((header.key(), times));
                answered = times;
            } else {
                counts.push((header.key(), times.saturating_sub(answered)));
            }
        }
        counts
    }

    fn cost(&mut self, node: usize, above: Option<usize>) -> (f64, bool) {
        if let Some(&best) = self.best.get(&(node, above)) {
            return best;
        }
        let making = match self.nodes[node].known {
            Known::Wanted(_) if self.nodes[node].is_suspect => f64::INFINITY,
            Known::Wanted(_) => MAKING / REUSE * self.nodes[node].header.bytes as f64,
            Known::Stored => 0.0,
            Known::Refused(_) => f64::INFINITY,
        };
        let without = self.cost_given(node, above);
        let with = making + self.cost_given(node, Some(node));
        let best = (without.min(with), with < without);
        self.best.insert((node, above), best);
        best
    }

    /// The cost of a node's units and of all below it, if the header of `used` is precompiled.
    fn cost_given(&mut self, node: usize, used: Option<usize>) -> f64 {
        let mut saved = 0.0;
        if let Some(header) = used.map(|used| &self.nodes[used].header) {
            saved = header.bytes as f64 * (1.0 - USING[usize::from(!header.instantiates())]);
        }
        let Node { header, units, wanted_before, children, .. } = &self.nodes[node];
        let users = units.len() + *wanted_before as usize;
        let mut cost = users as f64 * (header.bytes as f64 - saved);
        for child in children.clone() {
            cost += self.cost(child, used).0;
        }
        cost
    }

    /// `above` is the nearest precompiled node above, with its place in the choice.
    fn assign(
        &mut self,
        node: usize,
        mut above: Option<(usize, usize)>,
        mut refusal: Option<String>,
        choice: &mut Choice,
    ) {
        if self.cost(node, above.map(|(node, _)| node)).1 {
            above = Some((node, choice.headers.len()));
            choice.headers.push((self.nodes[node].header.clone(), Vec::new()));
        }
        if let Known::Refused(why) = &self.nodes[node].known {
            refusal = Some(why.clone());
        }
        let units = self.nodes[node].units.clone();
        match above {
            Some((_, place)) => choice.headers[place].1.extend(units),
            None if units.is_empty() => {}
            None => {
                let why = refusal.as_deref().unwrap_or("too few compiles would share one");
                choice.plain.push((units, why.into()));
            }
        }
        for child in self.nodes[node].children.clone() {
            self.assign(child, above, refusal.clone(), choice);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pch::header::LeadingInclude;
    use crate::recipe::{Pipeline, Recipe, Step};

    /// Each unit is a list of includes of one letter, and every include is as large as the wrapper.
    /// A capital is one of the toolchain's headers.
    fn choose(units: &[&str], known: impl Fn(&str) -> Known) -> (Vec<String>, Choice) {
        let steps = vec![Step { program: "clang".into(), args: Vec::new() }];
        let pipeline = Pipeline { steps, ..Pipeline::default() };
        let recipe = Arc::new(Recipe::with_key(pipeline, Vec::new(), Digest::default()));
        let letters =
            |header: &Header| header.includes.iter().map(|i| &*i.name).collect::<String>();
        let mut forest = Forest::default();
        for (number, unit) in units.iter().enumerate() {
            let (dir, defines, includes, unseen) = ("/".into(), vec![], vec![], Default::default());
            let mut headers =
                vec![Header { recipe: recipe.clone(), dir, defines, includes, unseen, bytes: 100 }];
            for name in unit.chars().map(String::from) {
                let mut header = headers[headers.len() - 1].clone();
                header.includes.push(LeadingInclude {
                    is_from_toolchain: name.as_str() < "a",
                    after: Vec::new(),
                    holds: 0,
                    path: name.clone(),
                    name,
                });
                headers.push(Header { bytes: header.bytes + 100, ..header });
            }
            forest.add(number, headers, |header| known(&letters(header)));
        }
        let choice = forest.choose();
        let describe =
            |(header, users): &(Header, Vec<usize>)| format!("{}: {users:?}", letters(header));
        (choice.headers.iter().map(describe).collect(), choice)
    }

    #[test]
    fn units_share_the_longest_run_of_includes_that_pays() {
        assert_eq!(choose(&["ab", "ac", "ad"], |_| Known::Wanted(0)).0, ["a: [0, 1, 2]"]);
        let two_families = ["ab", "ab", "ab", "cd", "cd", "cd"];
        assert_eq!(
            choose(&two_families, |_| Known::Wanted(0)).0,
            ["ab: [0, 1, 2]", "cd: [3, 4, 5]"]
        );
    }

    #[test]
    fn a_lone_unit_gets_a_header_only_if_an_earlier_one_wanted_it() {
        let (headers, choice) = choose(&["a"], |_| Known::Wanted(0));
        assert_eq!((headers.len(), choice.wanted.len(), choice.plain.len()), (0, 2, 1));
        assert_eq!(choose(&["a"], |_| Known::Wanted(1)).0, ["a: [0]"]);
    }

    #[test]
    fn a_longer_header_is_made_once_enough_units_have_gone_without_it() {
        for (times, chosen, wanted) in [(1, ": [0]", 2), (3, "a: [0]", 4)] {
            let known = |letters: &str| {
                if letters.is_empty() { Known::Stored } else { Known::Wanted(times) }
            };
            let (headers, choice) = choose(&["a"], known);
            assert_eq!((headers, choice.wanted[0].1), (vec![chosen.into()], wanted));
        }
    }

    #[test]
    fn a_refused_header_gives_way_to_a_shorter_one() {
        let known = |letters: &str| match letters {
            "ab" => Known::Refused("no".into()),
            _ => Known::Wanted(0),
        };
        assert_eq!(choose(&["ab", "ab", "ab"], known).0, ["a: [0, 1, 2]"]);
    }

    #[test]
    fn what_probably_holds_the_same_fault_is_not_tried() {
        for (units, refused, chosen) in
            [("AbCD", "AbCD", "A"), ("ABCD", "ABCD", "AB"), ("ABCD", "AB", "A")]
        {
            let known = |letters: &str| {
                if letters == refused { Known::Refused("no".into()) } else { Known::Wanted(0) }
            };
            assert_eq!(choose(&[units; 3], known).0, [format!("{chosen}: [0, 1, 2]")]);
        }
    }
}
