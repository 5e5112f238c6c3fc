//! Installing hipkiln as its users do.

mod shell;

mod full {
    mod cargo;
    mod site;
    mod spack;
}
