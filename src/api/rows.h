// Expands FUNCTION(symbol, name, category, role, ...) for each function of the table, and then
// undefines it. C and assembly both include this, many times.
#define TABLE_VERSION(...)
#define ENUM(...)
#define FLAGS(...)
#define BYTES(...)
#define STRUCT(...)
#define CHOICES(...)
#ifndef ROWS_WITHOUT_DRIVER
#include "api/cuda.def"
#endif
#ifndef ROWS_WITHOUT_DLA
#include "api/cudla.def"
#endif
#undef CHOICES
#undef TABLE_VERSION
#undef ENUM
#undef FLAGS
#undef BYTES
#undef STRUCT
#undef FUNCTION
