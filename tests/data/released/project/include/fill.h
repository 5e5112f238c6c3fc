#define PASTE(type, step, offset) fill_##type##_##step##_##offset
#define NAME(type, step, offset) PASTE(type, step, offset)
