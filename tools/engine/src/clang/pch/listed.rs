//! The headers that are precompiled without being asked for.
//!
//! A header is listed by its name, and only if it lies among the other files of its library. So
//! neither a project's own `vector` nor its headers in the same prefix as HIP are on the list.

use super::header::Listing;
use crate::base::paths::{below, join};
use crate::clang::recipe::Pipeline;
use crate::inputs::{Files, State};

/// A name that ends in `/` stands for all that is below that folder.
const ROCM: &str = "rocprim/ hipcub/ thrust/";

const HIP: &str = "channel_descriptor.h device_functions.h hip_bf16.h hip_bfloat16.h hip_common.h \
    hip_complex.h hip_cooperative_groups.h hip_ext.h hip_fp16.h hip_fp8.h hip_math_constants.h \
    hip_runtime_api.h hip_vector_types.h hip_version.h library_types.h math_functions.h";

/// `<execution>` is left out, as it brings TBB with it.
const STANDARD: &str = "algorithm any array atomic barrier bit bitset cassert cctype cerrno cfenv \
    cfloat charconv chrono cinttypes climits clocale cmath codecvt compare complex concepts \
    condition_variable csetjmp csignal cstdarg cstddef cstdint cstdio cstdlib cstring ctime cuchar \
    cwchar cwctype deque exception filesystem format forward_list fstream functional future \
    initializer_list iomanip ios iosfwd iostream istream iterator latch limits list locale map \
    memory memory_resource mutex new numbers numeric optional ostream queue random ranges ratio \
    regex scoped_allocator semaphore set shared_mutex source_location span sstream stack stdexcept \
    stop_token streambuf string string_view system_error thread tuple type_traits typeindex \
    typeinfo unordered_map unordered_set utility valarray variant vector version";

const STANDARD_C: &str = "assert.h ctype.h errno.h fenv.h float.h inttypes.h limits.h locale.h \
    math.h setjmp.h signal.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h time.h \
    uchar.h wchar.h wctype.h";

/// What the standard's headers read of the C library, besides [`STANDARD_C`].
const C_LIBRARY: &str = "_G_config.h alloca.h asm/ asm-generic/ bits/ endian.h features.h \
    features-time64.h gnu/ libintl.h libio.h linux/ nl_types.h pthread.h sched.h semaphore.h \
    stdc-predef.h strings.h sys/ syscall.h unistd.h xlocale.h";

/// A file by which a library is known in a folder, and the names in that folder that are its own.
const LIBRARIES: &[(&str, &[&str])] = &[
    ("hip/hip_version.h", &["hip/"]),
    ("rocprim/rocprim_version.hpp", &["rocprim/"]),
    ("hipcub/hipcub_version.hpp", &["hipcub/"]),
    ("thrust/rocthrust_version.hpp", &["thrust/"]),
    ("stdc-predef.h", &[STANDARD_C, C_LIBRARY]),
    ("gnu/stubs.h", &[STANDARD_C, C_LIBRARY]),
];

/// The files by which the folders of libstdc++ and libc++ are known. They hold nothing else.
const CXX_LIBRARIES: [&str; 4] = [
    "bits/stl_vector.h",
    "bits/c++config.h",
    "__config",
    "__config_site",
];

fn has(list: &str, name: &str) -> bool {
    list.split(' ')
        .any(|entry| entry == name || entry.ends_with('/') && name.starts_with(entry))
}

/// Why `#include <name>` may be precompiled, if it finds a [listed file](is_listed_file).
pub(super) fn listing(name: &str) -> Option<Listing> {
    let is_hip = name.strip_prefix("hip/").is_some_and(|name| has(HIP, name));
    if name.contains("..") {
        None
    } else if name == "hip/hip_runtime.h" {
        Some(Listing::Runtime)
    } else if has(ROCM, name) {
        Some(Listing::Library)
    } else if is_hip || has(STANDARD, name) || has(STANDARD_C, name) {
        Some(Listing::Small)
    } else {
        None
    }
}

/// Whether a file is part of clang, the standard library, HIP or one of the listed libraries.
pub fn is_listed_file(files: &Files, pipeline: &Pipeline, path: &str) -> bool {
    let mut own_folders = pipeline.steps[0].values_of("-resource-dir");
    if own_folders.any(|folder| below(&join(folder, "include"), path).is_some()) {
        return true;
    }
    for folder in pipeline.search.folders() {
        let Some(name) = below(folder, path) else {
            continue;
        };
        let holds = |mark: &str| files.kind(&join(folder, mark)) == State::File;
        for (mark, lists) in LIBRARIES {
            if lists.iter().any(|list| has(list, name)) && holds(mark) {
                return true;
            }
        }
        if CXX_LIBRARIES.into_iter().any(holds) {
            return true;
        }
    }
    false
}
