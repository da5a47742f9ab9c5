/* cgo cannot write const. Through these, the C compiler checks each export against annpar.h. */
#ifndef ANNPAR_CONST_H
#define ANNPAR_CONST_H

#include "annpar.h"

typedef const char const_char;
typedef const float const_float;
typedef const int64_t const_int64;
typedef const void *const_pointer;
typedef const annpar_config const_config;
typedef const annpar_search_options const_search_options;

#endif
