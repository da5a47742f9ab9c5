/* Holds the calls and constants that annpar binds to the real cuda.h. */
#include <assert.h>
#include <cuda.h>
#include <string.h>

#include "../driver.h"

#define TEXT(expanded) #expanded

#define SAME_PLACE(ours, our_field, theirs, their_field) \
    static_assert(sizeof(ours) == sizeof(theirs) && offsetof(ours, our_field) == offsetof(theirs, their_field), #our_field)

SAME_PLACE(cu_memory_properties, type, CUmemAllocationProp, type);
SAME_PLACE(cu_memory_properties, location_type, CUmemAllocationProp, location.type);
SAME_PLACE(cu_memory_properties, device, CUmemAllocationProp, location.id);
SAME_PLACE(cu_memory_access, location_type, CUmemAccessDesc, location.type);
SAME_PLACE(cu_memory_access, device, CUmemAccessDesc, location.id);
SAME_PLACE(cu_memory_access, flags, CUmemAccessDesc, flags);

int main(void) {
#define X(name, value) static_assert((int)name == value, #name);
    CONSTANTS(X)
#undef X
/* cuda.h turns each name into that of its current symbol. */
#define X(name, suffix, parameters, arguments)                                                    \
    static_assert(__builtin_types_compatible_p(__typeof__(name), cu_result parameters), #name);   \
    assert(strcmp(TEXT(name), #name #suffix) == 0);
    PLAIN_CALLS(X)
    CALLS_IN_CONTEXT(X)
    FREEING_CALLS(X)
}
