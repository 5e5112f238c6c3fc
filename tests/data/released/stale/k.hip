#if HAS_OPTION
extern "C" __attribute__((global)) void with_option() {}
#else
extern "C" __attribute__((global)) void without_option() {}
#endif
