//! Writes a function as a method of its module's `Kernels`.

use std::fmt::{self, Write};

use super::definitions::{Definitions, pointer};
use super::functions::Function;
use super::names::{Scope, capitalised};
use super::template::TemplateTrait;
use crate::bindings::model::Type;

/// The runtime starts each argument on a multiple of this many bytes.
const ARGUMENT_ALIGN: u64 = 16;

/// What the kernel's parameters become in the parts of a method.
#[derive(Default)]
struct Parameters {
    /// Lines of the signature.
    declarations: String,
    /// Lines of the body, which turn buffers into pointers.
    conversions: String,
    /// The arguments of the launch.
    values: Vec<String>,
}

/// Writes the method, after its trait if it has one. `module` has the module's names.
pub(super) fn write(
    out: &mut String,
    function: &Function,
    definitions: &Definitions,
    module: &mut Scope,
) -> fmt::Result {
    if !function.is_generic {
        let mut scope = module.clone();
        let parameters = parameters(function, definitions, None, &mut scope);
        return write_method(out, function, &parameters, None, &mut scope);
    }
    let name = module.add(&capitalised(&function.first().name));
    let mut scope = module.clone();
    let mut template = TemplateTrait::new(name, function, definitions, &mut scope);
    let parameters = parameters(function, definitions, Some(&mut template), &mut scope);
    template.write(out, function)?;
    write_method(out, function, &parameters, Some(&template), &mut scope)
}

/// A type that varies among the instances may be added to the `template`.
fn parameters(
    function: &Function,
    definitions: &Definitions,
    mut template: Option<&mut TemplateTrait>,
    scope: &mut Scope,
) -> Parameters {
    let mut all = Parameters::default();
    for (at, parameter) in function.first().parameters.iter().enumerate() {
        let writes = parameter.ty.writes();
        let mut spellings = spellings(function, at, definitions);
        let mut ty = match &mut template {
            Some(template) => template.unify(&parameter.name, spellings, writes.is_some()),
            None => spellings.remove(0),
        };
        let name = scope.add(&parameter.name);
        if let Some(writes) = writes {
            let pointer = pointer(&ty, writes);
            all.conversions += &format!("        let {name}: {pointer} = {name}.into();\n");
            ty = format!("impl Into<{pointer}>");
        }
        all.declarations += &format!("        {name}: {ty},\n");
        all.values.push(format!("&{name}"));
    }
    all
}

/// The type that each instance has for one parameter. For a pointer, it is that of the element.
fn spellings(function: &Function, at: usize, definitions: &Definitions) -> Vec<String> {
    let mut spellings = Vec::new();
    for instance in &function.instances {
        spellings.push(match &instance.kernel.parameters[at].ty {
            Type::Pointer { to, .. } => definitions.spell(to, true),
            other => definitions.spell(other, false),
        });
    }
    spellings
}

fn write_method(
    out: &mut String,
    function: &Function,
    parameters: &Parameters,
    template: Option<&TemplateTrait>,
    scope: &mut Scope,
) -> fmt::Result {
    let mut title = &function.first().full_name;
    let mut index = function.instances[0].index.to_string();
    let mut bound = String::new();
    if let Some(template) = template {
        title = &function.first().name;
        index = template.item("__INDEX");
        bound = format!(" where {}", template.bound());
    }
    let name = &function.name;
    let generics = generics(parameters, template);
    let stream = scope.add("stream");
    let grid = scope.add("grid");
    let declarations = &parameters.declarations;
    let conversions = &parameters.conversions;
    let count = parameters.values.len();
    let bytes = largest_sum(function, |ty| ty.size().next_multiple_of(ARGUMENT_ALIGN));
    let buffers = largest_sum(function, Type::pointers);
    let launch = format!("self.0.launch::<{count}, {bytes}, {buffers}>");
    let values = parameters.values.join(", ");
    writeln!(
        out,
        "impl Kernels {{
    /// Queues the kernel `{title}` on `{stream}`.
    ///
    /// # Safety
    ///
    /// The kernel must stay within the buffers that it is given, and be free of data races.
    #[inline]
    pub unsafe fn {name}{generics}(
        &self,
        {stream}: &hipkiln::Stream,
        {grid}: hipkiln::Grid,
{declarations}    ) -> hipkiln::Result<()>{bound} {{
{conversions}        unsafe {{ {launch}({index}, {stream}, {grid}, [{values}]) }}
    }}
}}
"
    )
}

/// What stands between the method's name and its parameters.
fn generics(parameters: &Parameters, template: Option<&TemplateTrait>) -> String {
    let mut generics = Vec::new();
    if parameters.declarations.contains("<'a") {
        generics.push("'a".to_owned());
    }
    if let Some(template) = template {
        generics.extend_from_slice(&template.declarations);
    }
    if generics.is_empty() {
        return String::new();
    }
    format!("<{}>", generics.join(", "))
}

/// The most that the parameters of any one instance add up to.
fn largest_sum(function: &Function, measure: fn(&Type) -> u64) -> u64 {
    let mut largest = 0;
    for instance in &function.instances {
        largest = largest.max(instance.kernel.types().map(measure).sum());
    }
    largest
}
