// What the undefined behaviour sanitizer finds. These structures are its interface.
#pragma once

namespace hipkiln::check {

struct SourceLocation {
    const char *file;
    uint32_t line, column;
};

struct Type {
    // For an integer, `info` holds whether it is signed, and above that the logarithm of its bits.
    uint16_t kind, info;
    char name[1];
};

struct TypeMismatch {
    SourceLocation location;
    const Type *type;
    unsigned char alignment_log;
};

struct OutOfBounds {
    SourceLocation location;
    const Type *array, *index;
};

} // namespace hipkiln::check

HIPKILN_HOOK void __ubsan_handle_type_mismatch_v1(void *data, void *address)
{
    auto *mismatch = (const hipkiln::check::TypeMismatch *)data;
    using namespace hipkiln::check;
    if (Text *text = current().mistake(MISALIGNED, HIPKILN_CALLER)) {
        text->add(" uses a misaligned %s, whose address must be a multiple of %u",
                  mismatch->type->name, 1u << mismatch->alignment_log);
        inspector->locate(*text, (const char *)address);
    }
    inspector->stop_thread();
}

HIPKILN_HOOK void __ubsan_handle_out_of_bounds(void *data, void *value)
{
    auto *bounds = (const hipkiln::check::OutOfBounds *)data;
    // The value comes widened with zeros.
    unsigned unused = bounds->index->info & 1 ? 64 - min(1 << (bounds->index->info >> 1), 64) : 0;
    long long index = (long long)(uintptr_t(value) << unused) >> unused;
    using namespace hipkiln::check;
    if (Text *text = current().mistake(INDEX, HIPKILN_CALLER))
        text->add(" uses index %lld of an array of type %s", index, bounds->array->name);
    inspector->stop_thread();
}

HIPKILN_HOOK void __ubsan_handle_divrem_overflow(void *, void *, void *divisor)
{
    using namespace hipkiln::check;
    if (Text *text = current().mistake(DIVISION, HIPKILN_CALLER))
        text->add(divisor ? " divides the lowest integer by -1" : " divides an integer by zero");
    inspector->stop_thread();
}

HIPKILN_HOOK void __ubsan_handle_add_overflow(void *, void *, void *) {}
HIPKILN_HOOK void __ubsan_handle_sub_overflow(void *, void *, void *) {}
HIPKILN_HOOK void __ubsan_handle_mul_overflow(void *, void *, void *) {}
HIPKILN_HOOK void __ubsan_handle_negate_overflow(void *, void *) {}
