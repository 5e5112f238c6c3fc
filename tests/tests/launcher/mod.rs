//! `hipkiln cc`, and the ways in which `hipkiln run` leads a build's compiles to it.

mod cc;
mod drivers;
mod intercept;
mod only_targets;
mod relocatable;
mod targets;
mod unchanged;
mod unit_ids;

mod full {
    mod neighbours;
}
