//! The releases' libraries, host modules and bundle.

use std::fs;

use hipkiln::{Backend, Device, ErrorKind, Grid, Library, Module};
use hipkiln_object::library::{Archive, Contents};
use hipkiln_object::{CodeObject, bundle};

use super::fixture;

const EMBEDDED: &[u8] = include_bytes!("../../data/released/embedded.hipkiln");
const EXTERNAL: &[u8] = include_bytes!("../../data/released/external.hipkiln");

fn host() -> Device {
    Device::open(Backend::Host, 0).unwrap()
}

#[track_caller]
fn assert_computes_saxpy(device: &Device, module: &Module) {
    let x = device.upload(&[1.0f32, 2.0, 3.0]).unwrap();
    let mut y = device.upload(&[10.0f32; 3]).unwrap();
    let kernel = module.kernel("saxpy").unwrap();
    // SAFETY: the kernel reads x and updates y, which both have three elements.
    unsafe {
        kernel
            .launch(Grid::elements(3u32), (2.0f32, &x, &mut y, 3u32))
            .unwrap()
    };
    assert_eq!(y.to_vec().unwrap(), [12.0, 14.0, 16.0]);
}

#[track_caller]
fn assert_is_whole(library: &Library) {
    let targets = library.targets().unwrap();
    assert_eq!(
        targets,
        ["gfx90a".parse().unwrap(), "host".parse().unwrap()]
    );
    for target in targets {
        assert_eq!(library.modules(target).unwrap(), ["saxpy"]);
    }
    let device = host();
    assert_computes_saxpy(&device, &device.load(library, "saxpy").unwrap());
}

#[test]
fn an_embedded_library_runs() {
    // SAFETY: a build script made these bytes.
    assert_is_whole(&unsafe { Library::embedded("embedded", EMBEDDED) });
}

#[test]
fn a_library_in_a_folder_is_found_beside_the_program() {
    let folder = std::env::current_exe()
        .unwrap()
        .with_file_name("external.kernels");
    fs::create_dir_all(&folder).unwrap();
    for file in fs::read_dir(fixture("external.kernels")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), folder.join(file.file_name())).unwrap();
    }
    // SAFETY: a build script made these bytes.
    assert_is_whole(&unsafe { Library::embedded("external", EXTERNAL) });
}

#[test]
fn a_host_module_runs() {
    let device = host();
    // SAFETY: the release compiled it from `project/saxpy.hip`.
    let module = unsafe { device.load_file(fixture("host.co")) }.unwrap();
    assert_computes_saxpy(&device, &module);
}

#[test]
fn a_checked_host_module_runs() {
    let device = host();
    // SAFETY: the release compiled it from `project/saxpy.hip`.
    let module = unsafe { device.load_file(fixture("checked.co")) }.unwrap();
    assert_computes_saxpy(&device, &module);
}

#[test]
fn a_checked_host_module_names_the_line_of_an_overrun() {
    let device = host();
    // SAFETY: the release compiled it from `project/saxpy.hip`.
    let module = unsafe { device.load_file(fixture("checked.co")) }.unwrap();
    let kernel = module.kernel("saxpy").unwrap();
    let x = device.upload(&[1.0f32; 3]).unwrap();
    let mut y = device.upload(&[1.0f32; 4]).unwrap();
    // SAFETY: x is an element short, but the module's checker stops the read before it is made.
    unsafe { kernel.launch(Grid::elements(4u32), (2.0f32, &x, &mut y, 4u32)) }.unwrap();

    let error = y.to_vec().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mistake);
    let place = "saxpy.hip:7, thread 3 of block 0 reads element 3 of argument 2";
    assert!(error.to_string().contains(place), "{error}");
}

#[test]
fn a_host_module_synchronises_its_grid() {
    let device = host();
    for file in ["mirror.co", "mirror-checked.co"] {
        // SAFETY: the release compiled it from `mirror.hip`.
        let module = unsafe { device.load_file(fixture(file)) }.unwrap();
        let kernel = module.kernel("mirror").unwrap();
        let mut first = device.zeros::<u32>(3).unwrap();
        let mut second = device.zeros::<u32>(3).unwrap();
        // SAFETY: each buffer has an element for each block.
        unsafe { kernel.launch(Grid::new([3], [1]), (&mut first, &mut second)) }.unwrap();
        assert_eq!(second.to_vec().unwrap(), [2, 1, 0], "{file}");
    }
}

#[test]
fn a_bundle_has_a_kernel_for_each_target() {
    let entries = bundle::read(&fs::read(fixture("saxpy.hipfb")).unwrap())
        .unwrap()
        .concat();
    let targets: Vec<String> = entries
        .iter()
        .map(|entry| entry.target.to_string())
        .collect();
    assert_eq!(targets, ["gfx90a", "gfx1100"]);
    for entry in &entries {
        let code = CodeObject::parse(&entry.code).unwrap();
        assert_eq!(code.target, entry.target.into());
        assert_eq!(
            (&*code.kernels[0].name, code.kernels[0].arguments.len()),
            ("saxpy", 4)
        );
    }
}

#[test]
fn a_library_has_the_same_code_as_the_bundle() {
    let entries = bundle::read(&fs::read(fixture("saxpy.hipfb")).unwrap())
        .unwrap()
        .concat();
    let (contents, rest) = Contents::parse(EMBEDDED).unwrap();
    let first = Archive::parse(&rest[..contents.archives[0].len as usize]).unwrap();
    assert!(first.module("saxpy").unwrap().unwrap() == entries[0].code);
}
