// The one module that is compiled.
#include "assign.cu"
#include "change.cu"
#include "rank.cu"
#include "scan.cu"
#include "settle.cu"
